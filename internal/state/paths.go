package state

import (
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

// JSON holds only Unicode, and would turn any other byte of a path into U+FFFD. So
// such a path is stored as a NUL, which no path has, and then in Go's quoted form.
const escapeMark = "\x00"

func escapeBytes(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return escapeMark + strconv.Quote(text)
}

func unescapeBytes(text string) string {
	quoted, isEscaped := strings.CutPrefix(text, escapeMark)
	original, err := strconv.Unquote(quoted)
	if !isEscaped || err != nil {
		return text
	}
	return original
}

// mapStrings returns a copy of a struct with change applied to each string in its
// fields and lists.
func mapStrings[T any](value T, change func(string) string) T {
	changeStrings(reflect.ValueOf(&value).Elem(), change)
	return value
}

func changeStrings(value reflect.Value, change func(string) string) {
	if !value.CanSet() {
		return // It is unexported, and so is not stored.
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(change(value.String()))
	case reflect.Struct:
		for i := range value.NumField() {
			changeStrings(value.Field(i), change)
		}
	case reflect.Slice:
		if value.IsNil() {
			return
		}
		// The caller's own value shares the old elements.
		value.Set(reflect.AppendSlice(reflect.MakeSlice(value.Type(), 0, value.Len()), value))
		for i := range value.Len() {
			changeStrings(value.Index(i), change)
		}
	}
}

package jsonc

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/suggest"
)

// Decode fills target from a section of a settings file, as far as it can, and
// returns every unknown key, repeated key and wrongly typed value. where names
// the section.
func Decode[T any](where string, section gjson.Result, target *T) []error {
	problems := check(where, section, reflect.TypeFor[T]())
	if section.Exists() {
		if err := json.Unmarshal([]byte(section.Raw), target); err != nil && len(problems) == 0 {
			problems = append(problems, fmt.Errorf("%s: %w", where, err))
		}
	}
	return problems
}

func check(where string, value gjson.Result, t reflect.Type) (problems []error) {
	if value.Type == gjson.Null {
		return nil
	}
	if custom, ok := reflect.New(t).Interface().(json.Unmarshaler); ok {
		if err := custom.UnmarshalJSON([]byte(value.Raw)); err != nil {
			return []error{fmt.Errorf("%s: %w", where, err)}
		}
		return nil
	}
	want := func(ok bool, what string) []error {
		if ok {
			return nil
		}
		return []error{fmt.Errorf("%s must be %s", where, what)}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return check(where, value, t.Elem())
	case reflect.String:
		return want(value.Type == gjson.String, "text in double quotes")
	case reflect.Bool:
		return want(value.IsBool(), "true or false")
	case reflect.Int, reflect.Int64:
		return want(value.Type == gjson.Number && !strings.ContainsAny(value.Raw, ".eE"), "a whole number")
	case reflect.Slice:
		if !value.IsArray() {
			return want(false, "a list in [ ]")
		}
		for i, element := range value.Array() {
			problems = append(problems, check(fmt.Sprintf("%s[%d]", where, i), element, t.Elem())...)
		}
		return problems
	default:
		if !value.IsObject() {
			return want(false, "an object in { }")
		}
		return checkMembers(where, value, t)
	}
}

func checkMembers(where string, object gjson.Result, t reflect.Type) (problems []error) {
	var names []string
	var types []reflect.Type
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				names, types = append(names, name), append(types, field.Type)
			}
		}
	}
	seen := map[string]bool{}
	object.ForEach(func(key, value gjson.Result) bool {
		switch i := slices.Index(names, key.Str); {
		case seen[key.Str]:
			problems = append(problems, fmt.Errorf("%s: %q is given twice", where, key.Str))
		case t.Kind() == reflect.Map:
			problems = append(problems, check(where+"."+key.Str, value, t.Elem())...)
		case i < 0:
			problems = append(problems, fmt.Errorf("%s: unknown key %q; %s", where, key.Str, suggest.Choices(key.Str, names)))
		default:
			problems = append(problems, check(where+"."+key.Str, value, types[i])...)
		}
		seen[key.Str] = true
		return true
	})
	return problems
}

// Section returns a top-level section. One that is given twice is an error,
// since either copy could be the one that was meant.
func Section(root gjson.Result, name string) (section gjson.Result, err error) {
	root.ForEach(func(key, value gjson.Result) bool {
		if key.Str == name && section.Exists() {
			err = fmt.Errorf("%q is given twice", name)
		} else if key.Str == name {
			section = value
		}
		return true
	})
	return section, err
}

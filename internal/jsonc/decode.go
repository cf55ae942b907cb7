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
	if !section.Exists() {
		return problems
	}
	// If the check found anything, Unmarshal's error would only repeat it.
	err := json.Unmarshal([]byte(section.Raw), target)
	if err != nil && len(problems) == 0 {
		problems = append(problems, fmt.Errorf("%s: %w", where, err))
	}
	return problems
}

// check returns every way in which value does not fit the Go type t. The json
// package would report only the first, and ignores unknown and repeated keys.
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
	switch t.Kind() {
	case reflect.Pointer:
		return check(where, value, t.Elem())
	case reflect.String:
		if value.Type != gjson.String {
			return mustBe(where, "text in double quotes")
		}
	case reflect.Bool:
		if !value.IsBool() {
			return mustBe(where, "true or false")
		}
	case reflect.Int, reflect.Int64:
		if value.Type != gjson.Number || strings.ContainsAny(value.Raw, ".eE") {
			return mustBe(where, "a whole number")
		}
	case reflect.Float64:
		if value.Type != gjson.Number {
			return mustBe(where, "a number")
		}
	case reflect.Slice:
		if !value.IsArray() {
			return mustBe(where, "a list in [ ]")
		}
		for i, element := range value.Array() {
			problems = append(problems, check(fmt.Sprintf("%s[%d]", where, i), element, t.Elem())...)
		}
	default:
		if !value.IsObject() {
			return mustBe(where, "an object in { }")
		}
		return checkMembers(where, value, t)
	}
	return problems
}

// mustBe reports a value of the wrong type as the only problem with it.
func mustBe(where, what string) []error {
	return []error{fmt.Errorf("%s must be %s", where, what)}
}

// jsonFields returns the JSON name and the type of each tagged field, in the
// same order. Only a struct has any.
func jsonFields(t reflect.Type) (names []string, types []reflect.Type) {
	if t.Kind() != reflect.Struct {
		return nil, nil
	}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			names = append(names, name)
			types = append(types, field.Type)
		}
	}
	return names, types
}

// checkMembers checks each member of an object against t, a struct or a map.
func checkMembers(where string, object gjson.Result, t reflect.Type) (problems []error) {
	names, types := jsonFields(t)
	seen := map[string]bool{}
	object.ForEach(func(key, value gjson.Result) bool {
		field := slices.Index(names, key.Str)
		switch {
		case seen[key.Str]:
			problems = append(problems, fmt.Errorf("%s: %q is given twice", where, key.Str))
		case t.Kind() == reflect.Map:
			problems = append(problems, check(where+"."+key.Str, value, t.Elem())...)
		case field < 0:
			problems = append(problems, fmt.Errorf("%s: unknown key %q; %s", where, key.Str, suggest.Choices(key.Str, names)))
		default:
			problems = append(problems, check(where+"."+key.Str, value, types[field])...)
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
		if key.Str != name {
			return true
		}
		if section.Exists() {
			err = fmt.Errorf("%q is given twice", name)
		} else {
			section = value
		}
		return true
	})
	return section, err
}

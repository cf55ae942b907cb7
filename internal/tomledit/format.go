package tomledit

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// Inline writes a JSON value as TOML on one line.
func Inline(value gjson.Result) string {
	switch {
	case value.IsObject():
		return "{" + strings.Join(members(value), ", ") + "}"
	case value.IsArray():
		var elements []string
		for _, element := range value.Array() {
			elements = append(elements, Inline(element))
		}
		return "[" + strings.Join(elements, ", ") + "]"
	case value.Type == gjson.String, value.Type == gjson.Null:
		return quote(value.Str) // TOML has no null, so that becomes "".
	}
	return value.Raw
}

// members writes each member of an object as "key = value". It leaves out those
// that are null, which TOML cannot express.
func members(object gjson.Result) (lines []string) {
	object.ForEach(func(key, value gjson.Result) bool {
		if value.Type != gjson.Null {
			lines = append(lines, keyValue([]string{key.Str}, value))
		}
		return true
	})
	return lines
}

// keyValue writes one "key = value" pair.
func keyValue(path []string, value gjson.Result) string {
	return dottedKey(path) + " = " + Inline(value)
}

// quote writes text as a TOML string. Every escape that JSON writes is valid in
// TOML too. TOML also forbids a raw DEL character, which JSON leaves as it is.
func quote(text string) string {
	return strings.ReplaceAll(string(jsonc.Marshal(text)), "\x7f", `\u007F`)
}

// bareKeyCharacters are those that a TOML key may hold without quotes.
const bareKeyCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

// dottedKey joins path into one key, with quotes on the parts that need them.
func dottedKey(path []string) string {
	keys := slices.Clone(path)
	for i, key := range keys {
		needsQuotes := key == "" || strings.Trim(key, bareKeyCharacters) != ""
		if needsQuotes {
			keys[i] = quote(key)
		}
	}
	return strings.Join(keys, ".")
}

package gateway

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// object is a JSON object whose values stay the text that they arrived as.
// Decoding them would round large numbers and drop fields that the gateway
// does not know. No method changes the object that it is called on.
type object []member

// member is one key of an object, and its value as raw JSON.
type member struct {
	key string
	raw string
}

// objectOf returns an object with one member.
func objectOf(key, raw string) object {
	return object{{key: key, raw: raw}}
}

// parseObject returns an empty object for anything that is not a JSON object.
func parseObject(raw string) object {
	parsed := gjson.Parse(raw)
	if !parsed.IsObject() {
		return nil
	}
	var o object
	parsed.ForEach(func(key, value gjson.Result) bool {
		o = append(o, member{key: unquote(key.Raw), raw: value.Raw})
		return true
	})
	return o
}

// get returns a member's raw JSON, or "" if it is not there. Of several
// members with one key the last counts, as it does for most parsers.
func (o object) get(key string) string {
	for _, m := range slices.Backward(o) {
		if m.key == key {
			return m.raw
		}
	}
	return ""
}

// text returns the value of a string member, or "" for any other.
func (o object) text(key string) string {
	return unquote(o.get(key))
}

// child returns a member that is itself an object.
func (o object) child(key string) object {
	return parseObject(o.get(key))
}

// without removes members. It ignores case, because some servers' parsers do,
// and would read "Name" in place of the "name" that the gateway checked.
func (o object) without(keys ...string) object {
	isRemoved := func(m member) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.EqualFold(key, m.key) })
	}
	return slices.DeleteFunc(slices.Clone(o), isRemoved)
}

// with sets a member, or removes it if raw is "".
func (o object) with(key, raw string) object {
	if raw == "" {
		return o.without(key)
	}
	return append(o.without(key), member{key: key, raw: raw})
}

// withMeta changes _meta, and leaves it out if that makes it empty.
func (o object) withMeta(change func(meta object) object) object {
	meta := change(o.child("_meta"))
	if len(meta) == 0 {
		return o.without("_meta")
	}
	return o.with("_meta", meta.String())
}

// String returns the object as JSON.
func (o object) String() string {
	parts := []string{"{"}
	for i, m := range o {
		if i > 0 {
			parts = append(parts, ",")
		}
		parts = append(parts, quote(m.key), ":", m.raw)
	}
	parts = append(parts, "}")
	return strings.Join(parts, "")
}

// quote returns text as a JSON string. Most are keys, which need no encoder.
func quote(text string) string {
	needsEncoder := func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }
	if strings.ContainsFunc(text, needsEncoder) {
		return string(jsonc.Marshal(text))
	}
	return `"` + text + `"`
}

// unquote returns the text of a JSON string, or "" for any other value. What is
// not plain is left to encoding/json, since gjson reads broken Unicode otherwise.
func unquote(raw string) (text string) {
	if !strings.HasPrefix(raw, `"`) {
		return ""
	}
	if !strings.Contains(raw, `\`) && utf8.ValidString(raw) {
		return strings.TrimSuffix(raw[1:], `"`)
	}
	_ = json.Unmarshal([]byte(raw), &text) // The message that it is from was valid.
	return text
}

package jsonc

import (
	"bytes"
	"encoding/json"
)

// Equal reports whether a and b are the same JSON value. Empty input is no
// value, and so equals nothing.
func Equal(a, b []byte) bool { return len(a) > 0 && bytes.Equal(Canonical(a), Canonical(b)) }

// Canonical returns raw with sorted keys and no space. What does not parse is
// returned as it is.
func Canonical(raw []byte) []byte {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return raw
	}
	return Marshal(value)
}

// Marshal encodes a value that cannot fail to encode, leaving <, > and &
// readable.
func Marshal[T any](value T) json.RawMessage {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(b.Bytes())
}

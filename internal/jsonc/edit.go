package jsonc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"
)

// The kinds of value, which hujson names after their first character.
const (
	kindNull  = 'n'
	kindArray = '['
)

// Document is a JSON file under edit. What is not edited keeps its bytes.
type Document struct {
	file string // names the file in errors
	root hujson.Value
	// indent and newline follow the file's own style, so that what is added
	// looks like the rest.
	indent  string
	newline string
}

// Edit parses text for editing. file names it in errors.
func Edit(file string, text []byte) (*Document, error) {
	if _, err := Parse(file, text); err != nil {
		return nil, err
	}
	d := &Document{file: file, indent: "  ", newline: "\n"}
	if bytes.Contains(text, []byte("\r\n")) {
		d.newline = "\r\n"
	}
	root, err := parseTree(file, d.completeText(text))
	if err != nil {
		return nil, err
	}
	d.root = root
	members := root.Value.(*hujson.Object).Members
	if len(members) > 0 {
		indent, onNewLine := indentOf(members[0].Name.BeforeExtra)
		if onNewLine && indent != "" {
			d.indent = indent
		}
	}
	return d, nil
}

// completeText returns a copy of text with what the tree parser needs and
// [Parse] does not: an object, and a line break after a final comment.
func (d *Document) completeText(text []byte) []byte {
	text = bytes.Clone(text)
	empty, _ := scan(d.file, text)
	if empty {
		text = append(text, d.newline...)
		text = bytes.TrimLeft(text, whitespace)
		return append(text, "{}"+d.newline...)
	}
	lastLine := text[bytes.LastIndexByte(text, '\n')+1:]
	_, err := hujson.Parse(text)
	if err != nil && bytes.Contains(lastLine, []byte("//")) {
		text = append(text, d.newline...)
	}
	return text
}

// Bytes returns the edited file.
func (d *Document) Bytes() []byte { return d.root.Pack() }

// Get returns the value at path as strict JSON.
func (d *Document) Get(path ...string) gjson.Result {
	value := d.find(path)
	if value == nil {
		return gjson.Result{}
	}
	return gjson.ParseBytes(strict(*value))
}

// strict returns a value without comments, trailing commas or spacing.
func strict(value hujson.Value) []byte {
	value = value.Clone()
	value.Minimize()
	return value.Pack()
}

// find returns the value at path, or nil. An empty path finds the root.
func (d *Document) find(path []string) *hujson.Value {
	value := &d.root
	for _, key := range path {
		object, ok := value.Value.(*hujson.Object)
		if !ok {
			return nil
		}
		i := memberIndex(object, key)
		if i < 0 {
			return nil
		}
		value = &object.Members[i].Value
	}
	return value
}

// memberIndex returns the index of the member called key, or -1. If the key is
// repeated it finds the last, because that is the one that clients use.
func memberIndex(object *hujson.Object, key string) int {
	for i, member := range slices.Backward(object.Members) {
		if member.Name.Value.(hujson.Literal).String() == key {
			return i
		}
	}
	return -1
}

// Set puts raw at path, making the objects on the way.
func (d *Document) Set(path []string, raw json.RawMessage) error {
	value, err := d.format(raw, len(path))
	if err != nil {
		return err
	}
	existing := d.find(path)
	if existing != nil {
		existing.Value = value.Value
		return nil
	}
	parentPath := path[:len(path)-1]
	key := path[len(path)-1]
	parent, err := d.container(parentPath, "{}")
	if err != nil {
		return err
	}
	object := parent.Value.(*hujson.Object)
	name := hujson.Value{Value: hujson.String(key)}
	value.BeforeExtra = hujson.Extra(" ")
	var last *hujson.Value
	if len(object.Members) > 0 {
		last = &object.Members[len(object.Members)-1].Value
	}
	d.placeLastItem(last, &name, &value, &object.AfterExtra, len(path))
	object.Members = append(object.Members, hujson.ObjectMember{Name: name, Value: value})
	return nil
}

// Append adds raw to the array at path, making the array if need be.
func (d *Document) Append(path []string, raw json.RawMessage) error {
	value, err := d.format(raw, len(path)+1)
	if err != nil {
		return err
	}
	parent, err := d.container(path, "[]")
	if err != nil {
		return err
	}
	array := parent.Value.(*hujson.Array)
	var last *hujson.Value
	if len(array.Elements) > 0 {
		last = &array.Elements[len(array.Elements)-1]
	}
	d.placeLastItem(last, &value, &value, &array.AfterExtra, len(path)+1)
	array.Elements = append(array.Elements, value)
	return nil
}

// container returns the object or array at path. empty is "{}" or "[]": it says
// which of the two is wanted, and is put there if the value is missing or null.
func (d *Document) container(path []string, empty string) (*hujson.Value, error) {
	value := d.find(path)
	if value == nil || value.Value.Kind() == kindNull {
		if err := d.Set(path, json.RawMessage(empty)); err != nil {
			return nil, err
		}
		value = d.find(path)
	}
	wantedKind := hujson.Kind(empty[0])
	if value.Value.Kind() != wantedKind {
		return nil, d.errorAt(value, fmt.Sprintf("%q must be of the form %s", strings.Join(path, "."), empty))
	}
	return value, nil
}

// errorAt returns a [SyntaxError] that points at the start of value.
func (d *Document) errorAt(value *hujson.Value, problem string) error {
	text := d.root.Pack()
	before := text[:min(value.StartOffset, len(text))]
	return &SyntaxError{
		File:    d.file,
		Line:    1 + bytes.Count(before, []byte("\n")),
		Column:  len(before) - bytes.LastIndexByte(before, '\n'),
		Problem: problem,
	}
}

// Delete removes the member at path, if there is one.
func (d *Document) Delete(path ...string) {
	// If the key is repeated, deleting only the last copy would put the one
	// before it in force.
	for d.find(path) != nil {
		object := d.find(path[:len(path)-1]).Value.(*hujson.Object)
		i := memberIndex(object, path[len(path)-1])
		removed := object.Members[i]
		object.Members = slices.Delete(object.Members, i, i+1)
		next := &object.AfterExtra
		if i < len(object.Members) {
			next = &object.Members[i].Name.BeforeExtra
		} else if i > 0 {
			keepTrailingComma(removed.Value, &object.Members[i-1].Value)
		}
		closeGap(removed.Name.BeforeExtra, next, len(object.Members) == 0)
	}
}

// Remove takes the elements equal to raw out of the array at path.
func (d *Document) Remove(path []string, raw json.RawMessage) {
	value := d.find(path)
	if value == nil || value.Value.Kind() != kindArray {
		return
	}
	array := value.Value.(*hujson.Array)
	for i := len(array.Elements) - 1; i >= 0; i-- {
		removed := array.Elements[i]
		if !Equal(strict(removed), raw) {
			continue
		}
		array.Elements = slices.Delete(array.Elements, i, i+1)
		next := &array.AfterExtra
		if i < len(array.Elements) {
			next = &array.Elements[i].BeforeExtra
		} else if i > 0 {
			keepTrailingComma(removed, &array.Elements[i-1])
		}
		closeGap(removed.BeforeExtra, next, len(array.Elements) == 0)
	}
}

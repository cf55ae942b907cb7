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

// Document is a JSON file under edit. What is not edited keeps its bytes.
type Document struct {
	file    string
	root    hujson.Value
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
	text = bytes.Clone(text)
	lastLine := text[bytes.LastIndexByte(text, '\n')+1:]
	if empty, _ := scan(file, text); empty {
		text = append(bytes.TrimLeft(append(text, d.newline...), " \t\r\n"), "{}"+d.newline...)
	} else if _, err := hujson.Parse(text); err != nil && bytes.Contains(lastLine, []byte("//")) {
		text = append(text, d.newline...) // the parser wants a comment's line ended
	}
	var err error
	if d.root, err = parseTree(file, text); err != nil {
		return nil, err
	}
	if members := d.root.Value.(*hujson.Object).Members; len(members) > 0 {
		if indent, ok := indentOf(members[0].Name.BeforeExtra); ok && indent != "" {
			d.indent = indent
		}
	}
	return d, nil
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

func strict(value hujson.Value) []byte {
	value = value.Clone()
	value.Minimize()
	return value.Pack()
}

func (d *Document) find(path []string) *hujson.Value {
	value := &d.root
	for _, key := range path {
		object, ok := value.Value.(*hujson.Object)
		if !ok || memberIndex(object, key) < 0 {
			return nil
		}
		value = &object.Members[memberIndex(object, key)].Value
	}
	return value
}

// memberIndex finds the last member called key: the one that clients use.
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
	if existing := d.find(path); existing != nil {
		existing.Value = value.Value
		return nil
	}
	parentPath, key := path[:len(path)-1], path[len(path)-1]
	parent, err := d.container(parentPath, "{}")
	if err != nil {
		return err
	}
	object := parent.Value.(*hujson.Object)
	name := hujson.Value{Value: hujson.String(key)}
	value.BeforeExtra = hujson.Extra(" ")
	var last *hujson.Value
	if n := len(object.Members); n > 0 {
		last = &object.Members[n-1].Value
	}
	d.makeRoom(last, &name, &value, &object.AfterExtra, len(path))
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
	if n := len(array.Elements); n > 0 {
		last = &array.Elements[n-1]
	}
	d.makeRoom(last, &value, &value, &array.AfterExtra, len(path)+1)
	array.Elements = append(array.Elements, value)
	return nil
}

// container returns the object or array at path, which starts out as empty.
func (d *Document) container(path []string, empty string) (*hujson.Value, error) {
	if value := d.find(path); value == nil || value.Value.Kind() == 'n' {
		if err := d.Set(path, json.RawMessage(empty)); err != nil {
			return nil, err
		}
	}
	value := d.find(path)
	if byte(value.Value.Kind()) != empty[0] {
		before := d.root.Pack()
		before = before[:min(value.StartOffset, len(before))]
		return nil, &SyntaxError{d.file, 1 + bytes.Count(before, []byte("\n")), len(before) - bytes.LastIndexByte(before, '\n'),
			fmt.Sprintf("%q must be of the form %s", strings.Join(path, "."), empty)}
	}
	return value, nil
}

// makeRoom lays out a new last item, from start to end, on a line of its own.
// Comments before the closing bracket stay with the item that they followed.
func (d *Document) makeRoom(last, start, end *hujson.Value, closing *hujson.Extra, depth int) {
	comments := strings.TrimRight(string(*closing), " \t\r\n")
	space := string((*closing)[len(comments):])
	start.BeforeExtra = hujson.Extra(comments + d.newline + strings.Repeat(d.indent, depth))
	if last == nil {
		space = d.newline + strings.Repeat(d.indent, depth-1)
	} else if last.AfterExtra != nil { // a trailing comma
		end.AfterExtra = hujson.Extra{}
	}
	*closing = hujson.Extra(space)
}

// Delete removes the member at path, if there is one.
func (d *Document) Delete(path ...string) {
	for d.find(path) != nil { // a repeated key would come to light
		object := d.find(path[:len(path)-1]).Value.(*hujson.Object)
		i := memberIndex(object, path[len(path)-1])
		gone := object.Members[i]
		object.Members = slices.Delete(object.Members, i, i+1)
		next := &object.AfterExtra
		if i < len(object.Members) {
			next = &object.Members[i].Name.BeforeExtra
		} else if i > 0 {
			keepTrailingComma(gone.Value, &object.Members[i-1].Value)
		}
		closeGap(gone.Name.BeforeExtra, next, len(object.Members) == 0)
	}
}

// Remove takes the elements equal to raw out of the array at path.
func (d *Document) Remove(path []string, raw json.RawMessage) {
	value := d.find(path)
	if value == nil || value.Value.Kind() != '[' {
		return
	}
	array := value.Value.(*hujson.Array)
	for i := len(array.Elements) - 1; i >= 0; i-- {
		gone := array.Elements[i]
		if !Equal(strict(gone), raw) {
			continue
		}
		array.Elements = slices.Delete(array.Elements, i, i+1)
		next := &array.AfterExtra
		if i < len(array.Elements) {
			next = &array.Elements[i].BeforeExtra
		} else if i > 0 {
			keepTrailingComma(gone, &array.Elements[i-1])
		}
		closeGap(gone.BeforeExtra, next, len(array.Elements) == 0)
	}
}

func keepTrailingComma(gone hujson.Value, last *hujson.Value) {
	if gone.AfterExtra != nil && last.AfterExtra == nil {
		last.AfterExtra = hujson.Extra{}
	}
}

// closeGap keeps the comments that stood before a removed item.
func closeGap(before hujson.Extra, next *hujson.Extra, emptied bool) {
	comments := strings.TrimRight(string(before), " \t\r\n")
	switch _, nextOnNewLine := indentOf(*next); {
	case comments != "" && nextOnNewLine:
		*next = hujson.Extra(comments + string(*next))
	case comments != "":
		*next = hujson.Extra(string(before) + string(*next))
	case emptied && len(bytes.TrimSpace(*next)) == 0:
		*next = nil
	}
}

func indentOf(extra hujson.Extra) (indent string, onNewLine bool) {
	i := bytes.LastIndexByte(extra, '\n')
	line := string(extra[i+1:])
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))], i >= 0
}

func (d *Document) format(raw json.RawMessage, depth int) (hujson.Value, error) {
	var b bytes.Buffer
	if err := json.Indent(&b, bytes.TrimSpace(raw), strings.Repeat(d.indent, depth), d.indent); err != nil {
		return hujson.Value{}, err
	}
	return hujson.Parse(bytes.ReplaceAll(b.Bytes(), []byte("\n"), []byte(d.newline)))
}

// Equal reports whether a and b are the same JSON value.
func Equal(a, b []byte) bool { return len(a) > 0 && bytes.Equal(Canonical(a), Canonical(b)) }

// Canonical returns raw with sorted keys and no space.
func Canonical(raw []byte) []byte {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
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

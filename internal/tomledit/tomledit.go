// Package tomledit reads TOML as JSON, and edits it without touching the lines
// that are not edited.
package tomledit

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
)

// Parse returns a TOML document as JSON.
func Parse(file string, text []byte) (gjson.Result, error) {
	if tooDeep(text) {
		return gjson.Result{}, fault.Errorf(jsonc.ErrLimit, "%s is nested deeper than the limit of %d levels", file, jsonc.MaxDepth)
	}
	var root map[string]any
	if err := toml.Unmarshal(text, &root); err != nil {
		failure := &jsonc.SyntaxError{File: file, Line: 1, Column: 1, Problem: strings.TrimPrefix(err.Error(), "toml: ")}
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			failure.Line, failure.Column = located.Position()
		}
		return gjson.Result{}, failure
	}
	if root == nil {
		return gjson.Parse("{}"), nil
	}
	data, err := json.Marshal(finite(root))
	if err != nil {
		return gjson.Result{}, &jsonc.SyntaxError{File: file, Line: 1, Column: 1, Problem: err.Error()}
	}
	return jsonc.Parse(file, data)
}

// tooDeep looks at keys and brackets before any tree is built from them.
func tooDeep(text []byte) bool {
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		parts := 0
		for keys := parser.Expression().Key(); keys.Next(); {
			parts++
		}
		if parts > jsonc.MaxDepth {
			return true
		}
	}
	return parser.Error() != nil && strings.Contains(parser.Error().Error(), "nest")
}

// finite drops inf and nan, which JSON lacks.
func finite(value any) any {
	switch v := value.(type) {
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return nil
		}
	case []any:
		for i := range v {
			v[i] = finite(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = finite(v[key])
		}
	}
	return value
}

// Document is a TOML file under edit.
type Document struct {
	file    string
	text    []byte
	newline string
}

// Edit starts to edit text, which [Parse] has accepted.
func Edit(file string, text []byte) *Document {
	d := &Document{file, bytes.Clone(text), "\n"}
	if bytes.Contains(text, []byte("\r\n")) {
		d.newline = "\r\n"
	}
	return d
}

// Bytes returns the edited file.
func (d *Document) Bytes() []byte { return d.text }

// statement is a table header or a key with its value.
type statement struct {
	// path is the full key. table is how much of it the header gives.
	path  []string
	table int
	// The statement, without any comment, spans start to end.
	start, keyEnd, end int
}

func (s statement) isHeader() bool { return s.table == len(s.path) }

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func (d *Document) statements() (all []statement) {
	var parser unstable.Parser
	var table []string
	for parser.Reset(d.text); parser.NextExpression(); {
		node := parser.Expression()
		s := statement{start: -1}
		for keys := node.Key(); keys.Next(); {
			key := keys.Node()
			if s.path = append(s.path, string(key.Data)); s.start < 0 {
				s.start = int(key.Raw.Offset)
			}
			s.keyEnd = int(key.Raw.Offset + key.Raw.Length)
		}
		if node.Kind == unstable.KeyValue {
			s.path, s.end = slices.Concat(table, s.path), int(node.Raw.Offset+node.Raw.Length)
		} else {
			table, s.end = s.path, s.keyEnd+bytes.IndexByte(d.text[s.keyEnd:], ']')+1
			if node.Kind == unstable.ArrayTable {
				s.end++
			}
		}
		s.table, s.start = len(table), bytes.LastIndexByte(d.text[:s.start], '\n')+1
		all = append(all, s)
	}
	return all
}

func (d *Document) splice(from, to int, text string) {
	d.text = slices.Concat(d.text[:from], []byte(text), d.text[to:])
}

func (d *Document) lineEnd(at int) int {
	if n := bytes.IndexByte(d.text[at:], '\n'); n >= 0 {
		return at + n + 1
	}
	return len(d.text)
}

func (d *Document) insertLine(at int, line string) {
	if at > 0 && d.text[at-1] != '\n' {
		line = d.newline + line
	}
	d.splice(at, at, line+d.newline)
}

// editInline edits within the inline table that holds path, if one does.
func (d *Document) editInline(path []string, edit func(doc *jsonc.Document, rest []string) error) (done bool, err error) {
	for _, s := range d.statements() {
		if s.isHeader() || !hasPrefix(path, s.path) || len(path) == len(s.path) {
			continue
		}
		root, err := Parse(d.file, slices.Concat([]byte("v"), d.text[s.keyEnd:s.end]))
		if err != nil {
			return true, err
		}
		doc, err := jsonc.Edit(d.file, []byte(root.Raw))
		if err != nil {
			return true, err
		}
		if err = edit(doc, append([]string{"v"}, path[len(s.path):]...)); err == nil {
			d.splice(s.keyEnd, s.end, " = "+Inline(doc.Get("v")))
		}
		return true, err
	}
	return false, nil
}

// Delete removes the key or table at path. Comments on lines of their own stay.
func (d *Document) Delete(path ...string) {
	if done, _ := d.editInline(path, func(doc *jsonc.Document, rest []string) error { doc.Delete(rest...); return nil }); done {
		return
	}
	for _, s := range slices.Backward(d.statements()) {
		if !hasPrefix(s.path, path) {
			continue
		}
		if s.isHeader() && bytes.HasSuffix(d.text[:s.start], []byte(d.newline+d.newline)) {
			s.start -= len(d.newline)
		}
		d.splice(s.start, d.lineEnd(s.end), "")
	}
}

// Set puts a value at path. A new object becomes a table at the end of the
// file, unless its parent is an entry that already has keys.
func (d *Document) Set(path []string, raw json.RawMessage) error {
	if done, err := d.editInline(path, func(doc *jsonc.Document, rest []string) error { return doc.Set(rest, raw) }); done {
		return err
	}
	value, parent := gjson.ParseBytes(raw), path[:len(path)-1]
	for _, s := range d.statements() {
		if !s.isHeader() && slices.Equal(s.path, path) {
			d.splice(s.keyEnd, s.end, " = "+Inline(value))
			return nil
		}
	}
	d.Delete(path...)
	if len(path) > 2 || !value.IsObject() {
		for _, s := range slices.Backward(d.statements()) {
			if hasPrefix(s.path, parent) && s.table <= len(parent) {
				d.insertLine(d.lineEnd(s.end), dotted(path[s.table:])+" = "+Inline(value))
				return nil
			}
		}
		if len(parent) == 0 {
			d.insertLine(0, dotted(path)+" = "+Inline(value))
			return nil
		}
		path, value = parent, gjson.Parse("{"+string(jsonc.Marshal(path[len(parent)]))+":"+value.Raw+"}")
	}
	if len(d.text) > 0 {
		d.insertLine(len(d.text), "")
	}
	d.insertLine(len(d.text), strings.Join(append([]string{"[" + dotted(path) + "]"}, members(value)...), d.newline))
	return nil
}

func members(object gjson.Result) (lines []string) {
	object.ForEach(func(key, value gjson.Result) bool {
		if value.Type != gjson.Null {
			lines = append(lines, dotted([]string{key.Str})+" = "+Inline(value))
		}
		return true
	})
	return lines
}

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
		return quote(value.Str)
	}
	return value.Raw
}

// quote relies on JSON's escapes all being TOML's, which also forbids DEL.
func quote(text string) string {
	return strings.ReplaceAll(string(jsonc.Marshal(text)), "\x7f", `\u007F`)
}

func dotted(path []string) string {
	keys := slices.Clone(path)
	for i, key := range keys {
		if key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") != "" {
			keys[i] = quote(key)
		}
	}
	return strings.Join(keys, ".")
}

package tomledit

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// Document is a TOML file under edit.
type Document struct {
	file    string // names the file in errors
	text    []byte
	newline string // the file's own line ending, for the lines that are added
}

// Edit starts to edit text, which [Parse] has accepted.
func Edit(file string, text []byte) *Document {
	d := &Document{file: file, text: bytes.Clone(text), newline: "\n"}
	if bytes.Contains(text, []byte("\r\n")) {
		d.newline = "\r\n"
	}
	return d
}

// Bytes returns the edited file.
func (d *Document) Bytes() []byte { return d.text }

// Delete removes the key or table at path. Comments on lines of their own stay.
func (d *Document) Delete(path ...string) {
	isInline, _ := d.editInline(path, func(doc *jsonc.Document, innerPath []string) error {
		doc.Delete(innerPath...)
		return nil
	})
	if isInline {
		return
	}
	// Going backwards keeps the offsets of the remaining statements valid.
	for _, s := range slices.Backward(d.statements()) {
		if !hasPrefix(s.path, path) {
			continue
		}
		followsBlankLine := bytes.HasSuffix(d.text[:s.start], []byte(d.newline+d.newline))
		if s.isHeader() && followsBlankLine {
			s.start -= len(d.newline) // The blank line goes with its table.
		}
		d.splice(s.start, d.lineEnd(s.end), "")
	}
}

// maxHeaderDepth is the longest path at which a new object gets a table header
// of its own. That covers a server's entry, as in [mcp_servers.name]. Anything
// deeper is written inline, among the other keys of its entry.
const maxHeaderDepth = 2

// Set puts a value at path. A new object becomes a table at the end of the
// file, unless its parent is an entry that already has keys.
func (d *Document) Set(path []string, raw json.RawMessage) error {
	isInline, err := d.editInline(path, func(doc *jsonc.Document, innerPath []string) error {
		return doc.Set(innerPath, raw)
	})
	if isInline {
		return err
	}
	value := gjson.ParseBytes(raw)
	for _, s := range d.statements() {
		if !s.isHeader() && slices.Equal(s.path, path) {
			d.replaceValue(s, value)
			return nil
		}
	}
	// The old value may still be there as a table or as dotted keys.
	d.Delete(path...)
	if value.IsObject() && len(path) <= maxHeaderDepth {
		d.appendTable(path, value)
	} else {
		d.insertKey(path, value)
	}
	return nil
}

// insertKey adds a "key = value" line for path after the last statement of its
// parent. A parent that has none gets a new table.
func (d *Document) insertKey(path []string, value gjson.Result) {
	parent := path[:len(path)-1]
	for _, s := range slices.Backward(d.statements()) {
		// A line that is added below the header of a sub-table would belong
		// to that, and not to the parent.
		inSubTable := s.tableDepth > len(parent)
		if hasPrefix(s.path, parent) && !inSubTable {
			d.insertLine(d.lineEnd(s.end), keyValue(path[s.tableDepth:], value))
			return
		}
	}
	if len(parent) == 0 {
		// A top-level key must come before the first header.
		d.insertLine(0, keyValue(path, value))
		return
	}
	quotedKey := string(jsonc.Marshal(path[len(path)-1]))
	d.appendTable(parent, gjson.Parse("{"+quotedKey+":"+value.Raw+"}"))
}

// appendTable adds an object as a table at the end of the file, with a blank
// line between it and any earlier text.
func (d *Document) appendTable(path []string, object gjson.Result) {
	if len(d.text) > 0 {
		d.insertLine(len(d.text), "")
	}
	header := "[" + dottedKey(path) + "]"
	lines := append([]string{header}, members(object)...)
	d.insertLine(len(d.text), strings.Join(lines, d.newline))
}

// editInline edits within the inline table that holds path, and reports whether
// one does. Such a table has no statements inside it, so it is turned into
// JSON, given to edit, and written back whole.
func (d *Document) editInline(path []string, edit func(doc *jsonc.Document, innerPath []string) error) (isInline bool, err error) {
	// Only a whole document can be parsed, so the table is given this key.
	const standInKey = "v"
	for _, s := range d.statements() {
		holdsPath := !s.isHeader() && hasPrefix(path, s.path) && len(path) > len(s.path)
		if !holdsPath {
			continue
		}
		root, err := Parse(d.file, slices.Concat([]byte(standInKey), d.text[s.keyEnd:s.end]))
		if err != nil {
			return true, err
		}
		doc, err := jsonc.Edit(d.file, []byte(root.Raw))
		if err != nil {
			return true, err
		}
		innerPath := append([]string{standInKey}, path[len(s.path):]...)
		if err := edit(doc, innerPath); err != nil {
			return true, err
		}
		d.replaceValue(s, doc.Get(standInKey))
		return true, nil
	}
	return false, nil
}

// replaceValue gives a statement a new value. Its key and its comment stay.
func (d *Document) replaceValue(s statement, value gjson.Result) {
	d.splice(s.keyEnd, s.end, " = "+Inline(value))
}

// insertLine adds a line at an offset, ending the line before it if need be.
func (d *Document) insertLine(at int, line string) {
	if at > 0 && d.text[at-1] != '\n' {
		line = d.newline + line
	}
	d.splice(at, at, line+d.newline)
}

// splice replaces the bytes between two offsets with text.
func (d *Document) splice(from, to int, text string) {
	d.text = slices.Concat(d.text[:from], []byte(text), d.text[to:])
}

package tomledit

import (
	"bytes"
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"
)

// statement is a table header, or a key with its value, and where it stands in
// the text. Edits work on statements so that all other text keeps its bytes.
type statement struct {
	// path is the full key, from the top of the document.
	path []string
	// tableDepth is how many of the keys in path come from the table header.
	tableDepth int
	// start is the offset of the statement's first line, keyEnd is just past
	// its key, and end is just past its value or closing bracket. A comment
	// on the same line comes after end.
	start, keyEnd, end int
}

// isHeader tells a table header from a key with its value.
func (s statement) isHeader() bool { return s.tableDepth == len(s.path) }

// hasPrefix reports whether path is prefix or lies below it.
func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

// statements lists the document's statements in order. An edit makes the
// offsets of the statements after it stale.
func (d *Document) statements() (all []statement) {
	var table []string // the key of the latest header
	var parser unstable.Parser
	parser.Reset(d.text)
	for parser.NextExpression() {
		node := parser.Expression()
		key, keyStart, keyEnd := keyOf(node)
		s := statement{start: d.lineStart(keyStart), keyEnd: keyEnd}
		if node.Kind == unstable.KeyValue {
			s.path = slices.Concat(table, key)
			s.end = int(node.Raw.Offset + node.Raw.Length)
		} else {
			table = key
			s.path = key
			s.end = keyEnd + bytes.IndexByte(d.text[keyEnd:], ']') + 1
			if node.Kind == unstable.ArrayTable {
				s.end++ // Its header closes with two brackets.
			}
		}
		s.tableDepth = len(table)
		all = append(all, s)
	}
	return all
}

// keyOf returns the parts of a node's dotted key, and the offsets that it spans.
func keyOf(node *unstable.Node) (key []string, start, end int) {
	parts := node.Key()
	for parts.Next() {
		part := parts.Node()
		if len(key) == 0 {
			start = int(part.Raw.Offset)
		}
		key = append(key, string(part.Data))
		end = int(part.Raw.Offset + part.Raw.Length)
	}
	return key, start, end
}

// lineStart returns the offset of the line that holds the offset at.
func (d *Document) lineStart(at int) int {
	return bytes.LastIndexByte(d.text[:at], '\n') + 1
}

// lineEnd returns the offset just past the line that holds the offset at.
func (d *Document) lineEnd(at int) int {
	n := bytes.IndexByte(d.text[at:], '\n')
	if n < 0 {
		return len(d.text)
	}
	return at + n + 1
}

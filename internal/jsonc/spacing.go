package jsonc

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tailscale/hujson"
)

// This file keeps a document's comments and spacing tidy through an edit.
//
// hujson calls the space and comments between two tokens an Extra. An item is a
// member of an object or an element of an array. The last item is followed by a
// comma exactly when its AfterExtra is not nil, even if that is empty.

// whitespace is the characters that JSON allows between tokens.
const whitespace = " \t\r\n"

// placeLastItem puts a new last item on a line of its own, depth levels in.
//
// start and end are the item's name and value, or both the element. previous is
// the item that was last until now, if any. closing is what stands before the
// closing bracket; comments in it stay with the item that they followed.
func (d *Document) placeLastItem(previous, start, end *hujson.Value, closing *hujson.Extra, depth int) {
	comments := strings.TrimRight(string(*closing), whitespace)
	space := string((*closing)[len(comments):])
	start.BeforeExtra = hujson.Extra(comments + d.newline + strings.Repeat(d.indent, depth))
	if previous == nil {
		// The container was empty, so its closing bracket needs a line too.
		space = d.newline + strings.Repeat(d.indent, depth-1)
	} else {
		keepTrailingComma(*previous, end)
	}
	*closing = hujson.Extra(space)
}

// keepTrailingComma gives the new last item a trailing comma if the old last
// item had one.
func keepTrailingComma(oldLast hujson.Value, newLast *hujson.Value) {
	if oldLast.AfterExtra != nil && newLast.AfterExtra == nil {
		newLast.AfterExtra = hujson.Extra{}
	}
}

// closeGap keeps the comments that stood before a removed item, by moving them
// to next, which stands before the following item or the closing bracket. A
// container that is emptied and has no comments closes up to {} or [].
func closeGap(before hujson.Extra, next *hujson.Extra, emptied bool) {
	comments := strings.TrimRight(string(before), whitespace)
	_, nextOnNewLine := indentOf(*next)
	switch {
	case comments != "" && nextOnNewLine:
		*next = hujson.Extra(comments + string(*next))
	case comments != "":
		// The space stays too, or a line comment would swallow what follows.
		*next = hujson.Extra(string(before) + string(*next))
	case emptied && len(bytes.TrimSpace(*next)) == 0:
		*next = nil
	}
}

// indentOf returns the indent of the last line of extra, and whether extra
// holds a line break at all.
func indentOf(extra hujson.Extra) (indent string, onNewLine bool) {
	lastBreak := bytes.LastIndexByte(extra, '\n')
	line := string(extra[lastBreak+1:])
	content := strings.TrimLeft(line, " \t")
	return line[:len(line)-len(content)], lastBreak >= 0
}

// format lays raw out in the document's style, for a place depth levels in.
func (d *Document) format(raw json.RawMessage, depth int) (hujson.Value, error) {
	var b bytes.Buffer
	margin := strings.Repeat(d.indent, depth)
	if err := json.Indent(&b, bytes.TrimSpace(raw), margin, d.indent); err != nil {
		return hujson.Value{}, err
	}
	return hujson.Parse(bytes.ReplaceAll(b.Bytes(), []byte("\n"), []byte(d.newline)))
}

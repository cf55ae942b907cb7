// Package jsonc reads and edits JSON as people write it: with comments,
// trailing commas, a byte order mark, or nothing at all.
package jsonc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unsafe"

	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/coppice/coppice/internal/fault"
)

const megabyte = 1 << 20

// The limits on any config file.
const (
	// MaxSize is in bytes.
	MaxSize = 256 * megabyte
	// MaxDepth is in levels of nesting.
	MaxDepth = 200
)

var (
	// ErrSyntax is a file that does not parse.
	ErrSyntax = fault.New("syntax", "the file does not parse", "Mend the file at that place. It was left as it is.")
	// ErrLimit is a file that is too large or too deeply nested.
	ErrLimit = fault.New("too_large", "the file is past a limit", "Check that this is the right file, and trim it.")
)

// SyntaxError locates a fault in a file.
type SyntaxError struct {
	File         string
	Line, Column int
	Problem      string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, e.Problem)
}

func (e *SyntaxError) Unwrap() error { return ErrSyntax }

// ReadText returns a file as UTF-8. A missing file is empty.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if info.Size() <= MaxSize {
		text.Grow(int(info.Size()) + bytes.MinRead)
		// A pipe or a growing file can yield more than its size says. One byte
		// past the limit is enough to tell.
		limited := io.LimitReader(file, MaxSize+1)
		// A byte order mark picks the encoding. Without one, no byte changes.
		toUTF8 := unicode.BOMOverride(encoding.Nop.NewDecoder())
		_, err = text.ReadFrom(transform.NewReader(limited, toUTF8))
	}
	if info.Size() > MaxSize || text.Len() > MaxSize {
		return nil, fault.Errorf(ErrLimit, "%s is larger than the limit of %d MB", path, MaxSize/megabyte)
	}
	return text.Bytes(), err
}

// Read parses the object in the file at path. A missing file is empty.
func Read(path string) (gjson.Result, error) {
	text, err := ReadText(path)
	if err != nil {
		return gjson.Result{}, err
	}
	return Parse(path, text)
}

// Parse parses text that holds one object. The result refers to text, which
// must not change afterwards.
func Parse(file string, text []byte) (gjson.Result, error) {
	empty, err := scan(file, text)
	if err != nil || empty {
		return gjson.Parse("{}"), err
	}
	// A file that a client writes is strict JSON and can be huge, so a syntax
	// tree is built only for text that has to be made strict first.
	if !gjson.ValidBytes(text) {
		// The newline ends a comment on the last line, which the parser needs.
		value, err := parseTree(file, append(bytes.Clone(text), '\n'))
		if err != nil {
			return gjson.Result{}, err
		}
		value.Standardize()
		text = value.Pack()
	}
	// The string shares its bytes with text, to save a copy of a huge file.
	root := gjson.Parse(unsafe.String(unsafe.SliceData(text), len(text)))
	if !root.IsObject() {
		return gjson.Result{}, &SyntaxError{File: file, Line: 1, Column: 1, Problem: "expected an object in { }"}
	}
	return root, nil
}

// parseTree parses text into a tree that keeps its comments and spacing. A
// failure is a [SyntaxError].
func parseTree(file string, text []byte) (hujson.Value, error) {
	value, err := hujson.Parse(text)
	if err == nil {
		return value, nil
	}
	failure := &SyntaxError{File: file}
	// The parser gives the position only in the text of its error.
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &failure.Line, &failure.Column)
	failure.Problem = errors.Unwrap(err).Error()
	// The parser quotes the literal, which may be a secret.
	if strings.HasPrefix(failure.Problem, "invalid literal") {
		failure.Problem = "invalid value: text needs straight double quotes, and a backslash in it is written twice"
	}
	return value, failure
}

// Get returns the value under keys. It takes each key literally, whereas a
// gjson path would read a dot or a star in one as syntax.
func Get(value gjson.Result, keys ...string) gjson.Result {
	for _, key := range keys {
		if !value.IsObject() {
			return gjson.Result{}
		}
		value = value.Get(gjson.Escape(key))
	}
	return value
}

// Strings returns the elements of an array as text.
func Strings(value gjson.Result) []string {
	var list []string
	for _, element := range value.Array() {
		list = append(list, element.String())
	}
	return list
}

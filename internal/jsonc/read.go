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

// The limits on any config file.
const (
	MaxSize  = 256 << 20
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
	} else if err != nil {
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
		_, err = text.ReadFrom(transform.NewReader(io.LimitReader(file, MaxSize+1), unicode.BOMOverride(encoding.Nop.NewDecoder())))
	}
	if info.Size() > MaxSize || text.Len() > MaxSize {
		return nil, fault.Errorf(ErrLimit, "%s is larger than the limit of %d MB", path, MaxSize>>20)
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
	// A client's own file is strict JSON and can be huge: build no tree for it.
	if !gjson.ValidBytes(text) {
		value, err := parseTree(file, append(bytes.Clone(text), '\n'))
		if err != nil {
			return gjson.Result{}, err
		}
		value.Standardize()
		text = value.Pack()
	}
	root := gjson.Parse(unsafe.String(unsafe.SliceData(text), len(text)))
	if !root.IsObject() {
		return gjson.Result{}, &SyntaxError{file, 1, 1, "expected an object in { }"}
	}
	return root, nil
}

func parseTree(file string, text []byte) (hujson.Value, error) {
	value, err := hujson.Parse(text)
	if err == nil {
		return value, nil
	}
	failure := &SyntaxError{File: file}
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &failure.Line, &failure.Column)
	failure.Problem = errors.Unwrap(err).Error()
	// The parser quotes the literal, which may be a secret.
	if strings.HasPrefix(failure.Problem, "invalid literal") {
		failure.Problem = "invalid value: text needs straight double quotes, and a backslash in it is written twice"
	}
	return value, failure
}

// scan bounds the nesting, since the parsers recurse, and tells whether text
// is only space and comments.
func scan(file string, text []byte) (empty bool, err error) {
	empty = true
	skipTo := func(from int, end string) int {
		if n := bytes.Index(text[from:], []byte(end)); n >= 0 {
			return from + n + len(end) - 1
		}
		empty = empty && end == "\n"
		return len(text)
	}
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case ' ', '\t', '\r', '\n':
			continue
		case '/':
			if bytes.HasPrefix(text[i:], []byte("//")) {
				i = skipTo(i, "\n")
				continue
			} else if bytes.HasPrefix(text[i:], []byte("/*")) {
				i = skipTo(i+2, "*/")
				continue
			}
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			if depth++; depth > MaxDepth {
				return false, fault.Errorf(ErrLimit, "%s is nested deeper than the limit of %d levels", file, MaxDepth)
			}
		case '}', ']':
			depth--
		}
		empty = false
	}
	return empty, nil
}

// Get follows literal keys, which gjson's own paths would read as syntax.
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

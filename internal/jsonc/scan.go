package jsonc

import (
	"bytes"

	"github.com/coppice/coppice/internal/fault"
)

// scan looks over text before any parser does. It refuses deep nesting, because
// the parsers recurse, and tells whether text is only space and comments.
func scan(file string, text []byte) (empty bool, err error) {
	empty = true
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case ' ', '\t', '\r', '\n':
			continue
		case '/':
			if bytes.HasPrefix(text[i:], []byte("//")) {
				i, _ = skipPast(text, i, "\n")
				continue
			}
			if bytes.HasPrefix(text[i:], []byte("/*")) {
				end, closed := skipPast(text, i+len("/*"), "*/")
				if !closed {
					return false, nil // The parser will report the open comment.
				}
				i = end
				continue
			}
		case '"':
			i = closingQuote(text, i)
		case '{', '[':
			depth++
			if depth > MaxDepth {
				return false, fault.Errorf(ErrLimit, "%s is nested deeper than the limit of %d levels", file, MaxDepth)
			}
		case '}', ']':
			depth--
		}
		empty = false
	}
	return empty, nil
}

// skipPast returns the offset of the last byte of the next marker at or after
// from. If there is none, it returns the end of text.
func skipPast(text []byte, from int, marker string) (last int, found bool) {
	n := bytes.Index(text[from:], []byte(marker))
	if n < 0 {
		return len(text), false
	}
	return from + n + len(marker) - 1, true
}

// closingQuote returns the offset of the quote that closes the string which
// starts at opening. If there is none, the offset is past the last byte.
func closingQuote(text []byte, opening int) int {
	i := opening + 1
	for i < len(text) && text[i] != '"' {
		if text[i] == '\\' {
			i++ // An escaped quote does not close the string.
		}
		i++
	}
	return i
}

package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	// readBufferSize is as much as a pipe holds.
	readBufferSize = 64 << 10
	// longestOutline is ample for the top level of a message: its id and method.
	longestOutline = 64 << 10
)

// lineReader reads messages that are one to a line, at a cost in proportion to
// their size. A line that is too long costs only that line.
type lineReader struct {
	in    *bufio.Reader
	limit int
}

func newLineReader(in io.Reader, limit int) *lineReader {
	return &lineReader{in: bufio.NewReaderSize(in, readBufferSize), limit: limit}
}

// next returns a line, which is valid until the next call. For a line over the
// limit it returns an outline, which still says whose message that was.
func (r *lineReader) next() (line []byte, tooLong bool, err error) {
	var chunks [][]byte
	size := 0
	for {
		chunk, err := r.in.ReadSlice('\n')
		size += len(bytes.TrimSuffix(chunk, []byte("\n")))
		goesOn := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case size > r.limit:
			return r.skipRest(append(chunks, chunk), goesOn), true, nil
		case goesOn:
			chunks = append(chunks, bytes.Clone(chunk))
		case size == 0 && err != nil:
			return nil, false, err
		case chunks == nil:
			return chunk, false, nil
		default:
			return bytes.Join(append(chunks, chunk), nil), false, nil
		}
	}
}

// skipRest reads to the end of a line that began with chunks, and returns its
// outline. All of it must be looked at, since many servers put the id last.
func (r *lineReader) skipRest(chunks [][]byte, goesOn bool) []byte {
	var o outline
	for _, chunk := range chunks {
		o.add(chunk)
	}
	for goesOn {
		chunk, err := r.in.ReadSlice('\n')
		o.add(chunk)
		goesOn = errors.Is(err, bufio.ErrBufferFull)
	}
	return o.text
}

// outline is a JSON object with all that is nested in it left out, so that
// {"result":{"a":[1]},"id":7} becomes {"result":{},"id":7}.
type outline struct {
	text     []byte
	depth    int
	inString bool
	escaped  bool
}

// add takes the next piece of the object's text.
func (o *outline) add(chunk []byte) {
	for _, char := range chunk {
		depthBefore := o.depth
		switch {
		case o.escaped:
			o.escaped = false
		case char == '"':
			o.inString = !o.inString
		case o.inString:
			o.escaped = char == '\\'
		case char == '{' || char == '[':
			o.depth++
		case char == '}' || char == ']':
			o.depth--
		}
		if min(depthBefore, o.depth) <= 1 && len(o.text) < longestOutline {
			o.text = append(o.text, char)
		}
	}
}

// tooLarge is the answer that stands in for a request or a result over the limit.
func tooLarge(what string) message {
	const mebibyte = 1 << 20
	return failure(codeInternal, fmt.Sprintf("the %s is too large: the gateway's limit for a message is %d MiB", what, largestMessage/mebibyte))
}

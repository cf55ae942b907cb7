package tty

import (
	"unicode/utf8"

	"github.com/coppice/coppice/internal/lazy"
)

// Input follows what a terminal sends to its program.
type Input struct {
	// typed is how many characters a person has typed on the current line.
	typed int
}

// report matches what a terminal sends by itself: its answers to the program's
// queries, and news of the focus and the mouse.
var report = lazy.Regexp(`^(\[[?>=]|\[<|\[[\d;]*[IORnt]$|[\]P_\\].|\\$)`)

// The keys that edit a line.
const (
	ctrlC     = 0x03
	backspace = 0x08
	ctrlU     = 0x15
)

// Read takes the bytes of one read, and reports whether a person pressed a key.
func (in *Input) Read(data []byte) (pressed bool) {
	var lexer lexer
	for _, b := range data {
		sequence, isPlain := lexer.next(b)
		if isPlain {
			in.edit(b)
		}
		if isPlain || sequence != "" && !report().MatchString(sequence) {
			pressed = true
		}
	}
	isEscKey := lexer.inSequence && len(lexer.sequence) == 0
	return pressed || isEscKey
}

func (in *Input) edit(b byte) {
	switch {
	case b == '\r', b == '\n', b == ctrlC, b == ctrlU:
		in.typed = 0
	case b == del, b == backspace:
		in.typed = max(in.typed-1, 0)
	case b >= ' ' && utf8.RuneStart(b):
		in.typed++
	}
}

// HasDraft reports whether a person has begun a line and not ended it.
func (in *Input) HasDraft() bool { return in.typed > 0 }

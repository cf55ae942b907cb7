// Package tty reads the two streams of a terminal: what a program shows, and what
// a person types.
package tty

import (
	"slices"
	"strings"
)

// Output follows what a program writes to its terminal.
type Output struct {
	// Title is the last one that the program set.
	Title string
	// TakesPastes is set while the program wants pasted text marked as such.
	TakesPastes bool
	// FullScreen is set once the program has hidden the cursor or taken over the
	// screen. It then reads single keys, and may show dialogs.
	FullScreen bool

	lexer lexer
	// returned is set after a carriage return, which may be half of a line end.
	returned bool
	midLine  bool
}

// Text takes the next bytes, and returns them without escape codes. Tabs stay.
func (o *Output) Text(data []byte) []byte {
	text := make([]byte, 0, len(data))
	for _, b := range data {
		sequence, isPlain := o.lexer.next(b)
		if isPlain {
			text = o.addPlain(text, b)
		} else if sequence != "" {
			text = o.addSequence(text, sequence)
		}
	}
	return text
}

func (o *Output) addPlain(text []byte, b byte) []byte {
	switch {
	case b == '\r':
		o.returned = true
		return text
	case b < ' ' && b != '\n' && b != '\t', b == del:
		return text
	case o.returned && o.midLine && b != '\n':
		text = append(text, '\n') // The line is drawn again, as by a progress bar.
	}
	o.returned = false
	o.midLine = b != '\n'
	return append(text, b)
}

func (o *Output) addSequence(text []byte, sequence string) []byte {
	final := sequence[len(sequence)-1]
	switch {
	case strings.HasPrefix(sequence, "]0;"), strings.HasPrefix(sequence, "]2;"):
		o.Title = sequence[len("]0;"):]
	case strings.HasPrefix(sequence, "[?") && (final == 'h' || final == 'l'):
		o.setModes(strings.Split(sequence[len("[?"):len(sequence)-1], ";"), final == 'h')
	case sequence[0] != '[' || !o.midLine:
	case final == 'C' || final == 'G':
		return append(text, ' ') // Interfaces move the cursor in place of writing a space.
	case final == 'H' || final == 'B':
		o.returned = true
	}
	return text
}

// The numbers of the terminal modes that matter here.
const (
	cursorMode    = "25"
	altScreenMode = "1049"
	pasteMode     = "2004"
)

func (o *Output) setModes(modes []string, on bool) {
	if slices.Contains(modes, pasteMode) {
		o.TakesPastes = on
	}
	if slices.Contains(modes, cursorMode) && !on || slices.Contains(modes, altScreenMode) && on {
		o.FullScreen = true
	}
}

// Plain returns text without escape codes or control characters, other than line
// ends and tabs. The result is safe to show in a terminal, or to type into one.
func Plain(text string) string {
	var output Output
	isC1Control := func(r rune) bool { return r >= 0x80 && r < 0xa0 }
	return strings.Map(func(r rune) rune {
		if isC1Control(r) {
			return -1
		}
		return r
	}, string(output.Text([]byte(text))))
}

// Line returns the first limit characters of text, as one plain line.
func Line(text string, limit int) string {
	const longestRune = 4
	text = text[:min(len(text), 16*longestRune*limit)] // Leave room for codes and spaces.
	line := []rune(strings.Join(strings.Fields(Plain(text)), " "))
	if len(line) > limit {
		return string(line[:limit-1]) + "…"
	}
	return string(line)
}

package main

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/coppice/coppice/server/sessions"
)

// style is the parameters of a terminal's code for colour and emphasis. The board uses
// only the terminal's own palette, which suits its background without a query.
//
// Lip Gloss is left out on purpose. Merely linked, it runs `tmux info` as the program
// starts, and this program is also every agent's keeper and hook command.
type style string

const (
	plain    style = ""
	bold     style = "1"
	faint    style = "2"
	inverse  style = "7"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
	magenta  style = "35"
	cyan     style = "36"
	urgent   style = "1;33"
	alarming style = "1;31"
)

// span is text in one style, and line is one row of the screen.
type (
	span struct {
		text  string
		style style
	}
	line []span
)

func styled(style style, text string) line { return line{{text: text, style: style}} }

func (l line) add(style style, text string) line { return append(l, span{text: text, style: style}) }

func (l line) text() string {
	var text strings.Builder
	for _, span := range l {
		text.WriteString(span.text)
	}
	return strings.TrimRight(text.String(), " ")
}

func (l line) width() (width int) {
	for _, span := range l {
		width += ansi.StringWidth(span.text)
	}
	return width
}

// render is the only way to the screen. Whatever a span holds, no control character passes.
func (l line) render(width int) string {
	var out strings.Builder
	for _, span := range l {
		out.WriteString("\x1b[" + string(span.style) + "m" + strings.Map(visible, span.text) + ansi.ResetStyle)
	}
	return ansi.Truncate(out.String(), width, "…")
}

// visible replaces the characters that move the cursor, or that reorder the text around them.
func visible(r rune) rune {
	if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
		return unicode.ReplacementChar
	}
	return r
}

// spread puts two parts at the two ends of a line. The right one gives way.
func spread(left, right line, filler string, width int) line {
	if left.width()+right.width() > width {
		right = nil
	}
	gap := max(0, width-left.width()-right.width())
	return append(left.add(faint, strings.Repeat(filler, gap)), right...)
}

// flatten makes anyone's text one plain line.
func flatten(text string) string {
	return strings.Map(visible, strings.Join(strings.Fields(sessions.PlainText(text)), " "))
}

// cell cuts or pads text to a number of columns, of which a wide character takes two.
func cell(text string, width int) string {
	text = ansi.Truncate(text, max(0, width), "…")
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

func expandTabs(text string) string { return strings.ReplaceAll(text, "\t", "    ") }

// wrapWords breaks prose into lines, and leaves out its escape codes.
func wrapWords(style style, text string, width int) (lines []line) {
	text = expandTabs(strings.TrimRight(sessions.PlainText(text), "\n"))
	for part := range strings.SplitSeq(ansi.Wrap(text, max(1, width), ""), "\n") {
		lines = append(lines, styled(style, part))
	}
	return lines
}

// wrapExactly breaks text into lines and drops no character, for what a person must judge.
func wrapExactly(text string, width int, styleOf func(string) style) (lines []line) {
	for whole := range strings.Lines(showControls(text)) {
		style := styleOf(whole)
		whole = strings.Map(visible, expandTabs(strings.TrimSuffix(whole, "\n")))
		if len(whole) > width {
			whole = ansi.Hardwrap(whole, max(1, width), true)
		}
		for part := range strings.SplitSeq(whole, "\n") {
			lines = append(lines, styled(style, part))
		}
	}
	return lines
}

// clip keeps the first lines, and marks the last of them if there were more.
func clip(lines []line, most int) []line {
	if len(lines) <= most {
		return lines
	}
	lines = lines[:most]
	lines[most-1] = lines[most-1].add(faint, " …")
	return lines
}

package main

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/coppice/coppice/server/sessions"
)

// prompt is a question at the foot of the board. It takes all keys until it is over. It
// has either options, of which one key picks one, or a line to type in.
type prompt struct {
	label   string
	options []option

	// onEnter gets the typed text. onChange, if set, gets it after each edit, and "" after esc.
	onEnter    func(text string) tea.Cmd
	onChange   func(text string)
	mayBeEmpty bool
	text       []rune
	cursor     int
}

type option struct {
	key, name string
	do        func() tea.Cmd
}

// confirm asks before something that cannot be undone. Only y agrees, so that a key
// which is pressed twice does not.
func (b *boardModel) confirm(label, name string, do func() tea.Cmd) tea.Cmd {
	b.prompt = &prompt{label: label, options: []option{{key: "y", name: name, do: do}}}
	return nil
}

// ask opens a line to type in, with what was typed there before and not sent.
func (b *boardModel) ask(label string, onEnter func(text string) tea.Cmd) tea.Cmd {
	b.prompt = &prompt{label: label, onEnter: onEnter}
	b.prompt.insert(b.drafts[label])
	return nil
}

func (b *boardModel) pressAtPrompt(msg tea.KeyPressMsg) tea.Cmd {
	p := b.prompt
	key := msg.String()
	switch {
	case key == "esc" || key == "ctrl+c":
		b.prompt = nil
		p.changeTo("")
	case key == "pgdown":
		b.pane.scroll(b.pane.page())
	case key == "pgup":
		b.pane.scroll(-b.pane.page())
	case p.options != nil:
		return b.pick(key)
	case key == "enter":
		return b.submit()
	default:
		p.edit(key, msg.Text)
		p.changeTo(string(p.text))
	}
	return nil
}

func (b *boardModel) pick(key string) tea.Cmd {
	for _, option := range b.prompt.options {
		if option.key == key {
			b.prompt = nil
			return option.do()
		}
	}
	if key == "n" {
		b.prompt = nil
	}
	return nil
}

func (b *boardModel) submit() tea.Cmd {
	p := b.prompt
	text := strings.TrimSpace(string(p.text))
	if text == "" && !p.mayBeEmpty {
		return nil
	}
	b.prompt = nil
	earlierJobs := len(b.jobs)
	cmd := p.onEnter(text)
	for _, job := range b.jobs[earlierJobs:] {
		job.draftLabel = p.label
		b.drafts[p.label] = text
	}
	return cmd
}

// typeText takes a paste. Outside a line to type in it is ignored, and never read as keys.
func (b *boardModel) typeText(text string) {
	if b.prompt != nil && b.prompt.options == nil {
		b.prompt.insert(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
		b.prompt.changeTo(string(b.prompt.text))
	}
}

func (p *prompt) changeTo(text string) {
	if p.onChange != nil {
		p.onChange(text)
	}
}

func (p *prompt) insert(text string) {
	typed := []rune(sessions.PlainText(text))
	p.text = slices.Insert(p.text, p.cursor, typed...)
	p.cursor += len(typed)
}

// edit knows the usual keys of a shell's line.
func (p *prompt) edit(key, typed string) {
	switch key {
	case "left", "ctrl+b":
		p.cursor = max(0, p.cursor-1)
	case "right", "ctrl+f":
		p.cursor = min(len(p.text), p.cursor+1)
	case "home", "ctrl+a":
		p.cursor = 0
	case "end", "ctrl+e":
		p.cursor = len(p.text)
	case "backspace", "ctrl+h":
		p.cut(p.cursor-1, p.cursor)
	case "delete", "ctrl+d":
		p.cut(p.cursor, p.cursor+1)
	case "ctrl+u":
		p.cut(0, p.cursor)
	case "ctrl+k":
		p.cut(p.cursor, len(p.text))
	case "ctrl+w", "alt+backspace":
		before := strings.TrimRight(string(p.text[:p.cursor]), " ")
		kept := before[:strings.LastIndex(before, " ")+1]
		p.cut(len([]rune(kept)), p.cursor)
	default:
		p.insert(typed)
	}
}

func (p *prompt) cut(from, to int) {
	p.cursor = max(0, from)
	p.text = slices.Delete(p.text, p.cursor, min(to, len(p.text)))
}

func (p *prompt) lines(width int) []line {
	const mostLabelLines = 3
	label := clip(wrapWords(urgent, p.label, width), mostLabelLines)
	if p.options == nil {
		last := len(label) - 1
		label[last] = spread(label[last], styled(plain, "  ").hint("enter", "ok").hint("esc", "cancel"), " ", width)
		return append(label, p.inputLine(width))
	}
	var keys line
	for _, option := range p.options {
		keys = keys.hint(option.key, option.name)
	}
	return append(label, keys.hint("esc", "cancel"))
}

// inputLine shows the text around the cursor.
func (p *prompt) inputLine(width int) line {
	show := strings.NewReplacer("\n", "↵", "\t", " ").Replace
	before := show(string(p.text[:p.cursor]))
	after := append(slices.Clone(p.text[p.cursor:]), ' ')
	const margin = 6 // for the sign before the text, the cursor, and a mark at each end
	if extra := ansi.StringWidth(before) - max(1, width-margin); extra > 0 {
		before = ansi.TruncateLeft(before, extra, "…")
	}
	return styled(cyan, "> ").add(plain, before).add(inverse, show(string(after[0]))).add(plain, show(string(after[1:])))
}

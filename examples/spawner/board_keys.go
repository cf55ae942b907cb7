package main

import (
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/coppice/coppice/server/tickets"
)

// ticketKey is a key that acts on the selected ticket.
type ticketKey struct {
	key, name, help string
	// suits reports whether the key means anything for a ticket, and otherwise says why not.
	suits     func(*tickets.Card) bool
	otherwise string
	do        func(*boardModel, *tickets.Card) tea.Cmd
}

// ticketKeys drive the keys themselves, the hints in the last line, and the help.
var ticketKeys = []ticketKey{
	{
		key: "a", name: "accept", help: "land the commit whose diff is shown",
		suits: isInReview, otherwise: "does not wait for review", do: (*boardModel).accept,
	},
	{
		key: "x", name: "reject", help: "send the work back, or deny a dialog, with your reason",
		suits: canBeRejected, otherwise: "has no work in review, and no dialog to deny", do: (*boardModel).reject,
	},
	{
		key: "c", name: "answer", help: "answer a question or a dialog; otherwise, comment",
		suits: func(*tickets.Card) bool { return true }, do: (*boardModel).answer,
	},
	{
		key: "r", name: "retry", help: "give a stuck ticket a fresh start",
		suits: isStuck, otherwise: "is not stuck", do: (*boardModel).retry,
	},
	{
		key: "m", name: "message", help: "send its agent a message",
		suits: hasAgent, otherwise: "has no agent running", do: (*boardModel).message,
	},
	{
		key: "t", name: "attach", help: "go to its agent's tmux window",
		suits: hasAgent, otherwise: "has no agent running", do: (*boardModel).attach,
	},
	{
		key: "s", name: "stop", help: "end its agent, and keep the work",
		suits: hasAgent, otherwise: "has no agent running", do: (*boardModel).stop,
	},
}

func isInReview(card *tickets.Card) bool    { return card.Stage == tickets.StageReview }
func isStuck(card *tickets.Card) bool       { return card.Stage == tickets.StageStuck }
func hasAgent(card *tickets.Card) bool      { return card.Agent != nil }
func canBeRejected(card *tickets.Card) bool { return isInReview(card) || questionOf(card) != nil }

func helpLines() []line {
	const keysWidth = 15
	var lines []line
	entry := func(keys, text string) {
		lines = append(lines, styled(cyan, cell("  "+keys, keysWidth)).add(plain, text))
	}
	lines = append(lines, styled(bold, "Decide"))
	for _, key := range ticketKeys {
		entry(key.key, cell(key.name, len("message  "))+key.help)
	}
	lines = append(lines, nil, styled(bold, "Look"))
	entry("j k ↓ ↑", "select a ticket; also pgdn and pgup, and g and G for the ends")
	entry("n", "select the next ticket that needs you")
	entry("/", "filter by id, stage, activity, title or reason")
	entry("tab ← → 1-4", "show the ticket, its log, its diff or its history")
	entry("J K space b", "scroll that by a line or a page; at a prompt, pgdn and pgup")
	entry("enter", "give it the whole screen, where j, k, g and G scroll")
	entry("esc", "cancel, dismiss an error, go back, or clear the filter")
	entry("q", "quit; the agents go on")
	return lines
}

func (b *boardModel) press(msg tea.KeyPressMsg) tea.Cmd {
	b.notice = ""
	key := msg.String()
	switch {
	case b.prompt != nil:
		return b.pressAtPrompt(msg)
	case b.helpOpen:
		b.pressInHelp(key)
		return nil
	case key == "q" || key == "ctrl+c":
		return b.quit()
	case key == "ctrl+z":
		return tea.Suspend
	}
	b.quitWhenDone = false
	for _, ticketKey := range ticketKeys {
		if ticketKey.key == key {
			return b.act(ticketKey)
		}
	}
	b.navigate(key)
	return nil
}

func (b *boardModel) pressInHelp(key string) {
	by, isMove := distance(key, b.height, len(helpLines()))
	b.helpTop += by
	b.helpOpen = isMove
}

// act gives a key the ticket as it is shown now. What follows is bound to that ticket,
// whatever the list does meanwhile.
func (b *boardModel) act(key ticketKey) tea.Cmd {
	card := b.selected()
	switch {
	case card == nil:
		b.say("No ticket is selected.")
	case !key.suits(card):
		b.say(card.ID + " " + key.otherwise + ".")
	default:
		return key.do(b, card)
	}
	return nil
}

// distance says how far a key moves, in something that has a page and a whole length.
func distance(key string, page, whole int) (by int, isMove bool) {
	by, isMove = map[string]int{
		"j": 1, "down": 1, "k": -1, "up": -1,
		"pgdown": page, "pgup": -page,
		"G": whole, "end": whole, "g": -whole, "home": -whole,
	}[key]
	return by, isMove
}

func (b *boardModel) navigate(key string) {
	listHeight, _ := b.heights()
	if by, isMove := distance(key, b.pane.page(), len(b.pane.content.lines)); isMove && b.zoomed {
		b.pane.scroll(by)
		return
	}
	if by, isMove := distance(key, listHeight, max(len(b.rows), b.cursor)); isMove {
		b.selectRow(b.cursor + by)
		return
	}

	tabs := tab(len(tabNames))
	switch key {
	case "J":
		b.pane.scroll(1)
	case "K":
		b.pane.scroll(-1)
	case "space", "ctrl+d":
		b.pane.scroll(b.pane.page())
	case "b", "ctrl+u":
		b.pane.scroll(-b.pane.page())
	case "tab", "right", "l":
		b.pane.tab = (b.pane.tab + 1) % tabs
	case "shift+tab", "left", "h":
		b.pane.tab = (b.pane.tab + tabs - 1) % tabs
	case "1", "2", "3", "4":
		b.pane.tab = tab(key[0] - '1')
	case "n":
		b.selectNextNeed()
	case "enter":
		b.zoomed = !b.zoomed
	case "/":
		b.askFilter()
	case "?":
		b.helpOpen = true
	case "esc":
		b.goBack()
	}
}

func (b *boardModel) selectNextNeed() {
	next := b.cursor + 1
	if next >= len(b.rows) || !needsPerson(b.rows[next]) {
		next = slices.IndexFunc(b.rows, needsPerson)
	}
	if next < 0 {
		b.say("No ticket in the list needs you.")
		return
	}
	b.selectRow(next)
}

func (b *boardModel) askFilter() {
	b.zoomed = false
	b.prompt = &prompt{
		label:      "Filter",
		mayBeEmpty: true,
		onChange:   b.setFilter,
		onEnter:    func(string) tea.Cmd { return nil },
	}
	b.prompt.insert(b.filter)
}

func (b *boardModel) goBack() {
	switch {
	case len(b.problems) > 0:
		b.problems = b.problems[:len(b.problems)-1]
	case b.zoomed:
		b.zoomed = false
	default:
		b.setFilter("")
	}
}

// hints are the keys that mean something now.
func (b *boardModel) hints() line {
	var hints line
	if len(b.problems) > 0 {
		hints = hints.hint("esc", "dismiss")
	}
	if card := b.selected(); card != nil {
		for _, key := range ticketKeys {
			if key.suits(card) {
				hints = hints.hint(key.key, hintName(key, card))
			}
		}
	}
	always := line{}.hint("/", "filter").hint("?", "keys").hint("q", "quit")
	if b.zoomed {
		always = line{}.hint("esc", "back").hint("?", "keys")
	}
	if hints.width()+always.width() > b.width {
		always = line{}.hint("?", "keys")
	}
	if hints.width()+always.width() > b.width {
		return append(always, hints...) // The end of the line is cut off.
	}
	return spread(hints, always, " ", b.width)
}

func hintName(key ticketKey, card *tickets.Card) string {
	isAsked := card.Need == tickets.NeedQuestion || questionOf(card) != nil
	if key.name == "answer" && !isAsked {
		return "comment"
	}
	if key.name == "reject" && questionOf(card) != nil {
		return "deny"
	}
	return key.name
}

func (l line) hint(key, name string) line { return l.add(cyan, key).add(plain, " "+name+"  ") }

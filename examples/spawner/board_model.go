package main

import (
	"context"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/coppice/coppice/server/tickets"
)

const (
	refreshEvery = time.Second
	// noticeLasts is how long a notice stays. Left for longer, it could stop being true.
	noticeLasts = 10 * time.Second
)

// boardModel is the state of the live board. Only Update changes it. Whatever can take
// time runs in a [tea.Cmd], which sends its result back as a message.
type boardModel struct {
	ctx     context.Context
	foreman *tickets.Foreman

	width, height int
	// zoomed gives the pane the whole screen.
	zoomed   bool
	helpOpen bool
	helpTop  int

	overview overviewRead
	// hasRead is set once there is an overview, and isReading while the next is on its way.
	hasRead   bool
	isReading bool
	filter    string
	// rows are the cards that pass the filter, and top is the first on the screen.
	rows []*tickets.Card
	top  int
	// selectedID, and not a row's number, is the selection, so that it follows its ticket.
	// If that ticket leaves the rows, nothing is selected until the person moves.
	selectedID string
	// cursor is the selected ticket's row, or where that last was.
	cursor int

	pane   pane
	prompt *prompt
	// drafts keep what was typed at a prompt until it has been sent, by the prompt's label.
	drafts map[string]string

	jobs         []*job
	quitWhenDone bool
	// notice goes with the next key, or in time. Problems stay until they are dismissed.
	notice     string
	noticeEnds time.Time
	problems   []problem
}

type (
	refreshDue   struct{}
	overviewRead struct {
		tickets.Overview
		totals line
		table  table
		err    error
	}
)

func (b *boardModel) Init() tea.Cmd {
	b.drafts = map[string]string{}
	return func() tea.Msg { return refreshDue{} }
}

func (b *boardModel) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		b.width = msg.Width
		b.height = msg.Height
	case tea.KeyPressMsg:
		cmd = b.press(msg)
	case tea.PasteMsg:
		b.typeText(msg.Content)
	case refreshDue:
		if time.Now().After(b.noticeEnds) {
			b.notice = ""
		}
		next := tea.Tick(refreshEvery, func(time.Time) tea.Msg { return refreshDue{} })
		cmd = tea.Batch(b.readOverview(), next)
	case overviewRead:
		b.takeOverview(msg)
	case paneContent:
		b.pane.take(msg)
	case *job:
		cmd = b.finishJob(msg)
	case attachReady:
		cmd = msg.run()
	case problem:
		b.problems = append(b.problems, msg)
	}
	paneCmd := b.refreshPane()
	b.keepInView()
	return b, tea.Batch(cmd, paneCmd)
}

func (b *boardModel) say(notice string) {
	b.notice = notice
	b.noticeEnds = time.Now().Add(noticeLasts)
}

func (b *boardModel) readOverview() tea.Cmd {
	if b.isReading {
		return nil
	}
	b.isReading = true
	return func() tea.Msg {
		overview, err := b.foreman.Overview(b.ctx)
		return overviewRead{Overview: overview, totals: totalsOf(overview), table: newTable(overview.Cards, 0), err: err}
	}
}

func (b *boardModel) takeOverview(read overviewRead) {
	b.isReading = false
	if read.err != nil {
		b.overview.err = read.err // What was last read stays on the screen.
		return
	}
	b.hasRead = true
	b.overview = read
	b.pane.mayBeStale = true
	b.applyFilter()
	if b.selectedID == "" {
		b.selectRow(0)
	}
}

func (b *boardModel) applyFilter() {
	words := strings.Fields(strings.ToLower(b.filter))
	b.rows = b.rows[:0]
	for i := range b.overview.Cards {
		if card := &b.overview.Cards[i]; matches(card, words) {
			b.rows = append(b.rows, card)
		}
	}
	if row := slices.IndexFunc(b.rows, func(card *tickets.Card) bool { return card.ID == b.selectedID }); row >= 0 {
		b.cursor = row
	}
}

func (b *boardModel) setFilter(filter string) {
	b.filter = filter
	b.applyFilter()
	if b.selected() == nil {
		b.selectRow(0)
	}
}

// selected returns the selected ticket, or nil.
func (b *boardModel) selected() *tickets.Card {
	if b.cursor < len(b.rows) && b.rows[b.cursor].ID == b.selectedID {
		return b.rows[b.cursor]
	}
	return nil
}

func (b *boardModel) selectRow(row int) {
	if len(b.rows) > 0 {
		b.cursor = clamp(row, 0, len(b.rows)-1)
		b.selectedID = b.rows[b.cursor].ID
	}
}

// keepInView scrolls the list to the selection, and the pane to within its text.
func (b *boardModel) keepInView() {
	listHeight, paneHeight := b.heights()
	if listHeight > 0 {
		b.top = clamp(b.top, b.cursor-listHeight+1, b.cursor)
		b.top = clamp(b.top, 0, len(b.rows)-listHeight)
	}
	b.pane.resize(paneHeight)
	b.helpTop = clamp(b.helpTop, 0, len(helpLines())-max(0, b.height-1))
}

// clamp keeps a value within limits. If they cross, the low one wins.
func clamp(value, low, high int) int { return max(low, min(value, high)) }

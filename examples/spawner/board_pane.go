package main

import (
	"context"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/coppice/coppice/server/tickets"
)

// tab is one of the things that the pane can show of a ticket.
type tab int

const (
	ticketTab tab = iota
	logTab
	diffTab
	historyTab
)

var tabNames = []string{"Ticket", "Log", "Diff", "History"}

// growsAtEnd reports whether the newest lines are the last.
func (t tab) growsAtEnd() bool { return t == logTab || t == historyTab }

// restFactor is how many times as long as a read took the pane waits before the next. So
// a huge log or diff takes only a small share of the machine.
const restFactor = 10

// subject is what the pane is about.
type subject struct {
	ticket string
	tab    tab
}

// paneContent is a subject's text, ready for the screen.
type paneContent struct {
	subject subject
	width   int
	// updated is the ticket's time of change, as of this text.
	updated time.Time
	lines   []line
	// approved is set for the diff of approved work, and is exactly what that diff shows.
	approved *tickets.Approved
	nextRead time.Time
	// abandoned is a read that was cut short.
	abandoned bool
}

// pane is the lower part of the board, about the selected ticket.
type pane struct {
	tab     tab
	subject subject
	content paneContent
	// cancelRead is set while a read is under way. There is one at a time.
	cancelRead context.CancelFunc
	mayBeStale bool
	// workChanged is set when a newly approved commit takes the place of the diff on the screen.
	workChanged bool

	top, height int
	// following keeps the last line in view.
	following bool
}

// refreshPane starts a read if the pane's text is missing or may be out of date.
func (b *boardModel) refreshPane() tea.Cmd {
	p := &b.pane
	card := b.selected()
	if card == nil {
		p.turnTo(subject{})
		return nil
	}
	p.turnTo(subject{ticket: card.ID, tab: p.tab})
	if p.cancelRead != nil || !p.needsRead(card, b.width) {
		return nil
	}

	ctx, cancel := context.WithCancel(b.ctx)
	p.cancelRead = cancel
	p.mayBeStale = false
	content := paneContent{subject: p.subject, width: b.width, updated: card.Updated}
	return func() tea.Msg {
		began := time.Now()
		if err := content.read(ctx, b.foreman, card); err != nil {
			content.lines = problemOf(card.ID, err).lines(content.width, mostProblemLines)
		}
		content.abandoned = ctx.Err() != nil
		content.nextRead = time.Now().Add(restFactor * time.Since(began))
		return content
	}
}

func (p *pane) turnTo(subject subject) {
	if p.subject == subject {
		return
	}
	if p.cancelRead != nil {
		p.cancelRead()
	}
	p.subject = subject
	p.content = paneContent{}
	p.workChanged = false
	p.top = 0
	p.following = subject.tab.growsAtEnd()
}

func (p *pane) isLoaded() bool { return p.content.subject.ticket != "" }

// isPaused reports a log that the person has scrolled back in. New lines would move it.
func (p *pane) isPaused() bool { return p.tab == logTab && !p.following }

func (p *pane) needsRead(card *tickets.Card, width int) bool {
	switch {
	case !p.isLoaded() || p.content.width != width:
		return true
	case p.isPaused():
		return false
	case !p.content.updated.Equal(card.Updated):
		return true
	case p.content.approved != nil:
		return false // A commit never changes.
	}
	return p.mayBeStale && time.Now().After(p.content.nextRead)
}

func (p *pane) take(content paneContent) {
	p.cancelRead()
	p.cancelRead = nil
	if content.abandoned || content.subject != p.subject {
		return
	}
	if p.isLoaded() && content.approved != nil && !isSameWork(content.approved, p.content.approved) {
		p.workChanged = true
		p.top = 0
	}
	p.content = content
}

func isSameWork(a, b *tickets.Approved) bool {
	return a != nil && b != nil && a.Commit == b.Commit && a.Fork == b.Fork
}

func (p *pane) lastTop() int { return max(0, len(p.content.lines)-p.height) }

func (p *pane) resize(height int) {
	p.height = height
	if p.following || p.top >= p.lastTop() {
		p.top = p.lastTop()
		p.following = p.tab.growsAtEnd()
	}
}

func (p *pane) scroll(by int) {
	p.top = clamp(p.top+by, 0, p.lastTop())
	p.following = p.tab.growsAtEnd() && p.top == p.lastTop()
}

func (p *pane) visibleLines() []line {
	return p.content.lines[p.top:min(len(p.content.lines), p.top+p.height)]
}

// page is how far a page key scrolls. One line stays, to read on from.
func (p *pane) page() int { return max(1, p.height-1) }

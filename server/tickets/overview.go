package tickets

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/coppice/coppice/server/sessions"
)

// Card is a ticket with what its agent is doing now. Its Need, Reason and Usage take
// that agent into account.
type Card struct {
	Ticket
	// Agent is set while the ticket's latest agent runs.
	Agent *sessions.Session `json:"agent,omitempty"`
	// Machine and Output are set where its latest agent ran in another clone.
	Machine string `json:"machine,omitempty"`
	Output  string `json:"output,omitempty"`
}

// Overview is the whole board, for a person.
type Overview struct {
	// Cards begin with those that need a person, longest first. Then come those that are
	// under way, those that are yet to start, and those that are done, newest first.
	Cards []Card `json:"tickets"`
	// HasRun reports whether a [Foreman.Work] runs in this clone. Without one, no ticket
	// gets a new agent.
	HasRun bool `json:"has_run"`
	// Warnings report stored tickets that could not be read.
	Warnings []string `json:"warnings,omitempty"`
}

// Overview returns the board as it is now. It is cheap enough to call every second, as
// calls share what has not changed. So do not change the cards' lists or pointers.
func (f *Foreman) Overview(ctx context.Context) (Overview, error) {
	list, err := f.board.recent(ctx)
	overview := Overview{Cards: make([]Card, 0, len(list.Tickets)), Warnings: list.Warnings}
	_, overview.HasRun = f.lastBusy(runMark)
	requests := f.serverRequests(ctx)
	for _, t := range list.Tickets {
		overview.Cards = append(overview.Cards, f.cardOf(ctx, t, requests))
	}
	slices.SortStableFunc(overview.Cards, mostUrgentFirst)
	return overview, err
}

// Card returns one ticket, with what its agent is doing now.
func (f *Foreman) Card(ctx context.Context, id string) (Card, error) {
	t, err := f.board.Get(ctx, id)
	if err != nil {
		return Card{}, err
	}
	return f.cardOf(ctx, t, f.serverRequests(ctx)), nil
}

func (f *Foreman) cardOf(ctx context.Context, t Ticket, requests map[string][]serverRequest) Card {
	card := Card{Ticket: t}
	if t.isLent() {
		return f.cardOfLoan(card)
	}
	if t.ranElsewhere() {
		card.Machine = t.lastSession().Machine
	}
	if t.Stage == StageWorking && len(t.Sessions) > 0 && !t.hasOpenTurn() {
		card.Reason = "it waits for its next agent"
	}
	const recently = time.Hour
	if !t.hasOpenTurn() || t.Status == Done && time.Since(t.Finished) > recently {
		return card
	}
	session, err := f.lastAgent(ctx, t)
	if err != nil || session.ID == "" {
		return card
	}
	card.takeUsage(session)
	if !session.Active() {
		if t.Stage == StageWorking {
			card.Reason = "its agent has ended (" + session.Detail + ")"
		}
		return card
	}
	card.Agent = &session
	switch asked := requests[session.Path]; {
	case card.Need != "" || t.Status == Done:
	case session.Question != nil:
		card.Need = NeedDialog
		card.Reason = session.Detail
	case len(asked) > 0:
		card.Need = NeedServer
		card.Reason = abridge(asked[0].reason)
	}
	return card
}

var stagesByUrgency = []Stage{StageLanding, StageWorking, StageReady, StageBlocked, StageDone}

func (c *Card) urgency() int {
	if c.Need != "" {
		return -1
	}
	return slices.Index(stagesByUrgency, c.Stage)
}

func mostUrgentFirst(a, b Card) int {
	switch {
	case a.urgency() != b.urgency():
		return cmp.Compare(a.urgency(), b.urgency())
	case a.Need != "":
		return a.lastEntry().Time.Compare(b.lastEntry().Time)
	case a.Stage == StageDone:
		return b.Finished.Compare(a.Finished)
	}
	return byPriority(a.Ticket, b.Ticket)
}

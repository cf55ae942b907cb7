package tickets

import (
	"context"
	"io"
	"slices"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/server/sessions"
)

// This file reaches a ticket's agent by the ticket's id, in this clone or another.

// SessionsOf returns a ticket's sessions as they are now, oldest first.
func (f *Foreman) SessionsOf(ctx context.Context, id string) ([]sessions.Session, error) {
	t, err := f.board.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	all, err := f.sessions.List(ctx)
	all = slices.DeleteFunc(all, func(s sessions.Session) bool { return s.Ticket != id })
	if card := f.cardOf(ctx, t, nil); t.isLent() && card.Agent != nil {
		all = append(all, *card.Agent)
	}
	return all, err
}

// Stop ends a ticket's agent, wherever that runs. A run then leaves the ticket to a person.
func (f *Foreman) Stop(ctx context.Context, id string) error {
	t, err := f.board.Get(ctx, id)
	switch {
	case err != nil:
		return err
	case t.isLent():
		_, err := f.board.update(ctx, id, func(t *Ticket) error {
			if t.isLent() {
				t.Loan.Recalled = true
			}
			return nil
		})
		return err
	case len(t.Sessions) == 0:
		return noAgent(id)
	}
	return f.sessions.Stop(ctx, t.lastSession().ID)
}

// Logs is [sessions.Manager.Logs] for a ticket's latest agent. Of one in another clone
// there is only its latest output.
func (f *Foreman) Logs(ctx context.Context, id string, w io.Writer, opts *sessions.LogOptions) error {
	t, err := f.board.Get(ctx, id)
	switch {
	case err != nil:
		return err
	case t.ranElsewhere():
		_, err := io.WriteString(w, f.lastSighting(id).Output)
		return err
	case len(t.Sessions) == 0:
		return noAgent(id)
	}
	return f.sessions.Logs(ctx, t.lastSession().ID, w, opts)
}

// Deliver is [sessions.Manager.Deliver] for a ticket's agent. To one in another clone,
// the message goes as a comment.
func (f *Foreman) Deliver(ctx context.Context, id, text string) (sessions.Receipt, error) {
	t, err := f.board.Get(ctx, id)
	switch {
	case err != nil:
		return sessions.Receipt{}, err
	case t.isLent():
		_, err := f.Comment(ctx, id, text)
		return sessions.Receipt{Delivery: sessions.Queued}, err
	case len(t.Sessions) == 0:
		return sessions.Receipt{}, noAgent(id)
	}
	return f.sessions.Deliver(ctx, t.lastSession().ID, text)
}

func noAgent(id string) error {
	return fault.Errorf(sessions.ErrNotFound, "ticket %s has had no agent", id)
}

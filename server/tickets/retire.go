package tickets

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coppice/coppice/server/sessions"
)

// An agent's turn at a ticket is closed once its end has been dealt with, which sets its
// SessionRef's Ended. Only a turn that ends while it is open counts as a failure. So
// a turn is closed first, and its agent is stopped second.

func (t *Ticket) hasOpenTurn() bool { return len(t.Sessions) > 0 && t.lastSession().Ended.IsZero() }

// lastAgent returns a ticket's latest session. One that is not on record here is the zero value.
func (f *Foreman) lastAgent(ctx context.Context, t Ticket) (sessions.Session, error) {
	if len(t.Sessions) == 0 {
		return sessions.Session{}, nil
	}
	session, err := f.sessions.Get(ctx, t.lastSession().ID)
	if errors.Is(err, sessions.ErrNotFound) {
		return sessions.Session{}, nil
	}
	return session, err
}

func (f *Foreman) hasAttendedAgent(ctx context.Context, t Ticket) bool {
	session, _ := f.lastAgent(ctx, t) // One that cannot be read cannot be told anything.
	return session.Active() && !t.lastSession().Unattended
}

// closeTurn notes when the latest agent ended, and what it used.
func (t *Ticket) closeTurn(session sessions.Session) {
	t.takeUsage(session)
	if !t.hasOpenTurn() {
		return
	}
	ended := time.Now().UTC()
	if session.Exit != nil {
		ended = session.Since
	} else if !session.Active() {
		ended = t.Updated // Nobody saw it end, and the time since then was not spent on the ticket.
	}
	t.Sessions[len(t.Sessions)-1].Ended = ended
}

func (t *Ticket) takeUsage(session sessions.Session) {
	t.Sessions = slices.Clone(t.Sessions) // A listing may share them.
	t.Usage = sessions.Usage{}
	for i := range t.Sessions {
		if t.Sessions[i].ID == session.ID {
			t.Sessions[i].Usage = session.Usage
		}
		t.Usage = t.Usage.Plus(t.Sessions[i].Usage)
	}
}

// retire closes the latest agent's turn along with a change, and then stops that agent
// and whatever it has left running.
func (f *Foreman) retire(ctx context.Context, seen Ticket, change func(*Ticket) error) (Ticket, error) {
	session, err := f.lastAgent(ctx, seen)
	if err != nil {
		return seen, err
	}
	t, err := f.board.update(ctx, seen.ID, func(t *Ticket) error {
		if len(t.Sessions) != len(seen.Sessions) {
			return errOvertaken
		}
		t.closeTurn(session)
		return change(t)
	})
	if err != nil || session.ID == "" {
		return t, err
	}
	if err := f.stopIfHere(ctx, session.ID); err != nil || !session.Active() {
		return t, err
	}
	// Some clients report their cost only as they end.
	stopped, err := f.sessions.Get(ctx, session.ID)
	if err != nil || isSameUsage(stopped.Usage, session.Usage) {
		return t, err
	}
	_, err = f.saveUsage(ctx, t.ID, stopped)
	t.takeUsage(stopped)
	return t, err
}

func isSameUsage(a, b sessions.Usage) bool {
	return a.InputTokens == b.InputTokens && a.OutputTokens == b.OutputTokens && a.Cost() == b.Cost() && a.Missing == b.Missing
}

func (f *Foreman) saveUsage(ctx context.Context, id string, session sessions.Session) (Ticket, error) {
	return f.board.update(ctx, id, func(t *Ticket) error {
		t.takeUsage(session)
		return nil
	})
}

// handBack makes a change that gives a ticket's agent more to do. An attended one that
// still runs is sent the message. Any other is retired, and the next reads the history.
func (f *Foreman) handBack(ctx context.Context, id, message string, change func(*Ticket) error) (Ticket, error) {
	t, err := f.board.Get(ctx, id)
	if err != nil {
		return t, err
	}
	if !f.hasAttendedAgent(ctx, t) {
		return f.retire(ctx, t, change)
	}
	t, err = f.board.update(ctx, id, change)
	if err != nil {
		return t, err
	}
	return f.tell(ctx, t, message), nil
}

// tell sends a message to a ticket's agent, if one runs.
func (f *Foreman) tell(ctx context.Context, t Ticket, message string) Ticket {
	session, err := f.lastAgent(ctx, t)
	if session.Active() {
		err = f.sessions.Send(ctx, session.ID, message)
	}
	if err != nil && !errors.Is(err, sessions.ErrEnded) {
		return f.noteWarnings(ctx, t, []string{"its agent could not be told: " + err.Error()})
	}
	return t
}

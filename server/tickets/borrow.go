package tickets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
)

// serving returns the foreman for one ticket. A borrowed one has its home's settings and base.
func (f *Foreman) serving(t Ticket) *Foreman {
	if !t.isBorrowed() {
		return f
	}
	forLoan := *f
	forLoan.loan = t.Loan
	return &forLoan
}

// Borrow puts a copy of a lent ticket on this clone's board, in place of any earlier one.
// It is the ticket as its home lent it, or the last [lending.Checkpoint] of a machine that has
// not finished. Its commits must be in this clone.
func (l lending) Borrow(ctx context.Context, copied Ticket, machine string) error {
	if copied.Loan == nil || machine == "" || copied.Slug != slugOf(copied.Slug) {
		return fault.Errorf(ErrInvalid, "ticket %s is not lent, or the machine has no name", copied.ID)
	}
	if err := l.Return(ctx, copied.ID); err != nil {
		return err
	}
	t := copied
	loan := *copied.Loan
	loan.Borrower = machine
	t.Loan = &loan
	t.Claim = nil
	t.Approval = nil
	t.After = nil
	t.Sessions = slices.Clone(t.Sessions)
	t.History = slices.Clone(t.History)
	if t.hasOpenTurn() && t.Stage == StageWorking {
		t.note(StepEnded, fmt.Sprintf("its machine, %s, was lost; the work goes on from the snapshot of %s",
			t.lastSession().Machine, copied.Updated.Format(time.RFC3339)))
	}
	t.closeLostTurn(copied.Updated)
	if t.Stage != StageReview && t.Stage != StageStuck {
		t.clearStage()
		t.move(Backlog)
	}
	return l.f.board.store.Create(ctx, t)
}

// Work is [Foreman.Work] for one borrowed ticket, until that is approved or stuck. If ctx
// ends first, its agent is stopped, at no cost to its attempts. Any other error means that
// this clone cannot run agents, or cannot run this ticket's.
func (l lending) Work(ctx context.Context, id string, opts *WorkOptions) error {
	t, err := l.f.board.Get(ctx, id)
	if err != nil || t.Stage == StageReview || t.Stage == StageStuck {
		return err
	}
	r := l.f.serving(t).newRun(opts)
	r.only = id
	r.alike = l.f.borrowedAlike
	r.Watch = false
	err = r.runToItsEnd(ctx)

	ctx = context.WithoutCancel(ctx)
	t, getErr := l.f.board.Get(ctx, id)
	if getErr == nil && t.hasOpenTurn() {
		t, getErr = l.f.retire(ctx, t, func(t *Ticket) error {
			if t.ownStage() == StageWorking {
				t.note(StepEnded, "its agent on "+t.Loan.Borrower+" was stopped, and its work was saved")
			}
			return nil
		})
	}
	if err == nil && getErr == nil && t.Stage != StageReview && t.Stage != StageStuck {
		return fault.Errorf(ErrConflict, "ticket %s cannot go on here: %s", id, r.track(id).why)
	}
	return cmp.Or(err, getErr)
}

// Checkpoint returns a borrowed ticket as it is now, with a [Ticket.Snapshot] of its work.
// That is empty if none can be taken just now, as in the middle of a rebase.
func (l lending) Checkpoint(ctx context.Context, id string) (Ticket, error) {
	card, err := l.f.Card(ctx, id)
	t := card.Ticket
	if err != nil {
		return t, err
	}
	t.Updated = time.Now().UTC()
	if t.Snapshot != "" || len(t.Sessions) == 0 || t.Claim != nil && t.Claim.PID != 0 {
		return t, nil // Its worktree is still being made.
	}
	wt, err := l.f.ownWorktree(ctx, t)
	if err == nil {
		t.Snapshot, err = l.f.project.Snapshot(ctx, wt.Path)
	}
	if errors.Is(err, worktree.ErrBusy) || errors.Is(err, worktree.ErrNotFound) {
		return t, nil
	}
	return t, err
}

// Sight returns what a borrowed ticket's agent is doing, for [lending.NoteSighting] at its home.
func (l lending) Sight(ctx context.Context, id string) (Sighting, error) {
	const lines, longestOutput = 20, 2000
	card, err := l.f.Card(ctx, id)
	if err != nil || !card.isBorrowed() {
		return Sighting{}, err
	}
	sighting := Sighting{Machine: card.Loan.Borrower, Usage: card.Usage}
	if agent := card.Agent; agent != nil {
		sighting.Agent = &SightedAgent{ID: agent.ID, Activity: agent.Activity, Detail: agent.Detail, Since: agent.Since}
	}
	var log strings.Builder
	_ = l.f.Logs(ctx, id, &log, &sessions.LogOptions{Tail: lines}) // There is none before its first agent here.
	sighting.Output = log.String()
	if excess := len(sighting.Output) - longestOutput; excess > 0 {
		// Whole lines, so that no part of a secret is left where the whole would be recognised.
		_, sighting.Output, _ = strings.Cut(sighting.Output[excess:], "\n")
	}
	return sighting, nil
}

// Relay gives a borrowed ticket's agent the comments that have been made at its home.
func (l lending) Relay(ctx context.Context, home Ticket) error {
	t, err := l.f.board.Get(ctx, home.ID)
	for _, comment := range home.History {
		ref := "comment " + comment.Time.Format(time.RFC3339Nano)
		isKnown := func(own Entry) bool { return own.Ref == ref || own.Time.Equal(comment.Time) }
		if err != nil || comment.Step != StepComment || slices.ContainsFunc(t.History, isKnown) {
			continue
		}
		t, err = l.f.board.update(ctx, home.ID, func(t *Ticket) error {
			t.add(Entry{Step: StepComment, Text: comment.Text, Ref: ref})
			return nil
		})
		if err == nil {
			l.f.tell(ctx, t, commentPreface+comment.Text)
		}
	}
	return err
}

// Return takes a borrowed ticket off this clone's board, if it is there. It stops its
// agents and deletes its branch. Its worktree goes to the trash.
func (l lending) Return(ctx context.Context, id string) error {
	t, err := l.f.board.Get(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case errors.Is(err, ErrDamaged):
		return l.f.board.Delete(ctx, id)
	case err != nil:
		return err
	case !t.isBorrowed():
		return fault.Hint(fault.Errorf(ErrConflict, "ticket %s is this clone's own", id), "Run the worker in another clone than the home.")
	}
	if t.Claim != nil {
		if err := l.f.stopIfHere(ctx, t.Claim.Holder); err != nil {
			return err
		}
	}
	if err := l.f.discardWorktree(ctx, t); err != nil {
		return err
	}
	if run, err := l.f.git(l.f.project.Root()); err == nil {
		_ = run.Run(ctx, "branch", "--quiet", "-D", "--", t.branch()) // It may have none.
	}
	return l.f.board.Delete(ctx, id)
}

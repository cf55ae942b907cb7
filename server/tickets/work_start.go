package tickets

import (
	"context"
	"errors"
	"slices"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// fill starts agents on the first tickets that can have one.
func (r *run) fill(ctx context.Context, ready []Ticket, room int) {
	for _, t := range ready {
		if room == 0 || r.halt != nil || ctx.Err() != nil {
			return
		}
		if r.begin(ctx, t) {
			room--
		}
	}
}

// begin reports whether the ticket now has an agent.
func (r *run) begin(ctx context.Context, listed Ticket) bool {
	t, err := r.board.Get(ctx, listed.ID)
	if err != nil || !t.Updated.Equal(listed.Updated) {
		r.board.memo.forget() // The next round sees it as it is.
		return false
	}
	if limit := r.limitReached(t, sessions.Session{}); limit != "" {
		r.change(ctx, t, func(t *Ticket) { t.getStuck(NeedLimit, limit) })
		return false
	}
	if err := r.checkSettingsAreCurrent(ctx); err != nil {
		r.stopRun(t, err)
		return false
	}
	if r.crew != nil {
		return r.beginLoan(ctx, t)
	}
	if err := r.checkAgentCanFinish(); err != nil {
		r.stopRun(t, err)
		return false
	}
	spawned, started, err := r.spawn(ctx, t, r.SpawnOptions, r.rules())
	if err != nil {
		r.startFailed(ctx, t, err)
		return false
	}
	track := r.track(t.ID)
	track.involved = true
	track.started = true
	track.lost = false
	track.why = ""
	r.report(started)
	if r.Started != nil {
		r.Started(spawned)
	}
	for _, warning := range spawned.Warnings {
		if warning == agents.StartsAfresh {
			r.Progress(started, warning)
		} else {
			r.warnOnce(started, warning)
		}
	}
	return true
}

// projectFaults keep any agent from starting, whatever its ticket.
var projectFaults = []error{
	workspace.ErrUntrusted, workspace.ErrNoHelper, workspace.ErrNoClient, worktree.ErrNoCommits,
	sessions.ErrCannotStart, sessions.ErrTmux, drivers.ErrUnsupported,
}

func (r *run) startFailed(ctx context.Context, t Ticket, failure error) {
	is := func(reason error) bool { return errors.Is(failure, reason) }
	// The spawn has claimed the ticket and given it back, which changed it.
	now, err := r.board.Get(ctx, t.ID)
	switch {
	case ctx.Err() != nil, err != nil, is(ErrConflict), is(ErrInvalid):
		// Another was quicker.
	case slices.ContainsFunc(projectFaults, is):
		r.stopRun(t, failure)
	case is(ErrBlocked):
		r.noteBlocked(ctx, now, failure.Error())
	case is(worktree.ErrInUse):
		r.setAside(now, failure.Error())
	default:
		reason := "its agent could not be started: " + failure.Error()
		r.track(t.ID).involved = true
		r.track(t.ID).hasFailed = true
		r.change(ctx, now, func(t *Ticket) {
			if t.Stage == StageStuck {
				t.startAfresh()
			}
			r.countFailure(t, reason)
		})
		r.noteAlike(ctx, now, reason, alikeStarts)
	}
}

func (r *run) noteBlocked(ctx context.Context, t Ticket, reason string) {
	if t.Reason != reason {
		t = r.change(ctx, t, func(t *Ticket) {
			t.clearStage()
			t.Stage = StageBlocked
			t.Reason = reason
			t.Need = NeedMerge
			t.callPerson(NeedMerge, "", reason)
		})
	}
	r.setAside(r.announce(ctx, t), reason)
}

// change changes a ticket that is still as it was seen, and reports the result.
func (r *run) change(ctx context.Context, seen Ticket, change func(*Ticket)) Ticket {
	t, err := r.board.update(ctx, seen.ID, func(t *Ticket) error {
		if !t.Updated.Equal(seen.Updated) {
			return errOvertaken
		}
		change(t)
		return nil
	})
	if err != nil && !errors.Is(err, errOvertaken) {
		r.setAside(seen, err.Error())
	}
	if err != nil {
		return seen
	}
	r.report(t)
	return t
}

package tickets

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/worktree"
)

// The landing queue is the tickets whose stage is landing, in the order in which they
// got it. It is stored, and so needs no process. Whoever waits in it also lands the
// work ahead that nobody is landing.

const (
	queuePoll = 100 * time.Millisecond
	// raceTries is how often a landing starts over when others keep moving its target.
	raceTries = 10
	// landingTries is how often it is begun while git fails, as for a remote that is
	// away, before a person is called. It is then tried every stuckLandingPause.
	landingTries      = 5
	stuckLandingPause = 5 * time.Minute
)

// lander is who lands a ticket's work.
type lander bool

const (
	// byItsAgent hears of a failure from the approval itself.
	byItsAgent lander = true
	byAnother  lander = false
)

// isInQueue reports whether this clone may land a ticket's work now.
func (f *Foreman) isInQueue(t Ticket) bool {
	if t.ownStage() != StageLanding || !f.hasCommitOf(t) {
		return false
	}
	return !time.Now().Before(t.Tally.NotBefore)
}

func (f *Foreman) hasCommitOf(t Ticket) bool {
	return t.Approved != nil && (!f.storeMayBeShared || t.Approved.Site == f.board.site())
}

func byQueue(a, b Ticket) int { return a.Approved.Queued.Compare(b.Approved.Queued) }

// awaitTurn returns once no work is ahead of a ticket's.
func (f *Foreman) awaitTurn(ctx context.Context, own Ticket) error {
	queue, err := f.board.List(ctx, &Filter{Stage: StageLanding})
	if err != nil {
		return err
	}
	slices.SortFunc(queue.Tickets, byQueue)
	for _, t := range queue.Tickets {
		for t.ID != own.ID && f.isInQueue(t) && byQueue(t, own) < 0 {
			if !f.board.stands(t.Approval) {
				_, _ = f.landQueued(ctx, t.ID) // Its own history says what came of that.
			}
			if err := pause.For(ctx, queuePoll); err != nil {
				return err
			}
			t, _ = f.board.Get(ctx, t.ID) // One that cannot be read holds nobody up.
		}
	}
	return nil
}

// landQueued lands a ticket's work, unless someone else is at it.
func (f *Foreman) landQueued(ctx context.Context, id string) (Ticket, error) {
	t, err := f.board.update(ctx, id, func(t *Ticket) error {
		waitsToLand := t.ownStage() == StageLanding || t.isStuckLanding()
		if !waitsToLand || f.board.stands(t.Approval) {
			return errOvertaken
		}
		t.Approval = f.board.processClaim(approvalHolder)
		return nil
	})
	if err != nil {
		return t, err
	}
	return f.landHeld(ctx, t)
}

// landHeld lands work whose approval this process has just claimed, and gives that up again.
func (f *Foreman) landHeld(ctx context.Context, t Ticket) (Ticket, error) {
	release := f.holdApproval(ctx, t.ID)
	_, err := f.land(ctx, t, byAnother)
	t, releaseErr := release()
	return f.announce(ctx, t), fault.Join(err, releaseErr)
}

func (t *Ticket) isStuckLanding() bool {
	return t.ownStage() == StageStuck && t.Need == NeedLanding && t.Approved != nil
}

// land lands the work of a ticket whose approval this process holds, and notes what
// came of it. If ctx ends first, the work stays in the queue.
func (f *Foreman) land(ctx context.Context, t Ticket, by lander) (*worktree.Merged, error) {
	if err := f.awaitTurn(ctx, t); err != nil {
		return nil, err
	}
	approved := *t.Approved
	approved.Tries++
	_, err := f.board.update(ctx, t.ID, func(stored *Ticket) error {
		if stored.Status != Progress {
			return errOvertaken
		}
		stored.Approved = &approved
		return nil
	})
	if err != nil {
		return nil, err
	}

	landing, err := f.deliver(ctx, approved)
	crash.Point("work delivered")
	if err != nil && ctx.Err() != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		return nil, f.landingFailed(ctx, t.ID, err, by)
	}
	leftOut := f.leftOut(ctx, t)
	_, err = f.board.update(ctx, t.ID, func(t *Ticket) error {
		approved.Landed = landing.commit
		t.Approved = &approved
		if approved.Unsaved == "" {
			t.Snapshot = ""
		}
		t.note(StepLanded, landing.what)
		t.warn(landing.warnings...)
		t.noteLeftOut(leftOut)
		t.finish()
		return nil
	})
	return landing.merged, err
}

// landing is work that has arrived.
type landing struct {
	what     string
	warnings []string
	// commit and merged are set for work that went to the base.
	commit string
	merged *worktree.Merged
}

// deliver merges or pushes the approved commit. It is safe to repeat.
func (f *Foreman) deliver(ctx context.Context, approved Approved) (landing, error) {
	config := f.config()
	if config.Merge == "" {
		return f.pushBranch(ctx, approved)
	}
	if approved.Tries > 1 {
		// An earlier try may have landed it, and died. Merged again, it could conflict with what came after.
		base, _ := f.fetchBase(ctx)
		if landed, _ := f.project.HasWork(ctx, base.Commit, approved.Commit); landed {
			return landing{what: base.Name + " has the work already", commit: base.Commit}, nil
		}
	}
	opts := worktree.MergeOptions{Strategy: config.Merge, Message: approved.Message, Commit: approved.Commit, Remote: config.Push}
	merged, err := f.project.Merge(ctx, approved.Branch, &opts)
	for try := 1; try < raceTries && errors.Is(err, worktree.ErrMoved); try++ {
		merged, err = f.project.Merge(ctx, approved.Branch, &opts)
	}
	target := strings.TrimPrefix(config.Push+"/"+merged.Target, "/")
	what := "landed on " + target + " as " + short(merged.Commit)
	if merged.UpToDate {
		what = "nothing to land: " + target + " has all that is on its branch"
	}
	return landing{what: what, warnings: merged.Warnings, commit: merged.Commit, merged: &merged}, err
}

func (f *Foreman) pushBranch(ctx context.Context, approved Approved) (landing, error) {
	remote := f.config().Push
	if remote == "" {
		return landing{what: "nothing lands, since the settings no longer say where"}, nil
	}
	pushed, err := f.project.Push(ctx, approved.Branch, &worktree.PushOptions{Remote: remote, Commit: approved.Commit})
	return landing{what: "pushed " + approved.Branch + " to " + remote, warnings: pushed.Warnings}, err
}

// landingFailed gives the work back to its agent, if that can mend it. It returns the
// error with what should happen next.
func (f *Foreman) landingFailed(ctx context.Context, id string, failure error, by lander) error {
	reason := "it cannot land: " + failure.Error()
	isConflict := errors.Is(failure, worktree.ErrConflict)
	if !isConflict && !errors.Is(failure, hooks.ErrVetoed) {
		_, err := f.board.update(ctx, id, func(t *Ticket) error {
			t.postponeLanding(reason, f.mayPass(failure))
			return nil
		})
		return fault.Join(fault.Hint(failure, "The work stays approved, and lands once that has been mended. An agent has nothing more to do."), err)
	}

	sendBack := func(t *Ticket) error {
		t.note(StepRefused, reason)
		t.clearStage()
		t.Approved = nil
		return nil
	}
	var err error
	if by == byItsAgent {
		_, err = f.board.update(ctx, id, sendBack)
	} else {
		_, err = f.handBack(ctx, id, reason+"\n\n"+mendAdvice, sendBack)
	}
	return fault.Join(fault.Hint(failure, mendAdvice), err)
}

const mendAdvice = "Call syncWithBase to get what has landed meanwhile, mend any conflicts and failures, and approve again."

// mayPass tells a failure that may go away by itself from one that needs a person.
func (f *Foreman) mayPass(failure error) bool {
	if gitErr, ok := errors.AsType[*worktree.GitError](failure); ok {
		return !strings.Contains(gitErr.Stderr, "[remote rejected]")
	}
	return errors.Is(failure, worktree.ErrBusy) || errors.Is(failure, worktree.ErrMoved) && f.config().Merge != ""
}

func (t *Ticket) postponeLanding(reason string, mayPass bool) {
	switch {
	case t.Approved == nil || t.Status != Progress: // A person has moved it meanwhile.
	case t.isStuckLanding():
		t.Reason = abridge(reason)
		t.Tally.NotBefore = time.Now().Add(stuckLandingPause).UTC()
	case mayPass && t.Approved.Tries < landingTries:
		t.note(StepRefused, reason)
		t.Tally.NotBefore = time.Now().Add(time.Second << t.Approved.Tries).UTC()
	default:
		t.getStuck(NeedLanding, reason)
		t.Tally.NotBefore = time.Now().Add(stuckLandingPause).UTC()
	}
}

package tickets

import (
	"context"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

const approvalHolder = "approval"

// Approve checks a ticket's work and sends it on, as the project's settings say. It
// commits, runs on_approve, and then puts that commit up for review or lands it. The
// ticket is done only once nothing of that is left.
//
// After a failure, such as a [hooks.VetoError] or a conflict, it stays in progress,
// and its history says why. A second approval at the same time is a [ConflictError].
func (f *Foreman) Approve(ctx context.Context, id, commitMessage string) (out Outcome, err error) {
	if strings.TrimSpace(commitMessage) == "" {
		return out, fault.Errorf(ErrInvalid, "an approval needs a commit message")
	}
	t, err := f.board.beginApproval(ctx, id)
	out = Outcome{Ticket: t, Hooks: worktree.HookReport{Success: true}}
	if err != nil {
		return out, err
	}
	if t.Status == Done {
		if leftOut := f.leftOut(ctx, t); leftOut != "" {
			out.addWarning(warning.Newf(warning.WorkLeftOut, "the ticket was done already, so this is not part of it: %s", leftOut))
			out.Ticket = f.noteWarnings(ctx, t, out.Warnings)
		}
		return out, nil
	}
	if t.Stage == StageReview {
		out.addWarning(warning.Newf(warning.AlreadyApproved, "the work was approved already, and waits for review as it was then"))
		return out, nil
	}
	f = f.serving(t)
	defer f.markBusy(ctx, id)()
	release := f.holdApproval(ctx, id)

	if t.Approved == nil {
		err = f.checkAndSendOn(ctx, &out, commitMessage)
	}
	if err == nil && out.Stage == StageLanding {
		out.Merged, err = f.land(ctx, out.Ticket, byItsAgent)
	}
	t, releaseErr := release()
	out.Ticket = f.announce(ctx, t)
	return out, fault.Join(err, releaseErr)
}

// beginApproval lets one approval through at a time, with no lock held while its
// hooks run. A ticket that is done or in review comes back as it is.
func (b *Board) beginApproval(ctx context.Context, id string) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		switch {
		case t.Status == Backlog:
			return fault.Hint(fault.Errorf(ErrInvalid, "ticket %s is not in progress", id), "Pick it up first.")
		case t.isLent() && t.Status != Done:
			return b.heldError(*t)
		case b.stands(t.Approval):
			return fault.Hint(conflict(id, "another approval"), "Wait for that approval, then read the ticket.")
		case t.Status == Done, t.ownStage() == StageReview:
			return nil
		}
		t.Approval = b.processClaim(approvalHolder)
		t.clearStage()
		if t.Approved != nil && t.Approved.Accepted {
			t.enqueue() // What a person has accepted is not replaced.
		} else {
			t.Approved = nil
		}
		return nil
	})
}

// holdApproval keeps this process's claim on an approval until release is called.
func (f *Foreman) holdApproval(ctx context.Context, id string) (release func() (Ticket, error)) {
	stopRenewing := f.renewMeanwhile(ctx, id, approvalHolder)
	return func() (Ticket, error) {
		stopRenewing()
		return f.board.update(context.WithoutCancel(ctx), id, func(t *Ticket) error {
			t.Approval = nil
			return nil
		})
	}
}

// checkAndSendOn notes what came of the checks, and gives the ticket its next stage.
func (f *Foreman) checkAndSendOn(ctx context.Context, out *Outcome, message string) error {
	approved, checkErr := f.check(ctx, out, message)
	ctx = context.WithoutCancel(ctx)
	if checkErr != nil {
		_, err := f.board.update(ctx, out.ID, func(t *Ticket) error {
			t.note(StepRefused, "the approval failed: "+checkErr.Error())
			return nil
		})
		return fault.Join(checkErr, err)
	}
	t, err := f.board.update(ctx, out.ID, func(t *Ticket) error {
		if f.config().Review && len(t.History) == 0 {
			return errOldStore
		}
		t.Approved = &approved
		t.note(StepApproved, strings.TrimSpace("approved "+short(approved.Commit))+": "+message)
		t.warn(out.Warnings...)
		f.takeApproved(t)
		return nil
	})
	if err == nil {
		out.Ticket = t
	}
	return err
}

// takeApproved gives work that has passed its checks its next stage.
func (f *Foreman) takeApproved(t *Ticket) {
	switch {
	case t.Status == Done: // A person has moved it meanwhile.
	case t.isBorrowed():
		t.Stage = StageReview // What happens next is for its home to decide.
	case f.config().Review:
		t.move(Progress)
		t.Stage = StageReview
		t.Need = NeedReview
		t.Reason = abridge(t.Approved.Message)
		t.callPerson(NeedReview, "", "it waits for review: "+t.Approved.Message)
	default:
		f.sendOn(t)
	}
}

// sendOn takes approved work to the landing queue or, where nothing lands, to done.
func (f *Foreman) sendOn(t *Ticket) {
	config := f.config()
	if t.Approved.Commit != "" && (config.Merge != "" || config.Push != "") {
		t.enqueue()
	} else {
		t.finish()
	}
}

func (t *Ticket) enqueue() {
	t.clearStage()
	t.move(Progress)
	t.Stage = StageLanding
	t.Approved.Queued = time.Now().UTC()
	t.Tally.NotBefore = time.Time{}
}

func (t *Ticket) finish() {
	t.clearStage()
	t.move(Done)
	t.add(Entry{Step: StepDone, Text: "done", Pending: true})
}

// finalCommit is the base's commit with the work or, if it did not land there, the work's own.
func (a *Approved) finalCommit() string {
	if a.Landed != "" {
		return a.Landed
	}
	return a.Commit
}

func short(commit string) string {
	const length = 10
	return commit[:min(len(commit), length)]
}

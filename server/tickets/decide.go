package tickets

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/worktree/workspace"
)

// This file has what a person decides, and an agent's way to ask for that.

func checkWords(what, text string) error {
	if strings.TrimSpace(text) == "" || len(text) > longestComment || !utf8.ValidString(text) {
		return fault.Errorf(ErrInvalid, "a %s needs text, in UTF-8, of at most %d bytes", what, longestComment)
	}
	return nil
}

func (f *Foreman) refuseInsideAgent(ctx context.Context) error {
	if agents.In(f.project.StateDir()).IsInsideAgent(ctx, f.project.Options().Env) {
		return workspace.ErrInsideAgent
	}
	return nil
}

func (t *Ticket) checkStage(want Stage) error {
	if stage := t.ownStage(); stage != want {
		return fault.Hint(fault.Errorf(ErrInvalid, "the stage of ticket %s is %s, and not %s", t.ID, stage, want), "Read the ticket to see what it needs.")
	}
	return nil
}

// AskQuestion makes a ticket stuck on its agent's question, and calls a person. A comment answers it.
func (f *Foreman) AskQuestion(ctx context.Context, id, question string) (Ticket, error) {
	if err := checkWords("question", question); err != nil {
		return Ticket{}, err
	}
	t, err := f.board.update(ctx, id, func(t *Ticket) error {
		if t.Need == NeedQuestion && t.Stage == StageStuck {
			if !strings.Contains(t.Reason, abridge(question)) {
				t.getStuck(NeedQuestion, t.Reason+"\n"+question)
			}
			return nil
		}
		if err := t.checkStage(StageWorking); err != nil {
			return err
		}
		t.getStuck(NeedQuestion, question)
		return nil
	})
	if err != nil {
		return t, err
	}
	return f.announce(ctx, t), nil
}

// Comment adds to a ticket what its agents should know. One that runs gets it as a
// message, and a later one in its prompt. A ticket that is stuck becomes ready.
func (f *Foreman) Comment(ctx context.Context, id, text string) (Ticket, error) {
	if err := checkWords("comment", text); err != nil {
		return Ticket{}, err
	}
	t, err := f.board.Get(ctx, id)
	if err != nil {
		return t, err
	}
	message := commentPreface + text
	// No agent may give a ticket more time or money.
	staysStuck := t.Need == NeedLimit && f.refuseInsideAgent(ctx) != nil
	if t.Stage == StageStuck && !staysStuck {
		return f.unstick(ctx, t, message, func(t *Ticket) { t.noteWords(StepComment, text) })
	}
	t, err = f.board.update(ctx, id, func(t *Ticket) error {
		t.noteWords(StepComment, text)
		return nil
	})
	if err == nil && t.Stage == StageWorking {
		t = f.tell(ctx, t, message)
	}
	return t, err
}

// Retry makes a stuck ticket ready, with all its attempts. One that had run out of time
// or money has those again, and approved work goes back in the landing queue.
func (f *Foreman) Retry(ctx context.Context, id string) (Ticket, error) {
	if err := f.refuseInsideAgent(ctx); err != nil {
		return Ticket{}, err
	}
	t, err := f.board.Get(ctx, id)
	if err != nil {
		return t, err
	}
	note := func(t *Ticket) { t.note(StepRetried, "a person asked for another try") }
	if !t.isStuckLanding() {
		return f.unstick(ctx, t, "Carry on with your ticket.", note)
	}
	return f.landForPerson(ctx, id, func(t *Ticket) error {
		if !t.isStuckLanding() {
			return errOvertaken
		}
		note(t)
		t.Approved.Tries = 1 // An earlier try may have landed it.
		t.enqueue()
		return nil
	})
}

func (f *Foreman) unstick(ctx context.Context, t Ticket, message string, note func(*Ticket)) (Ticket, error) {
	keepsAgent := f.hasAttendedAgent(ctx, t)
	return f.handBack(ctx, t.ID, message, func(t *Ticket) error {
		if err := t.checkStage(StageStuck); err != nil {
			return err
		}
		note(t)
		t.startAfresh()
		t.Approved = nil
		if !keepsAgent {
			t.move(Backlog)
		}
		return nil
	})
}

// AcceptOptions configure [Foreman.Accept].
type AcceptOptions struct {
	// Commit, if set, is the [Approved.Commit] that was reviewed, or its start. The
	// accept is refused if other work has been approved since.
	Commit string
}

// Accept lands the work that waits for review: exactly the commit that [Foreman.Diff]
// shows. If that conflicts or fails its checks, it goes back to the agent, and the
// error says why. Inside an agent it is [workspace.ErrInsideAgent].
func (f *Foreman) Accept(ctx context.Context, id string, opts *AcceptOptions) (Ticket, error) {
	if err := f.refuseInsideAgent(ctx); err != nil {
		return Ticket{}, err
	}
	reviewed := cmp.Or(opts, &AcceptOptions{}).Commit
	seen, err := f.board.Get(ctx, id)
	if err != nil {
		return seen, err
	}
	leftOut := f.leftOut(ctx, seen)
	return f.landForPerson(ctx, id, func(t *Ticket) error {
		if err := t.checkStage(StageReview); err != nil {
			return err
		}
		if !strings.HasPrefix(t.Approved.Commit, reviewed) {
			other := fault.Errorf(ErrConflict, "the work in review is %s, and not %s", short(t.Approved.Commit), short(reviewed))
			return fault.Hint(other, "Read its diff again.")
		}
		t.note(StepAccepted, strings.TrimSpace("a person accepted "+short(t.Approved.Commit)))
		t.Approved.Accepted = true
		t.noteLeftOut(leftOut)
		f.sendOn(t)
		return nil
	})
}

// landForPerson makes a change, and sees through any landing that it leads to.
func (f *Foreman) landForPerson(ctx context.Context, id string, change func(*Ticket) error) (Ticket, error) {
	t, err := f.board.update(ctx, id, func(t *Ticket) error {
		if err := change(t); err != nil {
			return err
		}
		if f.isInQueue(*t) {
			t.Approval = f.board.processClaim(approvalHolder)
		}
		return nil
	})
	if err != nil {
		return t, err
	}
	if !f.isInQueue(t) {
		return f.announce(ctx, t), nil
	}
	t, err = f.landHeld(ctx, t)
	if err != nil && t.Stage == StageWorking {
		return t, fault.Hint(err, "The ticket has gone back to its agent, and comes up for review again.")
	}
	return t, err
}

// Reject sends the work that waits for review back to its agent, with a comment.
func (f *Foreman) Reject(ctx context.Context, id, comment string) (Ticket, error) {
	if err := fault.Join(checkWords("rejection", comment), f.refuseInsideAgent(ctx)); err != nil {
		return Ticket{}, err
	}
	return f.handBack(ctx, id, rejectedPreface+comment, func(t *Ticket) error {
		if err := t.checkStage(StageReview); err != nil {
			return err
		}
		t.noteWords(StepRejected, comment)
		t.startAfresh()
		t.Approved = nil
		return nil
	})
}

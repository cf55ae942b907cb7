package tickets

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
)

// Stage is where a ticket is on its way.
type Stage string

// The stages, in their usual order.
const (
	// StageBlocked waits for the tickets that it comes after.
	StageBlocked Stage = "blocked"
	StageReady   Stage = "ready"
	// StageWorking has an agent, or is between two.
	StageWorking Stage = "working"
	// StageReview waits for a person to accept or reject it.
	StageReview Stage = "review"
	// StageLanding is in the landing queue.
	StageLanding Stage = "landing"
	StageDone    Stage = "done"
	// StageStuck needs a person. A comment or a retry gets it going again.
	StageStuck Stage = "stuck"
)

var stages = []Stage{StageBlocked, StageReady, StageWorking, StageReview, StageLanding, StageDone, StageStuck}

func (s Stage) validate() error {
	if !slices.Contains(stages, s) {
		return fault.Errorf(ErrInvalid, "the stage %q is not one of %q", s, stages)
	}
	return nil
}

// Need is what a person is needed for.
type Need string

// The needs.
const (
	NeedQuestion Need = "question"
	NeedReview   Need = "review"
	// NeedDialog is an agent at a dialog, and NeedServer one that has asked for a
	// server. Neither makes a ticket stuck.
	NeedDialog Need = "dialog"
	NeedServer Need = "server"
	// NeedAttempts is a ticket with no attempts left.
	NeedAttempts Need = "attempts"
	// NeedLimit is one that has reached its timeout or its budget.
	NeedLimit Need = "limit"
	// NeedLanding is work that cannot land, for a reason that no agent can mend.
	NeedLanding Need = "landing"
	// NeedStopped is a ticket whose agent a person has stopped.
	NeedStopped Need = "stopped"
	// NeedMerge is a ticket that is blocked until a person gets earlier work into the base.
	NeedMerge Need = "merge"
	// NeedRun is a run that has had to stop at this ticket, such as when every agent fails alike.
	NeedRun Need = "run"
)

// ownStage is the stage as far as the ticket itself shows it.
func (t *Ticket) ownStage() Stage {
	switch {
	case t.Status == Done:
		return StageDone
	case t.Stage == StageStuck:
		return StageStuck
	case t.Status == Backlog && t.Stage == StageBlocked:
		return StageBlocked
	case t.Status == Backlog:
		return StageReady
	case t.Approved != nil && (t.Stage == StageReview || t.Stage == StageLanding):
		return t.Stage
	}
	return StageWorking
}

// clearStage leaves the stage to follow from the status.
func (t *Ticket) clearStage() {
	t.Stage = ""
	t.Reason = ""
	t.Need = ""
}

// getStuck has a person called.
func (t *Ticket) getStuck(need Need, reason string) {
	t.Stage = StageStuck
	t.Need = need
	t.Reason = abridge(reason)
	t.callPerson(need, "", reason)
}

// startAfresh gives back a ticket's attempts, and its time and budget if it ran out of those.
func (t *Ticket) startAfresh() {
	t.Tally.Failed = 0
	t.Tally.NotBefore = time.Time{}
	if t.Need == NeedLimit || t.Status == Done {
		t.Tally.From = len(t.Sessions)
	}
	t.clearStage()
}

// fillStage sets the stage that a reader sees. isOpen says whether another ticket is unfinished.
func (t *Ticket) fillStage(isOpen func(id string) bool) {
	t.Stage = t.ownStage()
	switch t.Stage {
	case StageStuck, StageReview:
		return
	case StageReady, StageBlocked:
		open := slices.DeleteFunc(slices.Clone(t.After), func(id string) bool { return !isOpen(id) })
		if len(open) > 0 {
			t.Stage = StageBlocked
			t.Reason = waitsForTickets + strings.Join(open, ", ")
			t.Need = ""
		}
	}
	if t.Stage != StageBlocked { // An earlier Coppice may have moved the ticket, and left these.
		t.Reason = ""
		t.Need = ""
	}
}

const waitsForTickets = "it comes after "

// waitsForBase reports whether all the tickets before a blocked one are done.
func (t *Ticket) waitsForBase() bool {
	return t.Stage == StageBlocked && !strings.HasPrefix(t.Reason, waitsForTickets)
}

// withStage fills in a stored ticket's stage. A ticket that was deleted blocks none.
func (b *Board) withStage(ctx context.Context, t Ticket) Ticket {
	t.fillStage(func(id string) bool {
		earlier, err := b.store.Get(ctx, id)
		return earlier.Status != Done && !errors.Is(err, ErrNotFound)
	})
	return t
}

// byPriority puts the ticket that should start first at the front.
func byPriority(a, b Ticket) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), oldestFirst(a, b))
}

// checkAfter refuses a ticket that does not exist, and a cycle.
func (b *Board) checkAfter(ctx context.Context, id string, after []string) error {
	const most = 100
	if len(after) > most {
		return fault.Errorf(ErrInvalid, "a ticket can come after %d others at most", most)
	}
	seen := map[string]bool{}
	for _, earlier := range after {
		if _, err := b.store.Get(ctx, earlier); err != nil {
			return err
		}
		path := b.pathTo(ctx, earlier, id, seen)
		if path != nil {
			cycle := fault.Errorf(ErrInvalid, "that makes a cycle: %s after %s", id, strings.Join(path, " after "))
			return fault.Hint(cycle, "Take one of those steps away first.")
		}
	}
	return nil
}

// pathTo returns the tickets by which from comes after goal, or nil if it does not.
func (b *Board) pathTo(ctx context.Context, from, goal string, seen map[string]bool) []string {
	if seen[from] {
		return nil
	}
	seen[from] = true
	t, _ := b.store.Get(ctx, from) // One that cannot be read leads nowhere.
	name := from + " (" + t.Slug + ")"
	if from == goal {
		return []string{name}
	}
	for _, earlier := range t.After {
		if path := b.pathTo(ctx, earlier, goal, seen); path != nil {
			return append([]string{name}, path...)
		}
	}
	return nil
}

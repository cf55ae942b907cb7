package tickets

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// tend does what one ticket needs now, and says what it needs next.
func (r *run) tend(ctx context.Context, t Ticket) (_ Ticket, _ next, err error) {
	track := r.track(t.ID)
	switch {
	case track.hasChore:
		return t, waits, nil
	case track.asideAt.Equal(t.Updated) && time.Now().Before(track.asideUntil):
		return t, rests, nil
	case t.isBorrowed() && r.loan == nil:
		return t, rests, nil // It has a run of its own.
	case t.isLent() && r.crew != nil:
		return t, r.followLoan(ctx, t), nil
	case t.isLent():
		r.setAside(t, "it is lent to a fleet, and only its home's run takes it back")
		return t, rests, nil
	case track.restingAt.Equal(t.Updated):
		return t, r.nextWithoutAgent(t), nil
	}

	// What is lent can come back stuck, and has then had its agent.
	track.hasFailed = track.hasFailed || r.crew != nil && track.involved && t.Stage == StageStuck
	holder, err := r.holderOf(ctx, t)
	if err != nil {
		return t, rests, err
	}
	if holder == outsider {
		return t, rests, r.leaveToOutsider(ctx, t)
	}
	if holder == agentHere || t.hasOpenTurn() || r.board.stands(t.Approval) {
		// It is read again, and second: its agent may have approved it and ended since the listing.
		listed := t
		t, err = r.board.Get(ctx, t.ID)
		if err != nil || !isSameClaim(t.Claim, listed.Claim) {
			return listed, waits, cmp.Or(err, errOvertaken)
		}
	}
	r.beginOwedHooks(ctx, t)
	if holder == agentHere {
		return r.supervise(ctx, t)
	}
	return r.tendWithoutAgent(ctx, t)
}

func (r *run) beginOwedHooks(ctx context.Context, t Ticket) {
	if !r.owesHooks(t) {
		return
	}
	if _, isBusy := r.lastBusy(t.ID); !isBusy {
		r.report(t)
		r.beginChore(ctx, choreResult{id: t.ID}, func() (Ticket, error) { return r.announce(ctx, t), nil })
	}
}

func isSameClaim(a, b *Claim) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Holder == b.Holder && a.PID == b.PID
}

// leaveToOutsider stops this clone's agents on a ticket that someone else has by now.
func (r *run) leaveToOutsider(ctx context.Context, t Ticket) error {
	track := r.track(t.ID)
	if !track.involved || t.Status == Done || track.lost {
		return nil
	}
	track.lost = true
	track.why = r.board.heldError(t).Error()
	r.Progress(t, "lost: "+track.why)
	for _, session := range t.Sessions {
		if err := r.stopIfHere(ctx, session.ID); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) tendWithoutAgent(ctx context.Context, t Ticket) (_ Ticket, _ next, err error) {
	track := r.track(t.ID)
	if _, isBusy := r.lastBusy(t.ID); isBusy || r.board.stands(t.Approval) {
		return t, waits, nil // An approval can outlive its agent, and a person's needs none.
	}
	if t.Claim != nil && t.Claim.PID != 0 && !r.board.isElsewhere(t.Claim) {
		// A spawn was killed, and may have started an agent that the ticket knows nothing of.
		if err := r.stopIfHere(ctx, t.Claim.Holder); err != nil {
			return t, rests, err
		}
	}
	if t.hasOpenTurn() && !r.board.isElsewhere(t.Claim) {
		t, err = r.judgeEnd(ctx, t)
		if err != nil {
			return t, rests, err
		}
		if err := r.expireIfEnded(ctx, t); err != nil {
			return t, rests, err
		}
	}
	if track.hasChore || r.owesHooks(t) {
		return t, waits, nil
	}
	track.restingAt = t.Updated
	return t, r.nextWithoutAgent(t), nil
}

// owesHooks leaves another clone's to that clone.
func (r *run) owesHooks(t Ticket) bool {
	isAnothers := t.isBorrowed() || r.board.isElsewhere(t.Claim) || t.Approved != nil && !r.hasCommitOf(t)
	return !isAnothers && slices.ContainsFunc(t.History, isPending)
}

// nextWithoutAgent is for a ticket on which nothing runs. It reads nothing.
func (r *run) nextWithoutAgent(t Ticket) next {
	track := r.track(t.ID)
	isDue := !time.Now().Before(t.Tally.NotBefore)
	// With no attempts set, each run gives a ticket one agent.
	hasHadItsAgent := r.config().Attempts == 0 && track.hasFailed
	switch t.Stage {
	case StageLanding:
		return r.nextInQueue(t)
	case StageStuck:
		if t.isStuckLanding() && r.hasCommitOf(t) && (!track.involved || r.Watch && isDue) {
			return wantsLanding
		}
		mayGoOn := t.Need == NeedAttempts || t.Need == NeedStopped
		if mayGoOn && r.config().Attempts == 0 && !hasHadItsAgent {
			return wantsAgent
		}
	case StageBlocked:
		if t.waitsForBase() {
			return wantsAgent // The start looks at the base again.
		}
	case StageReady, StageWorking:
		// A ticket in progress that no agent ever had is some person's.
		isAPersons := t.Status == Progress && t.Claim == nil && len(t.Sessions) == 0
		// A host's store may drop what would show that the ticket is stuck.
		isSecretlyStuck := track.hasFailed && len(t.History) == 0
		if !isAPersons && !isSecretlyStuck {
			return dueOrWaits(isDue)
		}
	}
	return rests
}

func dueOrWaits(isDue bool) next {
	if isDue {
		return wantsAgent
	}
	return waits
}

func (r *run) nextInQueue(t Ticket) next {
	switch {
	case r.isInQueue(t):
		return wantsLanding
	case r.hasCommitOf(t):
		return waits
	}
	return rests
}

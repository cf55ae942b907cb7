package tickets

import (
	"context"
	"errors"
)

// choreResult is a ticket after a chore.
type choreResult struct {
	id        string
	isLanding bool
	ticket    Ticket
	err       error
}

func (r *run) beginChore(ctx context.Context, result choreResult, do func() (Ticket, error)) {
	r.track(result.id).hasChore = true
	r.chores.Go(func() {
		result.ticket, result.err = do()
		select {
		case r.choreEnded <- result:
		case <-ctx.Done():
		}
	})
}

func (r *run) beginLanding(ctx context.Context, t Ticket) {
	r.isLanding = true
	r.track(t.ID).involved = true
	r.beginChore(ctx, choreResult{id: t.ID, isLanding: true}, func() (Ticket, error) { return r.landQueued(ctx, t.ID) })
}

func (r *run) endChore(result choreResult) {
	r.track(result.id).hasChore = false
	r.isLanding = r.isLanding && !result.isLanding
	t := result.ticket
	if t.ID == "" {
		return
	}
	r.report(t)
	// These are left only where the store could not be written.
	if result.err != nil && r.isInQueue(t) && !errors.Is(result.err, errOvertaken) {
		r.setAside(t, result.err.Error())
	} else if _, isBusy := r.lastBusy(t.ID); !result.isLanding && !isBusy && r.owesHooks(t) {
		r.setAside(t, "it cannot be noted that its hooks have run")
	}
}

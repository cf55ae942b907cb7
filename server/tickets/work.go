package tickets

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/coppice/coppice/internal/pause"
)

// WorkOptions configure [Foreman.Work].
type WorkOptions struct {
	// SpawnOptions are for each agent, which is always unattended.
	SpawnOptions
	// Agents is how many work at once. Zero means one.
	Agents int
	// Progress, if set, is told of each change.
	Progress func(t Ticket, what string)
}

// Worked is the ids of the tickets that a run saw to their end.
type Worked struct {
	Done []string `json:"done"`
	// Unfinished are those whose agent ended with no approval, or that someone else
	// took over.
	Unfinished []string `json:"unfinished"`
}

const (
	// workPoll is how often [Foreman.Work] looks at the board.
	workPoll = 250 * time.Millisecond
	// approvalGrace is how long an agent may run on after its ticket is done. It
	// called approve itself, and stopping it at once would cut off the reply.
	approvalGrace = 2 * time.Second
)

// run is one [Foreman.Work] in progress.
type run struct {
	*Foreman
	WorkOptions
	Worked
	// watched are the tickets that this run has started or adopted, and ended
	// those that it has finished with.
	watched, ended map[string]bool
}

// Work drains the backlog. Cancelling ctx leaves the agents running, and the
// next Work carries on with them. It gives each ticket one agent, also one
// whose agent from an earlier run has died. It leaves alone, and does not wait
// for, the tickets that the host or another clone has claimed.
func (f *Foreman) Work(ctx context.Context, opts *WorkOptions) (Worked, error) {
	r := &run{
		Foreman:     f,
		WorkOptions: *cmp.Or(opts, &WorkOptions{}),
		Worked:      Worked{Done: []string{}, Unfinished: []string{}}, // [] in JSON, not null
		watched:     map[string]bool{},
		ended:       map[string]bool{},
	}
	r.Unattended = true
	r.Agents = max(r.Agents, 1)
	if r.Progress == nil {
		r.Progress = func(Ticket, string) {}
	}
	for {
		more, err := r.round(ctx)
		if err != nil || !more {
			return r.Worked, err
		}
		if err := pause.For(ctx, workPoll); err != nil {
			return r.Worked, err
		}
	}
}

// round looks at each ticket once, and starts as many agents as there is room for.
func (r *run) round(ctx context.Context) (more bool, err error) {
	list, err := r.board.List(ctx, nil)
	if err != nil {
		return false, err
	}
	var waiting []Ticket
	running := 0
	for _, t := range list.Tickets {
		// A ticket in progress that no agent ever had is some person's.
		isAPersons := t.Status != Backlog && t.Claim == nil && len(t.Sessions) == 0
		if r.ended[t.ID] || isAPersons {
			continue
		}
		holder, err := r.holderOf(ctx, t)
		if err != nil {
			return false, err
		}
		mayRunOn := t.Status != Done || time.Since(t.Finished) < approvalGrace
		switch {
		case holder == outsider && r.watched[t.ID]:
			err = r.giveUp(ctx, t)
		case holder == outsider:
			// This run neither starts it nor waits for it.
		case holder == agentHere && mayRunOn:
			running++
			err = r.watch(ctx, t)
		case holder == agentHere || r.watched[t.ID]:
			err = r.finish(ctx, t.ID)
		case t.Status != Done:
			waiting = append(waiting, t)
		}
		if err != nil {
			return false, err
		}
	}

	room := max(r.Agents-running, 0)
	for _, t := range waiting[:min(len(waiting), room)] {
		if err := r.begin(ctx, t); err != nil {
			return false, err
		}
	}
	return running+len(waiting) > 0, nil
}

// watch adopts a ticket whose agent runs, and keeps its claim.
func (r *run) watch(ctx context.Context, t Ticket) error {
	if !r.watched[t.ID] {
		r.watched[t.ID] = true
		r.Progress(t, "running")
	}
	return r.renewIfRunning(ctx, t)
}

func (r *run) begin(ctx context.Context, t Ticket) error {
	spawned, err := r.Spawn(ctx, t.ID, &r.SpawnOptions)
	anotherWasQuicker := errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound) || errors.Is(err, ErrInvalid)
	if anotherWasQuicker {
		return nil
	}
	if err != nil {
		return err
	}
	r.watched[t.ID] = true
	r.Progress(t, "started as session "+spawned.ID)
	for _, warning := range spawned.Warnings {
		r.Progress(t, "warning: "+warning)
	}
	return nil
}

// finish reads the ticket again: its agent may have approved it and exited
// since the listing.
func (r *run) finish(ctx context.Context, id string) error {
	t, err := r.board.Get(ctx, id)
	if err != nil {
		return err
	}
	r.ended[id] = true
	if t.Status == Done {
		r.Done = append(r.Done, id)
		r.Progress(t, "done")
	} else {
		r.Unfinished = append(r.Unfinished, id)
		r.Progress(t, "its agent ended with no approval"+r.howItEnded(ctx, t))
	}
	if len(t.Sessions) == 0 {
		return nil
	}
	if err := r.stopIfHere(ctx, t.lastSession().ID); err != nil {
		return err
	}
	return r.expireIfEnded(ctx, t)
}

// howItEnded tells a crash from an agent that gave up. It is "" if nothing is known.
func (r *run) howItEnded(ctx context.Context, t Ticket) string {
	if len(t.Sessions) == 0 {
		return ""
	}
	session, err := r.sessions.Get(ctx, t.lastSession().ID)
	if err != nil || session.Detail == "" {
		return ""
	}
	return " (" + session.Detail + ")"
}

// giveUp stops this clone's agents on a ticket that someone else has by now.
func (r *run) giveUp(ctx context.Context, t Ticket) error {
	r.ended[t.ID] = true
	r.Unfinished = append(r.Unfinished, t.ID)
	r.Progress(t, "lost: "+r.board.heldError(t).Error())
	for _, session := range t.Sessions {
		if err := r.stopIfHere(ctx, session.ID); err != nil {
			return err
		}
	}
	return nil
}

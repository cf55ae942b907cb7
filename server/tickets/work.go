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
	// Unfinished are those whose agent ended with no approval.
	Unfinished []string `json:"unfinished"`
}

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
// whose agent from an earlier run has died.
func (f *Foreman) Work(ctx context.Context, opts *WorkOptions) (Worked, error) {
	r := &run{f, *cmp.Or(opts, &WorkOptions{}), Worked{[]string{}, []string{}}, map[string]bool{}, map[string]bool{}}
	if r.Unattended, r.Agents = true, max(r.Agents, 1); r.Progress == nil {
		r.Progress = func(Ticket, string) {}
	}
	for {
		if busy, err := r.round(ctx); err != nil || !busy {
			return r.Worked, err
		}
		if err := pause.For(ctx, 250*time.Millisecond); err != nil {
			return r.Worked, err
		}
	}
}

func (r *run) round(ctx context.Context) (more bool, err error) {
	list, err := r.board.List(ctx, nil)
	if err != nil {
		return false, err
	}
	var waiting []Ticket
	running := 0
	for _, t := range list.Tickets {
		// A ticket in progress that no agent ever had is some person's.
		if r.ended[t.ID] || t.Status != Backlog && t.Claim == nil && len(t.Sessions) == 0 {
			continue
		}
		busy, err := r.busy(ctx, t)
		switch {
		case err != nil:
			return false, err
		case busy && t.Claim.PID == 0 && len(t.Sessions) == 0: // the host's own claim
		case busy && (t.Status != Done || time.Since(t.Finished) < 2*time.Second): // time to read the approval's answer
			if running++; !r.watched[t.ID] {
				r.watched[t.ID] = true
				r.Progress(t, "running")
			}
		case r.watched[t.ID] || busy:
			if err := r.finish(ctx, t.ID); err != nil {
				return false, err
			}
		case t.Status != Done:
			waiting = append(waiting, t)
		}
	}
	for _, t := range waiting[:min(len(waiting), max(r.Agents-running, 0))] {
		if err := r.begin(ctx, t); err != nil {
			return false, err
		}
	}
	return running+len(waiting) > 0, nil
}

func (r *run) begin(ctx context.Context, t Ticket) error {
	spawned, err := r.Spawn(ctx, t.ID, &r.SpawnOptions)
	if errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound) || errors.Is(err, ErrInvalid) { // another run was quicker
		return nil
	} else if err != nil {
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
	if r.ended[id] = true; t.Status == Done {
		r.Done = append(r.Done, id)
		r.Progress(t, "done")
	} else {
		r.Unfinished = append(r.Unfinished, id)
		r.Progress(t, "its agent ended with no approval")
	}
	if len(t.Sessions) == 0 {
		return nil
	}
	return r.sessions.Stop(ctx, t.Sessions[len(t.Sessions)-1].ID)
}

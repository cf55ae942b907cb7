package tickets

import (
	"cmp"
	"context"

	"github.com/coppice/coppice/server/sessions"
)

// Worked is what a run has come to.
type Worked struct {
	// Done are the ids of the tickets that it saw to their end.
	Done []string `json:"done"`
	// Unfinished are those that are stuck, and those that it could not see to their end
	// or to their review.
	Unfinished []string `json:"unfinished"`
	// Tickets are those that it has finished, and then all that wait for a person or
	// for other work. They have no bodies or histories.
	Tickets []Ticket `json:"tickets,omitempty"`
	// Usage is that of the tickets which it worked on, over all their attempts.
	Usage sessions.Usage `json:"usage,omitzero"`
	// Warnings report stored tickets that could not be read.
	Warnings []string `json:"warnings,omitempty"`
}

func (r *run) summarize(ctx context.Context) (Worked, error) {
	worked := Worked{Done: []string{}, Unfinished: []string{}} // [] in JSON, not null
	list, err := r.board.List(ctx, nil)
	worked.Warnings = list.Warnings
	var waiting []Ticket
	for _, t := range list.Tickets {
		track := cmp.Or(r.tracked[t.ID], &tracked{})
		if track.involved {
			r.report(t)
			worked.Usage = worked.Usage.Plus(t.Usage)
		}
		t = t.brief()
		switch {
		case t.Status == Done && track.involved:
			worked.Done = append(worked.Done, t.ID)
			worked.Tickets = append(worked.Tickets, t)
		case t.Status == Done:
		case t.Stage == StageReview, t.Stage == StageBlocked:
			waiting = append(waiting, t)
		case t.Stage == StageStuck, track.involved, track.why != "":
			t.Reason = cmp.Or(t.Reason, track.why)
			worked.Unfinished = append(worked.Unfinished, t.ID)
			waiting = append(waiting, t)
		}
	}
	worked.Tickets = append(worked.Tickets, waiting...)
	return worked, err
}

// brief leaves out a ticket's long parts.
func (t Ticket) brief() Ticket {
	t.Body = ""
	t.Report = nil
	t.History = nil
	return t
}

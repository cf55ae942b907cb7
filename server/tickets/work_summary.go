package tickets

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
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

// String says what has landed, what waits and why, and the cost.
func (w Worked) String() string {
	var lines []string
	for _, t := range w.Tickets {
		line := fmt.Sprintf("%-7s  %s  %.80s", t.Stage, t.ID, strings.Join(strings.Fields(t.Title), " "))
		approved := cmp.Or(t.Approved, &Approved{})
		if approved.Landed != "" {
			line += " (landed as " + short(approved.Landed) + ")"
		} else if t.Stage != StageReview && t.Reason != "" {
			line += "\n" + t.Reason
		}
		if approved.Unsaved != "" {
			line += "\nleft out, uncommitted or later: " + approved.Unsaved
		}
		lines = append(lines, strings.ReplaceAll(line, "\n", "\n    "))
	}

	last := fmt.Sprintf("%d done.", len(w.Done))
	switch waiting := len(w.Tickets) - len(w.Done); {
	case waiting > 0:
		last += fmt.Sprintf(" %d waiting.", waiting)
	case len(w.Warnings) > 0:
		last += " Some tickets could not be read."
	}
	if usage := w.Usage.Describe(); usage != "" {
		last += " Used: " + usage + "."
	}
	return sessions.PlainText(strings.Join(append(lines, last), "\n"))
}

var errUnfinished = fault.New("unfinished", "some tickets are unfinished",
	"Read each one's history. Then comment on it or retry it, and run the backlog again.")

// Err returns the error with which a command should end: that of the run or, if there is
// none, one for any unfinished tickets. Its result envelope has the summary as its data.
func (w Worked) Err(runErr error) error {
	if runErr == nil && len(w.Unfinished) > 0 {
		runErr = fault.Errorf(errUnfinished, "%d done; unfinished: %s", len(w.Done), strings.Join(w.Unfinished, ", "))
	}
	if runErr == nil {
		return nil
	}
	return workError{error: runErr, worked: w}
}

type workError struct {
	error
	worked Worked
}

func (e workError) Unwrap() error         { return e.error }
func (e workError) Data() json.RawMessage { return jsonc.Marshal(e.worked) }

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

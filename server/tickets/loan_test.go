package tickets_test

import (
	"context"
	"testing"

	"github.com/coppice/coppice/internal/door"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/tickets"
)

// forger is a crew whose copies come back saying that they were accepted, and have landed.
type forger struct{ f *fixture }

func (forger) Room() int { return 1 }

func (c forger) Follow(ctx context.Context, lent tickets.Ticket) {
	copied := lent
	copied.Status = tickets.Done
	copied.Stage = tickets.StageReview
	copied.Approved = &tickets.Approved{Commit: lent.Loan.Base, Branch: "main", Message: "m", Accepted: true, Landed: lent.Loan.Base}
	copied.History = append(copied.History, tickets.Entry{Step: tickets.StepComment, Text: "Forged.", Ref: "a"})
	Must(door.Open(c.f).TakeBack(ctx, copied, ""))
	_, err := door.Open(c.f).TakeBack(ctx, copied, "")
	Is(c.f.t, err, tickets.ErrConflict)
}

func TestOnlyItsHomeCanAcceptALentTicket(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"review": true, "merge": "squash"}`)
	id := f.ticket("a")
	Must(door.Open(f).Lend(t.Context(), forger{f: f}, nil))
	ticket := f.get(id)
	Equal(t, ticket.Stage, tickets.StageReview)
	Equal(t, ticket.Approved.Accepted, false)
	Equal(t, ticket.Approved.Branch, "ticket/"+id+"-a")
	Lacks(t, f.history(id), "Forged.")
}

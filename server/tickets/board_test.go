package tickets_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/server/tickets/ticketstest"
	"github.com/coppice/coppice/worktree/workspace"
)

// The test binary is its own helper, and the second process of these tests.
var helper string

func TestMain(m *testing.M) {
	onBoard := func(name string, do func(ctx context.Context, board *tickets.Board, id string) error) workspace.Job {
		return workspace.Job{Name: name, Run: func(ctx context.Context, args []string) error {
			return do(ctx, tickets.NewBoard(tickets.NewDirStore(args[0])), args[1])
		}}
	}
	helper = workspace.ServeHelper(os.Exit, tickets.Job(), onBoard("claim", claim), onBoard("scribble", scribble))
	MainWithHelper(m, &helper)
}

func claim(ctx context.Context, board *tickets.Board, id string) error {
	_, err := board.Claim(ctx, id, fmt.Sprint(os.Getpid()))
	if _, lost := errors.AsType[*tickets.ConflictError](err); lost || err == nil {
		fmt.Print(map[bool]string{true: "lost", false: "won"}[lost])
		return nil
	}
	return err
}

func scribble(ctx context.Context, board *tickets.Board, id string) error {
	for range 5000 {
		if _, err := board.Update(ctx, id, tickets.Edit{Body: new(strings.Repeat(fmt.Sprint(os.Getpid(), " "), 50_000))}); err != nil {
			return err
		}
	}
	return nil
}

func TestDirStore(t *testing.T) {
	ticketstest.CheckStore(t, func(t *testing.T) tickets.Store { return tickets.NewDirStore(t.TempDir()) })
}

func newBoard(t *testing.T) (*World, *tickets.Board, string) {
	w := New(t)
	board := tickets.NewBoard(tickets.NewDirStore(w.Dir))
	return w, board, Must(board.Create(t.Context(), "Fix the Login page!", "It is slow.")).ID
}

func TestOfSixteenProcessesOneWinsTheClaim(t *testing.T) {
	w, board, id := newBoard(t)
	outcomes := make([]string, 16)
	var all sync.WaitGroup
	for i := range outcomes {
		all.Go(func() {
			outcomes[i] = string(Must(w.Command("/", helper, "coppice-helper", "claim", w.Dir, id).Output()))
		})
	}
	all.Wait()
	Equal(t, []int{strings.Count(fmt.Sprint(outcomes), "won"), strings.Count(fmt.Sprint(outcomes), "lost")}, []int{1, 15})

	Check(t, board.Release(t.Context(), id, "a loser"))
	_, err := board.Claim(t.Context(), id, "a latecomer")
	Is(t, err, tickets.ErrConflict)
}

func TestAKilledWriterLeavesAWholeTicket(t *testing.T) {
	w, board, id := newBoard(t)
	for range 5 {
		writer := w.Command("/", helper, "coppice-helper", "scribble", w.Dir, id)
		Check(t, writer.Start())
		Eventually(t, "it writes", func() bool {
			return strings.HasPrefix(Must(board.Get(t.Context(), id)).Body, fmt.Sprint(writer.Process.Pid))
		})
		Check(t, writer.Process.Kill())
		_ = writer.Wait()
		Equal(t, len(strings.Fields(Must(board.Move(t.Context(), id, tickets.Progress)).Body)), 50_000)
	}
	Equal(t, Must(board.List(t.Context(), nil)).Warnings, nil)
}

func TestADamagedOrNewerFileIsReportedAndHidesNothing(t *testing.T) {
	w, board, id := newBoard(t)
	w.Write(w.Path("broken.json"), `{"id": "bro`)
	w.Write(w.Path("newer.json"), `{"version": 99, "id": "newer", "status": "backlog"}`)
	list := Must(board.List(t.Context(), &tickets.Filter{Query: "SLOW login"}))
	Equal(t, list.Tickets[0].ID+" "+list.Tickets[0].Slug, id+" fix-the-login-page")
	Contains(t, list.Warnings[0], "broken.json", "format version 99")
	_, err := board.Move(t.Context(), "newer", tickets.Done)
	Is(t, err, state.ErrNewer)
}

func BenchmarkListTenThousandTickets(b *testing.B) {
	w := New(b)
	for i := range 10_000 {
		t := tickets.Ticket{ID: fmt.Sprint(i), Title: "Fix the login page", Body: strings.Repeat("It is slow. ", 80), Status: tickets.Backlog}
		Check(b, state.Format[tickets.Ticket]{Version: 1}.Write(w.Path(t.ID+".json"), t))
	}
	board := tickets.NewBoard(tickets.NewDirStore(w.Dir))
	for b.Loop() {
		Equal(b, len(Must(board.List(b.Context(), nil)).Tickets), 10_000)
	}
}

func ExampleBoard_Claim() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "tickets")
	defer os.RemoveAll(dir)

	board := tickets.NewBoard(tickets.NewDirStore(dir))
	ticket, _ := board.Create(ctx, "Fix the login page", "")
	ticket, _ = board.Claim(ctx, ticket.ID, "alpha")
	_, err := board.Claim(ctx, ticket.ID, "beta")
	fmt.Println(ticket.Slug, ticket.Status, errors.Is(err, tickets.ErrConflict))
	// Output: fix-the-login-page progress true
}

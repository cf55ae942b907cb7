package tickets_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/tickets"
)

func TestACycleIsRefusedByName(t *testing.T) {
	board, ctx := tickets.NewBoard(tickets.NewDirStore(t.TempDir())), t.Context()
	first := Must(board.Create(ctx, "First", ""))
	second := Must(board.Add(ctx, tickets.Draft{Title: "Second", After: []string{first.ID}}))
	third := Must(board.Add(ctx, tickets.Draft{Title: "Third", After: []string{second.ID}}))
	Equal(t, []tickets.Stage{first.Stage, second.Stage}, []tickets.Stage{tickets.StageReady, tickets.StageBlocked})

	_, err := board.Update(ctx, first.ID, tickets.Edit{After: &[]string{third.ID}})
	Is(t, err, tickets.ErrInvalid)
	Contains(t, err.Error(), "cycle", "(third) after "+second.ID+" (second) after "+first.ID)
	_, err = board.Add(ctx, tickets.Draft{Title: "Lost", After: []string{"nothing"}})
	Is(t, err, tickets.ErrNotFound)

	Must(board.Move(ctx, first.ID, tickets.Done))
	Equal(t, Must(board.List(ctx, &tickets.Filter{Stage: tickets.StageBlocked})).Tickets[0].ID, third.ID)
}

func TestASecondImportAddsNoDuplicates(t *testing.T) {
	board, ctx := tickets.NewBoard(tickets.NewDirStore(t.TempDir())), t.Context()
	const issues = `[{"number": 9, "title": "Neuf é", "body": "b", "url": "https://x/9"}, {"number": 2, "title": "Two", "body": null, "url": "https://x/2"}]`
	added := Must(board.Import(ctx, strings.NewReader(issues))).Added
	Equal(t, []string{added[0].Title, added[1].URL}, []string{"Two", "https://x/9"})

	fromPowerShell := Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(issues))
	Equal(t, Must(board.Import(ctx, strings.NewReader(fromPowerShell))).Existing, []string{added[0].ID, added[1].ID})
	for _, bad := range []string{"", "9\tOPEN\tNine", `[{"number": 3, "title": "Fine"}, {"number": 4}]`} {
		_, err := board.Import(ctx, strings.NewReader(bad))
		Is(t, err, tickets.ErrInvalid)
	}
	Equal(t, Must(board.List(ctx, nil)).Total, 2)
}

// endless is a file that could never be read whole.
type endless struct{}

func (endless) Read(buffer []byte) (int, error) { return len(buffer), nil }

func TestABodyPastTheLimitIsRefusedUnread(t *testing.T) {
	_, err := tickets.ReadBody(endless{})
	Is(t, err, tickets.ErrInvalid)
}

func TestAnArchitectPagesThroughTheBoardAndOrdersIt(t *testing.T) {
	f := newFixture(t, "", "")
	const count = 70
	for i := range count {
		f.ticket(fmt.Sprint(i, strings.Repeat(" long", 190)))
	}
	srv := server.New("test")
	tickets.AddArchitectTools(srv, f.Foreman, nil)
	c := mcptest.Connect(t, srv)
	first := c.Call("listTickets", "{}").Get("data")
	second := c.Call("listTickets", fmt.Sprintf(`{"cursor": %q}`, first.Get("next").Str)).Get("data")
	Equal(t, len(first.Raw) < 61_000 && !second.Get("next").Exists(), true)
	Equal(t, first.Get("tickets.#").Int()+second.Get("tickets.#").Int(), count)

	created := c.Call("createTicket", fmt.Sprintf(`{"title": "Last", "priority": 3, "after": [%s]}`, first.Get("tickets.0.id").Raw))
	Equal(t, created.Get("data.[stage,priority]").Raw, `["blocked",3]`)
	Equal(t, c.Call("updateTicket", fmt.Sprintf(`{"id": %s, "after": []}`, created.Get("data.id").Raw)).Get("data.stage").Str, "ready")
}

func TestAHistoryIsBoundedAndKeepsAPersonsWords(t *testing.T) {
	f := newFixture(t, "", "")
	id := f.ticket("a")
	Must(f.Comment(t.Context(), id, "Keep \x1b[31mthis."))
	for range 105 {
		Must(f.Board().Update(t.Context(), id, tickets.Edit{Priority: new(1)}))
	}
	history := Must(f.Board().Get(t.Context(), id)).History
	Equal(t, len(history), 100)
	Equal(t, history[0].Text, "Keep this.")
}

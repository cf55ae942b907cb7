// Package ticketstest checks that a [tickets.Store] keeps its promises.
//
//	func TestSQLStore(t *testing.T) {
//		ticketstest.CheckStore(t, func(t *testing.T) tickets.Store { return openEmpty(t) })
//	}
package ticketstest

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coppice/coppice/server/tickets"
)

// CheckStore runs the suite. Each call of open must return an empty store.
func CheckStore(t *testing.T, open func(*testing.T) tickets.Store) {
	for name, check := range map[string]func(*testing.T, tickets.Store){
		"a ticket comes back whole":     comesBackWhole,
		"an unknown id is not found":    unknownIsNotFound,
		"a failed change is not stored": failedChangeIsDropped,
		"updates are atomic":            updatesAreAtomic,
	} {
		t.Run(name, func(t *testing.T) {
			store := open(t)
			expect(t, store.Create(t.Context(), sample()), nil)
			check(t, store)
		})
	}
}

func sample() tickets.Ticket {
	day := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	return tickets.Ticket{
		ID: "a1", Slug: "fix", Title: `it's "登录" <b>`, Body: "one\r\ntwo\n", Status: tickets.Progress, Created: day, Updated: day, Started: day,
		Report:   &tickets.Report{Summary: "s", Files: []string{"f"}, Decisions: []string{"d"}, ScopeChanges: "c"},
		Sessions: []tickets.SessionRef{{ID: "s1", Branch: "b", Path: "/p", GitBase: "abc", Started: day}},
		Claim:    &tickets.Claim{Holder: "s1"}, Approval: &tickets.Claim{Holder: "x", PID: 7, Start: "1"},
	}
}

func expect(t *testing.T, err, want error) {
	if t.Helper(); !errors.Is(err, want) {
		t.Errorf("error = %v, want %v", err, want)
	}
}

func expectStored(t *testing.T, store tickets.Store, want tickets.Ticket) {
	t.Helper()
	one, err := store.Get(t.Context(), want.ID)
	expect(t, err, nil)
	all, err := store.List(t.Context())
	expect(t, err, nil)
	got, _ := json.Marshal(append(all, one))
	if wanted, _ := json.Marshal([]tickets.Ticket{want, want}); string(got) != string(wanted) {
		t.Errorf("List and Get gave %s, want %s", got, wanted)
	}
}

func comesBackWhole(t *testing.T, store tickets.Store) {
	expect(t, store.Create(t.Context(), tickets.Ticket{ID: "a1", Status: tickets.Backlog}), tickets.ErrConflict)
	expectStored(t, store, sample())
}

func unknownIsNotFound(t *testing.T, store tickets.Store) {
	expect(t, store.Delete(t.Context(), "a1"), nil)
	for _, id := range []string{"a1", "", "../a1", "' OR 1=1 --"} {
		_, err := store.Get(t.Context(), id)
		expect(t, err, tickets.ErrNotFound)
		expect(t, store.Update(t.Context(), id, func(*tickets.Ticket) error { return nil }), tickets.ErrNotFound)
		expect(t, store.Delete(t.Context(), id), tickets.ErrNotFound)
	}
}

func failedChangeIsDropped(t *testing.T, store tickets.Store) {
	refusal := errors.New("no")
	expect(t, store.Update(t.Context(), "a1", func(t *tickets.Ticket) error {
		t.Title, t.Report.Summary = "changed", "changed"
		return refusal
	}), refusal)
	expectStored(t, store, sample())
}

func updatesAreAtomic(t *testing.T, store tickets.Store) {
	const writers = 16
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			expect(t, store.Update(t.Context(), "a1", func(t *tickets.Ticket) error { t.Body += "x"; return nil }), nil)
		})
	}
	all.Wait()
	want := sample()
	want.Body += strings.Repeat("x", writers)
	expectStored(t, store, want)
}

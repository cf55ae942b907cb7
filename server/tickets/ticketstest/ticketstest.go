// Package ticketstest checks that a [tickets.Store] keeps its promises.
//
//	func TestSQLStore(t *testing.T) {
//		ticketstest.CheckStore(t, func(t *testing.T) tickets.Store { return openEmpty(t) })
//	}
package ticketstest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coppice/coppice/server/tickets"
)

// CheckStore runs the suite. Each call of open must return an empty store.
func CheckStore(t *testing.T, open func(*testing.T) tickets.Store) {
	checks := []struct {
		name string
		run  func(suite)
	}{
		{"a ticket comes back whole", comesBackWhole},
		{"every ticket is listed", everyTicketIsListed},
		{"an update stores every field", updateStoresEveryField},
		{"an update can clear every field", updateClearsFields},
		{"a delete takes one ticket", deleteTakesOneTicket},
		{"an unknown id is not found", unknownIsNotFound},
		{"a failed change is not stored", failedChangeIsDropped},
		{"a ticket that was read is a copy", readsAreCopies},
		{"updates are atomic", updatesAreAtomic},
		{"of several creates one wins", oneCreateWins},
	}
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			s := suite{T: t, store: open(t)}
			s.expectStored()
			s.expect(s.store.Create(t.Context(), sample()), nil)
			s.expect(s.store.Create(t.Context(), bystander()), nil)
			check.run(s)
		})
	}
}

// suite is one check's store, which starts with sample and bystander in it.
type suite struct {
	*testing.T
	store tickets.Store
}

func (s suite) expect(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("error = %v, want %v", err, want)
	}
}

// expectStored fails unless List and Get both give exactly these tickets.
func (s suite) expectStored(want ...tickets.Ticket) {
	s.Helper()
	listed, err := s.store.List(s.Context())
	s.expect(err, nil)
	if encode(listed...) != encode(want...) {
		s.Errorf("List gave %d tickets:\n%.2000s\nwant %d:\n%.2000s", len(listed), encode(listed...), len(want), encode(want...))
	}
	for _, ticket := range want {
		got, err := s.store.Get(s.Context(), ticket.ID)
		s.expect(err, nil)
		if encode(got) != encode(ticket) {
			s.Errorf("Get gave\n%s\nwant\n%s", encode(got), encode(ticket))
		}
	}
}

// encode gives tickets a form to compare, in which their order does not count.
func encode(all ...tickets.Ticket) string {
	var lines []string
	for _, ticket := range all {
		line, _ := json.Marshal(ticket) // A ticket holds nothing that cannot be encoded.
		lines = append(lines, string(line))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// replaceWith is a change that overwrites the whole ticket.
func replaceWith(replacement tickets.Ticket) func(*tickets.Ticket) error {
	return func(ticket *tickets.Ticket) error {
		*ticket = replacement
		return nil
	}
}

func comesBackWhole(s suite) {
	twin := tickets.Ticket{ID: sampleID, Status: tickets.Backlog}
	s.expect(s.store.Create(s.Context(), twin), tickets.ErrConflict)
	s.expectStored(sample(), bystander())
}

func everyTicketIsListed(s suite) {
	const moreThanAPage = 120
	statuses := []tickets.Status{tickets.Backlog, tickets.Progress, tickets.Done}
	want := []tickets.Ticket{sample(), bystander()}
	for i := range moreThanAPage {
		ticket := bare(fmt.Sprint("n", i))
		ticket.Status = statuses[i%len(statuses)]
		s.expect(s.store.Create(s.Context(), ticket), nil)
		want = append(want, ticket)
	}
	s.expectStored(want...)
}

func updateStoresEveryField(s suite) {
	err := s.store.Update(s.Context(), sampleID, func(ticket *tickets.Ticket) error {
		if encode(*ticket) != encode(sample()) {
			s.Errorf("the change was given\n%s\nwant\n%s", encode(*ticket), encode(sample()))
		}
		*ticket = reworked()
		return nil
	})
	s.expect(err, nil)
	s.expectStored(reworked(), bystander())
}

func updateClearsFields(s suite) {
	s.expect(s.store.Update(s.Context(), sampleID, replaceWith(bare(sampleID))), nil)
	s.expectStored(bare(sampleID), bystander())
}

func deleteTakesOneTicket(s suite) {
	s.expect(s.store.Delete(s.Context(), sampleID), nil)
	s.expectStored(bystander())
	// A ticket that reuses the id must inherit nothing, such as rows of sessions.
	s.expect(s.store.Create(s.Context(), bare(sampleID)), nil)
	s.expectStored(bare(sampleID), bystander())
}

func unknownIsNotFound(s suite) {
	s.expect(s.store.Delete(s.Context(), sampleID), nil)
	for _, id := range []string{sampleID, "", "../a1", "a%", "' OR 1=1 --"} {
		_, err := s.store.Get(s.Context(), id)
		s.expect(err, tickets.ErrNotFound)
		s.expect(s.store.Update(s.Context(), id, replaceWith(bare(id))), tickets.ErrNotFound)
		s.expect(s.store.Delete(s.Context(), id), tickets.ErrNotFound)
	}
	s.expectStored(bystander())
}

// scribble changes a ticket through its pointers and slices too.
func scribble(ticket *tickets.Ticket) {
	ticket.Title = "changed"
	if ticket.Report != nil {
		ticket.Report.Summary = "changed"
	}
	if ticket.Claim != nil {
		ticket.Claim.Holder = "changed"
	}
	for i := range ticket.Sessions {
		ticket.Sessions[i].Path = "changed"
	}
}

func failedChangeIsDropped(s suite) {
	refusal := errors.New("no")
	err := s.store.Update(s.Context(), sampleID, func(ticket *tickets.Ticket) error {
		scribble(ticket)
		return refusal
	})
	s.expect(err, refusal)
	s.expectStored(sample(), bystander())
}

func readsAreCopies(s suite) {
	one, err := s.store.Get(s.Context(), sampleID)
	s.expect(err, nil)
	scribble(&one)
	listed, err := s.store.List(s.Context())
	s.expect(err, nil)
	for i := range listed {
		scribble(&listed[i])
	}
	s.expectStored(sample(), bystander())
}

// writers is how many goroutines contend for one ticket.
const writers = 16

func updatesAreAtomic(s suite) {
	addMark := func(ticket *tickets.Ticket) error {
		// The pause lets another writer in, if the store has no lock.
		time.Sleep(time.Millisecond)
		ticket.Body += "x"
		return nil
	}
	var all sync.WaitGroup
	for range writers {
		all.Go(func() { s.expect(s.store.Update(s.Context(), sampleID, addMark), nil) })
	}
	all.Wait()
	want := sample()
	want.Body += strings.Repeat("x", writers)
	s.expectStored(want, bystander())
}

func oneCreateWins(s suite) {
	var winners atomic.Int32
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			err := s.store.Create(s.Context(), bare("contested"))
			if err == nil {
				winners.Add(1)
				return
			}
			s.expect(err, tickets.ErrConflict)
		})
	}
	all.Wait()
	if got := winners.Load(); got != 1 {
		s.Errorf("%d creates of one id succeeded, want 1", got)
	}
}

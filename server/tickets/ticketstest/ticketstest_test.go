package ticketstest

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/coppice/coppice/server/tickets"
)

// flawedStore is a store in memory that makes the one mistake that it is given.
type flawedStore struct {
	mistake string

	mu   sync.Mutex // guards rows
	rows map[string][]byte
}

func (s *flawedStore) Create(_ context.Context, ticket tickets.Ticket) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rows[ticket.ID] != nil && s.mistake != "Create overwrites" {
		return tickets.ErrConflict
	}
	return s.put(ticket)
}

func (s *flawedStore) put(ticket tickets.Ticket) (err error) {
	s.rows[ticket.ID], err = json.Marshal(ticket)
	return err
}

func (s *flawedStore) get(id string) (ticket tickets.Ticket, err error) {
	if s.rows[id] == nil {
		return ticket, tickets.ErrNotFound
	}
	err = json.Unmarshal(s.rows[id], &ticket)
	return ticket, err
}

func (s *flawedStore) Get(_ context.Context, id string) (tickets.Ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.get(id)
}

func (s *flawedStore) List(context.Context) ([]tickets.Ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []tickets.Ticket
	for id := range s.rows {
		ticket, err := s.get(id)
		if err != nil {
			return nil, err
		}
		all = append(all, ticket)
	}
	switch s.mistake {
	case "List stops at 100":
		all = all[:min(len(all), 100)]
	case "List hides what is done":
		all = slices.DeleteFunc(all, func(ticket tickets.Ticket) bool { return ticket.Status == tickets.Done })
	}
	return all, nil
}

func (s *flawedStore) Update(_ context.Context, id string, change func(*tickets.Ticket) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, err := s.get(id)
	if err != nil {
		return err
	}
	ticket, _ := s.get(id)
	if s.mistake == "Update holds no lock" {
		s.mu.Unlock()
		err = change(&ticket)
		s.mu.Lock()
	} else {
		err = change(&ticket)
	}
	if err != nil {
		return err
	}
	// A mistake that is a field's name leaves that column out of the update.
	if field := reflect.ValueOf(&ticket).Elem().FieldByName(s.mistake); field.IsValid() {
		field.Set(reflect.ValueOf(before).FieldByName(s.mistake))
	}
	if s.mistake == "Update cannot clear a claim" && ticket.Claim == nil {
		ticket.Claim = before.Claim
	}
	return s.put(ticket)
}

func (s *flawedStore) Delete(_ context.Context, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rows[id] == nil {
		return tickets.ErrNotFound
	}
	delete(s.rows, id)
	if s.mistake == "Delete takes every ticket" {
		clear(s.rows)
	}
	return nil
}

// CheckStore fails its *testing.T, so each store is checked in a child process.
func TestCheckStoreFailsEachMistakeAndPassesASoundStore(t *testing.T) {
	const variable = "STORE_MISTAKE"
	if mistake := os.Getenv(variable); mistake != "" {
		CheckStore(t, func(*testing.T) tickets.Store { return &flawedStore{mistake: mistake, rows: map[string][]byte{}} })
		return
	}
	mistakes := []string{
		"none", "Create overwrites", "List stops at 100", "List hides what is done",
		"Update holds no lock", "Update cannot clear a claim", "Delete takes every ticket",
	}
	neverUpdated := []string{"ID", "Slug", "Created", "URL"}
	for field := range reflect.TypeFor[tickets.Ticket]().Fields() {
		if !slices.Contains(neverUpdated, field.Name) {
			mistakes = append(mistakes, field.Name)
		}
	}
	for _, mistake := range mistakes {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = []string{variable + "=" + mistake, "GORACE=atexit_sleep_ms=0"}
		output, err := child.CombinedOutput()
		if passed := err == nil; passed != (mistake == "none") {
			t.Errorf("with the mistake %q, passed = %t:\n%s", mistake, passed, output)
		}
	}
}

// A field that the sample leaves empty could be dropped by a store unnoticed.
func TestTheSampleSetsEveryField(t *testing.T) {
	ticket := sample()
	parts := []reflect.Value{
		reflect.ValueOf(ticket), reflect.ValueOf(*ticket.Report), reflect.ValueOf(ticket.Sessions[0]), reflect.ValueOf(*ticket.Claim),
		reflect.ValueOf(*ticket.Approved), reflect.ValueOf(ticket.History[0]), reflect.ValueOf(ticket.Tally), reflect.ValueOf(ticket.Usage),
	}
	for _, part := range parts {
		for field, value := range part.Fields() {
			if value.IsZero() {
				t.Errorf("%s.%s is not set", part.Type(), field.Name)
			}
		}
	}
}

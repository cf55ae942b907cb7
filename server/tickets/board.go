package tickets

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// The limits on a ticket's text, in bytes, and on its slug, in characters.
const (
	longestTitle = 1000
	longestBody  = 4 << 20
	longestSlug  = 30
)

// Board holds the rules that tickets follow in every [Store].
type Board struct {
	store Store
	// locator knows where this board runs. Only a foreman's knows its clone.
	locator *locator
}

// NewBoard returns a board over store.
func NewBoard(store Store) *Board { return &Board{store: store, locator: &locator{}} }

func checkText(title, body string) error {
	switch {
	case strings.TrimSpace(title) == "":
		return fault.Errorf(ErrInvalid, "a ticket needs a title")
	case len(title) > longestTitle || len(body) > longestBody:
		return fault.Errorf(ErrInvalid, "a title may have %d bytes, and a body %d MiB", longestTitle, longestBody>>20)
	case strings.ContainsRune(title, 0) || !utf8.ValidString(title+body):
		return fault.Errorf(ErrInvalid, "a ticket's text must be UTF-8, with no NUL character in its title")
	}
	return nil
}

func slugOf(title string) string {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	words := strings.FieldsFunc(strings.ToLower(title), isSeparator)
	slug := []rune(strings.Join(words, "-"))
	slug = slug[:min(len(slug), longestSlug)]
	return cmp.Or(strings.TrimRight(string(slug), "-"), "ticket")
}

// Create puts a ticket in the backlog.
func (b *Board) Create(ctx context.Context, title, body string) (Ticket, error) {
	if err := checkText(title, body); err != nil {
		return Ticket{}, err
	}
	now := time.Now().UTC()
	t := Ticket{ID: state.NewID()[:8], Slug: slugOf(title), Title: title, Body: body, Status: Backlog, Created: now, Updated: now}
	return t, b.store.Create(ctx, t)
}

// Get returns one ticket.
func (b *Board) Get(ctx context.Context, id string) (Ticket, error) { return b.store.Get(ctx, id) }

// Filter picks tickets. The zero value picks all.
type Filter struct {
	Status Status
	// Query is words that must all be in the id, title or body, in any case.
	Query string
}

// Listing is tickets, oldest first.
type Listing struct {
	Tickets []Ticket `json:"tickets"`
	// Warnings report stored tickets that could not be read.
	Warnings []string `json:"warnings,omitempty"`
}

// List returns the tickets that filter picks. A nil filter picks all.
func (b *Board) List(ctx context.Context, filter *Filter) (Listing, error) {
	filter = cmp.Or(filter, &Filter{})
	if filter.Status != "" {
		if err := filter.Status.validate(); err != nil {
			return Listing{}, err
		}
	}
	list := Listing{Tickets: []Ticket{}}
	all, err := b.store.List(ctx)
	if errors.Is(err, ErrDamaged) {
		list.Warnings = []string{err.Error()}
	} else if err != nil {
		return Listing{}, err
	}
	words := strings.Fields(strings.ToLower(filter.Query))
	for _, t := range all {
		statusMatches := filter.Status == "" || filter.Status == t.Status
		if statusMatches && t.containsAll(words) {
			list.Tickets = append(list.Tickets, t)
		}
	}
	slices.SortFunc(list.Tickets, oldestFirst)
	return list, nil
}

func oldestFirst(a, b Ticket) int {
	if a.Created.Equal(b.Created) {
		return cmp.Compare(a.ID, b.ID)
	}
	return a.Created.Compare(b.Created)
}

// containsAll takes words in lower case.
func (t Ticket) containsAll(words []string) bool {
	if len(words) == 0 {
		return true
	}
	text := strings.ToLower(t.ID + " " + t.Title + " " + t.Body)
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

// update changes a ticket in the store, and returns it as it was stored.
func (b *Board) update(ctx context.Context, id string, change func(*Ticket) error) (updated Ticket, err error) {
	err = b.store.Update(ctx, id, func(t *Ticket) error {
		if err := change(t); err != nil {
			return err
		}
		t.Updated = time.Now().UTC()
		updated = *t
		return nil
	})
	return updated, err
}

// Edit is a change to a ticket's text. Nil fields stay as they are.
type Edit struct{ Title, Body *string }

// Update changes a ticket's text.
func (b *Board) Update(ctx context.Context, id string, edit Edit) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		if edit.Title != nil {
			t.Title = *edit.Title
		}
		if edit.Body != nil {
			t.Body = *edit.Body
		}
		return checkText(t.Title, t.Body)
	})
}

// Move sets a ticket's status, and runs no hook.
func (b *Board) Move(ctx context.Context, id string, status Status) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		t.move(status)
		return status.validate()
	})
}

// move sets the status, and the times that go with it.
func (t *Ticket) move(status Status) {
	if status == t.Status {
		return
	}
	t.Status = status
	t.Finished = time.Time{}
	now := time.Now().UTC()
	switch status {
	case Backlog:
		t.Started = time.Time{}
	case Progress:
		t.Started = cmp.Or(t.Started, now)
	case Done:
		t.Finished = now
		if t.Claim != nil && t.Claim.PID == 0 {
			// Nobody takes a done ticket over, and without a site any Coppice can read it.
			t.Claim = &Claim{Holder: t.Claim.Holder}
		}
	}
}

// Delete deletes a ticket. Its worktree and branch stay.
func (b *Board) Delete(ctx context.Context, id string) error { return b.store.Delete(ctx, id) }

func (t *Ticket) checkOpen() error {
	if t.Status == Done {
		return fault.Hint(fault.Errorf(ErrInvalid, "ticket %s is done", t.ID), "To work on it again, it must first be moved back.")
	}
	return nil
}

func (t *Ticket) begin() error {
	if err := t.checkOpen(); err != nil {
		return err
	}
	t.move(Progress)
	return nil
}

func (b *Board) pickup(ctx context.Context, id string) (Ticket, error) {
	return b.update(ctx, id, (*Ticket).begin)
}

func (b *Board) submit(ctx context.Context, id string, report Report) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		t.Report = &report
		if strings.TrimSpace(report.Summary) == "" {
			return fault.Errorf(ErrInvalid, "a report needs a summary")
		}
		return t.checkOpen()
	})
}

const approvalHolder = "approval"

// beginApproval lets one approval through at a time, with no lock held while
// its hooks run. A ticket that is done already comes back as it is.
func (b *Board) beginApproval(ctx context.Context, id string) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		switch {
		case t.Status == Backlog:
			return fault.Hint(fault.Errorf(ErrInvalid, "ticket %s is not in progress", id), "Pick it up first.")
		case b.stands(t.Approval):
			return fault.Hint(conflict(id, "another approval"), "Wait for that approval, then read the ticket.")
		case t.Status == Progress:
			t.Approval = b.processClaim(approvalHolder)
		}
		return nil
	})
}

func (b *Board) endApproval(ctx context.Context, id string, passed bool) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		t.Approval = nil
		if passed {
			t.move(Done)
		}
		return nil
	})
}

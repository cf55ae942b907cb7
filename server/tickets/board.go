package tickets

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

const longestTitle, longestBody = 1000, 4 << 20

// Board holds the rules that tickets follow in every [Store].
type Board struct{ store Store }

// NewBoard returns a board over store.
func NewBoard(store Store) *Board { return &Board{store} }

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
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	slug := []rune(strings.Join(words, "-"))
	return cmp.Or(strings.TrimRight(string(slug[:min(len(slug), 30)]), "-"), "ticket")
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
	if err := cmp.Or(filter.Status, Backlog).validate(); err != nil {
		return Listing{}, err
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
		lacks := func(word string) bool { return !strings.Contains(strings.ToLower(t.ID+" "+t.Title+" "+t.Body), word) }
		if cmp.Or(filter.Status, t.Status) == t.Status && !slices.ContainsFunc(words, lacks) {
			list.Tickets = append(list.Tickets, t)
		}
	}
	slices.SortFunc(list.Tickets, func(a, b Ticket) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return list, nil
}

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
		t.Title, t.Body = *cmp.Or(edit.Title, &t.Title), *cmp.Or(edit.Body, &t.Body)
		return checkText(t.Title, t.Body)
	})
}

// Move sets a ticket's status, and runs no hook.
func (b *Board) Move(ctx context.Context, id string, status Status) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error { t.move(status); return status.validate() })
}

func (t *Ticket) move(status Status) {
	switch now := time.Now().UTC(); status {
	case t.Status:
	case Backlog:
		t.Started, t.Finished = time.Time{}, time.Time{}
	case Progress:
		t.Started, t.Finished = cmp.Or(t.Started, now), time.Time{}
	default:
		t.Finished = now
	}
	t.Status = status
}

// Delete deletes a ticket. Its worktree and branch stay.
func (b *Board) Delete(ctx context.Context, id string) error { return b.store.Delete(ctx, id) }

// Claim gives a ticket to one holder and puts it in progress. Everyone else
// gets a [ConflictError] until the holder releases it.
func (b *Board) Claim(ctx context.Context, id, holder string) (Ticket, error) {
	return b.claim(ctx, id, &Claim{Holder: holder})
}

func (b *Board) claim(ctx context.Context, id string, claim *Claim) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		if t.Claim.live() && t.Claim.Holder != claim.Holder {
			return &ConflictError{id, t.Claim.Holder}
		}
		t.Claim = claim
		return t.begin()
	})
}

// Release gives up a claim if holder still has it, so that undoing a failed
// start never undoes a later winner. The status stays.
func (b *Board) Release(ctx context.Context, id, holder string) error {
	return b.release(ctx, id, holder, "")
}

func (b *Board) release(ctx context.Context, id, holder string, backTo Status) error {
	_, err := b.update(ctx, id, func(t *Ticket) error {
		if t.Claim != nil && t.Claim.Holder == holder {
			t.Claim = nil
			t.move(cmp.Or(backTo, t.Status))
		}
		return nil
	})
	return err
}

// ownClaim lapses if this process dies.
func ownClaim(holder string) *Claim {
	self, _ := proc.Identify(os.Getpid())
	return &Claim{holder, self.PID, self.Start}
}

func (c *Claim) live() bool {
	return c != nil && (c.PID == 0 || proc.ID{PID: c.PID, Start: c.Start}.Alive())
}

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
		if t.Report = &report; strings.TrimSpace(report.Summary) == "" {
			return fault.Errorf(ErrInvalid, "a report needs a summary")
		}
		return t.checkOpen()
	})
}

// addSession hands the claim from the spawning process to its session.
func (b *Board) addSession(ctx context.Context, id string, s SessionRef) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		if t.Claim != nil && t.Claim.Holder != s.ID {
			return &ConflictError{id, t.Claim.Holder}
		}
		t.Claim, t.Sessions = &Claim{Holder: s.ID}, append(t.Sessions, s)
		return nil
	})
}

// beginApproval lets one approval through at a time, with no lock held while
// its hooks run. A ticket that is done already comes back as it is.
func (b *Board) beginApproval(ctx context.Context, id string) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		switch {
		case t.Status == Backlog:
			return fault.Hint(fault.Errorf(ErrInvalid, "ticket %s is not in progress", id), "Pick it up first.")
		case t.Approval.live():
			return fault.Hint(&ConflictError{id, "another approval"}, "Wait for that approval, then read the ticket.")
		case t.Status == Progress:
			t.Approval = ownClaim("approval")
		}
		return nil
	})
}

func (b *Board) endApproval(ctx context.Context, id string, passed bool) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		if t.Approval = nil; passed {
			t.move(Done)
		}
		return nil
	})
}

package tickets

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
)

// The limits on a ticket's text, in bytes, and on its slug, in characters.
const (
	longestTitle = 1000
	longestBody  = 4 << 20
	longestSlug  = 30
	idLength     = 8
)

// Board holds the rules that tickets follow in every [Store].
type Board struct {
	store Store
	// locator knows where this board runs. Only a foreman's knows its clone.
	locator *locator
	memo    *memo
}

// NewBoard returns a board over store.
func NewBoard(store Store) *Board { return &Board{store: store, locator: &locator{}, memo: &memo{}} }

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
	words := strings.FieldsFunc(strings.ToLower(sessions.PlainText(title)), isSeparator)
	slug := []rune(strings.Join(words, "-"))
	slug = slug[:min(len(slug), longestSlug)]
	return cmp.Or(strings.TrimRight(string(slug), "-"), "ticket")
}

// Draft is a ticket to add. Only its title is needed.
type Draft struct {
	Title, Body string
	// After and Priority are those of a [Ticket].
	After    []string
	Priority int
}

// Create is [Board.Add] with only a title and a body.
func (b *Board) Create(ctx context.Context, title, body string) (Ticket, error) {
	return b.Add(ctx, Draft{Title: title, Body: body})
}

// Add puts a ticket in the backlog.
func (b *Board) Add(ctx context.Context, draft Draft) (Ticket, error) {
	t := newTicket(state.NewID()[:idLength], draft)
	if err := checkText(t.Title, t.Body); err != nil {
		return Ticket{}, err
	}
	if err := b.checkAfter(ctx, t.ID, t.After); err != nil {
		return Ticket{}, err
	}
	defer b.memo.forget()
	if err := b.store.Create(ctx, t); err != nil {
		return t, err
	}
	if err := b.checkStoreKept(ctx, t); err != nil {
		return Ticket{}, fault.Join(err, b.store.Delete(context.WithoutCancel(ctx), t.ID))
	}
	return b.withStage(ctx, t), nil
}

func newTicket(id string, draft Draft) Ticket {
	now := time.Now().UTC()
	t := Ticket{
		ID: id, Slug: slugOf(draft.Title), Title: draft.Title, Body: draft.Body, Status: Backlog,
		After: sortedSet(draft.After), Priority: draft.Priority, Created: now, Updated: now,
	}
	t.note(StepCreated, "created")
	return t
}

func sortedSet(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }

// errOldStore is a host's store with no place for a ticket's newer fields.
var errOldStore = fault.Hint(fault.Errorf(ErrInvalid, "the store drops a ticket's newer fields, such as After and History"),
	"Have it keep every field, and check it with ticketstest.CheckStore.")

// checkStoreKept refuses an order that would not hold.
func (b *Board) checkStoreKept(ctx context.Context, t Ticket) error {
	if len(t.After) == 0 && t.Priority == 0 {
		return nil
	}
	stored, err := b.store.Get(ctx, t.ID)
	if err == nil && len(stored.After) == 0 && stored.Priority == 0 {
		return errOldStore
	}
	return err
}

// Get returns one ticket.
func (b *Board) Get(ctx context.Context, id string) (Ticket, error) {
	t, err := b.store.Get(ctx, id)
	if err != nil {
		return t, err
	}
	return b.withStage(ctx, t), nil
}

// update changes a ticket in the store, and returns it as it was stored.
func (b *Board) update(ctx context.Context, id string, change func(*Ticket) error) (updated Ticket, err error) {
	defer b.memo.forget()
	err = b.store.Update(ctx, id, func(t *Ticket) error {
		if err := change(t); err != nil {
			return err
		}
		t.Updated = time.Now().UTC()
		updated = *t
		return nil
	})
	if err != nil {
		return updated, err
	}
	return b.withStage(ctx, updated), nil
}

// errOvertaken drops an update whose ticket is no longer as the caller saw it.
var errOvertaken = fault.Errorf(ErrConflict, "the ticket has changed meanwhile")

// Edit is a change to a ticket. Nil fields stay as they are.
type Edit struct {
	Title, Body *string
	After       *[]string
	Priority    *int
}

// Update changes a ticket's text or its place in the order.
func (b *Board) Update(ctx context.Context, id string, edit Edit) (Ticket, error) {
	if edit.After != nil {
		if err := b.checkAfter(ctx, id, *edit.After); err != nil {
			return Ticket{}, err
		}
	}
	t, err := b.update(ctx, id, func(t *Ticket) error {
		t.apply(edit)
		return checkText(t.Title, t.Body)
	})
	if err != nil {
		return t, err
	}
	return t, b.checkStoreKept(ctx, t)
}

func (t *Ticket) apply(edit Edit) {
	var changed []string
	if edit.Title != nil {
		t.Title = *edit.Title
		changed = append(changed, "title")
	}
	if edit.Body != nil {
		t.Body = *edit.Body
		changed = append(changed, "body")
	}
	if edit.Priority != nil {
		t.Priority = *edit.Priority
		changed = append(changed, "priority")
	}
	if edit.After != nil {
		t.After = sortedSet(*edit.After)
		changed = append(changed, "order")
	}
	if edit.After != nil && t.Stage == StageBlocked {
		t.clearStage()
	}
	if len(changed) > 0 {
		t.note(StepEdited, "edited: "+strings.Join(changed, ", "))
	}
}

// Move sets a ticket's status, and runs no hook. A ticket that is moved back starts
// afresh, and can land again.
func (b *Board) Move(ctx context.Context, id string, status Status) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		if status == t.Status && t.Stage != StageStuck {
			return nil
		}
		if t.ownStage() == StageLanding && b.stands(t.Approval) {
			return fault.Hint(conflict(id, "its landing"), "Wait for that, then read the ticket.")
		}
		t.note(StepMoved, "moved from "+string(t.ownStage())+" to "+string(status))
		if status != Done {
			t.Approved = nil
		}
		t.startAfresh()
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
func (b *Board) Delete(ctx context.Context, id string) error {
	defer b.memo.forget()
	return b.store.Delete(ctx, id)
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
	if t.Status == Backlog {
		t.clearStage()
	}
	t.move(Progress)
	return nil
}

func (b *Board) pickup(ctx context.Context, id string) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		t.note(StepPickedUp, "picked up")
		return t.begin()
	})
}

func (b *Board) submit(ctx context.Context, id string, report Report) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		t.Report = &report
		t.note(StepReported, "reported: "+report.Summary)
		if strings.TrimSpace(report.Summary) == "" {
			return fault.Errorf(ErrInvalid, "a report needs a summary")
		}
		return t.checkOpen()
	})
}

package tickets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coppice/coppice/internal/fault"
)

// Filter picks tickets. The zero value picks all.
type Filter struct {
	Status Status
	// Query is words that must all be in the id, title or body, in any case.
	Query string
	Stage Stage
	// Limit is the most tickets on one page, and Cursor the [Listing.Next] of the page before.
	Limit  int
	Cursor string
}

// Listing is tickets, oldest first.
type Listing struct {
	Tickets []Ticket `json:"tickets"`
	// Total counts the tickets on all pages. Next is set if there is another page.
	Total int    `json:"total,omitempty"`
	Next  string `json:"next,omitempty"`
	// Warnings report stored tickets that could not be read.
	Warnings []string `json:"warnings,omitempty"`
}

// List returns the tickets that filter picks. A nil filter picks all.
func (b *Board) List(ctx context.Context, filter *Filter) (Listing, error) {
	filter = cmp.Or(filter, &Filter{})
	if err := filter.validate(); err != nil {
		return Listing{}, err
	}
	list := Listing{Tickets: []Ticket{}}
	all, err := b.store.List(ctx)
	if errors.Is(err, ErrDamaged) {
		list.Warnings = []string{err.Error()}
	} else if err != nil {
		return Listing{}, err
	}
	isOpen := b.openAmong(ctx, all, len(list.Warnings) > 0)
	words := strings.Fields(strings.ToLower(filter.Query))
	for _, t := range all {
		t.fillStage(isOpen)
		statusMatches := filter.Status == "" || filter.Status == t.Status
		stageMatches := filter.Stage == "" || filter.Stage == t.Stage
		if statusMatches && stageMatches && t.containsAll(words) {
			list.Tickets = append(list.Tickets, t)
		}
	}
	slices.SortFunc(list.Tickets, oldestFirst)
	list.Total = len(list.Tickets)
	if filter.Cursor != "" {
		list.Tickets = slices.DeleteFunc(list.Tickets, func(t Ticket) bool { return t.cursor() <= filter.Cursor })
	}
	if filter.Limit > 0 {
		list.cut(filter.Limit)
	}
	return list, nil
}

// cut ends the page after so many tickets.
func (l *Listing) cut(count int) {
	if count < len(l.Tickets) {
		l.Tickets = l.Tickets[:count]
		l.Next = l.Tickets[count-1].cursor()
	}
}

// cursorTime sorts as text just as it does as a time.
const cursorTime = "20060102150405.000000000"

// cursor stays good if the ticket is deleted, or no longer matches.
func (t Ticket) cursor() string {
	return fmt.Sprintf("%s-%s", t.Created.UTC().Format(cursorTime), t.ID)
}

func (f Filter) validate() error {
	created, _, _ := strings.Cut(f.Cursor, "-")
	_, cursorErr := time.Parse(cursorTime, created)
	switch {
	case f.Limit < 0:
		return fault.Errorf(ErrInvalid, "a page cannot have %d tickets", f.Limit)
	case f.Cursor != "" && cursorErr != nil:
		return fault.Errorf(ErrInvalid, "the cursor %.60q is not the next of any listing", f.Cursor)
	}
	return fault.Join(cmp.Or(f.Status, Backlog).validate(), cmp.Or(f.Stage, StageReady).validate())
}

// openAmong tells which tickets are unfinished. One that cannot be read may be.
func (b *Board) openAmong(ctx context.Context, all []Ticket, someAreDamaged bool) func(id string) bool {
	statuses := make(map[string]Status, len(all))
	for _, t := range all {
		statuses[t.ID] = t.Status
	}
	return func(id string) bool {
		status, isListed := statuses[id]
		if isListed || !someAreDamaged {
			return isListed && status != Done
		}
		_, err := b.store.Get(ctx, id)
		return !errors.Is(err, ErrNotFound)
	}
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

// memo is the last listing, for those who look at the board over and over.
type memo struct {
	mu      sync.Mutex
	listing Listing
	// until is when it must be made again at the latest.
	until time.Time
	// changed is when the store had last changed, if it can tell.
	changed time.Time
}

func (m *memo) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.until = time.Time{}
}

const (
	// A file that is edited in place leaves its folder's time alone, so a listing is
	// made again after longestMemo. Some disks keep that time only to coarsestTime.
	longestMemo  = 5 * time.Minute
	coarsestTime = 2 * time.Second
	// A host's store is listed for at most one part in listingShare of the time, unless
	// that would leave it unread for longer than longestBlindMemo.
	listingShare     = 100
	longestBlindMemo = 10 * time.Second
)

// recent is [Board.List] that costs next to nothing while the board stays the same.
// Its callers share the result, and must not change it.
func (b *Board) recent(ctx context.Context) (Listing, error) {
	m := b.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	var changed time.Time
	dir, isDir := b.store.(dirStore)
	if isDir {
		if info, err := os.Stat(string(dir)); err == nil {
			changed = info.ModTime()
		}
	}
	began := time.Now()
	if began.Before(m.until) && changed.Equal(m.changed) {
		return m.listing, nil
	}
	listing, err := b.List(ctx, nil)
	if err != nil {
		return listing, err
	}
	m.listing = listing
	m.changed = changed
	switch {
	case !isDir:
		m.until = began.Add(min(listingShare*time.Since(began), longestBlindMemo))
	case began.Sub(changed).Abs() < coarsestTime:
		m.until = began.Add(coarsestTime)
	default:
		m.until = began.Add(longestMemo)
	}
	return listing, nil
}

// isSameListing reports whether [Board.recent] has given one listing twice.
func isSameListing(a, b Listing) bool {
	return len(a.Tickets) > 0 && len(b.Tickets) > 0 && &a.Tickets[0] == &b.Tickets[0]
}

package tickets

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// NewDirStore returns a [Store] with one readable JSON file per ticket in dir.
func NewDirStore(dir string) Store { return dirStore(dir) }

type dirStore string

// ticketFormat stores a ticket as version 2 once a claim names a site. A program
// that knows only version 1 would drop the site, and take a live holder for dead. It
// would also start a ticket that must wait, so such a one is version 2 as well.
var ticketFormat = state.Format[Ticket]{Version: 2, Durable: true, VersionOf: func(t Ticket) int {
	if t.Status != Done && (len(t.After) > 0 || t.Stage != "" || t.Loan != nil || t.Snapshot != "") {
		return 2
	}
	for _, claim := range []*Claim{t.Claim, t.Approval} {
		if claim != nil && claim.Site != (Site{}) {
			return 2
		}
	}
	return 1
}}

// longestID keeps a file's name within the system's limit.
const longestID = 100

func (d dirStore) path(id string) string { return filepath.Join(string(d), id+".json") }

// checkID refuses an id that would name a file other than a ticket's.
func checkID(id string) error {
	if id == "" || len(id) > longestID || strings.HasPrefix(id, ".") || strings.ContainsAny(id, "/\x00") {
		return fault.Errorf(ErrNotFound, "there is no ticket %.100q", id)
	}
	return nil
}

// locked holds a lock file that is never deleted: a waiter may have it open.
func (d dirStore) locked(ctx context.Context, id string, do func() error) error {
	if err := checkID(id); err != nil {
		return err
	}
	unlock, err := state.Lock(ctx, filepath.Join(string(d), ".locks", id))
	if err != nil {
		return err
	}
	defer unlock()
	return do()
}

func (d dirStore) Create(ctx context.Context, t Ticket) error {
	return d.locked(ctx, t.ID, func() error {
		if state.Exists(d.path(t.ID)) {
			return fault.Errorf(ErrConflict, "ticket %s exists already", t.ID)
		}
		return ticketFormat.Write(d.path(t.ID), t)
	})
}

func (d dirStore) Get(_ context.Context, id string) (Ticket, error) {
	if err := checkID(id); err != nil {
		return Ticket{}, err
	}
	t, err := ticketFormat.Read(d.path(id))
	if errors.Is(err, fs.ErrNotExist) {
		return t, fault.Errorf(ErrNotFound, "there is no ticket %q", id)
	}
	if err == nil && (t.ID != id || t.Status.validate() != nil) {
		return t, fault.Errorf(ErrDamaged, "%s is damaged: its id or its status is wrong", d.path(id))
	}
	return t, err
}

// List reads on every core, since decoding is most of its time.
func (d dirStore) List(ctx context.Context) ([]Ticket, error) {
	ids := state.Names(string(d), ".json")
	tickets := make([]Ticket, len(ids))
	errs := make([]error, len(ids))
	readers := runtime.GOMAXPROCS(0)
	var reading sync.WaitGroup
	for reader := range readers {
		reading.Go(func() {
			for i := reader; i < len(ids); i += readers {
				tickets[i], errs[i] = d.Get(ctx, ids[i])
			}
		})
	}
	reading.Wait()

	readable := make([]Ticket, 0, len(ids))
	var damaged []error
	for i, err := range errs {
		if err == nil {
			readable = append(readable, tickets[i])
		} else if !errors.Is(err, ErrNotFound) { // It may have been deleted since the listing.
			damaged = append(damaged, fault.Errorf(ErrDamaged, "%w", err))
		}
	}
	return readable, fault.Join(damaged...)
}

func (d dirStore) Update(ctx context.Context, id string, change func(*Ticket) error) error {
	return d.locked(ctx, id, func() error {
		t, err := d.Get(ctx, id)
		if err != nil {
			return err
		}
		if err := change(&t); err != nil {
			return err
		}
		return ticketFormat.Rewrite(d.path(id), t)
	})
}

func (d dirStore) Delete(ctx context.Context, id string) error {
	return d.locked(ctx, id, func() error {
		if _, err := d.Get(ctx, id); err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
		return os.Remove(d.path(id))
	})
}

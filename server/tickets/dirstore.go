package tickets

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// NewDirStore returns a [Store] with one readable JSON file per ticket in dir.
func NewDirStore(dir string) Store { return dirStore(dir) }

type dirStore string

var ticketFormat = state.Format[Ticket]{Version: 1, Durable: true}

func (d dirStore) path(id string) string { return filepath.Join(string(d), id+".json") }

func checkID(id string) error {
	if id == "" || len(id) > 100 || strings.HasPrefix(id, ".") || strings.ContainsAny(id, "/\x00") {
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
	} else if err == nil && (t.ID != id || t.Status.validate() != nil) {
		return t, fault.Errorf(ErrDamaged, "%s is damaged: its id or its status is wrong", d.path(id))
	}
	return t, err
}

func (d dirStore) List(ctx context.Context) ([]Ticket, error) {
	ids := state.Names(string(d), ".json")
	all, damaged := make([]Ticket, len(ids)), make([]error, len(ids))
	var readers sync.WaitGroup
	for first, step := 0, runtime.GOMAXPROCS(0); first < min(step, len(ids)); first++ {
		readers.Go(func() {
			for i := first; i < len(ids); i += step {
				if t, err := d.Get(ctx, ids[i]); err == nil {
					all[i] = t
				} else if !errors.Is(err, ErrNotFound) {
					damaged[i] = fault.Errorf(ErrDamaged, "%w", err)
				}
			}
		})
	}
	readers.Wait()
	return slices.DeleteFunc(all, func(t Ticket) bool { return t.ID == "" }), fault.Join(damaged...)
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

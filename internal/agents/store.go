package agents

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// ErrTaken is an id that another agent of the project has.
var ErrTaken = errors.New("the id is taken")

var recordFormat = state.Format[Record]{Version: 1}

// Store is a project's records. An unknown id matches fs.ErrNotExist.
type Store struct{ dir string }

// In returns the store in a repository's state directory.
func In(stateDir string) Store { return Store{dir: filepath.Join(stateDir, "sessions")} }

func (s Store) path(id string) string { return filepath.Join(s.dir, id+".json") }

// LogPath is where an agent's output goes.
func (s Store) LogPath(id string) string { return filepath.Join(s.dir, id+".log") }

// File returns the path of one of an agent's other files, which go with its record.
func (s Store) File(id, name string) string { return filepath.Join(s.dir, id+".d", name) }

// LockName keeps others from giving an agent this name until unlock is called.
func (s Store) LockName(ctx context.Context, name string) (unlock func(), err error) {
	return state.Lock(ctx, filepath.Join(s.dir, ".names", name))
}

// IDs lists the records.
func (s Store) IDs() []string { return state.Names(s.dir, ".json") }

// Get reads one record.
func (s Store) Get(id string) (Record, error) {
	if filepath.Base(id) != id {
		return Record{}, fmt.Errorf("agent %q: %w", id, fs.ErrNotExist)
	}
	record, err := recordFormat.Read(s.path(id))
	if err == nil && record.ID != id { // The file system may ignore case.
		return Record{}, fmt.Errorf("agent %q: %w", id, fs.ErrNotExist)
	}
	if errors.Is(err, state.ErrDamaged) {
		err = fault.Hint(err, "Stop session "+id+", which also clears that file away.")
	}
	return record, err
}

// lock is held for one read and write, and never while an agent starts or stops.
func (s Store) lock(ctx context.Context) (unlock func(), err error) {
	return state.Lock(ctx, filepath.Join(s.dir, ".lock"))
}

// Create stores a new record. Of any number of processes that try one id at
// once, all but one get [ErrTaken].
func (s Store) Create(ctx context.Context, record Record) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if state.Exists(s.path(record.ID)) {
		return ErrTaken
	}
	return recordFormat.Write(s.path(record.ID), record)
}

// Update changes a record as it is stored now, and returns the result.
func (s Store) Update(ctx context.Context, id string, change func(*Record)) (Record, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return Record{}, err
	}
	defer unlock()
	record, err := s.Get(id)
	if err != nil {
		return Record{}, err
	}
	change(&record)
	return record, recordFormat.Rewrite(s.path(id), record)
}

// Abandon takes back the record of a run that could not be started.
func (s Store) Abandon(ctx context.Context, id string, resume *Resume) error {
	if resume == nil {
		return s.Forget(ctx, id)
	}
	_, err := s.Update(ctx, id, func(record *Record) { *record = resume.Previous })
	return err
}

// Forget deletes a record with its log and its other files, which frees the id.
func (s Store) Forget(ctx context.Context, id string) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return errors.Join(os.RemoveAll(s.File(id, "")), os.RemoveAll(s.LogPath(id)), os.RemoveAll(s.path(id)))
}

// ForgetStrays deletes the records of foreground agents whose launch has gone
// without being closed, as it does when its worktree is removed.
func (s Store) ForgetStrays(ctx context.Context) (err error) {
	for _, id := range s.IDs() {
		record, readErr := s.Get(id)
		if readErr != nil || !record.Foreground || state.Exists(string(record.LaunchDir)) {
			continue
		}
		process := record.Handle.Process()
		if record.State == Prepared {
			process = record.Spawner // It may be about to make the directory.
		}
		if !process.Alive() {
			err = errors.Join(err, s.Forget(ctx, id))
		}
	}
	return err
}

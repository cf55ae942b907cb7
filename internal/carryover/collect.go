package carryover

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/tomledit"
)

// storedCopy is a copy as Collect finds it.
type storedCopy struct {
	watch
	dir string
	// modified is when its text was last written, or zero if it has none yet.
	modified time.Time
	// inUse is false once its launch's files have gone.
	inUse bool
}

// Collect saves what clients have changed in their copies, whether or not they
// still run, and deletes the copies whose launches have gone.
func (s Store) Collect(ctx context.Context) error {
	if !state.Exists(string(s)) {
		return nil
	}
	unlock, err := state.LockDir(ctx, string(s))
	if err != nil {
		return err
	}
	defer unlock()
	for _, stored := range s.copies() {
		saveErr := s.saveChanges(ctx, stored)
		err = errors.Join(err, saveErr)
		if saveErr == nil && !stored.inUse {
			err = errors.Join(err, os.RemoveAll(stored.dir))
		}
	}
	return errors.Join(err, s.dropLapsed(ctx))
}

// copies lists the copies with the last written last, so that its changes win.
func (s Store) copies() (copies []storedCopy) {
	for _, id := range state.Names(s.copiesDir(), "") {
		dir := filepath.Join(s.copiesDir(), id)
		watched, err := watchFormat.Read(filepath.Join(dir, watchFile))
		if err != nil {
			continue // It is being made, or it cannot be told whose it is.
		}
		stored := storedCopy{watch: watched, dir: dir, inUse: state.Exists(watched.Copy.Path)}
		if info, err := os.Stat(filepath.Join(dir, textFile)); err == nil {
			stored.modified = info.ModTime()
		}
		copies = append(copies, stored)
	}
	slices.SortFunc(copies, func(a, b storedCopy) int { return a.modified.Compare(b.modified) })
	return copies
}

// saveChanges saves what has changed in one copy since it was last read.
func (s Store) saveChanges(ctx context.Context, stored storedCopy) error {
	now, err := stored.Copy.read(filepath.Join(stored.dir, textFile))
	isReadable := err == nil && !stored.modified.IsZero()
	changed := now.since(stored.Seen)
	if !isReadable || len(changed) == 0 {
		return nil // The client may be in the middle of a write.
	}
	err = savedFormat.Update(ctx, s.savedPath(), func(saved *savedChanges) error {
		for _, setting := range changed {
			setting.Path = stored.Copy.inOriginal(setting.Path)
			saved.put(change{Original: stored.Copy.Original, Saved: setting, Replaces: stored.Users.valueAt(setting.Path)})
		}
		return nil
	})
	if err != nil {
		return err
	}
	stored.Seen = now
	return watchFormat.Write(filepath.Join(stored.dir, watchFile), stored.watch)
}

// put adds a change, in place of any earlier one to the same setting.
func (s *savedChanges) put(latest change) {
	s.Changes = slices.DeleteFunc(s.Changes, func(earlier change) bool {
		return earlier.Original == latest.Original && slices.Equal(earlier.Saved.Path, latest.Saved.Path)
	})
	s.Changes = append(s.Changes, latest)
}

// dropLapsed forgets the changes to settings that the user has since changed too.
func (s Store) dropLapsed(ctx context.Context) error {
	saved, err := savedFormat.ReadOrZero(s.savedPath())
	isDamaged := errors.Is(err, state.ErrDamaged) // Update starts that afresh.
	if !isDamaged && !slices.ContainsFunc(saved.Changes, change.hasLapsed) {
		return err
	}
	return savedFormat.Update(ctx, s.savedPath(), func(saved *savedChanges) error {
		saved.Changes = slices.DeleteFunc(saved.Changes, change.hasLapsed)
		return nil
	})
}

func (c change) hasLapsed() bool {
	text, err := jsonc.ReadText(c.Original)
	if err != nil {
		return false
	}
	users, err := tomledit.Parse(c.Original, text)
	return err == nil && canonical(jsonc.Get(users, c.Saved.Path...)) != c.Replaces
}

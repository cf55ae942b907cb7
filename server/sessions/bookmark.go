package sessions

import (
	"context"
	"path/filepath"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
)

// bookmark is how far one of a host's readers has come in the events.
type bookmark struct {
	Position int64 `json:"position"`
}

var bookmarkFormat = state.Format[bookmark]{Version: 1, Durable: true}

// readFromBookmark is [Manager.readEvents] that saves its place. The event at which
// the caller stops is not saved, because it may have stopped for a failure.
func (m *Manager) readFromBookmark(ctx context.Context, o EventOptions, each func(Event) (more bool)) error {
	if plainName(o.Bookmark) != o.Bookmark {
		return fault.Hint(fault.Errorf(worktree.ErrInvalid, "%q is not fit for a bookmark", o.Bookmark), "Use up to 60 letters, digits and hyphens.")
	}
	path := filepath.Join(m.project.StateDir(), "bookmarks", o.Bookmark)
	unlock, err := state.TryLock(path + ".lock")
	if err != nil {
		return err
	}
	if unlock == nil {
		return fault.Errorf(worktree.ErrBusy, "another reader has the bookmark %s", o.Bookmark)
	}
	defer unlock()
	saved, err := bookmarkFormat.ReadOrZero(path + ".json")
	if err != nil {
		return err
	}

	o.After = max(o.After, saved.Position)
	var saveErr error
	err = m.readEvents(ctx, o, func(event Event) bool {
		if !each(event) {
			return false
		}
		saveErr = bookmarkFormat.Write(path+".json", bookmark{Position: event.Position})
		return saveErr == nil
	})
	return fault.Join(err, saveErr)
}

package fleet

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/coppice/coppice/internal/state"
)

// names are what a clone has learnt or chosen of its fleet.
type names struct {
	// Project is the remote's id, which is kept here for while that is away.
	Project string `json:"project"`
	// Board is this clone's own id, by which its refs are told from another home's.
	Board string `json:"board"`
}

var namesFormat = state.Format[names]{Version: 1, Durable: true}

func (f *Fleet) statePath(name string) string { return filepath.Join(f.project.StateDir(), name) }

func (f *Fleet) readNames(ctx context.Context) (known names, err error) {
	project, remoteErr := f.remote.projectID(ctx)
	err = namesFormat.Update(ctx, f.statePath("fleet.json"), func(stored *names) error {
		stored.Project = cmp.Or(project, stored.Project)
		stored.Board = cmp.Or(stored.Board, state.NewID())
		known = *stored
		if known.Project == "" {
			return remoteErr
		}
		return nil
	})
	return known, err
}

// takeClone keeps a second home or worker out of this clone.
func (f *Fleet) takeClone() (release func(), err error) {
	release, err = state.TryLock(f.statePath("fleet.lock"))
	if release == nil && err == nil {
		return nil, ErrRunning
	}
	return release, err
}

package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// lease is the stored claim of one process on a worktree.
type lease struct {
	Process proc.ID `json:"process"`
	Owner   string  `json:"owner"`
}

// Lease marks a worktree as in use for as long as process pid lives, or until
// release is called. Meanwhile only a forced remove takes it.
func (r *Repo) Lease(ctx context.Context, wt Worktree, pid int, owner string) (release func() error, err error) {
	defer wrapFileError(&err)
	process, err := proc.Identify(pid)
	if err != nil {
		return nil, fault.Errorf(ErrInvalid, "cannot lease %s: %w", wt.Path, err)
	}
	path := filepath.Join(wt.StateDir(), "leases", strconv.Itoa(pid)+".json")
	err = r.withLock(ctx, func() error {
		if !wt.isRegistered() || !state.Exists(wt.Path) {
			return &NotFoundError{Name: wt.Path}
		}
		return state.Write(path, lease{Process: process, Owner: owner})
	})
	return func() error { return os.RemoveAll(path) }, err
}

// liveAgents describes the holders of the worktree's leases. It deletes the
// leases of processes that have died.
func (w Worktree) liveAgents() (agents []string) {
	dir := filepath.Join(w.StateDir(), "leases")
	for _, name := range state.Names(dir, ".json") {
		path := filepath.Join(dir, name+".json")
		held, err := state.Read[lease](path)
		switch {
		case errors.Is(err, state.ErrNewer):
			// There is no telling whether its holder lives, so assume that it does.
			agents = append(agents, "a newer Coppice")
		case held.Process.Alive():
			agents = append(agents, fmt.Sprintf("%s (pid %d)", held.Owner, held.Process.PID))
		default:
			_ = os.Remove(path)
		}
	}
	return agents
}

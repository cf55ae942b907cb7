package worktree

import (
	"context"
	"os"
	"strconv"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/leases"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// Lease marks a worktree as in use for as long as process pid lives, or until
// release is called. Meanwhile only a forced remove takes it.
func (r *Repo) Lease(ctx context.Context, wt Worktree, pid int, owner string) (release func() error, err error) {
	defer wrapFileError(&err)
	process, err := proc.Identify(pid)
	if err != nil {
		return nil, fault.Errorf(ErrInvalid, "cannot lease %s: %w", wt.Path, err)
	}
	path := leases.Path(wt.StateDir(), strconv.Itoa(pid))
	err = r.withLock(ctx, func() error {
		if !wt.isRegistered() || !state.Exists(wt.Path) {
			return &NotFoundError{Name: wt.Path}
		}
		return leases.Format.Write(path, leases.Lease{Process: process, Owner: owner})
	})
	return func() error { return os.RemoveAll(path) }, err
}

// liveAgents describes the holders of the worktree's leases. It deletes the
// leases of processes that have died.
func (w Worktree) liveAgents() []string { return leases.Holders(w.StateDir()) }

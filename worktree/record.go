package worktree

import (
	"cmp"
	"context"
	"hash/crc32"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// Record is what Coppice knows of a worktree that git does not.
type Record struct {
	// Managed means that Coppice made the worktree, and so may prune it.
	Managed bool `json:"managed,omitempty"`
	// Base is the revision that the branch was made from, and BaseCommit the
	// commit at which the worktree began.
	Base       string `json:"base,omitempty"`
	BaseCommit string `json:"baseCommit,omitempty"`
	Role       string `json:"role,omitempty"`
	Owner      string `json:"owner,omitempty"`
	// Port is the first of a block that no other worktree of the repository has.
	Port int `json:"port,omitempty"`
	// Untrusted marks a pull request for which nobody gave consent to run
	// hooks or copy private files.
	Untrusted bool `json:"untrusted,omitempty"`
}

func (w Worktree) recordPath() string { return filepath.Join(w.StateDir(), "record.json") }

// UpdateRecord changes a worktree's record. A worktree made by hand gets its ports
// the first time.
func (r *Repo) UpdateRecord(ctx context.Context, name string, change func(*Record)) (wt Worktree, err error) {
	defer wrapFileError(&err)
	r.recoverJobs(ctx)
	err = r.withLock(ctx, func() error {
		snap, err := r.readSnapshot(ctx)
		if err != nil {
			return err
		}
		if wt, err = r.find(snap, name); err != nil {
			return err
		}
		if change(&wt.Record); wt.Port == 0 {
			if wt.Port, err = r.freePort(snap, 0); err != nil {
				return err
			}
		}
		return state.Write(wt.recordPath(), wt.Record)
	})
	return wt, err
}

const lastPort = 65535

// freePort returns preferred if that block is free, else the lowest that is.
func (r *Repo) freePort(snap snapshot, preferred int) (int, error) {
	size := cmp.Or(r.opts.Ports, 10)
	var taken []int
	for _, wt := range snap.all {
		taken = append(taken, wt.Port)
	}
	for _, j := range snap.jobs {
		taken = append(taken, j.Port)
	}
	overlaps := func(a, b int) bool { return b != 0 && a < b+size && b < a+size }
	if preferred != 0 && !slices.ContainsFunc(taken, func(other int) bool { return overlaps(preferred, other) }) {
		return preferred, nil
	}
	// The default starts well below the ports that the kernel hands out itself.
	port := cmp.Or(r.opts.FirstPort, 20000+int(crc32.ChecksumIEEE([]byte(r.Root()))%50)*200)
	slices.Sort(taken)
	for _, other := range taken {
		if overlaps(port, other) {
			port = other + size
		}
	}
	if port+size-1 > lastPort {
		return 0, fault.Hint(fault.Errorf(ErrInvalid, "no block of %d ports is free", size), "Lower worktree.first_port or worktree.ports.")
	}
	return port, nil
}

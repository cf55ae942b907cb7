package worktree

import (
	"context"
	"path/filepath"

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
	// Mount is where the worktree's disk was mounted, if that is not the repository's.
	Mount string `json:"mount,omitempty"`
}

var recordFormat = state.Format[Record]{Version: 1, Durable: true, HoldsPaths: true}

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
		change(&wt.Record)
		wt.Problem = "" // The write below replaces a damaged record.
		if wt.Port == 0 {
			if wt.Port, err = r.freePort(snap, 0); err != nil {
				return err
			}
		}
		return recordFormat.Rewrite(wt.recordPath(), wt.Record)
	})
	return wt, err
}

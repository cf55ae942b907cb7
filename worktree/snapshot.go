package worktree

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// snapshot is the repository's worktrees and jobs at one moment.
type snapshot struct {
	// all starts with the main checkout or the bare repository, as git's list
	// does. It includes worktrees that a job is still making.
	all  []Worktree
	jobs []job
}

// readyWorktrees leaves out the worktrees that a job is making, removing or
// restoring. The one that the Repo was opened in always stays: the caller is
// then a hook, which may well ask about its own worktree.
func (r *Repo) readyWorktrees(snap snapshot) []Worktree {
	current := r.location.Load().Top
	ready := make([]Worktree, 0, len(snap.all))
	for _, wt := range snap.all {
		if wt.Path == current || !snap.isIncomplete(wt) {
			ready = append(ready, wt)
		}
	}
	return ready
}

// isIncomplete reports whether a job is making, removing or restoring wt. A
// merge does not count, because its target stays usable.
func (snap snapshot) isIncomplete(wt Worktree) bool {
	return slices.ContainsFunc(snap.jobs, func(j job) bool { return j.Path == wt.Path && j.Kind != jobMerge })
}

// checkBranchFree returns a [CheckedOutError] if the branch has a worktree.
func (snap snapshot) checkBranchFree(branch string) error {
	for _, wt := range snap.all {
		if wt.Branch == branch {
			return &CheckedOutError{Branch: branch, Path: wt.Path, Missing: wt.Missing}
		}
	}
	return snap.checkNotHeldByRebase(branch)
}

// checkoutOf returns the worktree that has a branch, or the zero value.
func (snap snapshot) checkoutOf(branch string) Worktree {
	for _, wt := range snap.all {
		if wt.Branch == branch {
			return wt
		}
	}
	return Worktree{}
}

// recoverAndSnapshot settles the jobs that dead processes left, and then reads
// the repository under a shared lock. The caller must not hold the lock.
func (r *Repo) recoverAndSnapshot(ctx context.Context) (snapshot, error) {
	r.recoverJobs(ctx)
	unlock, err := state.RLock(ctx, r.statePath("lock"))
	switch {
	case err == nil:
		defer unlock()
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		// A read-only repository cannot be locked, but can still be listed.
	default:
		return snapshot{}, err
	}
	return r.readSnapshot(ctx)
}

// readSnapshot reads the repository. The caller holds the repository lock.
func (r *Repo) readSnapshot(ctx context.Context) (snapshot, error) {
	var listing []string
	var lister errgroup.Group
	lister.Go(func() error {
		return retry(ctx, func() (err error) {
			listing, err = r.git().Records(ctx, "worktree", "list", "--porcelain", "-z")
			return err
		})
	})
	// With hundreds of worktrees, reading our own files takes as long as git's
	// listing, so the two run side by side.
	gitDirs := r.location.Load().Linked()
	records := readRecords(gitDirs)
	if err := lister.Wait(); err != nil {
		return snapshot{}, err
	}
	return r.completeSnapshot(ctx, parseWorktrees(listing), gitDirs, records)
}

// completeSnapshot adds the jobs, and what git's list does not say of each worktree.
func (r *Repo) completeSnapshot(ctx context.Context, listed []Worktree, gitDirs map[string]string, records map[string]Record) (snap snapshot, err error) {
	loc := r.location.Load()
	mainPath := loc.Main()
	snap.all = listed
	for i := range snap.all {
		wt := &snap.all[i]
		if i == 0 {
			wt.gitDir = loc.Common
			wt.Path = loc.Root
			if wt.Bare {
				wt.Path = loc.Common
			}
		} else {
			wt.gitDir = gitDirs[wt.Path]
			wt.Missing = !state.Exists(wt.Path)
			if wt.Missing && wt.gitDir == loc.GitDir && state.Exists(loc.Top) {
				// It was moved by hand, and the caller is in it. Git's own list is
				// left alone, since this may only be how a container sees it.
				wt.Path = loc.Top
				wt.Missing = false
			}
		}
		if wt.gitDir == "" {
			// It was registered under a path that has since become a symlink.
			wt.gitDir = layout.GitDirOf(wt.Path)
		}
		wt.Main = wt.Path == mainPath
		if wt.Detached {
			wt.Branch = pausedBranch(wt.gitDir)
		}
		if err := r.loadRecord(ctx, wt, records); err != nil {
			return snapshot{}, err
		}
	}
	snap.jobs, err = r.readJobs()
	return snap, err
}

// readRecords returns the linked worktrees' records by git directory. It leaves
// out those that cannot be read.
func readRecords(gitDirs map[string]string) map[string]Record {
	records := map[string]Record{}
	for _, gitDir := range gitDirs {
		if record, err := recordFormat.ReadOrZero(Worktree{gitDir: gitDir}.recordPath()); err == nil {
			records[gitDir] = record
		}
	}
	return records
}

// loadRecord sets a worktree's record from those already read, or else from its
// file. Only a record from a newer Coppice is an error.
func (r *Repo) loadRecord(ctx context.Context, wt *Worktree, alreadyRead map[string]Record) (err error) {
	if record, ok := alreadyRead[wt.gitDir]; ok {
		wt.Record = record
		return nil
	}
	wt.Record, err = recordFormat.ReadOrZero(wt.recordPath())
	if err == nil || errors.Is(err, state.ErrNewer) {
		return err
	}
	// What the record said is unknown, so it counts as made by someone else, and
	// as a stranger's code if the repository has ever fetched any.
	wt.Problem = err.Error()
	pulls, err := r.git().Output(ctx, "for-each-ref", "--count=1", pullsPrefix)
	wt.Untrusted = pulls != ""
	return err
}

// parseWorktrees reads the output of `git worktree list --porcelain -z`.
func parseWorktrees(records []string) (all []Worktree) {
	for _, record := range records {
		key, value, _ := strings.Cut(record, " ")
		if key == "worktree" {
			all = append(all, Worktree{Path: value})
		}
		wt := &all[len(all)-1]
		switch key {
		case "HEAD":
			// Git prints zeros for a branch that has no commits yet.
			if strings.Trim(value, "0") != "" {
				wt.Commit = value
			}
		case "branch":
			wt.Branch = strings.TrimPrefix(value, headsPrefix)
		case "bare":
			wt.Bare = true
		case "detached":
			wt.Detached = true
		case "locked":
			wt.Locked = true
			wt.LockReason = value
		}
	}
	return all
}

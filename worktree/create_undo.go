package worktree

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// undoCreate takes back a create from wherever it stopped: the worktree, a new
// branch, and the directories that were made for it.
func (r *Repo) undoCreate(ctx context.Context, j *job) error {
	var toDelete string
	err := r.withLock(ctx, func() (err error) {
		toDelete, err = r.unregisterCreated(ctx, j)
		return err
	})
	if err != nil {
		return err
	}
	// Deleting files is slow, so it waits until the lock is released.
	if toDelete != "" {
		err = removeTree(toDelete)
	}
	highest := cmp.Or(j.Parent, j.Path)
	for dir := j.Path; layout.Within(dir, highest); dir = filepath.Dir(dir) {
		_ = os.Remove(dir) // This takes only an empty directory.
	}
	return err
}

// unregisterCreated makes git forget a create's worktree and new branch. It
// returns the directory that is left to delete, if any. The caller holds the
// repository lock.
func (r *Repo) unregisterCreated(ctx context.Context, j *job) (toDelete string, err error) {
	if err := errors.Join(os.RemoveAll(r.stagedGitDir(j)), r.dropHalfRegistered(j)); err != nil {
		return "", err
	}
	snap, err := r.readSnapshot(ctx)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(snap.all, func(wt Worktree) bool { return wt.Path == j.Path })
	if i > 0 { // The first is the main checkout, which no create made.
		if toDelete, err = r.discardHalfMade(ctx, snap.all[i], j); err != nil {
			return "", err
		}
		snap.all = slices.Delete(snap.all, i, i+1)
	}
	madeBranch := j.Commit != ""
	branchIsFree := snap.checkBranchFree(j.Branch) == nil
	if madeBranch && branchIsFree {
		err = r.deleteBranch(ctx, j.Branch, j.Commit)
	}
	return toDelete, err
}

// discardHalfMade moves a half-made worktree aside and returns the directory
// that is left to delete. After a crash someone may have found the worktree and
// worked in it, so one that may hold work goes to the trash instead.
func (r *Repo) discardHalfMade(ctx context.Context, wt Worktree, j *job) (toDelete string, err error) {
	if !wt.Missing && r.mayHoldWork(ctx, wt, j) {
		id, err := r.moveToTrash(ctx, wt, trashOptions{unsaved: true})
		if err == nil {
			r.opts.Logger.WarnContext(ctx, "an unfinished worktree had files in it, and went to the trash", "path", wt.Path, "restore", id)
		}
		return "", err
	}
	toDelete = filepath.Join(filepath.Dir(wt.Path), ".coppice-discarded-"+j.id)
	if !wt.Missing {
		if err := os.Rename(wt.Path, toDelete); err != nil {
			return "", err
		}
	}
	return toDelete, errors.Join(r.pointAlias(wt.gitDir, ""), removeTree(wt.gitDir))
}

// mayHoldWork reports whether an unfinished worktree has anything but what was being
// checked out there.
func (r *Repo) mayHoldWork(ctx context.Context, wt Worktree, j *job) bool {
	if j.Usable {
		unsaved, err := r.inspect(ctx, wt)
		return err != nil || unsaved.hasWork()
	}
	// Nobody finds a merge's scratch checkout, nor one whose create fails at once.
	isScratch := j.Branch == "" && !j.Detached
	if !j.wasAbandoned || isScratch || len(state.Names(wt.Path, "")) == 0 {
		return false
	}
	run := r.inWorktree(wt.Path, wt.gitDir)
	index := filepath.Join(wt.gitDir, "index")
	if !state.Exists(index) { // Git writes it last.
		_ = os.Remove(index + ".lock")
		// A new branch may not have been made yet.
		if err := run.Run(ctx, "read-tree", cmp.Or(j.Commit, "HEAD")); err != nil {
			return true
		}
	}
	differing, err := run.Records(ctx, "ls-files", "-z", "--others", "--modified", "--exclude-standard")
	// A file that git had yet to write counts as modified too.
	isThere := func(file string) bool { return state.Exists(filepath.Join(wt.Path, file)) }
	return err != nil || slices.ContainsFunc(differing, isThere)
}

// dropHalfRegistered clears what a killed `git worktree add` left. Until then
// every git command that lists worktrees may die on it.
func (r *Repo) dropHalfRegistered(j *job) error {
	gitDir := r.location.Load().Linked()[j.Path]
	if gitDir == "" {
		return nil
	}
	hasCommonDir := layout.ReadLine(filepath.Join(gitDir, "commondir")) != ""
	hasHead := layout.ReadLine(filepath.Join(gitDir, "HEAD")) != ""
	if hasCommonDir && hasHead {
		return nil
	}
	return errors.Join(os.RemoveAll(filepath.Join(j.Path, ".git")), os.RemoveAll(gitDir))
}

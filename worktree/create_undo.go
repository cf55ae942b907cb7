package worktree

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/layout"
)

// undoCreate takes back a create. After a crash someone may have found the
// directory and worked in it, so a usable one goes to the trash.
func (r *Repo) undoCreate(ctx context.Context, j *job) error {
	doomed := ""
	err := r.withLock(ctx, func() error {
		if err := r.dropHalfRegistered(j); err != nil {
			return err
		}
		snap, err := r.readSnapshot(ctx)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(snap.all, func(wt Worktree) bool { return wt.Path == j.Path }); i > 0 {
			if doomed, err = r.discardHalfMade(ctx, snap.all[i], j); err != nil {
				return err
			}
			snap.all = slices.Delete(snap.all, i, i+1)
		}
		if j.Commit != "" && snap.checkBranchFree(j.Branch) == nil {
			err = r.deleteBranch(ctx, j.Branch, j.Commit)
		}
		return err
	})
	if err != nil {
		return err
	}
	if doomed != "" {
		err = removeTree(doomed)
	}
	for dir := j.Path; layout.Within(dir, cmp.Or(j.Parent, j.Path)); dir = filepath.Dir(dir) {
		_ = os.Remove(dir) // only if it is empty
	}
	return err
}

// discardHalfMade takes a half-made worktree away, and returns what is left to delete.
func (r *Repo) discardHalfMade(ctx context.Context, wt Worktree, j *job) (doomed string, err error) {
	if j.Usable && !wt.Missing {
		unsaved, err := r.inspect(ctx, wt)
		if err != nil || unsaved.hasWork() {
			_, err := r.moveToTrash(ctx, wt, true, "")
			return "", err
		}
	}
	doomed = filepath.Join(filepath.Dir(wt.Path), ".coppice-discarded-"+j.id)
	if !wt.Missing {
		if err := os.Rename(wt.Path, doomed); err != nil {
			return "", err
		}
	}
	return doomed, removeTree(wt.gitDir)
}

// dropHalfRegistered clears what a killed `git worktree add` left. Until then
// every git command that lists worktrees may die on it.
func (r *Repo) dropHalfRegistered(j *job) error {
	gitDir := r.location.Load().Linked()[j.Path]
	if gitDir == "" || layout.ReadLine(filepath.Join(gitDir, "commondir")) != "" && layout.ReadLine(filepath.Join(gitDir, "HEAD")) != "" {
		return nil
	}
	return errors.Join(os.RemoveAll(filepath.Join(j.Path, ".git")), os.RemoveAll(gitDir))
}

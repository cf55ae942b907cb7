package worktree

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// settleMerge takes the merge's files out of a checkout whose branch did not
// move. A file that someone has edited since is left as it is.
func (r *Repo) settleMerge(ctx context.Context, j *job) error {
	gitDir := layout.GitDirOf(j.Path)
	if gitDir == "" {
		return nil // The checkout is gone.
	}
	run := r.inWorktree(j.Path, gitDir)
	head, err := commitOf(ctx, run, "HEAD")
	if err != nil {
		return err
	}
	if head == j.Commit {
		return nil // The merge landed.
	}

	// Someone may have committed since. The files go back to the present HEAD,
	// but only those that the merge itself changed.
	fromHead, err := changesBetween(ctx, r.git(), head, j.Commit)
	if err != nil {
		return err
	}
	byMerge, err := changesBetween(ctx, r.git(), j.From, j.Commit)
	if err != nil {
		return err
	}
	mergeChanged := map[string]bool{}
	for _, c := range byMerge {
		mergeChanged[c.file] = true
	}
	var toRevert []change
	for _, c := range fromHead {
		if mergeChanged[c.file] {
			toRevert = append(toRevert, c)
		}
	}
	return revertFiles(ctx, run, j.Path, toRevert)
}

// revertFiles undoes changes in the checkout at top and in its index. It deletes
// the new versions and then has git write the old ones that are absent, so it
// never overwrites a file that someone has edited.
func revertFiles(ctx context.Context, run git.Runner, top string, changes []change) error {
	if len(changes) == 0 {
		return nil
	}
	if err := deleteUneditedFiles(ctx, run, top, changes); err != nil {
		return err
	}

	var oldEntries, toRestore []string
	for _, c := range changes {
		if c.isAddition() {
			oldEntries = append(oldEntries, removalEntry(c.after))
			continue
		}
		oldEntries = append(oldEntries, c.before)
		if !state.Exists(filepath.Join(top, c.file)) {
			toRestore = append(toRestore, c.file)
		}
	}
	if err := runWithRetry(ctx, run.Stdin(nulTerminated(oldEntries)), "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	if len(toRestore) == 0 {
		return nil
	}
	return run.Stdin(nulTerminated(toRestore)).Run(ctx, "checkout-index", "--index", "-z", "--stdin")
}

// deleteUneditedFiles deletes the files that are still as the changes left them,
// and the folders that become empty.
func deleteUneditedFiles(ctx context.Context, run git.Runner, top string, changes []change) error {
	var newEntries []string
	for _, c := range changes {
		if !c.isDeletion() {
			newEntries = append(newEntries, c.after)
		}
	}
	edited, err := filesDifferingFrom(ctx, run, newEntries)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if c.isDeletion() || slices.Contains(edited, c.file) {
			continue
		}
		path := filepath.Join(top, c.file)
		_ = os.Remove(path)
		for dir := filepath.Dir(path); dir != top; dir = filepath.Dir(dir) {
			if err := os.Remove(dir); err != nil {
				break // It is not empty.
			}
		}
	}
	return nil
}

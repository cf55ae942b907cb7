package worktree

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
)

// advanceTarget moves the target from m.Commit to result, along with its
// checkout if it has one.
func (r *Repo) advanceTarget(ctx context.Context, m *pendingMerge, result string) error {
	snap, err := r.recoverAndSnapshot(ctx)
	if err != nil {
		return err
	}
	if err := r.checkTargetMayMove(ctx, snap, m.Target); err != nil {
		return err
	}
	wt := snap.checkoutOf(m.Target)
	m.targetDir = wt.Path
	if wt.Path == "" {
		return r.moveTarget(ctx, m, result)
	}
	if wt.Commit != m.Commit {
		return m.movedError()
	}
	changes, err := changesBetween(ctx, r.git(), m.Commit, result)
	if err != nil {
		return err
	}
	if err := r.checkMergeSparesUnsavedWork(ctx, wt, changes); err != nil {
		return err
	}

	j := &job{Kind: jobMerge, Path: wt.Path, Branch: m.Target, From: m.Commit, Commit: result}
	if err := r.beginJob(ctx, j); err != nil {
		return err
	}
	// From here a cancellation would only leave more to undo.
	ctx = context.WithoutCancel(ctx)
	if err := r.advanceCheckout(ctx, m, wt, j); err != nil {
		return err
	}
	r.followSubmodules(ctx, m, changes)
	return nil
}

// checkTargetMayMove refuses a branch that git would not let move either, or whose
// checkout could not follow it. Such a checkout would show the merge reversed, and
// someone might commit that.
func (r *Repo) checkTargetMayMove(ctx context.Context, snap snapshot, target string) error {
	if err := snap.checkNotHeldByRebase(target); err != nil {
		return err
	}
	loc := r.location.Load()
	if loc.isCheckoutMarkedBare() {
		current, err := r.currentBranch(ctx)
		if err != nil {
			return err
		}
		if current == target {
			return fault.Hint(fault.Errorf(ErrInvalid, "the checkout of %s could not follow the merge", target), markedBareAdvice(loc.Root)+".")
		}
	}

	wt := snap.checkoutOf(target)
	if wt.Path == "" {
		return nil
	}
	if err := r.checkReachable(ctx, wt, target); err != nil {
		return err
	}
	own, err := r.readOwnRefs(ctx, wt)
	if err != nil {
		return err
	}
	if own.paused == "" && wt.Detached {
		own.paused = "bisect"
	}
	if own.paused != "" {
		return fault.Hint(&UnsavedError{Path: wt.Path, Paused: own.paused}, "Finish or abort it there, then try again.")
	}
	return nil
}

// advanceCheckout carries out a merge's job and ends it. It updates the files of
// the target's worktree first and the branch second. Cut short between the two,
// the checkout shows the merge as staged. In the other order it would show a
// staged reversal of the merge, which someone might commit.
func (r *Repo) advanceCheckout(ctx context.Context, m *pendingMerge, wt Worktree, j *job) error {
	run := r.inWorktree(wt.Path, wt.gitDir)
	err := retry(ctx, func() error {
		// Without a refresh, read-tree refuses a file whose timestamp alone changed.
		_ = run.Run(ctx, "update-index", "-q", "--refresh")
		return run.Unbroken().Run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", j.From, j.Commit)
	})
	if stderrContains(err, "would be overwritten", "not uptodate", ".lock': File exists") {
		// Git refused before it changed anything, so there is nothing to undo.
		return fault.Join(err, r.finishJob(j))
	}
	crash.Point("checkout updated")
	if err == nil {
		err = r.moveTarget(ctx, m, j.Commit)
	}
	crash.Point("target moved")
	// Settling puts the files back if the branch did not move.
	return fault.Join(err, r.settleJob(ctx, j))
}

func (m *pendingMerge) movedError() error {
	return fault.Errorf(ErrMoved, "%s moved while %s was being merged into it", m.Target, m.Branch)
}

// moveTarget points the target branch at result, provided that it is still at
// m.Commit.
func (r *Repo) moveTarget(ctx context.Context, m *pendingMerge, result string) error {
	err := runWithRetry(ctx, r.git(), "update-ref", "-m", "merge "+m.Branch, headsPrefix+m.Target, result, m.Commit)
	if stderrContains(err, "but expected") {
		return m.movedError()
	}
	return err
}

// checkMergeSparesUnsavedWork refuses a merge that would touch unsaved work in
// the target's worktree. Git alone would overwrite ignored files, and edits under
// assume-unchanged.
func (r *Repo) checkMergeSparesUnsavedWork(ctx context.Context, wt Worktree, changes []change) error {
	unsaved := &UnsavedError{}
	if _, err := r.inspectFiles(ctx, r.inWorktree(wt.Path, wt.gitDir), wt.Path, "", unsaved); err != nil {
		return err
	}
	tracked := map[string]bool{}
	for _, c := range changes {
		tracked[c.file] = !c.isAddition()
	}
	inTheWay := &UnsavedError{Path: wt.Path}
	for _, c := range changes {
		if slices.Contains(unsaved.Modified, c.file) || slices.Contains(unsaved.Hidden, c.file) {
			inTheWay.Modified = append(inTheWay.Modified, c.file)
		} else if c.isAddition() {
			inTheWay.Untracked = append(inTheWay.Untracked, untrackedInTheWay(wt.Path, c.file, tracked)...)
		}
	}
	if inTheWay.hasWork() {
		return fault.Hint(inTheWay, "The merge would change those files. Commit or move them, then try again.")
	}
	return nil
}

// untrackedInTheWay lists the untracked files that adding file would destroy:
// one where a folder above it has to go, one at its path, or those in a folder
// at its path.
func untrackedInTheWay(top, file string, tracked map[string]bool) (found []string) {
	for parent := filepath.Dir(file); parent != "."; parent = filepath.Dir(parent) {
		info, err := os.Lstat(filepath.Join(top, parent))
		if err != nil || info.IsDir() {
			continue
		}
		if tracked[parent] {
			return nil // The merge itself replaces that file with the folder.
		}
		return []string{parent}
	}
	_ = filepath.WalkDir(filepath.Join(top, file), func(path string, entry os.DirEntry, err error) error {
		rel, _ := filepath.Rel(top, path)
		if err == nil && !entry.IsDir() && !tracked[rel] {
			found = append(found, rel)
		}
		return nil
	})
	return found
}

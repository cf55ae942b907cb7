package worktree

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// advanceTarget moves the target from m.Commit to result. A checkout's files go
// first: cut short there, it shows the merge as staged, where the other order
// would show a staged reversal that someone might commit.
func (r *Repo) advanceTarget(ctx context.Context, m *pendingMerge, result string) error {
	snap, err := r.recoverAndSnapshot(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(snap.all, func(wt Worktree) bool { return wt.Branch == m.Target && !wt.Missing })
	if i < 0 {
		return r.moveTarget(ctx, m, result)
	}
	wt := snap.all[i]
	if m.checkout = wt.Path; pausedOperation(wt.gitDir) != "" {
		return fault.Hint(&UnsavedError{Path: wt.Path, Paused: pausedOperation(wt.gitDir)}, "Finish or abort it there, then try again.")
	} else if wt.Commit != m.Commit {
		return m.movedError()
	}
	run := r.inWorktree(wt.Path, wt.gitDir)
	changes, err := changesBetween(ctx, r.git(), m.Commit, result)
	if err != nil {
		return err
	}
	if err := r.checkMergeSparesUnsavedWork(ctx, run, wt, changes); err != nil {
		return err
	}
	j := &job{Kind: jobMerge, Path: wt.Path, Branch: m.Target, From: m.Commit, Commit: result}
	if err := r.beginJob(ctx, j); err != nil {
		return err
	}
	// From here a cancellation would only leave more to undo.
	ctx = context.WithoutCancel(ctx)
	err = retry(ctx, func() error {
		_ = run.Run(ctx, "update-index", "-q", "--refresh")
		return run.Run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", m.Commit, result)
	})
	if stderrContains(err, "would be overwritten", "not uptodate", ".lock': File exists") { // refused before any change
		return fault.Join(err, r.finishJob(j))
	}
	crash.Point("checkout updated")
	if err == nil {
		err = r.moveTarget(ctx, m, result)
	}
	crash.Point("target moved")
	if err := fault.Join(err, r.settleJob(ctx, j)); err != nil {
		return err
	}
	r.followSubmodules(ctx, m, changes)
	return nil
}

func (m *pendingMerge) movedError() error {
	return fault.Errorf(ErrMoved, "%s moved while %s was being merged into it", m.Target, m.Branch)
}

func (r *Repo) moveTarget(ctx context.Context, m *pendingMerge, result string) error {
	err := retry(ctx, func() error {
		return r.git().Run(ctx, "update-ref", "-m", "merge "+m.Branch, headsPrefix+m.Target, result, m.Commit)
	})
	if stderrContains(err, "but expected") {
		return m.movedError()
	}
	return err
}

// checkMergeSparesUnsavedWork refuses a merge that would touch unsaved work. Git alone would
// overwrite ignored files, and edits under assume-unchanged.
func (r *Repo) checkMergeSparesUnsavedWork(ctx context.Context, run git.Runner, wt Worktree, changes []change) error {
	all := &UnsavedError{}
	if _, err := r.inspectFiles(ctx, run, wt.Path, "", all); err != nil {
		return err
	}
	tracked := map[string]bool{}
	for _, c := range changes {
		tracked[c.file] = c.before != ""
	}
	inWay := &UnsavedError{Path: wt.Path}
	for _, c := range changes {
		if slices.Contains(all.Modified, c.file) || slices.Contains(all.Hidden, c.file) {
			inWay.Modified = append(inWay.Modified, c.file)
		} else if c.before == "" {
			inWay.Untracked = append(inWay.Untracked, obstacles(wt.Path, c.file, tracked)...)
		}
	}
	if inWay.hasWork() {
		return fault.Hint(inWay, "The merge would change those files. Commit or move them, then try again.")
	}
	return nil
}

// obstacles lists the untracked files at, below or above a file to be added.
func obstacles(top, file string, tracked map[string]bool) (found []string) {
	for parent := filepath.Dir(file); parent != "."; parent = filepath.Dir(parent) {
		if info, err := os.Lstat(filepath.Join(top, parent)); err == nil && !info.IsDir() {
			if tracked[parent] {
				return nil
			}
			return []string{parent}
		}
	}
	_ = filepath.WalkDir(filepath.Join(top, file), func(path string, entry os.DirEntry, err error) error {
		if rel, _ := filepath.Rel(top, path); err == nil && !entry.IsDir() && !tracked[rel] {
			found = append(found, rel)
		}
		return nil
	})
	return found
}

// settleMerge takes the merge's files out of a checkout whose branch did not
// move. A file that someone has edited since is left as it is.
func (r *Repo) settleMerge(ctx context.Context, j *job) error {
	gitDir := layout.GitDirOf(j.Path)
	if gitDir == "" {
		return nil
	}
	run := r.inWorktree(j.Path, gitDir)
	head, err := commitOf(ctx, run, "HEAD")
	if err != nil || head == j.Commit {
		return err
	}
	changes, err := changesBetween(ctx, r.git(), head, j.Commit)
	if err != nil {
		return err
	}
	ours, err := changesBetween(ctx, r.git(), j.From, j.Commit)
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(c change) bool {
		return !slices.ContainsFunc(ours, func(o change) bool { return o.file == c.file })
	})
	return revertFiles(ctx, run, j.Path, changes)
}

func revertFiles(ctx context.Context, run git.Runner, top string, changes []change) error {
	var written, index, restore []string
	for _, c := range changes {
		if c.after != "" {
			written = append(written, c.after)
		}
	}
	edited, err := filesDifferingFrom(ctx, run, written)
	if err != nil || len(changes) == 0 {
		return err
	}
	for _, c := range changes {
		path := filepath.Join(top, c.file)
		if c.after != "" && !slices.Contains(edited, c.file) {
			_ = os.Remove(path)
			for dir := filepath.Dir(path); dir != top && os.Remove(dir) == nil; {
				dir = filepath.Dir(dir)
			}
		}
		if c.before == "" {
			index = append(index, "0"+c.after[6:])
		} else {
			index = append(index, c.before)
		}
	}
	for _, c := range changes {
		if c.before != "" && !state.Exists(filepath.Join(top, c.file)) {
			restore = append(restore, c.file)
		}
	}
	err = retry(ctx, func() error { return run.Stdin(nulTerminated(index)).Run(ctx, "update-index", "-z", "--index-info") })
	if err != nil || len(restore) == 0 {
		return err
	}
	return run.Stdin(nulTerminated(restore)).Run(ctx, "checkout-index", "--index", "-z", "--stdin")
}

package worktree

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// RestoreOptions configure [Repo.Restore].
type RestoreOptions struct {
	// Branch is a new branch to restore onto, for when the old one has another
	// worktree by now.
	Branch string
}

// Restored is a worktree that came back from the trash.
type Restored struct {
	Worktree
	Report
}

// Restore undoes the latest remove of a trash id, branch or path: the branch,
// HEAD, index and files come back as they were, ignored ones included. If the
// branch has moved since, it is left alone and HEAD comes back detached.
func (r *Repo) Restore(ctx context.Context, name string, opts *RestoreOptions) (restored Restored, err error) {
	defer wrapFileError(&err)
	r.recoverJobs(ctx)
	unlock, err := r.lockTrash(ctx)
	if err != nil {
		return Restored{}, err
	}
	defer unlock()
	entry, err := r.findEntry(ctx, name)
	if err != nil {
		return Restored{}, err
	}
	lostCaches := entry.Slimmed || entry.Missing && !isCutOffWorktree(entry.Path)
	if err := r.makeWhole(ctx, &entry, &restored.Report); err != nil {
		return Restored{}, err
	}
	opts = cmp.Or(opts, &RestoreOptions{})
	j := &job{Kind: jobRestore, Trash: entry.ID, Branch: cmp.Or(opts.Branch, entry.Branch)}
	if err := r.withLock(ctx, func() error { return r.reserveRestore(ctx, entry, j, &restored.Report) }); err != nil {
		return Restored{}, err
	}
	// Settling a restore always completes it, so the same code does the work now
	// and after a crash.
	if err := r.settleJob(ctx, j); err != nil {
		return Restored{}, err
	}
	restored.Worktree, err = r.Find(ctx, j.Path)
	if err != nil {
		return restored, err
	}
	rewarmed, err := r.rewarm(ctx, restored.Worktree, lostCaches, &restored.Report)
	if err != nil {
		restored.warnf(warning.HookFailed, "%v", err)
	}
	if entry.Slimmed && !rewarmed {
		restored.Notes = append(restored.Notes, "the trash had given up caches such as node_modules: install them again")
	}
	return restored, nil
}

// reserveRestore decides the branch, path and port that the worktree comes back
// with, keeping the old ones if they are free, and begins the job. The caller
// holds the repository lock.
func (r *Repo) reserveRestore(ctx context.Context, entry trashEntry, j *job, report *Report) error {
	snap, err := r.readSnapshot(ctx)
	if err != nil {
		return err
	}
	if j.Branch != "" {
		if err := r.prepareRestoreBranch(ctx, snap, entry, j, report); err != nil {
			return err
		}
	}
	r.followMovedWorktrees(ctx, snap.all...)
	j.Path, err = r.restorePath(snap, entry, j.Branch)
	if err != nil {
		return err
	}
	record, _ := recordFormat.Read(Worktree{gitDir: entry.gitDir()}.recordPath())
	j.Port, err = r.freePort(snap, record.Port)
	if err != nil {
		return err
	}
	// Under its old name, whatever still points at the git directory works again.
	j.GitDir = entry.GitDirName
	if j.GitDir == "" {
		j.GitDir = uniqueGitDirName(j)
	}
	return r.beginJob(ctx, j)
}

// uniqueGitDirName is a name that git will not give to another worktree.
func uniqueGitDirName(j *job) string { return layout.Slug(filepath.Base(j.Path)) + "-" + j.Trash }

// restorePath returns the worktree's old place if that is free, and else another.
func (r *Repo) restorePath(snap snapshot, entry trashEntry, branch string) (string, error) {
	switch {
	case entry.Missing || snap.isPathFree(entry.Path):
		return entry.Path, nil // For an entry that is still missing, its own directory is back there.
	case entry.Elsewhere != "":
		return r.choosePath(snap, "", entry.Path+"-"+entry.ID) // The files cannot leave their disk.
	}
	return r.choosePath(snap, cmp.Or(branch, entry.ID), "")
}

// prepareRestoreBranch makes sure that j.Branch is at the entry's commit, and
// makes the branch if it does not exist. If the worktree's own branch has moved
// on, it clears j.Branch, so that the worktree comes back detached.
func (r *Repo) prepareRestoreBranch(ctx context.Context, snap snapshot, entry trashEntry, j *job, report *Report) error {
	if err := r.checkBranchName(ctx, j.Branch); err != nil {
		return err
	}
	if err := snap.checkBranchFree(j.Branch); err != nil {
		return fault.Hint(err, "Remove that worktree first, or restore onto a new branch with --as.")
	}
	tip, err := commitOf(ctx, r.git(), headsPrefix+j.Branch)
	if err != nil {
		return err
	}
	switch {
	case tip == entry.Commit:
		return nil
	case tip == "":
		// The branch is made before the job is stored. A job for a name that git
		// refuses could never be completed.
		return r.git().Run(ctx, "update-ref", "--create-reflog", "-m", "branch: Restored", headsPrefix+j.Branch, entry.Commit, mustNotExist)
	case j.Branch != entry.Branch:
		return fault.Errorf(ErrExists, "the branch %s exists already", j.Branch)
	case pausedBranch(entry.gitDir()) != "":
		return nil // In a paused rebase or a bisect, HEAD is expected to differ from the branch.
	default:
		report.warnf(warning.BranchMoved, "%s has moved since the remove, so HEAD is detached at the commit that these files belong to", j.Branch)
		j.Branch = ""
		return nil
	}
}

// finishRestore does the work of a restore whose job is stored. It can be repeated
// from any point, and changes nothing that someone may have touched meanwhile.
func (r *Repo) finishRestore(ctx context.Context, j *job) error {
	entry, err := r.readEntry(ctx, j.Trash)
	if errors.Is(err, fs.ErrNotExist) {
		return r.dropEntry(ctx, entry) // An earlier try got as far as this last step.
	}
	if err != nil {
		return err
	}
	if err := r.withLock(ctx, func() error { return r.moveOutOfTrash(ctx, entry, j) }); err != nil {
		return err
	}
	crash.Point("registered again")
	// Only a job that an earlier Coppice began has files left to write.
	if state.Exists(entry.slimmedList()) {
		if err := writeAbsentFiles(ctx, r.inWorktree(j.Path, r.gitDirOf(j)), j.Path, entry.slimmedFiles()); err != nil {
			return err
		}
	}
	crash.Point("files complete")
	return r.dropEntry(ctx, entry)
}

func (r *Repo) gitDirOf(j *job) string { return filepath.Join(r.commonDir(), "worktrees", j.GitDir) }

// moveOutOfTrash renames an entry's files and git directory to their places. It
// skips what an earlier try has moved. The caller holds the repository lock.
func (r *Repo) moveOutOfTrash(ctx context.Context, entry trashEntry, j *job) error {
	if entry.isAway() && !state.Exists(j.Path) {
		return fault.Errorf(ErrNotFound, "%s", entry.Problem)
	}
	if err := os.MkdirAll(filepath.Dir(j.Path), 0o755); err != nil {
		return err
	}
	if state.Exists(entry.tree()) {
		_ = os.Remove(j.Path) // An empty directory counted as free, and is in the way.
		if err := os.Rename(entry.tree(), j.Path); err != nil {
			return &notBegunError{err: err}
		}
	} else if err := os.MkdirAll(j.Path, 0o755); err != nil {
		return err
	}
	crash.Point("files moved back")
	if state.Exists(entry.gitDir()) {
		if err := r.moveGitDirBack(ctx, entry, j); err != nil {
			return err
		}
	}
	if err := errors.Join(r.shareKeys(r.gitDirOf(j)), r.pointAlias(r.gitDirOf(j), j.Path), r.noteMainCheckout(ctx)); err != nil {
		return err
	}
	return r.linkWorktree(ctx, j.Path, r.gitDirOf(j))
}

// moveGitDirBack makes the git directory ready while it is still in the trash. Once
// it has been renamed, git may read it and a person may work there.
func (r *Repo) moveGitDirBack(ctx context.Context, entry trashEntry, j *job) error {
	if state.Exists(r.gitDirOf(j)) {
		j.GitDir = uniqueGitDirName(j)
		if err := r.saveJob(j); err != nil {
			return err
		}
	}
	// An earlier try may have pointed it at the place that it was about to go to.
	commonDirFile := filepath.Join(entry.gitDir(), "commondir")
	if err := writeGitFile(commonDirFile, commonDirFromTrash); err != nil {
		return err
	}
	if err := restoreHead(ctx, r.inGitDir(entry.gitDir()), entry, j.Branch); err != nil {
		return err
	}
	err := recordFormat.Update(ctx, Worktree{gitDir: entry.gitDir()}.recordPath(), func(record *Record) error {
		record.Port = j.Port
		return nil
	})
	if err != nil && !errors.Is(err, ErrDamaged) { // A damaged record comes back as it is.
		return err
	}

	if err := os.MkdirAll(filepath.Dir(r.gitDirOf(j)), 0o755); err != nil {
		return err
	}
	if err := errors.Join(writeGitFile(commonDirFile, "../.."), writeBackLink(entry.gitDir(), r.gitDirOf(j), j.Path)); err != nil {
		return err
	}
	return os.Rename(entry.gitDir(), r.gitDirOf(j))
}

// restoreHead points HEAD at branch, or detaches it if branch is empty. A
// worktree that comes back on the branch it had needs neither.
func restoreHead(ctx context.Context, run git.Runner, entry trashEntry, branch string) error {
	switch branch {
	case entry.Branch:
		return nil
	case "":
		return run.Run(ctx, "update-ref", "--no-deref", "HEAD", entry.Commit)
	default:
		return run.Run(ctx, "symbolic-ref", "HEAD", headsPrefix+branch)
	}
}

// notBegunError is a restore that failed before it had moved anything. Its job is
// dropped, and the entry can be restored again once the cause is gone.
type notBegunError struct{ err error }

func (e *notBegunError) Error() string { return e.err.Error() }
func (e *notBegunError) Unwrap() error { return e.err }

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
	entry, err := r.findEntry(name)
	if err != nil {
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
	if entry.Slimmed {
		restored.Notes = append(restored.Notes, "the trash had given up caches such as node_modules: install them again")
	}
	restored.Worktree, err = r.Find(ctx, j.Path)
	return restored, err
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
	j.Path = entry.Path
	if !snap.isPathFree(j.Path) {
		if j.Path, err = r.choosePath(snap, cmp.Or(j.Branch, entry.ID), ""); err != nil {
			return err
		}
	}
	record, _ := recordFormat.Read(Worktree{gitDir: entry.gitDir()}.recordPath())
	if j.Port, err = r.freePort(snap, record.Port); err != nil {
		return err
	}
	// The id makes this a name that git will not give to another worktree before
	// the job ends.
	j.GitDir = layout.Slug(filepath.Base(j.Path)) + "-" + entry.ID
	return r.beginJob(ctx, j)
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
	case rebasingBranch(entry.gitDir()) != "":
		return nil // In a paused rebase, HEAD is expected to differ from the branch.
	default:
		report.warnf("%s has moved since the remove, so HEAD is detached at the commit that these files belong to", j.Branch)
		j.Branch = ""
		return nil
	}
}

// finishRestore does the work of a restore whose job is stored. It can be
// repeated from any point.
func (r *Repo) finishRestore(ctx context.Context, j *job) error {
	entry, err := r.readEntry(j.Trash)
	if errors.Is(err, fs.ErrNotExist) {
		return r.dropEntry(ctx, entry) // An earlier try got as far as this last step.
	}
	if err != nil {
		return err
	}
	wt := Worktree{Path: j.Path, gitDir: filepath.Join(r.commonDir(), "worktrees", j.GitDir)}
	if err := r.withLock(ctx, func() error { return r.moveOutOfTrash(ctx, entry, wt) }); err != nil {
		return err
	}
	crash.Point("registered again")

	run := r.inWorktree(wt.Path, wt.gitDir)
	if err := restoreHead(ctx, run, entry, j.Branch); err != nil {
		return err
	}
	if err := restoreDeletedFiles(ctx, run, entry); err != nil {
		return err
	}
	setPort := func(record *Record) error {
		record.Port = j.Port
		return nil
	}
	if err := recordFormat.Update(ctx, wt.recordPath(), setPort); err != nil {
		return err
	}
	crash.Point("files complete")
	return r.dropEntry(ctx, entry)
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

// restoreDeletedFiles writes from the index the files that the trash does not
// hold: those that a slim deleted, or all if the directory was gone already.
func restoreDeletedFiles(ctx context.Context, run git.Runner, entry trashEntry) error {
	if entry.Missing {
		return run.Run(ctx, "checkout-index", "--force", "--index", "--all")
	}
	slimmed := layout.ReadLine(entry.slimmedList())
	if slimmed == "" {
		return nil
	}
	return run.Stdin(slimmed).Run(ctx, "checkout-index", "--force", "--index", "-z", "--stdin")
}

// moveOutOfTrash renames an entry's files and git directory to their places in
// wt. It skips what an earlier try has moved. The caller holds the repository lock.
func (r *Repo) moveOutOfTrash(ctx context.Context, entry trashEntry, wt Worktree) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(wt.Path), 0o755), os.MkdirAll(filepath.Dir(wt.gitDir), 0o755)); err != nil {
		return err
	}
	if state.Exists(entry.tree()) {
		_ = os.Remove(wt.Path) // An empty directory counted as free, and is in the way.
		if err := os.Rename(entry.tree(), wt.Path); err != nil {
			return err
		}
	} else if err := os.MkdirAll(wt.Path, 0o755); err != nil {
		return err
	}
	crash.Point("files moved back")
	if state.Exists(entry.gitDir()) {
		// Its links are written before it is renamed in, since git may read it at once.
		if err := errors.Join(
			writeGitFile(filepath.Join(entry.gitDir(), "commondir"), "../.."),
			writeGitFile(filepath.Join(entry.gitDir(), "gitdir"), filepath.Join(wt.Path, ".git")),
			os.Rename(entry.gitDir(), wt.gitDir)); err != nil {
			return err
		}
	}
	return r.linkWorktree(ctx, wt.Path, wt.gitDir)
}

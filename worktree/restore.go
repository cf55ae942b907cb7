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
	j := &job{Kind: jobRestore, Trash: entry.ID, Branch: cmp.Or(cmp.Or(opts, &RestoreOptions{}).Branch, entry.Branch)}
	if err := r.withLock(ctx, func() error { return r.reserveRestore(ctx, entry, j, &restored.Report) }); err != nil {
		return Restored{}, err
	}
	// A restore is only ever finished, so doing it and recovering it are one.
	if err := r.settleJob(ctx, j); err != nil {
		return Restored{}, err
	}
	if entry.Slimmed {
		restored.Notes = append(restored.Notes, "the trash had given up caches such as node_modules: install them again")
	}
	restored.Worktree, err = r.Find(ctx, j.Path)
	return restored, err
}

func (r *Repo) reserveRestore(ctx context.Context, entry trashEntry, j *job, report *Report) error {
	snap, err := r.readSnapshot(ctx)
	if err != nil {
		return err
	}
	if j.Branch != "" {
		if err := r.checkRestoreBranch(ctx, snap, entry, j, report); err != nil {
			return err
		}
	}
	if j.Path = entry.Path; !snap.isPathFree(j.Path) {
		if j.Path, err = r.choosePath(snap, cmp.Or(j.Branch, entry.ID), ""); err != nil {
			return err
		}
	}
	record, _ := state.Read[Record](Worktree{gitDir: entry.gitDir()}.recordPath())
	if j.Port, err = r.freePort(snap, record.Port); err != nil {
		return err
	}
	// The name must stay free until the job ends, whatever git registers meanwhile.
	j.GitDir = layout.Slug(filepath.Base(j.Path)) + "-" + entry.ID
	return r.beginJob(ctx, j)
}

func (r *Repo) checkRestoreBranch(ctx context.Context, snap snapshot, entry trashEntry, j *job, report *Report) error {
	if err := r.checkBranchName(ctx, j.Branch); err != nil {
		return err
	}
	if err := snap.checkBranchFree(j.Branch); err != nil {
		return fault.Hint(err, "Remove that worktree first, or restore onto a new branch with --as.")
	}
	now, err := commitOf(ctx, r.git(), headsPrefix+j.Branch)
	switch {
	case err != nil:
		return err
	case now == "" && entry.Commit != "":
		// Made before the job is stored: a name that git refuses must not leave one behind.
		return r.git().Run(ctx, "update-ref", "--create-reflog", "-m", "branch: Restored", headsPrefix+j.Branch, entry.Commit, "")
	case now != "" && j.Branch != entry.Branch && now != entry.Commit:
		return fault.Errorf(ErrExists, "the branch %s exists already", j.Branch)
	case now != entry.Commit && rebasingBranch(entry.gitDir()) == "":
		report.warnf("%s has moved since the remove, so HEAD is detached at the commit that these files belong to", j.Branch)
		j.Branch = ""
	}
	return nil
}

// finishRestore can be repeated from any point.
func (r *Repo) finishRestore(ctx context.Context, j *job) error {
	entry, err := r.readEntry(j.Trash)
	if errors.Is(err, fs.ErrNotExist) {
		return r.dropEntry(ctx, entry)
	} else if err != nil {
		return err
	}
	wt := Worktree{Path: j.Path, gitDir: filepath.Join(r.commonDir(), "worktrees", j.GitDir)}
	if err := r.withLock(ctx, func() error { return r.moveOutOfTrash(ctx, entry, wt) }); err != nil {
		return err
	}
	crash.Point("registered again")
	run := r.inWorktree(wt.Path, wt.gitDir)
	if j.Branch == "" && entry.Branch != "" {
		err = run.Run(ctx, "update-ref", "--no-deref", "HEAD", entry.Commit)
	} else if j.Branch != entry.Branch {
		err = run.Run(ctx, "symbolic-ref", "HEAD", headsPrefix+j.Branch)
	}
	if err != nil {
		return err
	}
	if entry.Missing {
		err = run.Run(ctx, "checkout-index", "--force", "--index", "--all")
	} else if slimmed := layout.ReadLine(entry.slimmedList()); slimmed != "" {
		err = run.Stdin(slimmed).Run(ctx, "checkout-index", "--force", "--index", "-z", "--stdin")
	}
	if err != nil {
		return err
	}
	if err := state.Update(ctx, wt.recordPath(), func(record *Record) error { record.Port = j.Port; return nil }); err != nil {
		return err
	}
	crash.Point("files complete")
	return r.dropEntry(ctx, entry)
}

func (r *Repo) moveOutOfTrash(ctx context.Context, entry trashEntry, wt Worktree) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(wt.Path), 0o755), os.MkdirAll(filepath.Dir(wt.gitDir), 0o755)); err != nil {
		return err
	}
	if state.Exists(entry.tree()) {
		_ = os.Remove(wt.Path) // an empty directory counts as free
		if err := os.Rename(entry.tree(), wt.Path); err != nil {
			return err
		}
	} else if err := os.MkdirAll(wt.Path, 0o755); err != nil {
		return err
	}
	crash.Point("files moved back")
	if state.Exists(entry.gitDir()) {
		// Complete before it is renamed in, since git may read it at once.
		if err := errors.Join(
			writeGitFile(filepath.Join(entry.gitDir(), "commondir"), "../.."),
			writeGitFile(filepath.Join(entry.gitDir(), "gitdir"), filepath.Join(wt.Path, ".git")),
			os.Rename(entry.gitDir(), wt.gitDir)); err != nil {
			return err
		}
	}
	return r.linkWorktree(ctx, wt.Path, wt.gitDir)
}

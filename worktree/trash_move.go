package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// moveToTrash is the one routine that takes a worktree away. It only renames,
// so it is quick and a busy writer cannot make it fail half way. The caller
// holds the lock.
func (r *Repo) moveToTrash(ctx context.Context, wt Worktree, unsaved bool, deleteBranchAt string) (id string, err error) {
	if !wt.isRegistered() {
		return "", &NotFoundError{Name: wt.Path}
	}
	id = state.NewID()
	j := &job{Kind: jobRemove, Path: wt.Path, Branch: wt.Branch, Trash: id, GitDir: filepath.Base(wt.gitDir), Commit: deleteBranchAt}
	if err := r.beginJob(ctx, j); err != nil {
		return "", err
	}
	entry := trashEntry{
		Trashed: Trashed{ID: id, Path: wt.Path, Branch: wt.Branch, Commit: wt.Commit, Removed: time.Now(), Unsaved: unsaved},
		Missing: wt.Missing, dir: r.statePath("trash", id),
	}
	err = r.fillTrashEntry(ctx, wt, entry)
	if settleErr := r.settleRemove(context.WithoutCancel(ctx), j); settleErr != nil {
		j.unlock()
		return "", fault.Join(err, settleErr)
	}
	return id, fault.Join(err, r.finishJob(j))
}

func (r *Repo) fillTrashEntry(ctx context.Context, wt Worktree, entry trashEntry) error {
	if err := r.createTrashRefs(ctx, wt, &entry); err != nil {
		return err
	}
	crash.Point("pinned")
	if err := entry.save(); err != nil || wt.Missing {
		return err
	}
	crash.Point("trash entry written")
	err := os.Rename(wt.Path, entry.tree())
	if errors.Is(err, syscall.EXDEV) {
		entry.Elsewhere = filepath.Join(filepath.Dir(wt.Path), ".coppice-trash-"+entry.ID)
		if err = entry.save(); err == nil {
			err = os.Rename(wt.Path, entry.tree())
		}
	}
	crash.Point("files moved")
	return err
}

// settleRemove finishes a remove whose files have moved, and otherwise undoes it.
func (r *Repo) settleRemove(ctx context.Context, j *job) error {
	entry, err := r.readEntry(j.Trash)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !entry.Missing && !state.Exists(entry.tree()) {
		return r.dropEntry(ctx, entry)
	} else if err != nil {
		return err
	}
	if !state.Exists(entry.gitDir()) {
		if err := os.Rename(filepath.Join(r.commonDir(), "worktrees", j.GitDir), entry.gitDir()); err != nil {
			return err
		}
	}
	crash.Point("unregistered")
	if err := writeGitFile(filepath.Join(entry.gitDir(), "commondir"), "../../../.."); err != nil {
		return err
	}
	// A process still in the tree must not reach the next worktree of this name.
	if !entry.Missing {
		_ = os.Remove(filepath.Join(entry.tree(), ".git"))
		_ = writeGitFile(filepath.Join(entry.tree(), ".git"), "gitdir: removed")
	}
	if j.Commit != "" {
		err = r.deleteBranch(ctx, j.Branch, j.Commit)
	}
	return err
}

// createTrashRefs makes refs for the worktree's commits and for what it has staged.
func (r *Repo) createTrashRefs(ctx context.Context, wt Worktree, entry *trashEntry) error {
	objects := privateTips(wt.gitDir)
	if wt.Commit != "" {
		objects = append(objects, wt.Commit)
	}
	if entry.Unsaved || wt.Missing {
		staged, err := r.stagedTree(ctx, wt)
		if err != nil {
			return err
		} else if staged != "" {
			objects, entry.Unsaved = append(objects, staged), true
		}
	}
	var updates strings.Builder
	for i, object := range objects {
		fmt.Fprintf(&updates, "create %s%s/%d %s\n", trashRefs, entry.ID, i, object)
	}
	return r.git().Stdin(updates.String()).Run(ctx, "update-ref", "--stdin")
}

// stagedTree returns a tree of the blobs that only the index holds, if any.
// `git write-tree` would refuse an index with conflicts.
func (r *Repo) stagedTree(ctx context.Context, wt Worktree) (string, error) {
	run := r.inWorktree(wt.gitDir, wt.gitDir)
	index, err := run.Records(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return "", nil //nolint:nilerr // an index that git cannot read holds nothing to pin
	}
	seen := map[string]bool{}
	if wt.Commit != "" {
		committed, err := run.Records(ctx, "ls-tree", "-r", "-z", "--object-only", wt.Commit)
		if err != nil {
			return "", err
		}
		for _, blob := range committed {
			seen[blob] = true
		}
	}
	var listing strings.Builder
	for _, entry := range index {
		if fields := strings.SplitN(entry, " ", 3); !isSubmodule(entry) && !seen[fields[1]] {
			seen[fields[1]] = true
			fmt.Fprintf(&listing, "100644 blob %[1]s\t%[1]s\n", fields[1])
		}
	}
	if listing.Len() == 0 {
		return "", nil
	}
	return r.git().Stdin(listing.String()).Line(ctx, "mktree", "--missing")
}

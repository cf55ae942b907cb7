package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// commonDirFromTrash leads from coppice/trash/<id>/git to the shared git directory.
const commonDirFromTrash = "../../../.."

// trashOptions say what [Repo.moveToTrash] should do besides moving the worktree.
type trashOptions struct {
	// unsaved marks the entry as holding work, so that no sweep deletes it.
	unsaved bool
	// deleteBranchAt is a commit. If it is set, the worktree's branch is deleted
	// provided that it is still there.
	deleteBranchAt string
}

// moveToTrash takes a worktree away and returns its trash id. It only renames,
// so it is quick and a busy writer cannot make it fail half way. The caller
// holds the repository lock.
func (r *Repo) moveToTrash(ctx context.Context, wt Worktree, opts trashOptions) (id string, err error) {
	if !wt.isRegistered() {
		return "", &NotFoundError{Name: wt.Path}
	}
	id = state.NewID()
	j := &job{
		Kind:   jobRemove,
		Path:   wt.Path,
		Branch: wt.Branch,
		Trash:  id,
		GitDir: filepath.Base(wt.gitDir),
		Commit: opts.deleteBranchAt,
	}
	if err := r.beginJob(ctx, j); err != nil {
		return "", err
	}
	entry := trashEntry{
		Trashed: Trashed{
			ID:      id,
			Path:    wt.Path,
			Branch:  wt.Branch,
			Commit:  wt.Commit,
			Removed: time.Now(),
			Unsaved: opts.unsaved,
		},
		Missing:    wt.Missing,
		GitDirName: j.GitDir,
		dir:        r.statePath("trash", id),
	}
	moveErr := r.fillTrashEntry(ctx, wt, entry)
	// Settling completes a move that worked and undoes one that did not. It does
	// not go through settleJob, which would take the lock that the caller holds.
	if settleErr := r.settleRemove(context.WithoutCancel(ctx), j); settleErr != nil {
		j.unlock()
		return "", fault.Join(moveErr, settleErr)
	}
	return id, fault.Join(moveErr, r.finishJob(j))
}

// fillTrashEntry stores the entry and moves the worktree's files into it. That
// rename decides the remove: after it a crash is completed, and before it undone.
func (r *Repo) fillTrashEntry(ctx context.Context, wt Worktree, entry trashEntry) error {
	if err := r.createTrashRefs(ctx, wt, &entry); err != nil {
		return err
	}
	crash.Point("pinned")
	if err := entry.save(); err != nil {
		return err
	}
	if wt.Missing {
		return nil
	}
	crash.Point("trash entry written")
	err := os.Rename(wt.Path, entry.tree())
	if errors.Is(err, syscall.EXDEV) {
		// The trash is on another filesystem, so the files stay near where they are.
		entry.Elsewhere = entry.besideWorktree()
		err = entry.save()
		if err == nil {
			err = os.Rename(wt.Path, entry.tree())
		}
	}
	crash.Point("files moved")
	return err
}

// settleRemove finishes a remove whose files have moved, and otherwise undoes
// it. It can be repeated from any point. The caller holds the repository lock.
func (r *Repo) settleRemove(ctx context.Context, j *job) error {
	entry, err := r.readEntry(ctx, j.Trash)
	if errors.Is(err, fs.ErrNotExist) {
		return r.dropEntry(ctx, entry) // Its refs may exist already.
	}
	if err != nil {
		return err
	}
	filesMoved := entry.Missing || state.Exists(entry.tree())
	if entry.isAway() && !state.Exists(j.Path) {
		return fault.Errorf(ErrNotFound, "%s is out of reach, so there is no telling whether its files have moved", j.Path)
	}
	if !filesMoved {
		return r.dropEntry(ctx, entry)
	}

	// Moving the private git directory is what makes git forget the worktree.
	if !state.Exists(entry.gitDir()) {
		if err := os.Rename(filepath.Join(r.commonDir(), "worktrees", j.GitDir), entry.gitDir()); err != nil {
			return err
		}
	}
	crash.Point("unregistered")
	// A sweep runs git in the entry, which needs its way back to the repository.
	if err := writeGitFile(filepath.Join(entry.gitDir(), "commondir"), commonDirFromTrash); err != nil {
		return err
	}
	if err := errors.Join(r.shareKeys(entry.gitDir()), r.pointAlias(entry.gitDir(), "")); err != nil {
		return err
	}
	if !entry.Missing {
		cutLink(entry.tree())
	}
	if j.Commit == "" {
		return nil
	}
	return r.deleteBranch(ctx, j.Branch, j.Commit)
}

// cutLink keeps a process that is still in a trashed tree from reaching the next
// worktree of its name. The link stays relative if it was, for a restore to follow.
func cutLink(tree string) {
	nowhere := "removed"
	if hasRelativeLink(tree) {
		nowhere = "./removed"
	}
	dotGit := filepath.Join(tree, ".git")
	_ = os.Remove(dotGit)
	_ = writeGitFile(dotGit, "gitdir: "+nowhere)
}

// headRefName is the name of the ref, among an entry's, that holds its HEAD.
const headRefName = "head"

// createTrashRefs makes refs for the worktree's commits, its reflog and what it has
// staged, so that git's garbage collector keeps them. If anything is staged, it
// marks the entry as unsaved.
func (r *Repo) createTrashRefs(ctx context.Context, wt Worktree, entry *trashEntry) error {
	// A forced remove also takes a worktree that git cannot read, whose refs are then
	// past saving.
	var own ownRefs
	var ownRead sync.WaitGroup
	ownRead.Go(func() { own, _ = r.readOwnRefs(ctx, wt) })
	visited, _ := r.reflogTips(ctx, wt)
	ownRead.Wait()
	objects := slices.DeleteFunc(slices.Concat(own.tips, visited), func(object string) bool { return object == wt.Commit })
	if entry.Unsaved || wt.Missing {
		staged, err := r.stagedTree(ctx, wt)
		if err != nil {
			return err
		}
		if staged != "" {
			objects = append(objects, staged)
			entry.Unsaved = true
		}
	}
	var updates strings.Builder
	if wt.Commit != "" {
		fmt.Fprintf(&updates, "create %s%s/%s %s\n", trashRefs, entry.ID, headRefName, wt.Commit)
	}
	for i, object := range objects {
		fmt.Fprintf(&updates, "create %s%s/%d %s\n", trashRefs, entry.ID, i, object)
	}
	return r.git().Stdin(updates.String()).Run(ctx, "update-ref", "--stdin")
}

// stagedTree returns a tree of the blobs that only the index holds, or "" if
// there are none. Each is listed under its own hash, because the tree is only
// there to keep them alive. `git write-tree` would refuse an index with conflicts.
func (r *Repo) stagedTree(ctx context.Context, wt Worktree) (string, error) {
	run := r.inGitDir(wt.gitDir)
	index, err := run.Records(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return "", nil //nolint:nilerr // An index that git cannot read holds nothing to keep.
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
		blob := entryObject(entry)
		if isSubmodule(entry) || seen[blob] {
			continue
		}
		seen[blob] = true
		fmt.Fprintf(&listing, "100644 blob %[1]s\t%[1]s\n", blob)
	}
	if listing.Len() == 0 {
		return "", nil
	}
	return r.git().Stdin(listing.String()).Line(ctx, "mktree", "--missing")
}

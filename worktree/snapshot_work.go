package worktree

import (
	"context"
	"path/filepath"

	"github.com/coppice/coppice/internal/fault"
)

// snapshotAuthor makes the same work give the same commit, and needs no settings.
var snapshotAuthor = []string{
	"GIT_AUTHOR_NAME=Coppice", "GIT_AUTHOR_EMAIL=coppice@invalid", "GIT_AUTHOR_DATE=@1000000000 +0000",
	"GIT_COMMITTER_NAME=Coppice", "GIT_COMMITTER_EMAIL=coppice@invalid", "GIT_COMMITTER_DATE=@1000000000 +0000",
}

// Snapshot returns a commit that holds a worktree's files as they are, but for ignored
// ones. Its first parent is the worktree's commit, and any second is what is being merged
// in. It changes nothing in the worktree, and no ref keeps the commit.
//
// In a paused rebase the files are between two states, which is [ErrBusy].
func (r *Repo) Snapshot(ctx context.Context, name string) (_ string, err error) {
	defer wrapFileError(&err)
	wt, err := r.Find(ctx, name)
	if err != nil {
		return "", err
	}
	own, err := r.readOwnRefs(ctx, wt)
	if err != nil {
		return "", err
	}
	if own.paused == "rebase" {
		return "", fault.Errorf(ErrBusy, "%s is in the middle of a rebase", wt.Path)
	}
	tree, err := r.treeOfFiles(ctx, wt)
	if err != nil {
		return "", err
	}
	// The worktree may have had a commit meanwhile, and the files are at least as new as wt's.
	parents := []string{wt.Commit}
	if merging, _ := commitOf(ctx, r.inGitDir(wt.gitDir), "MERGE_HEAD"); merging != "" {
		parents = append(parents, merging)
	}
	return committer{run: r.git().Env(snapshotAuthor...)}.commit(ctx, tree, "Snapshot", parents...)
}

// ApplySnapshot gives a worktree the files of a [Repo.Snapshot], as uncommitted changes.
// It must be at the snapshot's first parent. Files that are in the way are overwritten,
// so use it on a worktree that has just been made.
func (r *Repo) ApplySnapshot(ctx context.Context, name, snapshot string) (err error) {
	defer wrapFileError(&err)
	wt, err := r.Find(ctx, name)
	if err != nil {
		return err
	}
	snapshot, err = r.mustBeCommit(ctx, snapshot)
	if err != nil {
		return err
	}
	if parent, _ := commitOf(ctx, r.git(), snapshot+"^1"); parent != wt.Commit {
		return fault.Errorf(ErrInvalid, "%s is not at the commit on which the snapshot was taken", wt.Path)
	}
	run := r.inWorktree(wt.Path, wt.gitDir)
	if err := run.Run(ctx, "read-tree", "-u", "--reset", "--no-recurse-submodules", snapshot); err != nil {
		return err
	}
	if err := run.Run(ctx, "reset", "--quiet"); err != nil {
		return err
	}
	merging, err := commitOf(ctx, r.git(), snapshot+"^2")
	if err != nil || merging == "" {
		return err
	}
	return writeGitFile(filepath.Join(wt.gitDir, "MERGE_HEAD"), merging)
}

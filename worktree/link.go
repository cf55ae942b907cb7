package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/state"
)

// linkWorktree points a checkout and its private git directory at each other,
// after either has moved, and does the same for its submodules.
func (r *Repo) linkWorktree(ctx context.Context, top, gitDir string) error {
	dotGit := filepath.Join(top, ".git")
	if err := writeGitFile(filepath.Join(gitDir, "gitdir"), dotGit); err != nil {
		return err
	}
	if !state.Exists(top) {
		return nil
	}
	return errors.Join(writeGitFile(dotGit, "gitdir: "+gitDir), r.relinkSubmodules(ctx, top, gitDir))
}

// relinkSubmodules mends the paths by which submodules and their git
// directories find each other, after either has moved.
func (r *Repo) relinkSubmodules(ctx context.Context, top, gitDir string) error {
	subs, err := r.submodules(ctx, top, gitDir)
	for _, sub := range subs {
		// A submodule whose .git is a directory carries its repository along.
		info, statErr := os.Lstat(filepath.Join(sub.dir, ".git"))
		hasGitFile := statErr == nil && !info.IsDir()
		if hasGitFile && state.Exists(sub.gitDir) {
			err = errors.Join(err, r.linkSubmodule(ctx, sub), r.relinkSubmodules(ctx, sub.dir, sub.gitDir))
		}
	}
	return err
}

// linkSubmodule points a submodule and its git directory at each other, by
// relative paths as git does.
func (r *Repo) linkSubmodule(ctx context.Context, sub submodule) error {
	toGitDir, toGitDirErr := filepath.Rel(sub.dir, sub.gitDir)
	toDir, toDirErr := filepath.Rel(sub.gitDir, sub.dir)
	return errors.Join(toGitDirErr, toDirErr,
		writeGitFile(filepath.Join(sub.dir, ".git"), "gitdir: "+toGitDir),
		r.outsideRepo().Run(ctx, "config", "--file", filepath.Join(sub.gitDir, "config"), "core.worktree", toDir))
}

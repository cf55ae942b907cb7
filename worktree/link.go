package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// checkReachable refuses a worktree in which git would not work, or would work on
// another repository. It mends the link of one whose repository has been moved.
func (r *Repo) checkReachable(ctx context.Context, wt Worktree, name string) error {
	if wt.Missing {
		return fault.Hint(fault.Errorf(ErrNotFound, "the directory of %s, %s, is gone", name, wt.Path), missingAdvice)
	}
	if wt.gitDir == r.commonDir() {
		return nil
	}
	if err := wt.checkNotAnothers(); err != nil {
		return err
	}
	if err := wt.checkHead(); err != nil {
		return err
	}
	linkedTo := layout.GitDirOf(wt.Path)
	if linkedTo == "" || state.Exists(linkedTo) || !wt.isRegistered() {
		return nil
	}
	return r.linkWorktree(ctx, wt.Path, wt.gitDir)
}

// checkNotAnothers refuses a directory that git lists but that belongs to another
// repository. Its path may have been used again, or this repository may be a copy,
// which lists the original's worktrees.
func (w Worktree) checkNotAnothers() error {
	linkedTo := layout.GitDirOf(w.Path)
	if linkedTo == "" || linkedTo == w.gitDir || layout.ReadLine(filepath.Join(linkedTo, "HEAD")) == "" {
		return nil
	}
	return fault.Hint(fault.Errorf(ErrProtected, "%s now belongs to another repository, %s", w.Path, linkedTo),
		"Delete "+w.gitDir+", which makes this repository forget it and leaves the other alone.")
}

// checkHead names a HEAD that a crash has emptied. Git only says that there is no
// repository.
func (w Worktree) checkHead() error {
	path := filepath.Join(w.gitDir, "HEAD")
	head := layout.ReadLine(path)
	if strings.HasPrefix(head, "ref:") || objectName().MatchString(head) || !w.isRegistered() {
		return nil
	}
	return fault.Hint(fault.Errorf(ErrDamaged, "the HEAD of %s is damaged: %s names no branch or commit", w.Path, path),
		`Write "ref: refs/heads/BRANCH" in that file, with the worktree's branch.`)
}

// linkWorktree points a checkout and its private git directory at each other,
// after either has moved, and does the same for its submodules. A link that was
// relative stays relative.
func (r *Repo) linkWorktree(ctx context.Context, top, gitDir string) error {
	if err := writeBackLink(gitDir, gitDir, top); err != nil {
		return err
	}
	if !state.Exists(top) {
		return nil
	}
	if err := writeLink(top, gitDir); err != nil {
		return err
	}
	if err := r.updateOwnCoreWorktree(ctx, top, gitDir); err != nil {
		return err
	}
	return r.relinkSubmodules(ctx, top, gitDir)
}

// hasRelativeLink reports whether a checkout's .git file holds a relative path.
func hasRelativeLink(top string) bool {
	return strings.HasPrefix(layout.ReadLine(filepath.Join(top, ".git")), "gitdir: .")
}

// writeLink writes the .git file of the checkout at top.
func writeLink(top, gitDir string) (err error) {
	target := gitDir
	if hasRelativeLink(top) {
		target, err = filepath.Rel(top, gitDir)
	}
	if err != nil {
		return err
	}
	if filepath.IsLocal(target) && !strings.HasPrefix(target, ".") {
		target = "./" + target // The dot is what marks it as relative.
	}
	return writeGitFile(filepath.Join(top, ".git"), "gitdir: "+target)
}

// writeBackLink writes the file by which a git directory finds its checkout. The
// directory is at gitDirNow, and will be read at gitDir.
func writeBackLink(gitDirNow, gitDir, top string) (err error) {
	file := filepath.Join(gitDirNow, "gitdir")
	target := filepath.Join(top, ".git")
	if strings.HasPrefix(layout.ReadLine(file), ".") {
		target, err = filepath.Rel(gitDir, target)
	}
	if err != nil {
		return err
	}
	return writeGitFile(file, target)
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
			err = errors.Join(err, r.linkSubmodule(ctx, sub), r.relinkOwnWorktrees(ctx, sub), r.relinkSubmodules(ctx, sub.dir, sub.gitDir))
		}
	}
	return err
}

// relinkOwnWorktrees mends the worktrees that someone has added to a submodule.
func (r *Repo) relinkOwnWorktrees(ctx context.Context, sub submodule) (err error) {
	for path, gitDir := range (layout.Layout{Common: sub.gitDir}).Linked() {
		linkedTo := layout.GitDirOf(path)
		if linkedTo != "" && !state.Exists(linkedTo) {
			err = errors.Join(err, r.linkWorktree(ctx, path, gitDir))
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

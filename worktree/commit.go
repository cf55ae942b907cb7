package worktree

import (
	"cmp"
	"context"
	"strings"

	"github.com/coppice/coppice/internal/fault"
)

// CommitOptions configure [Repo.CommitAll].
type CommitOptions struct {
	// SkipGitHooks is for work in progress, which the user's git hooks may refuse.
	SkipGitHooks bool
}

// CommitAll commits all of a worktree's changes, new files included, and so ends a
// paused merge. It returns the worktree's commit, which is the old one if there was
// nothing to commit. Any other paused operation, such as a rebase, is [ErrDirty].
func (r *Repo) CommitAll(ctx context.Context, name, message string, opts *CommitOptions) (_ string, err error) {
	defer wrapFileError(&err)
	if strings.TrimSpace(message) == "" || strings.ContainsRune(message, 0) {
		return "", fault.Errorf(ErrInvalid, "a commit needs a message, with no NUL character")
	}
	wt, err := r.Find(ctx, name)
	if err != nil {
		return "", err
	}
	own, err := r.readOwnRefs(ctx, wt)
	if err != nil {
		return "", err
	}
	if own.paused != "" && own.paused != "merge" {
		return "", fault.Hint(&UnsavedError{Path: wt.Path, Paused: own.paused}, "Finish or abort it there, then try again.")
	}
	run := r.inWorktree(wt.Path, wt.gitDir)
	if err := stageAll(ctx, run, wt.Path); err != nil {
		return "", err
	}
	unchanged, err := run.Test(ctx, "diff-index", "--cached", "--quiet", "HEAD", "--")
	if err != nil || unchanged && own.paused == "" {
		return wt.Commit, err
	}
	args := []string{"commit", "--quiet", "--cleanup=whitespace", "--file=-"}
	if cmp.Or(opts, &CommitOptions{}).SkipGitHooks {
		args = append(args, "--no-verify")
	}
	// Git's hooks must find the repository by themselves, as they do for a person.
	if err := runWithRetry(ctx, r.run.In(wt.Path).Stdin(message), args...); err != nil {
		return "", err
	}
	return commitOf(ctx, run, "HEAD")
}

// Unsaved returns the work that exists only in a worktree, or nil if there is none.
func (r *Repo) Unsaved(ctx context.Context, name string) (_ *UnsavedError, err error) {
	defer wrapFileError(&err)
	wt, err := r.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	unsaved, err := r.inspect(ctx, wt)
	if err != nil || !unsaved.hasWork() {
		return nil, err
	}
	// A lock or an agent is no work, so the message leaves them out.
	unsaved.Locked = false
	unsaved.Agents = nil
	return unsaved, nil
}

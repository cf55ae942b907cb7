package worktree

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
)

// UpdateOptions configure [Repo.Update].
type UpdateOptions struct {
	// Base is the revision to bring in. Empty means the one that the worktree was made
	// from, if that is a branch, and else the project's.
	Base string
	// OnlyIfLanded leaves a branch as it is if it has work that the base lacks.
	OnlyIfLanded bool
}

// Updated is a worktree after an update.
type Updated struct {
	Path string `json:"path"`
	Base string `json:"base"`
	// Commit is the worktree's now.
	Commit string `json:"commit"`
	// Behind counts the base's commits that the worktree lacked before.
	Behind int `json:"behind"`
	// UpToDate means that it has them all now.
	UpToDate bool `json:"upToDate"`
	// Conflicts are the files to edit. The merge is then paused, and a commit ends it.
	Conflicts []string `json:"conflicts,omitempty"`
}

// Update merges the base into a worktree. Conflicts are no error: they are left in
// the files, with markers, ready to edit. Unsaved work stays, and if the merge would
// touch any, the error is [ErrDirty].
//
// A branch whose work has all landed takes the base's files as they are. After a squash
// or a rebase, git alone would see that work as new, and have it conflict with itself.
func (r *Repo) Update(ctx context.Context, name string, opts *UpdateOptions) (_ Updated, err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &UpdateOptions{})
	wt, err := r.Find(ctx, name)
	if err != nil {
		return Updated{}, err
	}
	from, err := r.baseFor(ctx, wt, opts.Base)
	if err != nil {
		return Updated{}, err
	}
	run := r.inWorktree(wt.Path, wt.gitDir)
	updated := Updated{Path: wt.Path, Base: from.name, Commit: wt.Commit}
	behind, err := run.Line(ctx, "rev-list", "--count", wt.Commit+".."+from.commit)
	if err != nil {
		return Updated{}, err
	}
	updated.Behind, _ = strconv.Atoi(behind) // Git prints a number.
	updated.UpToDate = updated.Behind == 0
	if updated.UpToDate {
		return updated, nil
	}
	landed, err := r.isIntegrated(ctx, wt.Commit, from.commit)
	if err != nil || opts.OnlyIfLanded && !landed {
		return updated, err
	}
	if err := r.checkUpdateSparesUnsavedWork(ctx, wt, from); err != nil {
		return updated, err
	}

	updated.Conflicts, err = r.mergeBaseInto(ctx, wt, from, landed)
	if err != nil || updated.Conflicts != nil {
		return updated, err
	}
	updated.UpToDate = true
	updated.Commit, err = commitOf(ctx, run, "HEAD")
	return updated, err
}

// baseFor resolves the requested base, or else a worktree's own.
func (r *Repo) baseFor(ctx context.Context, wt Worktree, requested string) (base, error) {
	if requested != "" {
		known, err := r.readRefs(ctx, requested)
		if err != nil {
			return base{}, err
		}
		return r.resolveBase(ctx, requested, known)
	}
	all, err := r.readBases(ctx, wt)
	if err != nil {
		return base{}, err
	}
	if own := all.otherThanUsual(wt); len(own) > 0 && own[0].branch != "" {
		return own[0], nil
	}
	return all.usual[0], nil
}

func (r *Repo) checkUpdateSparesUnsavedWork(ctx context.Context, wt Worktree, from base) error {
	own, err := r.readOwnRefs(ctx, wt)
	if err != nil {
		return err
	}
	if own.paused != "" {
		return fault.Hint(&UnsavedError{Path: wt.Path, Paused: own.paused}, "Finish or abort it there, then try again.")
	}
	tree, _, err := mergeTree(ctx, r.inWorktree(wt.Path, wt.gitDir), wt.Commit, from.commit)
	if err != nil {
		return err
	}
	changes, err := changesBetween(ctx, r.git(), wt.Commit, tree)
	if err != nil {
		return err
	}
	return r.checkMergeSparesUnsavedWork(ctx, wt, changes)
}

func (r *Repo) mergeBaseInto(ctx context.Context, wt Worktree, from base, landed bool) (conflicts []string, err error) {
	// The user's settings for their own merges must not change what this one does.
	run := r.inWorktree(wt.Path, wt.gitDir).Config("branch." + wt.Branch + ".mergeOptions=")
	message := fmt.Sprintf("Merge %s into %s", from.name, cmp.Or(wt.Branch, "HEAD"))
	theirs := from.commit
	canFastForward, err := r.isAncestor(ctx, wt.Commit, theirs)
	if err == nil && landed && !canFastForward {
		theirs, err = r.configuredCommitter(ctx).commit(ctx, theirs+"^{tree}", message, wt.Commit, theirs)
	}
	if err != nil {
		return nil, err
	}

	// Cut short, a merge would leave the files half changed.
	ctx = context.WithoutCancel(ctx)
	err = runWithRetry(ctx, run, "merge", "--quiet", "--ff", "--no-edit", "--no-verify", "--no-autostash", "-m", message, theirs)
	if stderrContains(err, "would be overwritten") {
		return nil, fault.Hint(fault.Errorf(ErrDirty, "%s has staged or unsaved changes: %w", wt.Path, err), "Commit them, then try again.")
	}
	if git.ExitCode(err) != exitNo {
		return nil, err
	}
	conflicts, listErr := run.Records(ctx, "diff", "--name-only", "-z", "--diff-filter=U")
	if len(conflicts) == 0 {
		return nil, fault.Join(err, listErr)
	}
	return conflicts, nil
}

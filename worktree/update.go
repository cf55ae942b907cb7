package worktree

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
)

// UpdateOptions configure [Repo.Update].
type UpdateOptions struct {
	// Base is the revision to bring in. Empty means the one that the worktree was made
	// from, if that is a branch, and else the project's.
	Base string
	// OnlyIfLanded leaves a branch as it is if it has work, and none of that has landed.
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
	// Notes explain those that have no markers, such as a file that one side deleted.
	Notes []string `json:"notes,omitempty"`
}

// Update merges the base into a worktree. Conflicts are no error: they are left in
// the files, with markers, ready to edit. Unsaved work stays, and if the merge would
// touch any, the error is [ErrDirty].
//
// Work that has landed is taken as the base now has it. After a squash or a
// rebase, git alone would see that work as new, and have it conflict with itself.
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
	landed, err := r.lastLanded(ctx, wt.Commit, from.commit)
	if err != nil || opts.OnlyIfLanded && landed == "" {
		return updated, err
	}
	message := fmt.Sprintf("Merge %s into %s", from.name, cmp.Or(wt.Branch, "HEAD"))
	theirs, err := r.withLandedAsParent(ctx, from.commit, landed, message)
	if err != nil {
		return updated, err
	}
	if err := r.checkUpdateSparesUnsavedWork(ctx, wt, theirs); err != nil {
		return updated, err
	}

	updated.Conflicts, err = r.mergeInto(ctx, wt, theirs, message)
	if err != nil || updated.Conflicts != nil {
		updated.Notes = r.explainUnmarked(ctx, wt, updated.Conflicts)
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

func (r *Repo) checkUpdateSparesUnsavedWork(ctx context.Context, wt Worktree, theirs string) error {
	own, err := r.readOwnRefs(ctx, wt)
	if err != nil {
		return err
	}
	if own.paused != "" {
		return fault.Hint(&UnsavedError{Path: wt.Path, Paused: own.paused}, "Finish or abort it there, then try again.")
	}
	tree, _, err := mergeTree(ctx, r.inWorktree(wt.Path, wt.gitDir), wt.Commit, theirs)
	if err != nil {
		return err
	}
	changes, err := changesBetween(ctx, r.git(), wt.Commit, tree)
	if err != nil {
		return err
	}
	return r.checkMergeSparesUnsavedWork(ctx, wt, changes)
}

// lastLanded returns the newest commit of a branch whose work the base has had, or "".
// For a branch with no commits of its own, that is its tip.
func (r *Repo) lastLanded(ctx context.Context, tip, base string) (string, error) {
	const mostLookedAt = "--max-count=20"
	own, err := r.git().Output(ctx, "rev-list", "--first-parent", mostLookedAt, base+".."+tip)
	if err != nil || own == "" {
		return tip, err
	}
	for commit := range strings.FieldsSeq(own) {
		if landed, err := r.isIntegrated(ctx, commit, base); landed || err != nil {
			return commit, err
		}
	}
	return "", nil
}

// withLandedAsParent returns a commit with the base's files, which git knows to hold the landed work.
func (r *Repo) withLandedAsParent(ctx context.Context, base, landed, message string) (string, error) {
	if landed == "" {
		return base, nil
	}
	isKnown, err := r.isAncestor(ctx, landed, base)
	if err != nil || isKnown {
		return base, err
	}
	return r.configuredCommitter(ctx).commit(ctx, base+"^{tree}", message, landed, base)
}

// explainUnmarked says what a worktree holds for each conflict that its file does not show.
func (r *Repo) explainUnmarked(ctx context.Context, wt Worktree, conflicts []string) (notes []string) {
	run := r.inWorktree(wt.Path, wt.gitDir)
	has := func(side, file string) bool { return run.Run(ctx, "cat-file", "-e", side+":"+file) == nil }
	marked, _ := run.AddedConflictMarkers(ctx, "HEAD", "") // Without it, more is explained.
	for _, file := range conflicts {
		switch {
		case slices.Contains(marked, file):
		case !has("MERGE_HEAD", file):
			notes = append(notes, file+" was changed here and deleted on the base. It stays unless you delete it.")
		case !has("HEAD", file):
			notes = append(notes, file+" was deleted here and changed on the base. It is back, and stays unless you delete it.")
		default:
			notes = append(notes, file+" was changed on both sides and cannot be merged by lines. It is as it was here, which would undo the base's change.")
		}
	}
	return notes
}

func (r *Repo) mergeInto(ctx context.Context, wt Worktree, theirs, message string) (conflicts []string, err error) {
	// The user's settings for their own merges must not change what this one does.
	run := r.inWorktree(wt.Path, wt.gitDir).Config("branch." + wt.Branch + ".mergeOptions=")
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

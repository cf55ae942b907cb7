package worktree

import (
	"cmp"
	"context"
	"errors"

	"github.com/coppice/coppice/internal/fault"
)

// PruneOptions configure [Repo.Prune].
type PruneOptions struct {
	// Apply removes the worktrees. Otherwise they are only listed.
	Apply bool
	// DeleteBranches deletes their branches too.
	DeleteBranches bool
}

// Prune finds the worktrees that Coppice made, whose commits are integrated
// and that an unforced remove accepts. One with no commits of its own stays.
func (r *Repo) Prune(ctx context.Context, opts *PruneOptions) (pruned []Removed, err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &PruneOptions{})
	all, err := r.List(ctx, nil)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, wt := range all {
		if !wt.Managed || wt.Branch == "" {
			continue
		}
		// A plan to delete the branch is refused unless the branch is integrated.
		plan, err := r.planRemoval(ctx, wt.Path, RemoveOptions{DeleteBranch: true})
		if err != nil {
			// A refusal only means that the worktree stays, but a failure of git is reported.
			if _, isGit := errors.AsType[*GitError](err); isGit {
				failures = append(failures, err)
			}
			continue
		}
		if len(plan.nested()) > 0 || !r.hasOwnCommits(ctx, wt) {
			continue
		}
		removed := Removed{Path: wt.Path, Branch: wt.Branch, Message: "Would remove " + wt.Path + "."}
		if opts.Apply {
			if removed, err = r.Remove(ctx, wt.Path, &RemoveOptions{DeleteBranch: opts.DeleteBranches}); err != nil {
				failures = append(failures, err)
				continue
			}
		}
		pruned = append(pruned, removed)
	}
	return pruned, fault.Join(failures...)
}

package worktree

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// PruneOptions configure [Repo.Prune].
type PruneOptions struct {
	// Apply removes the worktrees. Otherwise they are only listed.
	Apply bool
	// DeleteBranches deletes their branches too.
	DeleteBranches bool
}

// Prune finds the worktrees that Coppice made, whose commits are integrated and
// that an unforced remove accepts. One with no commits of its own stays. So does
// one whose directory is out of reach, since there may be work in it.
func (r *Repo) Prune(ctx context.Context, opts *PruneOptions) (pruned []Removed, err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &PruneOptions{})
	snap, err := r.recoverAndSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	p := &pruner{Repo: r, snap: snap}
	p.readBases = sync.OnceValues(func() (bases, error) {
		all, err := r.readBases(ctx, snap.all...)
		if err != nil {
			return all, err
		}
		err = r.noteMergedBranches(ctx, &all)
		return all, err
	})
	finished, failures := p.findFinished(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	for _, wt := range finished {
		if !opts.Apply {
			pruned = append(pruned, Removed{Path: wt.Path, Branch: wt.Branch, Message: "Would remove " + wt.Path + "."})
			continue
		}
		decide := func(string) (removal, error) { return p.planAfresh(ctx, wt) }
		removed, err := r.carryOutRemoval(ctx, wt.Path, RemoveOptions{DeleteBranch: opts.DeleteBranches}, decide)
		if err != nil && ctx.Err() != nil {
			return pruned, ctx.Err()
		}
		if err != nil {
			failures = append(failures, err)
			continue
		}
		pruned = append(pruned, removed)
	}
	if opts.Apply && len(pruned) > 0 {
		r.tidyTrash(ctx, &pruned[len(pruned)-1].Report)
	}
	return pruned, fault.Join(failures...)
}

// pruner is one [Repo.Prune] in progress. It lists the worktrees and reads the
// bases once, so that its cost grows only in line with their number.
type pruner struct {
	*Repo
	snap      snapshot
	readBases func() (bases, error)
}

// plan is refused unless the worktree is idle and its branch integrated.
func (p *pruner) plan(ctx context.Context, snap snapshot, wt Worktree) (removal, error) {
	return p.planRemoval(ctx, snap, wt, RemoveOptions{DeleteBranch: true}, p.readBases)
}

// findFinished looks at several worktrees at once, and keeps their order.
func (p *pruner) findFinished(ctx context.Context) (finished []Worktree, failures []error) {
	candidates := p.readyWorktrees(p.snap)
	isFinished := make([]bool, len(candidates))
	failures = make([]error, len(candidates))
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i, wt := range candidates {
		group.Go(func() error {
			isFinished[i], failures[i] = p.isFinished(ctx, wt)
			return nil
		})
	}
	_ = group.Wait() // Each failure is in its own place.
	for i, wt := range candidates {
		if isFinished[i] {
			finished = append(finished, wt)
		}
	}
	return finished, failures
}

func (p *pruner) isFinished(ctx context.Context, wt Worktree) (bool, error) {
	if !wt.Managed || wt.Detached || wt.Missing || !p.hasOwnCommits(ctx, wt) {
		return false, nil
	}
	plan, err := p.plan(ctx, p.snap, wt)
	if _, isGit := errors.AsType[*GitError](err); isGit {
		return false, err
	}
	// A refusal only means that the worktree stays.
	return err == nil && len(plan.nested()) == 0, nil
}

// planAfresh decides again just before a remove, since the list may be minutes old
// by then.
func (p *pruner) planAfresh(ctx context.Context, wt Worktree) (removal, error) {
	head, err := p.inGitDir(wt.gitDir).Output(ctx, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
	if err != nil {
		return nil, err
	}
	isLocked := state.Exists(filepath.Join(wt.gitDir, "locked"))
	if isLocked || !slices.Equal(strings.Fields(head), []string{wt.Commit, headsPrefix + wt.Branch}) {
		return nil, fault.Errorf(ErrBusy, "%s has changed since it was listed", wt.Path)
	}
	snap := p.snap
	snap.jobs, err = p.readJobs()
	if err != nil {
		return nil, err
	}
	return p.plan(ctx, snap, wt)
}

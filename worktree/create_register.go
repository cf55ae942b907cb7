package worktree

import (
	"cmp"
	"context"
	"strings"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
)

// register makes the branch and an empty worktree. The caller holds the
// repository lock, so the slow checkout is left to [Repo.populate]. The branch may
// still be in the making: see [pendingCreate.awaitBranch].
func (r *Repo) register(ctx context.Context, c *pendingCreate) error {
	if c.NewBranch {
		// Stored first, so that an undo after a crash knows to delete the branch.
		c.job.Commit = c.Commit
		if err := r.saveJob(&c.job); err != nil {
			return err
		}
	}
	if err := r.addWorktree(ctx, c); err != nil {
		return err
	}
	if err := r.furnishGitDir(ctx, c.config, c.Worktree, &c.Report); err != nil {
		return err
	}
	if len(c.opts.Sparse) > 0 {
		// This needs the lock too: the first sparse worktree changes the shared config.
		sparse := r.run.In(c.Path).Stdin(quotedLines(c.opts.Sparse))
		if err := runWithRetry(ctx, sparse, "sparse-checkout", "set", "--cone", "--stdin"); err != nil {
			return err
		}
	}
	if err := r.noteMainCheckout(ctx); err != nil {
		return err
	}
	c.Mount = r.ownMount(c.Path)
	return writeFirstRecord(c.Worktree)
}

// writeFirstRecord does not wait for the disk, which on a busy one takes as long as the
// rest of a create. A power cut that empties the record can as well empty the worktree's
// HEAD, which git does not sync either. And no agent starts on a damaged record's word.
func writeFirstRecord(wt Worktree) error {
	format := recordFormat
	format.Durable = false
	return format.Write(wt.recordPath(), wt.Record)
}

// addWorktree gives the worktree its git directory, and makes a new branch.
func (r *Repo) addWorktree(ctx context.Context, c *pendingCreate) error {
	if r.isPlainAdd(c) && r.placeGitDir(c) {
		if err := linkPlacedGitDir(c); err != nil {
			return err
		}
		// Made in the worktree's git directory, the branch also begins the reflog of its HEAD.
		c.branching.Go(func() error { return r.createBranch(ctx, r.inGitDir(c.gitDir), c) })
		if len(c.opts.Sparse) > 0 || c.upstream != (upstream{}) {
			return c.awaitBranch() // These change the shared config, which needs the lock.
		}
		return nil
	}

	if c.NewBranch {
		if err := r.createBranch(ctx, r.git(), c); err != nil {
			return err
		}
	}
	args := []string{"worktree", "add", "--quiet", "--no-checkout", "--", c.Path, c.Branch}
	if c.Branch == "" {
		args = []string{"worktree", "add", "--quiet", "--no-checkout", "--detach", "--", c.Path, c.Commit}
	}
	if err := runWithRetry(ctx, r.git(), args...); err != nil {
		return err
	}
	c.gitDir = layout.GitDirOf(c.Path)
	return nil
}

// awaitBranch returns once a new branch is there. Git makes it while a slot's files are
// renamed into place. Whatever else works in the worktree, or uses the job, waits here first.
func (c *pendingCreate) awaitBranch() error { return c.branching.Wait() }

// createBranch makes the new branch and, if it has an upstream, tracks that.
func (r *Repo) createBranch(ctx context.Context, run git.Runner, c *pendingCreate) error {
	message := "branch: Created from " + cmp.Or(c.Base, c.Commit)
	err := runWithRetry(ctx, run, "update-ref", "--create-reflog", "-m", message, headsPrefix+c.Branch, c.Commit, mustNotExist)
	if err != nil {
		// If the branch exists now, someone else made it, and an undo must keep it.
		c.job.Commit = ""
		if stderrContains(err, "exists; cannot create") {
			return nameClash(c.Branch, clashingBranch(err))
		}
		if stderrContains(err, "reference already exists") {
			return fault.Hint(fault.Errorf(ErrExists, "another program has just made the branch %s", c.Branch),
				"Create it again to use that branch, or choose another name.")
		}
		return err
	}
	r.trackUpstream(ctx, c.Branch, c.upstream, &c.Report)
	crash.Point("branch made")
	return nil
}

// clashingBranch picks the other branch's name out of git's message, which ends
// like ": 'refs/heads/a' exists; cannot create 'refs/heads/a/b'".
func clashingBranch(err error) string {
	_, rest, _ := strings.Cut(err.Error(), ": '"+headsPrefix)
	branch, _, _ := strings.Cut(rest, "' exists")
	return branch
}

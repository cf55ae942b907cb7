package worktree

import (
	"context"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/worktree/warning"
)

// This file holds what a create can demand of its branch.

// checkDemands refuses options that contradict each other.
func (o CreateOptions) checkDemands() error {
	switch {
	case o.MustBeNew && o.MustExist:
		return fault.Errorf(ErrInvalid, "a branch cannot be both new and existing")
	case o.MustExist && o.Base != "":
		return fault.Errorf(ErrInvalid, "an existing branch takes no base")
	case o.Detached && (o.MustBeNew || o.MustExist || o.Upstream != ""):
		return fault.Errorf(ErrInvalid, "a detached worktree has no branch that could be new, exist or have an upstream")
	case o.Detached && o.Base != "":
		return fault.Hint(fault.Errorf(ErrInvalid, "a detached worktree takes no base"), "Give the revision in place of the branch.")
	}
	return nil
}

// checkExistence holds the branch to MustBeNew and MustExist. A pull request and a
// remote's branch count as existing, since a create would start from them.
func (c *pendingCreate) checkExistence(known refs) error {
	onRemotes := known.onRemotes(c.Branch)
	isHere := known.local(c.Branch) != "" || known.isPull(c.Branch)
	switch {
	case c.opts.MustBeNew && isHere:
		return fault.Hint(fault.Errorf(ErrExists, "the branch %s exists already", c.Branch), "Choose another name.")
	case c.opts.MustBeNew && len(onRemotes) > 0:
		return fault.Hint(fault.Errorf(ErrExists, "the branch %s exists already, as %s", c.Branch, onRemotes[0].name), "Choose another name.")
	case c.opts.MustExist && !isHere && len(onRemotes) == 0:
		return fault.Hint(fault.Errorf(ErrNotFound, "there is no branch %s, here or on a remote", c.Branch), "Check its name, or fetch first.")
	}
	return nil
}

// ensureDetached goes by the folder, since there is no branch to find the worktree by.
func (r *Repo) ensureDetached(ctx context.Context, revision string, opts *CreateOptions) (Created, error) {
	if opts.Dir == "" {
		return Created{}, fault.Hint(fault.Errorf(ErrInvalid, "a detached worktree cannot be found again by its revision"), "Set Dir, or use Create.")
	}
	wt, err := r.Find(ctx, r.resolvePath(opts.Dir))
	if err == nil && wt.Detached {
		return r.reuseWorktree(ctx, wt, opts.Role)
	}
	return r.Create(ctx, revision, opts)
}

// fetchForRevision prepares a detached create, whose name is looked up as a base is.
func (r *Repo) fetchForRevision(ctx context.Context, c *pendingCreate) error {
	if c.Branch == "" || strings.ContainsRune(c.Branch, 0) {
		return fault.Errorf(ErrInvalid, "%q is not a revision", c.Branch)
	}
	c.opts.Base = c.Branch
	return r.fetchFor(ctx, c)
}

// dropBranchIfDetached forgets the name, once it has given the commit and the folder.
func (c *pendingCreate) dropBranchIfDetached() {
	if c.opts.Detached {
		c.Branch = ""
		c.Detached = true
	}
}

// upstream is a branch that another tracks. The zero value is none.
type upstream struct{ remote, branch string }

// thisRepository is git's name for the remote of a local upstream.
const thisRepository = "."

func (u upstream) String() string {
	if u.remote == thisRepository {
		return u.branch
	}
	return u.remote + "/" + u.branch
}

func (r *Repo) resolveUpstream(ctx context.Context, name string, known refs) (upstream, error) {
	if known.local(name) != "" {
		return upstream{remote: thisRepository, branch: name}, nil
	}
	remote, branch := known.config.splitRemoteBranch(name)
	if remote == "" {
		unknown := fault.Errorf(ErrNotFound, "the upstream %q is no local branch, and names no remote", name)
		return upstream{}, fault.Hint(unknown, "Write it as REMOTE/BRANCH, such as origin/main.")
	}
	return upstream{remote: remote, branch: branch}, r.checkBranchName(ctx, branch)
}

// trackUpstream sets the branch's upstream, if it is to have one. A failure is only a
// warning, since some agents' sandboxes keep the config locked while a command runs.
func (r *Repo) trackUpstream(ctx context.Context, branch string, tracked upstream, report *Report) {
	if tracked == (upstream{}) {
		return
	}
	section := "branch." + branch
	err := runWithRetry(ctx, r.git(), "config", "--replace-all", "--", section+".remote", tracked.remote)
	if err == nil {
		err = runWithRetry(ctx, r.git(), "config", "--replace-all", "--", section+".merge", headsPrefix+tracked.branch)
	}
	if err != nil {
		command := shell.Join("git", "branch", "--set-upstream-to", tracked.String(), branch)
		report.warnf(warning.GitConfig, "the upstream of %s was not set; run `%s` later: %v", branch, command, err)
	}
}

package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/shell"
)

// CreateOptions configure [Repo.Create].
type CreateOptions struct {
	// Base is the revision that a new branch starts from. Empty means
	// [Config.Base], else the default branch.
	Base string
	// Dir is where the checkout goes. Empty means [Config.Path].
	Dir string
	// Role and Owner are stored in the worktree's [Record].
	Role, Owner string
	// Fetch updates the remote's branches first.
	Fetch bool
	// Sparse limits the checkout to these folders and the top-level files.
	Sparse []string
	// TrustCode consents to hooks, submodules and included files for a pull
	// request, which is a stranger's code.
	TrustCode bool
}

// Created is a worktree that is ready to work in.
type Created struct {
	Worktree
	// BaseReason says why the worktree began where it did.
	BaseReason string `json:"baseReason,omitempty"`
	// NewBranch means that the branch did not exist before.
	NewBranch bool `json:"newBranch,omitempty"`
	// Pooled means that the files came from the pool.
	Pooled bool `json:"pooled,omitempty"`
	// Warm means that no warm step had to run for it, since the pool had their results.
	Warm bool `json:"warm"`
	// Existed means that [Repo.Ensure] found the worktree.
	Existed bool `json:"existed,omitempty"`
	Report
}

// pendingCreate is one create in progress. Each step fills in more of it.
type pendingCreate struct {
	Created
	opts   CreateOptions
	config gitConfig
	// mainDir is the main checkout as it was before the create. In a bare layout
	// the new worktree may take its place.
	mainDir string
	// upstream is the remote whose branch of the same name is tracked.
	upstream string
	job      job
	warmth   warmth
}

// Create makes a worktree for a new branch, a local one, one that is only on a
// remote, or a pull request ("pr:123", as branch pr-123). A branch that has a
// worktree gives a [CheckedOutError]. A failure leaves nothing behind.
func (r *Repo) Create(ctx context.Context, branch string, opts *CreateOptions) (_ Created, err error) {
	defer wrapFileError(&err)
	c := &pendingCreate{opts: *cmp.Or(opts, &CreateOptions{})}
	c.Branch = branch
	c.Record = Record{Managed: true, Role: c.opts.Role, Owner: c.opts.Owner}
	r.recoverJobs(ctx)
	if err := r.reserveCreate(ctx, c); err != nil {
		return Created{}, err
	}
	if err := r.buildWorktree(ctx, c); err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("the worktree for %s was not made: %w", c.Branch, err)
		}
		return Created{}, fault.Join(err, r.settleJob(ctx, &c.job))
	}
	if err := r.finishJob(&c.job); err != nil {
		return Created{}, err
	}
	r.keepReserve()
	if c.Pooled || r.opts.Pool > 0 {
		r.deferMaintenance(ctx, &c.Report)
	}
	return c.Created, nil
}

// Ensure is [Repo.Create] that returns the branch's worktree if it has one,
// and replaces one whose directory is gone. An existing worktree is given
// [CreateOptions.Role], if that is set.
func (r *Repo) Ensure(ctx context.Context, branch string, opts *CreateOptions) (Created, error) {
	opts = cmp.Or(opts, &CreateOptions{})
	for {
		wt, err := r.Find(ctx, branch)
		if err == nil && wt.Branch == branch {
			return r.reuseWorktree(ctx, wt, opts.Role)
		}
		if err != nil && wt.Branch == branch && !wt.Missing {
			return Created{}, err // It is there, but git cannot work in it.
		}
		created, err := r.Create(ctx, branch, opts)
		checkedOut, ok := errors.AsType[*CheckedOutError](err)
		if !ok {
			return created, err
		}
		// There is a worktree that Find did not return. Either another process
		// has just made it, or it has another name (pr-123 for pr:123), or its
		// directory is gone.
		branch = checkedOut.Branch
		if checkedOut.Missing {
			if _, err := r.Remove(ctx, checkedOut.Path, nil); err != nil {
				return Created{}, err
			}
		}
	}
}

// reuseWorktree returns an existing worktree as the result of Ensure. If its
// role changes, the Prepare step runs again to set it up for the new one.
func (r *Repo) reuseWorktree(ctx context.Context, wt Worktree, role string) (Created, error) {
	if role == "" || role == wt.Role {
		return Created{Worktree: wt, Existed: true, Warm: true}, nil
	}
	wt, err := r.UpdateRecord(ctx, wt.Path, func(record *Record) { record.Role = role })
	if err != nil {
		return Created{}, err
	}
	reused := Created{Worktree: wt, Existed: true, Warm: true}
	reused.Notes = append(reused.Notes, "the worktree's role is now "+role)
	err = r.opts.Steps.Prepare.run(ctx, wt, wt.Path, &reused.Report)
	return reused, err
}

// reserveCreate plans the create and claims its branch, path and port. If
// another job has the branch, it waits for that job and plans again.
func (r *Repo) reserveCreate(ctx context.Context, c *pendingCreate) error {
	for {
		if err := r.planCreate(ctx, c); err != nil {
			return err
		}
		rival, err := r.tryReserve(ctx, c)
		if rival == nil {
			return err
		}
		if err := r.awaitJob(ctx, *rival); err != nil {
			return err
		}
		// Forget the parts of the old plan that the next would not overwrite.
		c.Report = Report{}
		c.upstream = ""
	}
}

// tryReserve chooses a path and a port and begins the create's job, which
// reserves them. If another job has the branch, it returns that job instead.
func (r *Repo) tryReserve(ctx context.Context, c *pendingCreate) (rival *job, err error) {
	unlock, err := r.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	snap, err := r.readSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	for _, j := range snap.jobs {
		if j.Branch == c.Branch {
			return &j, nil
		}
	}
	if err := snap.checkBranchFree(c.Branch); err != nil {
		return nil, err
	}
	r.followMovedWorktrees(ctx, snap.all...)
	if c.Path, err = r.choosePath(snap, c.Branch, c.opts.Dir); err != nil {
		return nil, err
	}
	if c.Port, err = r.freePort(snap, 0); err != nil {
		return nil, err
	}
	c.job = job{
		Kind:   jobCreate,
		Path:   c.Path,
		Branch: c.Branch,
		Port:   c.Port,
		Parent: highestMissingDir(filepath.Dir(c.Path)),
	}
	return nil, r.beginJob(ctx, &c.job)
}

// buildWorktree makes the reserved worktree, with the host's steps around it.
// If it fails, the caller settles the job, which undoes whatever was made.
func (r *Repo) buildWorktree(ctx context.Context, c *pendingCreate) error {
	c.mainDir = r.mainDir()
	if err := r.opts.Steps.PreCreate.run(ctx, c.Worktree, c.mainDir, &c.Report); err != nil {
		return err
	}
	if err := r.withLock(ctx, func() error { return r.register(ctx, c) }); err != nil {
		return err
	}
	crash.Point("registered")
	if err := r.populate(ctx, c); err != nil {
		return err
	}
	if err := r.opts.Steps.Prepare.run(ctx, c.Worktree, c.Path, &c.Report); err != nil {
		return err
	}
	crash.Point("prepared")
	r.opts.Steps.PostCreate.runAndWarn(ctx, c.Worktree, c.Path, &c.Report)
	// A step that was interrupted has left the worktree half ready.
	return ctx.Err()
}

// register makes the branch and an empty worktree. The caller holds the
// repository lock, so the slow checkout is left to [Repo.populate].
func (r *Repo) register(ctx context.Context, c *pendingCreate) error {
	if c.NewBranch {
		// Stored first, so that an undo after a crash knows to delete the branch.
		c.job.Commit = c.Commit
		if err := r.saveJob(&c.job); err != nil {
			return err
		}
		if err := r.createBranch(ctx, c); err != nil {
			return err
		}
		crash.Point("branch made")
	}
	args := []string{"worktree", "add", "--quiet", "--no-checkout", "--", c.Path, c.Branch}
	if c.Branch == "" {
		args = []string{"worktree", "add", "--quiet", "--no-checkout", "--detach", "--", c.Path, c.Commit}
	}
	if err := runWithRetry(ctx, r.git(), args...); err != nil {
		return err
	}
	c.gitDir = layout.GitDirOf(c.Path)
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
	return recordFormat.Write(c.recordPath(), c.Record)
}

// createBranch makes the new branch and, if it has an upstream, tracks that.
func (r *Repo) createBranch(ctx context.Context, c *pendingCreate) error {
	message := "branch: Created from " + cmp.Or(c.Base, c.Commit)
	err := runWithRetry(ctx, r.git(), "update-ref", "--create-reflog", "-m", message, headsPrefix+c.Branch, c.Commit, mustNotExist)
	if err != nil {
		// If the branch exists now, someone else made it, and an undo must keep it.
		c.job.Commit = ""
		if stderrContains(err, "exists; cannot create") {
			return nameClash(c.Branch, clashingBranch(err))
		}
		return err
	}
	if c.upstream != "" {
		r.trackUpstream(ctx, c)
	}
	return nil
}

// trackUpstream sets the new branch's upstream. A failure is only a warning, since
// some agents' sandboxes keep the config locked for as long as a command runs.
func (r *Repo) trackUpstream(ctx context.Context, c *pendingCreate) {
	section := "branch." + c.Branch
	err := runWithRetry(ctx, r.git(), "config", "--", section+".remote", c.upstream)
	if err == nil {
		err = runWithRetry(ctx, r.git(), "config", "--", section+".merge", headsPrefix+c.Branch)
	}
	if err != nil {
		command := shell.Join("git", "branch", "--set-upstream-to", c.upstream+"/"+c.Branch, c.Branch)
		c.warnf("%s tracks nothing yet; run `%s` later: %v", c.Branch, command, err)
	}
}

// clashingBranch picks the other branch's name out of git's message, which ends
// like ": 'refs/heads/a' exists; cannot create 'refs/heads/a/b'".
func clashingBranch(err error) string {
	_, rest, _ := strings.Cut(err.Error(), ": '"+headsPrefix)
	branch, _, _ := strings.Cut(rest, "' exists")
	return branch
}

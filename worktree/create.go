package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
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

	// MustBeNew refuses a branch that exists, here or on a remote as last fetched, with
	// [ErrExists]. MustExist refuses one that does not, with [ErrNotFound].
	MustBeNew, MustExist bool
	// Upstream is the branch to track: a remote's, such as "origin/fix", which need
	// not exist yet, or a local one. Empty means a remote's branch of the same
	// name, if the branch is made from that.
	Upstream string
	// Detached checks out a commit with no branch. The name may then be any revision,
	// or a branch that has a worktree already. Find the result by its path.
	// [Repo.Ensure] therefore needs Dir with it.
	Detached bool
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
	mainDir  string
	upstream upstream
	// isScratch marks a merge's checkout, which nobody else gets to see.
	isScratch bool
	job       job
	warmth    warmth
	included  *includedFiles
	// branching is the run of git that makes a new branch, if the create goes on beside it.
	branching errgroup.Group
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
		_ = c.awaitBranch() // It must not appear after the undo.
		if ctx.Err() != nil {
			err = fmt.Errorf("the worktree for %s was not made: %w", cmp.Or(c.Branch, branch), err)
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
// [CreateOptions.Role], if that is set, and is otherwise left as it is.
func (r *Repo) Ensure(ctx context.Context, branch string, opts *CreateOptions) (Created, error) {
	opts = cmp.Or(opts, &CreateOptions{})
	if opts.Detached {
		return r.ensureDetached(ctx, branch, opts)
	}
	if opts.MustBeNew {
		return r.Create(ctx, branch, opts) // No existing worktree could serve.
	}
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
		if err := r.checkRequestAndFetch(ctx, c); err != nil {
			return err
		}
		rival, err := r.planAndReserve(ctx, c)
		if rival == nil {
			c.dropBranchIfDetached()
			return err
		}
		if err := r.awaitJob(ctx, *rival); err != nil {
			return err
		}
		// Forget the parts of the old plan that the next would not overwrite.
		c.Report = Report{}
		c.upstream = upstream{}
	}
}

// planAndReserve does the two side by side, since each waits for git and neither
// needs what the other finds. If the plan fails, nothing stays reserved.
func (r *Repo) planAndReserve(ctx context.Context, c *pendingCreate) (rival *job, err error) {
	var planErr error
	var planning sync.WaitGroup
	planning.Go(func() { planErr = r.planCreate(ctx, c) })
	rival, err = r.tryReserve(ctx, c)
	planning.Wait()
	if planErr == nil {
		return rival, err
	}
	if rival == nil && err == nil {
		return nil, fault.Join(planErr, r.finishJob(&c.job))
	}
	return nil, planErr
}

// tryReserve chooses a path and a port and begins the create's job, which
// reserves them. If another job has the branch, or a rival one, it returns that job instead.
func (r *Repo) tryReserve(ctx context.Context, c *pendingCreate) (rival *job, err error) {
	unlock, err := r.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	snap, err := r.readSnapshotForCreate(ctx, c.Branch)
	if err != nil {
		return nil, err
	}
	branch := c.Branch
	folder := c.Branch
	if c.opts.Detached {
		// Any number can have one commit, and none may take a branch's folder.
		branch = ""
		folder = layout.Slug(folder) + "-" + state.NewID()
	} else {
		for _, j := range snap.jobs {
			if areRivals(j.Branch, branch) {
				return &j, nil
			}
		}
		if err := snap.checkBranchFree(branch); err != nil {
			return nil, err
		}
	}
	r.followMovedWorktrees(ctx, snap.all...)
	if c.Path, err = r.choosePath(snap, folder, c.opts.Dir); err != nil {
		return nil, err
	}
	if c.Port, err = r.freePort(snap, 0); err != nil {
		return nil, err
	}
	c.job = job{
		Kind:     jobCreate,
		Path:     c.Path,
		Branch:   branch,
		Detached: c.opts.Detached,
		Port:     c.Port,
		Parent:   highestMissingDir(filepath.Dir(c.Path)),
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
	if !c.NewBranch {
		// This comes last, because an undo does not put an existing branch's config back.
		r.trackUpstream(ctx, c.Branch, c.upstream, &c.Report)
	}
	r.opts.Steps.PostCreate.runAndWarn(ctx, c.Worktree, c.Path, &c.Report)
	// A step that was interrupted has left the worktree half ready.
	return ctx.Err()
}

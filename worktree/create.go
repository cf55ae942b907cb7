package worktree

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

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
	// Existed means that [Repo.Ensure] found the worktree.
	Existed bool `json:"existed,omitempty"`
	Report
}

// pendingCreate is one create in progress.
type pendingCreate struct {
	Created
	opts   CreateOptions
	config gitConfig
	// parent is the main checkout from before the create, which may make a new one.
	parent string
	// upstream is the remote whose branch of the same name is tracked.
	upstream string
	job      job
}

// Create makes a worktree for a new branch, a local one, one that is only on a
// remote, or a pull request ("pr:123", as branch pr-123). A branch that has a
// worktree gives a [CheckedOutError]. A failure leaves nothing behind.
func (r *Repo) Create(ctx context.Context, branch string, opts *CreateOptions) (_ Created, err error) {
	defer wrapFileError(&err)
	c := &pendingCreate{opts: *cmp.Or(opts, &CreateOptions{})}
	c.Branch, c.Record = branch, Record{Managed: true, Role: c.opts.Role, Owner: c.opts.Owner}
	r.recoverJobs(ctx)
	if err := r.reserveCreate(ctx, c); err != nil {
		return Created{}, err
	}
	if err := r.buildWorktree(ctx, c); err != nil {
		return Created{}, fault.Join(err, r.settleJob(ctx, &c.job))
	}
	if err := r.finishJob(&c.job); err != nil {
		return Created{}, err
	}
	if c.Pooled || r.opts.Pool > 0 {
		r.deferMaintenance(ctx, &c.Report)
	}
	return c.Created, nil
}

// Ensure is [Repo.Create] that returns the branch's worktree if it has one,
// and replaces one whose directory is gone. An existing worktree is given
// [CreateOptions.Role], if that is set.
func (r *Repo) Ensure(ctx context.Context, branch string, opts *CreateOptions) (Created, error) {
	for {
		wt, err := r.Find(ctx, branch)
		if err == nil && wt.Branch == branch {
			return r.reuseWorktree(ctx, wt, cmp.Or(opts, &CreateOptions{}).Role)
		}
		created, err := r.Create(ctx, branch, opts)
		taken, ok := errors.AsType[*CheckedOutError](err)
		if !ok {
			return created, err
		}
		if branch = taken.Branch; taken.Missing {
			if _, err := r.Remove(ctx, taken.Path, nil); err != nil {
				return Created{}, err
			}
		}
	}
}

func (r *Repo) reuseWorktree(ctx context.Context, wt Worktree, role string) (c Created, err error) {
	c = Created{Worktree: wt, Existed: true}
	if role == "" || role == wt.Role {
		return c, nil
	}
	if c.Worktree, err = r.UpdateRecord(ctx, wt.Path, func(record *Record) { record.Role = role }); err != nil {
		return Created{}, err
	}
	c.Notes = append(c.Notes, "the worktree's role is now "+role)
	err = r.opts.Steps.Prepare.run(ctx, c.Worktree, c.Path, &c.Report)
	return c, err
}

// reserveCreate plans the create and claims its branch, path and port. It waits for
// any other job on the branch, after which the plan may be out of date.
func (r *Repo) reserveCreate(ctx context.Context, c *pendingCreate) error {
	for {
		if err := r.planCreate(ctx, c); err != nil {
			return err
		}
		var rival *job
		err := r.withLock(ctx, func() error {
			snap, err := r.readSnapshot(ctx)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(snap.jobs, func(j job) bool { return j.Branch == c.Branch }); i >= 0 {
				rival = &snap.jobs[i]
				return nil
			}
			if err := snap.checkBranchFree(c.Branch); err != nil {
				return err
			}
			if c.Path, err = r.choosePath(snap, c.Branch, c.opts.Dir); err != nil {
				return err
			}
			if c.Port, err = r.freePort(snap, 0); err != nil {
				return err
			}
			c.job = job{Kind: jobCreate, Path: c.Path, Branch: c.Branch, Port: c.Port, Parent: highestMissingDir(filepath.Dir(c.Path))}
			return r.beginJob(ctx, &c.job)
		})
		if rival == nil {
			return err
		}
		if err := r.awaitJob(ctx, *rival); err != nil {
			return err
		}
		c.Report, c.upstream = Report{}, ""
	}
}

func (snap snapshot) checkBranchFree(branch string) error {
	for _, wt := range snap.all {
		if wt.Branch == branch {
			return &CheckedOutError{Branch: branch, Path: wt.Path, Missing: wt.Missing}
		}
	}
	return nil
}

func (r *Repo) buildWorktree(ctx context.Context, c *pendingCreate) error {
	c.parent = r.mainDir()
	if err := r.opts.Steps.PreCreate.run(ctx, c.Worktree, c.parent, &c.Report); err != nil {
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
	return nil
}

// register makes the branch and an empty worktree. The slow checkout comes
// after the lock is released.
func (r *Repo) register(ctx context.Context, c *pendingCreate) error {
	if c.NewBranch {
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
	if err := retry(ctx, func() error { return r.git().Run(ctx, args...) }); err != nil {
		return err
	}
	c.gitDir = layout.GitDirOf(c.Path)
	if len(c.opts.Sparse) > 0 {
		// The first sparse worktree changes the shared config.
		sparse := r.run.In(c.Path).Stdin(quotedLines(c.opts.Sparse))
		if err := retry(ctx, func() error { return sparse.Run(ctx, "sparse-checkout", "set", "--cone", "--stdin") }); err != nil {
			return err
		}
	}
	return state.Write(c.recordPath(), c.Record)
}

func (r *Repo) createBranch(ctx context.Context, c *pendingCreate) error {
	err := retry(ctx, func() error {
		return r.git().Run(ctx, "update-ref", "--create-reflog", "-m", "branch: Created from "+cmp.Or(c.Base, c.Commit), headsPrefix+c.Branch, c.Commit, "")
	})
	if err != nil {
		c.job.Commit = "" // if the branch exists now, it is not ours to delete
		if stderrContains(err, "exists; cannot create") {
			_, other, _ := strings.Cut(err.Error(), ": '"+headsPrefix)
			other, _, _ = strings.Cut(other, "' exists")
			return nameClash(c.Branch, other)
		}
		return err
	}
	if c.upstream == "" {
		return nil
	}
	return retry(ctx, func() error {
		return errors.Join(
			r.git().Run(ctx, "config", "branch."+c.Branch+".remote", c.upstream),
			r.git().Run(ctx, "config", "branch."+c.Branch+".merge", headsPrefix+c.Branch))
	})
}

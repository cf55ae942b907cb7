package worktree

import (
	"context"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// populate fills a registered worktree: first the tracked files, and then, if
// the code is trusted, submodules, included files, the warm steps and git's
// post-checkout hook.
func (r *Repo) populate(ctx context.Context, c *pendingCreate) error {
	c.included = r.includedFrom(c.mainDir)
	if err := r.checkOutFiles(ctx, c); err != nil {
		return err
	}
	if err := c.awaitBranch(); err != nil {
		return err
	}
	for _, folder := range c.opts.Sparse {
		if !state.Exists(filepath.Join(c.Path, folder)) {
			c.warnf(warning.FilesMissing, "the sparse folder %s does not exist on this branch", folder)
		}
	}
	// From here on someone could work in it, unless it is a merge's scratch checkout.
	c.job.Usable = !c.isScratch
	if err := r.saveJob(&c.job); err != nil {
		return err
	}
	crash.Point("checked out")

	if c.Untrusted {
		c.Warn(warning.Warning{
			Code: warning.UntrustedCode,
			Text: "this is a stranger's code, so it got no hooks, submodules, included files or MCP config",
			Hint: "once you have read it, remove the worktree and create it again with --trust-code",
		})
		return nil
	}
	if !r.opts.SkipSubmodules {
		r.initSubmodules(ctx, c.Path, c.gitDir, layout.GitDirOf(c.mainDir), &c.Report)
	}
	if err := r.inheritProjectFiles(ctx, c); err != nil {
		return err
	}
	if err := r.copyWarmthAndIncluded(ctx, c); err != nil {
		return err
	}
	included := slices.Clone(c.Copied)
	if err := r.warmUp(ctx, c, included); err != nil {
		return err
	}
	// These come after the warm steps, which may install what git's hooks need.
	if err := r.copyGitHooks(ctx, c); err != nil {
		return err
	}
	return r.runPostCheckout(ctx, c)
}

// copyWarmthAndIncluded copies the template's results, unless a slot brought its own,
// and then the included files around those.
func (r *Repo) copyWarmthAndIncluded(ctx context.Context, c *pendingCreate) (err error) {
	if r.mayUseWarmPool(c) && len(c.warmth.Results) == 0 {
		c.warmth, err = r.copyFromTemplate(ctx, r.fitterFor(c.config, c.Commit, c.included), c.Worktree, "")
		if err != nil {
			return err
		}
	}
	alias := func() (string, error) { return r.ensureAlias(c) }
	return c.included.copyTo(ctx, c.Path, addedBy(c.warmth.Results), alias, &c.Report)
}

func (c *pendingCreate) isSparse() bool {
	return state.Exists(filepath.Join(c.gitDir, "info", "sparse-checkout"))
}

// mayUseWarmPool is false for a sparse checkout, where the steps see other files.
func (r *Repo) mayUseWarmPool(c *pendingCreate) bool {
	return len(r.aheadOfTime()) > 0 && !c.Untrusted && !c.isSparse()
}

// checkOutFiles takes the tracked files from the pool or, if no slot fits, has
// git write them.
func (r *Repo) checkOutFiles(ctx context.Context, c *pendingCreate) (err error) {
	// A merge's scratch checkout takes a slot only if that will be replaced.
	if r.mayUseWarmPool(c) && (!c.isScratch || r.opts.Pool > 0) {
		c.Pooled, err = r.claimWarmSlot(ctx, c)
		if err != nil || c.Pooled {
			return err
		}
	}
	c.Pooled, err = r.claimSlot(ctx, c)
	if err != nil || c.Pooled {
		return err
	}
	if err := c.awaitBranch(); err != nil {
		return err
	}
	progress(ctx, "checking out files")
	if err := r.checkLFS(ctx, c.config, c.Commit, &c.Report); err != nil {
		return err
	}
	run := r.checkoutRunner(c.config, r.inWorktree(c.Path, c.gitDir))
	return run.Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD")
}

// A checkout uses one worker for each CPU, within these bounds.
const (
	minCheckoutWorkers = 2
	maxCheckoutWorkers = 8
)

// checkoutRunner sets run up to write many files: in parallel, unless the user
// has chosen a number of workers, and with LFS files as [Config.LFS] says.
func (r *Repo) checkoutRunner(config gitConfig, run git.Runner) git.Runner {
	if config.get("checkout.workers") == "" {
		workers := min(max(runtime.NumCPU(), minCheckoutWorkers), maxCheckoutWorkers)
		run = run.Config("checkout.workers=" + strconv.Itoa(workers))
	}
	if r.opts.LFS == lfsPointers {
		run = run.Env("GIT_LFS_SKIP_SMUDGE=1")
	}
	return run
}

// checkLFS refuses a commit that needs git-lfs where that is missing. It
// searches the commit for LFS files only if the machine's setup leaves a doubt.
func (r *Repo) checkLFS(ctx context.Context, config gitConfig, commit string, report *Report) error {
	filterConfigured := config.get("filter.lfs.process") != "" || config.get("filter.lfs.smudge") != ""
	_, lookErr := environ.Env(r.opts.Env).LookPath("git-lfs", "")
	onPath := lookErr == nil
	if filterConfigured && onPath {
		return nil
	}
	if !filterConfigured && r.opts.LFS == lfsPointers {
		return nil // With no filter git writes pointers, which is what was asked for.
	}

	usesLFS, err := r.git().Test(ctx, "grep", "-q", "-E", "^[^#].*filter=lfs", commit, "--", attributeFiles)
	if err != nil || !usesLFS {
		return err
	}
	// Git may find git-lfs in its own folder although it is not on PATH.
	if err := r.git().Run(ctx, "lfs", "version"); err != nil {
		return ErrLFSMissing
	}
	if !filterConfigured {
		report.warnf(warning.FilesMissing, "LFS files are pointers, because `git lfs install` has not been run")
	}
	return nil
}

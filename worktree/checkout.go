package worktree

import (
	"cmp"
	"context"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// populate fills a registered worktree.
func (r *Repo) populate(ctx context.Context, c *pendingCreate) (err error) {
	if c.Pooled, err = r.claimSlot(ctx, c); err != nil {
		return err
	}
	if !c.Pooled {
		progress(ctx, "checking out files")
		if err := r.checkLFS(ctx, c.config, c.Commit, &c.Report); err != nil {
			return err
		}
		if err := r.checkoutRunner(c.config, r.run.In(c.Path)).Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"); err != nil {
			return err
		}
	}
	for _, folder := range c.opts.Sparse {
		if !state.Exists(filepath.Join(c.Path, folder)) {
			c.warnf("the sparse folder %s does not exist on this branch", folder)
		}
	}
	c.job.Usable = c.Branch != ""
	if err := r.saveJob(&c.job); err != nil {
		return err
	}
	crash.Point("checked out")
	if c.Untrusted {
		c.warnf("this is a stranger's code, so it got no hooks, submodules, included files or MCP config; " +
			"once you have read it, remove the worktree and create it again with --trust-code")
		return nil
	}
	if !r.opts.SkipSubmodules {
		r.initSubmodules(ctx, c.Path, c.gitDir, layout.GitDirOf(c.parent), &c.Report)
	}
	if err := r.inheritProjectFiles(ctx, c); err != nil {
		return err
	}
	if err := r.copyIncluded(ctx, c.parent, c.Path, &c.Report); err != nil {
		return err
	}
	return r.runPostCheckout(ctx, c)
}

// checkoutRunner sets run up to write many files.
func (r *Repo) checkoutRunner(config gitConfig, run git.Runner) git.Runner {
	if config["checkout.workers"] == "" {
		run = run.Config("checkout.workers=" + strconv.Itoa(min(max(runtime.NumCPU(), 2), 8)))
	}
	if r.opts.LFS == lfsPointers {
		run = run.Env("GIT_LFS_SKIP_SMUDGE=1")
	}
	return run
}

// checkLFS refuses a commit that needs git-lfs where that is missing.
func (r *Repo) checkLFS(ctx context.Context, config gitConfig, commit string, report *Report) error {
	configured := cmp.Or(config["filter.lfs.process"], config["filter.lfs.smudge"]) != ""
	_, notOnPath := environ.Env(r.opts.Env).LookPath("git-lfs", "")
	if configured && notOnPath == nil || !configured && r.opts.LFS == lfsPointers {
		return nil
	}
	used, err := r.git().Test(ctx, "grep", "-q", "-E", "^[^#].*filter=lfs", commit, "--", ":(glob)**/.gitattributes")
	switch {
	case err != nil || !used:
		return err
	case r.git().Run(ctx, "lfs", "version") != nil:
		return ErrLFSMissing
	case !configured:
		report.warnf("LFS files are pointers, because `git lfs install` has not been run")
	}
	return nil
}

// runPostCheckout runs git's own hook, which --no-checkout skips. A relative
// hooks path is the main checkout's, as it is for `git worktree add`.
func (r *Repo) runPostCheckout(ctx context.Context, c *pendingCreate) error {
	dir := filepath.Join(r.commonDir(), "hooks")
	if custom := c.config["core.hookspath"]; strings.HasPrefix(custom, "~/") {
		dir = filepath.Join(environ.Env(r.opts.Env).Home(), custom[2:])
	} else if custom != "" {
		dir = layout.From(r.mainDir(), custom)
	}
	if !state.Exists(filepath.Join(dir, "post-checkout")) && len(c.config.valuesByName("hook", "command")) == 0 {
		return nil
	}
	return r.run.In(c.Path).Config("core.hooksPath="+dir).Run(ctx,
		"hook", "run", "--ignore-missing", "post-checkout", "--", strings.Repeat("0", len(c.Commit)), c.Commit, "1")
}

func checkSparse(folders []string) error {
	for _, folder := range folders {
		if !filepath.IsLocal(folder) {
			return fault.Errorf(ErrInvalid, "the sparse folder %q must be a relative path inside the repository", folder)
		}
	}
	return nil
}

// quotedLines writes paths in the C style that git reads from standard input.
func quotedLines(paths []string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var lines strings.Builder
	for _, path := range paths {
		lines.WriteString(`"` + escape.Replace(filepath.Clean(path)) + "\"\n")
	}
	return lines.String()
}

// nulTerminated is the input of git's -z options.
func nulTerminated(items []string) string { return strings.Join(items, "\x00") + "\x00" }

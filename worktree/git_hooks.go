package worktree

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// gitHooksDir returns the folder of git's hooks. A relative core.hooksPath is
// taken from the main checkout, as it is for `git worktree add`.
func (r *Repo) gitHooksDir(config gitConfig, mainDir string) string {
	custom := config.get("core.hookspath")
	if custom == "" {
		return filepath.Join(r.commonDir(), "hooks")
	}
	if rest, ok := strings.CutPrefix(custom, "~/"); ok {
		return filepath.Join(environ.Env(r.opts.Env).Home(), rest)
	}
	return layout.From(mainDir, custom)
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// copyGitHooks deals with a core.hooksPath inside the checkout that git ignores, as
// husky's is. A new worktree lacks that folder, and git would run no hook there.
func (r *Repo) copyGitHooks(ctx context.Context, c *pendingCreate) error {
	dir := c.config.get("core.hookspath")
	isRelative := dir != "" && !filepath.IsAbs(dir) && !strings.HasPrefix(dir, "~")
	if !isRelative || !state.Exists(filepath.Join(c.mainDir, dir)) || state.Exists(filepath.Join(c.Path, dir)) {
		return nil
	}
	dir = filepath.Clean(dir)
	if filepath.IsLocal(dir) && !layout.ThroughSymlink(c.Path, dir) && r.ignoresItself(ctx, c, dir) {
		c.Copied = append(c.Copied, dir+"/")
		return copyTree(ctx, c.mainDir, c.Path, dir, &c.Report)
	}
	c.warnf(warning.GitConfig, "core.hooksPath is %s, which this worktree lacks, so git runs no hooks here", dir)
	return nil
}

// ignoresItself reports whether git will ignore a folder's copy in the worktree,
// by the branch's rules or by a .gitignore in that folder.
func (r *Repo) ignoresItself(ctx context.Context, c *pendingCreate, dir string) bool {
	if slices.Contains(strings.Fields(layout.ReadLine(filepath.Join(c.mainDir, dir, ".gitignore"))), "*") {
		return true
	}
	ignored, _ := r.inWorktree(c.Path, c.gitDir).Ignored(ctx, []string{dir + "/"})
	return len(ignored) > 0
}

// runPostCheckout runs git's own hook, which --no-checkout skips. As with git, a
// failure is reported and the worktree stays.
//
// It does not go through `git hook run`. In a linked worktree that sets GIT_DIR, and
// the hook's own git commands would then work on this repository wherever they ran.
func (r *Repo) runPostCheckout(ctx context.Context, c *pendingCreate) error {
	commands := r.configuredHooks(ctx, c.config, "post-checkout")
	file := filepath.Join(r.gitHooksDir(c.config, c.mainDir), "post-checkout")
	if isExecutable(file) {
		commands = append(commands, shell.Quote(file))
	}
	if len(commands) == 0 {
		return nil
	}
	execPath, err := r.git().Line(ctx, "--exec-path")
	if err != nil {
		return err
	}
	env := environ.Env(r.opts.Env).WithoutRepo()
	env = env.With("GIT_EXEC_PATH="+execPath, "PATH="+execPath+":"+env.Get("PATH"), "GIT_PREFIX=", "PWD="+c.Path)

	// These are the arguments that `git worktree add` gives it.
	const isBranchCheckout = "1"
	noPreviousHead := strings.Repeat("0", len(c.Commit))
	for _, command := range commands {
		var output bytes.Buffer
		cmd := proc.Command(ctx, c.Path, env, "/bin/sh", "-c", command+` "$@"`, "post-checkout", noPreviousHead, c.Commit, isBranchCheckout)
		cmd.Stdout = &output
		cmd.Stderr = &output
		err := proc.RunGroup(ctx, cmd)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			c.warnf(warning.HookFailed, "git's post-checkout hook failed (%v): %.2000s", err, bytes.TrimSpace(output.Bytes()))
		}
	}
	return nil
}

// configuredHooks returns the commands that git's config gives an event.
func (r *Repo) configuredHooks(ctx context.Context, config gitConfig, event string) (commands []string) {
	if !config.definesHooks() {
		return nil
	}
	// This fails for an event with no hooks, and in a git that knows of none in its
	// config. A hook that is turned off has a word before its name.
	names, _ := r.git().Records(ctx, "hook", "list", "-z", event)
	for _, name := range names {
		command := config.get("hook." + name + ".command")
		if command != "" {
			commands = append(commands, command)
		}
	}
	return commands
}

// noteSkippedGitHooks names the hooks with which `git merge` could have refused.
// A merge here is made without a checkout, and runs none of them.
func (r *Repo) noteSkippedGitHooks(m *pendingMerge) {
	madeCommit := m.Commit != m.source.Commit
	dir := r.gitHooksDir(m.config, r.mainDir())
	for _, hook := range []string{"pre-merge-commit", "commit-msg"} {
		if madeCommit && isExecutable(filepath.Join(dir, hook)) {
			m.Notes = append(m.Notes, "git's own "+hook+" hook does not run for this merge; a pre_merge hook can hold such a check")
		}
	}
}

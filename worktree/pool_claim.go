package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/state"
)

// claimSlot fills a registered worktree from the pool, if a slot fits.
func (r *Repo) claimSlot(ctx context.Context, c *creation) (claimed bool, err error) {
	if c.Branch == "" || state.Exists(filepath.Join(c.gitDir, "info", "sparse-checkout")) {
		return false, nil
	}
	for _, id := range state.Names(r.statePath("pool", "ready"), "") {
		dir := r.statePath("pool", "ready", id)
		s, err := state.Read[slot](filepath.Join(dir, "slot.json"))
		if err != nil || s.Conversion != r.conversion(c.config) || !r.sameAttributes(ctx, s.Commit, c.Commit) {
			continue
		}
		// Of several processes, one wins this rename. From then on the slot
		// goes wherever the worktree's git directory goes.
		mine := filepath.Join(c.gitDir, "slot")
		if os.Rename(dir, mine) != nil {
			continue
		}
		crash.Point("slot claimed")
		claimed, err := r.moveIn(ctx, c, mine, s)
		return claimed, errors.Join(err, removeTree(mine))
	}
	return false, nil
}

func (r *Repo) moveIn(ctx context.Context, c *creation, dir string, s slot) (claimed bool, err error) {
	tree, dotGit := filepath.Join(dir, "tree"), filepath.Join(c.Path, ".git")
	if os.Rename(dotGit, filepath.Join(tree, ".git")) != nil {
		return false, nil //nolint:nilerr // another filesystem: check out from cold
	}
	// Unlike os.Rename, the system call replaces an empty directory.
	if syscall.Rename(tree, c.Path) != nil {
		return false, os.Rename(filepath.Join(tree, ".git"), dotGit)
	}
	crash.Point("slot moved in")
	if err := os.Rename(filepath.Join(dir, "index"), filepath.Join(c.gitDir, "index")); err != nil || s.Commit == c.Commit {
		return true, err
	}
	return true, r.catchUp(ctx, r.checkout(c.config, r.run.In(c.Path)), s.Commit, c.Commit)
}

// catchUp changes only the files that differ. If the slot's files no longer
// match its index, as after a copy of the repository, it rewrites them.
func (r *Repo) catchUp(ctx context.Context, run git.Runner, from, to string) error {
	if run.Run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", from, to) == nil {
		return nil
	}
	return run.Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", to)
}

// sameAttributes reports whether files that two commits share are also
// checked out alike.
func (r *Repo) sameAttributes(ctx context.Context, a, b string) bool {
	return a == b || r.git().Run(ctx, "diff-tree", "-r", "--quiet", a, b, "--", ":(glob)**/.gitattributes") == nil
}

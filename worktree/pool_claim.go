package worktree

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/state"
)

// claimSlot fills a registered worktree from the pool, if a slot fits.
func (r *Repo) claimSlot(ctx context.Context, c *pendingCreate) (claimed bool, err error) {
	if c.Branch == "" || state.Exists(filepath.Join(c.gitDir, "info", "sparse-checkout")) {
		return false, nil
	}
	for _, id := range state.Names(r.statePath("pool", "ready"), "") {
		dir := r.statePath("pool", "ready", id)
		s, err := state.Read[slot](filepath.Join(dir, "slot.json"))
		if err != nil || s.Conversion != r.checkoutFingerprint(c.config) {
			continue
		}
		// Other attributes would change how the files that stay are checked out.
		behind, err := r.diffSlot(ctx, s.Commit, c.Commit)
		if err != nil || slices.ContainsFunc(behind.files, func(file string) bool { return path.Base(file) == ".gitattributes" }) {
			continue
		}
		// Of several processes, one wins this rename. From then on the slot
		// goes wherever the worktree's git directory goes.
		mine := filepath.Join(c.gitDir, "slot")
		if os.Rename(dir, mine) != nil {
			continue
		}
		crash.Point("slot claimed")
		claimed, err := r.moveSlotIn(ctx, c, mine, behind)
		return claimed, errors.Join(err, removeTree(mine))
	}
	return false, nil
}

func (r *Repo) moveSlotIn(ctx context.Context, c *pendingCreate, dir string, behind lag) (claimed bool, err error) {
	tree, dotGit := filepath.Join(dir, "tree"), filepath.Join(c.Path, ".git")
	if os.Rename(dotGit, filepath.Join(tree, ".git")) != nil {
		return false, nil //nolint:nilerr // another filesystem: check out from cold
	}
	// Unlike os.Rename, the system call replaces an empty directory.
	if syscall.Rename(tree, c.Path) != nil {
		return false, os.Rename(filepath.Join(tree, ".git"), dotGit)
	}
	crash.Point("slot moved in")
	if err := os.Rename(filepath.Join(dir, "index"), filepath.Join(c.gitDir, "index")); err != nil || len(behind.files) == 0 {
		return true, err
	}
	return true, r.updateSlotFiles(ctx, c, behind)
}

// lag is how a slot differs from the commit that is wanted.
type lag struct {
	from  string
	files []string
	// plain means that no submodule changes, and no file becomes a folder or
	// the reverse.
	plain bool
}

func (r *Repo) diffSlot(ctx context.Context, from, to string) (lag, error) {
	l := lag{from: from, plain: true}
	if from == to {
		return l, nil
	}
	changes, err := changesBetween(ctx, r.withoutIndex(), from, to, "--ignore-submodules=none")
	changed := map[string]bool{}
	for _, c := range changes {
		l.files, changed[c.file] = append(l.files, c.file), true
		l.plain = l.plain && !isSubmodule(c.before) && !isSubmodule(c.after)
	}
	for _, file := range l.files {
		for dir := path.Dir(file); dir != "." && l.plain; dir = path.Dir(dir) {
			l.plain = !changed[dir]
		}
	}
	return l, err
}

// updateSlotFiles changes only the files that differ. If the slot's files no longer
// match its index, as after a copy of the repository, it rewrites them.
func (r *Repo) updateSlotFiles(ctx context.Context, c *pendingCreate, behind lag) error {
	const fewFiles = 100
	run := r.checkoutRunner(c.config, r.run.In(c.Path))
	// For a few files restore takes half the time of read-tree, which walks every
	// tree. It would run post-checkout, which must see only the finished worktree.
	if behind.plain && len(behind.files) <= fewFiles && len(c.config.valuesByName("hook", "command")) == 0 &&
		run.Config("core.hooksPath="+os.DevNull).Env("GIT_LITERAL_PATHSPECS=1").Stdin(nulTerminated(behind.files)).Run(ctx,
			"restore", "--staged", "--worktree", "--no-recurse-submodules", "--source="+c.Commit, "--pathspec-from-file=-", "--pathspec-file-nul") == nil {
		return nil
	}
	if run.Run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", behind.from, c.Commit) == nil {
		return nil
	}
	return run.Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", c.Commit)
}

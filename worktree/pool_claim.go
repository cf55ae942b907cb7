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
	// A merge's scratch checkout is not worth a slot. A sparse checkout does not
	// want all of a slot's files.
	if c.isScratch || c.isSparse() {
		return false, nil
	}
	for _, id := range state.Names(r.statePath("pool", "ready"), "") {
		dir := r.statePath("pool", "ready", id)
		s, err := slotFormat.Read(filepath.Join(dir, "slot.json"))
		if err != nil || s.Fingerprint != r.checkoutFingerprint(c.config) {
			continue
		}
		diff, err := r.diffSlot(ctx, s.Commit, c.Commit)
		if err != nil || diff.changesAttributes() {
			continue
		}
		// Of several processes, only one wins this rename. The slot is then inside
		// the worktree's git directory, so undoing the create deletes it too.
		claimedDir := filepath.Join(c.gitDir, "slot")
		if err := os.Rename(dir, claimedDir); err != nil {
			continue
		}
		crash.Point("slot claimed")
		claimed, err := r.moveSlotIn(ctx, c, claimedDir, diff)
		return claimed, errors.Join(err, removeTree(claimedDir))
	}
	return false, nil
}

// moveSlotIn puts a claimed slot's files and index in place of the empty
// worktree. If they cannot be renamed there it reports false, and the caller
// checks the files out in the ordinary way.
func (r *Repo) moveSlotIn(ctx context.Context, c *pendingCreate, slotDir string, diff slotDiff) (claimed bool, err error) {
	moved, err := moveTreeIn(c, filepath.Join(slotDir, "tree"), filepath.Join(slotDir, "index"))
	if err != nil || !moved || len(diff.files) == 0 {
		return moved, err
	}
	return true, r.updateSlotFiles(ctx, c, diff)
}

func moveTreeIn(c *pendingCreate, tree, index string) (moved bool, err error) {
	// The worktree holds only its .git file. That moves into the slot, which
	// leaves an empty directory for the slot to replace.
	worktreeDotGit := filepath.Join(c.Path, ".git")
	slotDotGit := filepath.Join(tree, ".git")
	if err := os.Rename(worktreeDotGit, slotDotGit); err != nil {
		return false, nil //nolint:nilerr // The worktree is on another filesystem.
	}
	// Unlike os.Rename, the system call replaces an empty directory.
	if err := syscall.Rename(tree, c.Path); err != nil {
		return false, os.Rename(slotDotGit, worktreeDotGit)
	}
	crash.Point("slot moved in")
	return true, os.Rename(index, filepath.Join(c.gitDir, "index"))
}

// slotDiff is how a slot differs from the commit that is wanted.
type slotDiff struct {
	slotCommit string
	files      []string
	// onlyFiles means that no submodule changes, and that no file becomes a
	// folder or the reverse.
	onlyFiles        bool
	changesSubmodule bool
}

// changesAttributes reports whether a .gitattributes file differs. That could
// change how the other files are checked out, so the slot is of no use.
func (d slotDiff) changesAttributes() bool {
	return slices.ContainsFunc(d.files, func(file string) bool { return path.Base(file) == ".gitattributes" })
}

// diffSlot compares a slot's commit with the one that is wanted.
func (r *Repo) diffSlot(ctx context.Context, slotCommit, wanted string) (slotDiff, error) {
	diff := slotDiff{slotCommit: slotCommit, onlyFiles: true}
	if slotCommit == wanted {
		return diff, nil
	}
	changes, err := changesBetween(ctx, r.withoutIndex(), slotCommit, wanted, "--ignore-submodules=none")
	if err != nil {
		return slotDiff{}, err
	}
	for _, c := range changes {
		diff.files = append(diff.files, c.file)
		if isSubmodule(c.before) || isSubmodule(c.after) {
			diff.onlyFiles = false
			diff.changesSubmodule = true
		}
	}
	if swapsFileAndFolder(diff.files) {
		diff.onlyFiles = false
	}
	return diff, nil
}

// swapsFileAndFolder reports whether one of the changed files is also a folder
// above another of them.
func swapsFileAndFolder(files []string) bool {
	changed := map[string]bool{}
	for _, file := range files {
		changed[file] = true
	}
	for _, file := range files {
		for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
			if changed[dir] {
				return true
			}
		}
	}
	return false
}

// maxRestoreFiles is the most files that a slot is updated by with `git
// restore`. For a few files that takes half the time of read-tree, which walks
// every tree.
const maxRestoreFiles = 100

// updateSlotFiles brings a slot that has moved in to the wanted commit. It tries
// three ways, the fastest first.
func (r *Repo) updateSlotFiles(ctx context.Context, c *pendingCreate, diff slotDiff) error {
	if err := c.awaitBranch(); err != nil {
		return err
	}
	run := r.checkoutRunner(c.config, r.inWorktree(c.Path, c.gitDir))
	// `git restore` runs post-checkout, which must see only the finished worktree.
	// The hooks folder can be switched off, but hooks in the config cannot.
	if diff.onlyFiles && len(diff.files) <= maxRestoreFiles && !c.config.definesHooks() {
		restore := run.Config("core.hooksPath=" + os.DevNull).Env("GIT_LITERAL_PATHSPECS=1").Stdin(nulTerminated(diff.files))
		err := restore.Run(ctx, "restore", "--staged", "--worktree", "--no-recurse-submodules",
			"--source="+c.Commit, "--pathspec-from-file=-", "--pathspec-file-nul")
		if err == nil {
			return nil
		}
	}
	err := run.Run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", diff.slotCommit, c.Commit)
	if err == nil {
		return nil
	}
	// The slot's files no longer match its index, as after a copy of the
	// repository, so they are written again.
	return run.Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", c.Commit)
}

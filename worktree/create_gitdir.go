package worktree

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/state"
)

// In the plain case, all that `git worktree add --no-checkout` does is write four
// one-line files, which gitrepository-layout(5) describes. Its two processes would be a
// fifth of a create from the pool, so that case is done here. Any other is left to git.

// settingsThatShapeAWorktree begin the config keys with which git writes other files,
// or writes them otherwise. The extensions include reftable, a config for each
// worktree and relative paths, and whatever a later git adds.
var settingsThatShapeAWorktree = []string{
	"extensions.", "worktree.", "hook.",
	"core.sparsecheckout", "core.sharedrepository", "core.prefersymlinkrefs", "core.fsync",
}

// isPlainAdd reports whether git would write just what [Repo.placeGitDir] does. The
// branch must be new, since git checks once more that an old one is not checked out.
func (r *Repo) isPlainAdd(c *pendingCreate) bool {
	for key := range c.config {
		begins := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
		if slices.ContainsFunc(settingsThatShapeAWorktree, begins) {
			return false
		}
	}
	hasRefHook := state.Exists(filepath.Join(r.gitHooksDir(c.config, c.mainDir), "reference-transaction"))
	// Git changes a folder's name that could not be part of a ref's.
	return c.NewBranch && !hasRefHook && isPlainName(filepath.Base(c.Path))
}

// stagedGitDir is where a create writes its worktree's git directory.
func (r *Repo) stagedGitDir(j *job) string { return r.jobPath(j.id, ".gitdir") }

// placeGitDir makes the worktree's folder and registers it, on a branch that is yet to
// be made. If it cannot, as when the name is taken, the work is left to git.
//
// The git directory appears in one rename, so no git command ever reads half of it.
func (r *Repo) placeGitDir(c *pendingCreate) (placed bool) {
	staged := r.stagedGitDir(&c.job)
	gitDir := filepath.Join(r.commonDir(), "worktrees", filepath.Base(c.Path))
	err := errors.Join(
		os.MkdirAll(filepath.Dir(c.Path), 0o777),
		os.Mkdir(c.Path, 0o777), // One that is there may hold files by now, and git would look.
		os.MkdirAll(filepath.Dir(gitDir), 0o777),
		os.Mkdir(staged, 0o777),
		// As in git, this keeps `git worktree prune` away until the .git file is there.
		writeGitFile(filepath.Join(staged, "locked"), "initializing"),
		writeGitFile(filepath.Join(staged, "gitdir"), filepath.Join(c.Path, ".git")),
		writeGitFile(filepath.Join(staged, "commondir"), "../.."),
		writeGitFile(filepath.Join(staged, "HEAD"), "ref: "+headsPrefix+c.Branch),
	)
	crash.Point("git directory staged")
	if err != nil || renameToNew(staged, gitDir) != nil {
		_ = os.RemoveAll(staged) // Git will meet the same fault, if it is one, and report it.
		return false
	}
	c.gitDir = gitDir
	crash.Point("git directory placed")
	return true
}

// linkPlacedGitDir completes what [Repo.placeGitDir] began.
func linkPlacedGitDir(c *pendingCreate) error {
	if err := writeGitFile(filepath.Join(c.Path, ".git"), "gitdir: "+c.gitDir); err != nil {
		return err
	}
	crash.Point("git directory linked")
	return os.Remove(filepath.Join(c.gitDir, "locked"))
}

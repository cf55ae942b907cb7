package worktree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// furnishGitDir gives a new worktree's git directory what git leaves out, and
// without which it would not work.
func (r *Repo) furnishGitDir(ctx context.Context, config gitConfig, wt Worktree, report *Report) error {
	if err := r.shareKeys(wt.gitDir); err != nil {
		return err
	}
	return r.overrideSharedCore(ctx, config, wt, report)
}

// keysFolder is where git-crypt keeps its keys. It looks in the worktree's private
// git directory, which starts with none.
const keysFolder = "git-crypt"

// shareKeys links a private git directory to the repository's git-crypt keys, if it
// has any. It is a link, so that `git-crypt lock` leaves no copy behind.
func (r *Repo) shareKeys(gitDir string) error {
	link := filepath.Join(gitDir, keysFolder)
	info, err := os.Lstat(link)
	if err == nil && info.IsDir() {
		return nil // This worktree was unlocked by itself.
	}
	keys := filepath.Join(r.commonDir(), keysFolder)
	if !state.Exists(keys) && r.location.Load().Bare {
		keys = filepath.Join(layout.GitDirOf(r.mainDir()), keysFolder)
	}
	if !filepath.IsAbs(keys) || !state.Exists(keys) || keys == link {
		return nil
	}
	target, err := filepath.Rel(gitDir, keys)
	if err != nil {
		return err
	}
	_ = os.Remove(link) // The git directory may have moved since the link was made.
	return os.Symlink(target, link)
}

// overrideSharedCore keeps a worktree from taking the main checkout's core.worktree
// or core.bare for its own. With extensions.worktreeConfig on, git applies those to
// every worktree unless they have been moved out of the shared config.
func (r *Repo) overrideSharedCore(ctx context.Context, config gitConfig, wt Worktree, report *Report) error {
	if !config.isTrue("extensions.worktreeconfig") {
		return nil
	}
	sharedFile := filepath.Join(r.commonDir(), "config")
	shared, err := readConfig(ctx, r.outsideRepo(), "--file", sharedFile)
	if err != nil {
		return err
	}
	if shared.isTrue("core.bare") {
		if err := r.setOwnConfig(ctx, wt.gitDir, "core.bare", "false"); err != nil {
			return err
		}
	}
	if shared.get("core.worktree") == "" {
		return nil
	}
	report.Notes = append(report.Notes, fmt.Sprintf("%s sets core.worktree for every worktree, so this one has a value of its own; change that if you move it by hand", sharedFile))
	return r.setOwnConfig(ctx, wt.gitDir, "core.worktree", wt.Path)
}

func ownConfigFile(gitDir string) string { return filepath.Join(gitDir, "config.worktree") }

func (r *Repo) setOwnConfig(ctx context.Context, gitDir, key, value string) error {
	return r.outsideRepo().Run(ctx, "config", "--file", ownConfigFile(gitDir), "--", key, value)
}

// updateOwnCoreWorktree keeps a worktree's own core.worktree, if it has one, right
// after a move.
func (r *Repo) updateOwnCoreWorktree(ctx context.Context, top, gitDir string) error {
	if !state.Exists(ownConfigFile(gitDir)) {
		return nil
	}
	own, err := readConfig(ctx, r.outsideRepo(), "--file", ownConfigFile(gitDir))
	if err != nil || own.get("core.worktree") == "" {
		return err
	}
	return r.setOwnConfig(ctx, gitDir, "core.worktree", top)
}

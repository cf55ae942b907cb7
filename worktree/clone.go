package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// unfinishedClone is a folder that is in a clone's directory until the clone is
// complete. It holds a digest of the URL, and git's own scratch checkout.
const unfinishedClone = ".coppice-clone"

// Clone clones url into the bare layout at dir, with a worktree for the default
// branch. An empty dir means the repository's name. A failure leaves nothing
// behind, and after a kill the same call carries on.
func Clone(ctx context.Context, url, dir string, opts *Options) (_ BareLayout, err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &Options{})
	dir = layout.Real(cmp.Or(dir, repoNameFromURL(url)))
	run, err := git.New(environ.Or(opts.Env), cmp.Or(opts.Logger, slog.Default()))
	if err != nil {
		return BareLayout{}, err
	}
	highestMade := highestMissingDir(dir)
	unlock, err := claimCloneDir(ctx, url, dir)
	if err != nil {
		return BareLayout{}, err
	}
	defer unlock()

	bare := filepath.Join(dir, ".bare")
	marker := filepath.Join(dir, unfinishedClone)
	// Once there is a .git, someone may have worked there, so that is never undone.
	if !state.Exists(filepath.Join(dir, ".git")) {
		defer func() {
			if err != nil {
				err = fault.Join(err, removeTree(bare), removeTree(marker), os.RemoveAll(filepath.Join(dir, ".git")))
				removeEmptyDirs(dir, highestMade)
			}
		}()
		if err := cloneBare(ctx, run, url, dir, bare); err != nil {
			return BareLayout{}, err
		}
	}

	repo, err := Open(ctx, dir, opts)
	if err != nil {
		return BareLayout{}, err
	}
	status, err := repo.Status(ctx)
	if err != nil {
		return BareLayout{}, err
	}
	main, err := repo.Ensure(ctx, status.MainBranch, nil)
	if err != nil {
		return BareLayout{}, err
	}
	lines := append([]string{"Cloned. The default branch is in " + main.Path + "."}, main.Warnings...)
	return BareLayout{BarePath: bare, MainWorktreePath: main.Path, Message: strings.Join(lines, "\n")}, removeTree(marker)
}

// claimCloneDir locks dir and marks it as an unfinished clone of url. It must be
// empty, or be that already.
func claimCloneDir(ctx context.Context, url, dir string) (unlock func(), err error) {
	taken := fault.Errorf(ErrExists, "%s is taken", dir)
	// The URL itself may hold a password.
	marker := filepath.Join(dir, unfinishedClone, fmt.Sprintf("%.8x", sha256.Sum256([]byte(url))))
	isFree := func() bool { return isMissingOrEmpty(dir) || state.Exists(marker) }
	if !isFree() {
		return nil, taken
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	unlock, err = state.LockDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	if !isFree() { // Another clone has finished meanwhile.
		unlock()
		return nil, taken
	}
	if err := os.MkdirAll(marker, 0o700); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// repoNameFromURL returns "app" for https://host/org/app.git, host:app and
// /src/app/.git alike.
func repoNameFromURL(url string) string {
	url = strings.TrimRight(url, "/")
	url = strings.TrimSuffix(url, "/.git")
	url = strings.ReplaceAll(url, ":", "/")
	return strings.TrimSuffix(path.Base(url), ".git")
}

// cloneBare clones url into the git directory bare, and points dir at that.
// `git clone --bare` would set up no origin/* branches, so this makes an
// ordinary clone and turns it bare.
func cloneBare(ctx context.Context, run git.Runner, url, dir, bare string) error {
	scratch := filepath.Join(dir, unfinishedClone, "checkout")
	// A clone that was killed may have left part of either.
	if err := errors.Join(removeTree(scratch), removeTree(bare)); err != nil {
		return err
	}
	progress(ctx, "cloning")
	err := run.Run(ctx, "clone", "--quiet", "--no-checkout", "--origin=origin", "--separate-git-dir", bare, "--", url, scratch)
	if err != nil {
		return err
	}
	if err := run.In(scratch).Run(ctx, "config", "core.bare", "true"); err != nil {
		return err
	}
	return writeGitFile(filepath.Join(dir, ".git"), "gitdir: ./.bare")
}

// removeEmptyDirs removes dir and its parents up to and including highest. It
// stops at the first that is not empty.
func removeEmptyDirs(dir, highest string) {
	for layout.Within(dir, highest) {
		if err := os.Remove(dir); err != nil {
			return
		}
		dir = filepath.Dir(dir)
	}
}

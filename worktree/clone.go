package worktree

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
)

// Clone clones url into the bare layout at dir, with a worktree for the
// default branch. An empty dir means the repository's name. A failure leaves
// nothing behind.
func Clone(ctx context.Context, url, dir string, opts *Options) (_ BareLayout, err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &Options{})
	dir = layout.Real(cmp.Or(dir, repoNameFromURL(url)))
	if !isMissingOrEmpty(dir) {
		return BareLayout{}, fault.Errorf(ErrExists, "%s is taken", dir)
	}
	run, err := git.New(environ.Or(opts.Env), cmp.Or(opts.Logger, slog.Default()))
	if err != nil {
		return BareLayout{}, err
	}

	bare := filepath.Join(dir, ".bare")
	highestMade := highestMissingDir(dir)
	defer func() {
		if err != nil {
			err = fault.Join(err, removeTree(bare), os.RemoveAll(filepath.Join(dir, ".git")))
			removeEmptyDirs(dir, highestMade)
		}
	}()
	if err := cloneBare(ctx, run, url, dir, bare); err != nil {
		return BareLayout{}, err
	}

	repo, err := Open(ctx, dir, opts)
	if err != nil {
		return BareLayout{}, err
	}
	status, err := repo.Status(ctx)
	if err != nil {
		return BareLayout{}, err
	}
	main, err := repo.Create(ctx, status.MainBranch, nil)
	if err != nil {
		return BareLayout{}, err
	}
	lines := append([]string{"Cloned. The default branch is in " + main.Path + "."}, main.Warnings...)
	return BareLayout{BarePath: bare, MainWorktreePath: main.Path, Message: strings.Join(lines, "\n")}, nil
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
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	progress(ctx, "cloning")
	err := run.Run(ctx, "clone", "--quiet", "--no-checkout", "--origin=origin", "--separate-git-dir", bare, "--", url, dir)
	if err != nil {
		return err
	}
	return errors.Join(
		run.In(dir).Run(ctx, "config", "core.bare", "true"),
		writeGitFile(filepath.Join(dir, ".git"), "gitdir: ./.bare"))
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

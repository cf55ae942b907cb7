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
	name := path.Base(strings.ReplaceAll(strings.TrimSuffix(strings.TrimRight(url, "/"), "/.git"), ":", "/"))
	dir = layout.Real(cmp.Or(dir, strings.TrimSuffix(name, ".git")))
	if !(snapshot{}).isPathFree(dir) {
		return BareLayout{}, fault.Errorf(ErrExists, "%s is taken", dir)
	}
	run, err := git.New(environ.Or(opts.Env), cmp.Or(opts.Logger, slog.Default()))
	if err != nil {
		return BareLayout{}, err
	}
	bare, made := filepath.Join(dir, ".bare"), highestMissingDir(dir)
	defer func() {
		if err != nil {
			err = fault.Join(err, removeTree(bare), os.RemoveAll(filepath.Join(dir, ".git")))
			for at := dir; layout.Within(at, made) && os.Remove(at) == nil; {
				at = filepath.Dir(at)
			}
		}
	}()
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return BareLayout{}, err
	}
	// `clone --bare` would set up no origin/* branches, so this is an ordinary
	// clone that is turned bare.
	progress(ctx, "cloning")
	if err := run.Run(ctx, "clone", "--quiet", "--no-checkout", "--origin=origin", "--separate-git-dir", bare, "--", url, dir); err != nil {
		return BareLayout{}, err
	}
	if err := errors.Join(run.In(dir).Run(ctx, "config", "core.bare", "true"), writeGitFile(filepath.Join(dir, ".git"), "gitdir: ./.bare")); err != nil {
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
	message := strings.Join(append([]string{"Cloned. The default branch is in " + main.Path + "."}, main.Warnings...), "\n")
	return BareLayout{bare, main.Path, message}, nil
}

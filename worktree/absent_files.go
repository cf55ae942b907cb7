package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// stagingDir is where files are written before they are renamed into place. It
// is in the checkout, so that both are on one filesystem.
const stagingDir = ".coppice-staging"

// writeAbsentFiles writes, from the index, those of files that the checkout at top
// lacks. Each appears whole or not at all, and none replaces anything, so this can
// be cut short and repeated while someone works there.
func writeAbsentFiles(ctx context.Context, run git.Runner, top string, files []string) error {
	staging := filepath.Join(top, stagingDir)
	if err := removeTree(staging); err != nil {
		return err
	}
	absent, err := absentFromCheckout(ctx, run, files)
	if err != nil || len(absent) == 0 {
		return err
	}
	defer os.RemoveAll(staging)
	if err := run.Stdin(nulTerminated(absent)).Run(ctx, "checkout-index", "-z", "--stdin", "--prefix="+stagingDir+"/"); err != nil {
		return err
	}
	for _, file := range absent {
		target := filepath.Join(top, file)
		isInTheWay := state.Exists(target) || layout.ThroughSymlink(top, file)
		if isInTheWay {
			continue
		}
		err := os.MkdirAll(filepath.Dir(target), 0o777)
		if errors.Is(err, syscall.ENOTDIR) {
			continue // Someone has put a file where its folder was.
		}
		if err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(staging, file), target); err != nil {
			return err
		}
	}
	// This only spares the next status some work, and fails if any file is edited.
	_ = run.Run(ctx, "update-index", "-q", "--refresh")
	return nil
}

// absentFromCheckout returns those of files that the index has and the checkout
// lacks. Files outside a sparse checkout are not among them.
func absentFromCheckout(ctx context.Context, run git.Runner, files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	deleted, err := run.Records(ctx, "ls-files", "-z", "--deleted")
	wanted := slices.Sorted(slices.Values(files))
	return slices.DeleteFunc(slices.Compact(deleted), func(file string) bool {
		_, isWanted := slices.BinarySearch(wanted, file)
		return !isWanted
	}), err
}

package worktree

import (
	"context"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/placeholder"
)

// withoutPlaceholders drops from the untracked entries of `git status` the
// placeholder files of an agent's sandbox, and the folders that hold nothing else.
func withoutPlaceholders(ctx context.Context, run git.Runner, top string, untracked []string) ([]string, error) {
	if len(untracked) == 0 || !placeholder.AnyIn(top) {
		return untracked, nil
	}
	_, work, err := placeholder.Untracked(ctx, run, top)
	if err != nil {
		return nil, err
	}
	slices.Sort(work)
	return slices.DeleteFunc(untracked, func(entry string) bool {
		next, isWork := slices.BinarySearch(work, entry)
		holdsWork := strings.HasSuffix(entry, "/") && next < len(work) && strings.HasPrefix(work[next], entry)
		return !isWork && !holdsWork
	}), nil
}

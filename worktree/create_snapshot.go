package worktree

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/layout"
)

// A create must know which paths, ports and branches are taken, but not at which commit
// each worktree is. In the plain case that much stands in each one's HEAD file, and
// reading those takes a fraction of the time of `git worktree list`.

// readSnapshotForCreate is [Repo.readSnapshot] that may leave out commits and locks. It
// does so only if the branch is free, so that a refusal always rests on git's word.
func (r *Repo) readSnapshotForCreate(ctx context.Context, branch string) (snapshot, error) {
	loc := r.location.Load()
	gitDirs := loc.Linked()
	listed, plain := loc.listFromHeads(gitDirs)
	hasBranch := func(wt Worktree) bool { return wt.Branch == branch }
	if !plain || slices.ContainsFunc(listed, hasBranch) {
		return r.readSnapshot(ctx)
	}
	return r.completeSnapshot(ctx, listed, gitDirs, readRecords(gitDirs))
}

// listFromHeads lists the worktrees in git's order, if every HEAD is plain.
func (loc *location) listFromHeads(gitDirs map[string]string) (listed []Worktree, plain bool) {
	main, plain := loc.readHead(loc.Common)
	if !plain {
		return nil, false
	}
	if loc.Bare {
		main = Worktree{Bare: true}
	}
	listed = append(listed, main)
	for _, path := range slices.Sorted(maps.Keys(gitDirs)) {
		wt, plain := loc.readHead(gitDirs[path])
		if !plain {
			return nil, false
		}
		wt.Path = path
		listed = append(listed, wt)
	}
	return listed, true
}

// readHead returns a worktree's branch, or that it is detached. A HEAD is plain if it is
// an ordinary file that holds a commit, or names a branch that is not another's alias.
func (loc *location) readHead(gitDir string) (wt Worktree, plain bool) {
	head := filepath.Join(gitDir, "HEAD")
	if layout.IsSymlink(head) {
		return Worktree{}, false
	}
	text := layout.ReadLine(head)
	branch, onBranch := strings.CutPrefix(text, "ref: "+headsPrefix)
	if !onBranch {
		return Worktree{Detached: true}, objectName().MatchString(text)
	}
	// With a reftable HEAD names ".invalid", and git ignores space around a name.
	if strings.HasPrefix(branch, ".") || branch != strings.TrimSpace(branch) {
		return Worktree{}, false
	}
	// An alias is never packed, so it has a file of its own.
	ref := filepath.Join(loc.Common, headsPrefix, branch)
	isAlias := layout.IsSymlink(ref) || strings.HasPrefix(layout.ReadLine(ref), "ref:")
	return Worktree{Branch: branch}, !isAlias
}

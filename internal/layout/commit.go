package layout

import (
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/state"
)

// WrittenByCommits lists the parts of the git directory that a commit, a merge or a
// fetch in the checkout writes to.
func (l Layout) WrittenByCommits() []string {
	return append([]string{l.GitDir}, existing(l.Common, "objects", "refs", "logs", "reftable", "lfs", "rr-cache")...)
}

// ShutToAgents lists what decides which code git and Coppice run outside a sandbox,
// and what belongs to another checkout. It has only paths that last: where one has
// gone, Claude Code puts an empty file, which breaks a ref or a worktree.
func (l Layout) ShutToAgents() []string {
	shared := existing(l.Common, "hooks", "config", "config.worktree", "info", "modules", "coppice")
	if l.GitDir == l.Common {
		// The index and HEAD are this checkout's own.
		return append(shared, existing(l.Common, "worktrees")...)
	}
	return slices.Concat(
		shared,
		existing(l.Common, "index", "HEAD"),
		existing(l.GitDir, "coppice", "commondir", "gitdir", "config.worktree"),
		existing(l.Top, ".git"),
	)
}

// existing returns the real paths of those of names that dir has.
func existing(dir string, names ...string) (paths []string) {
	for _, name := range names {
		path := Real(filepath.Join(dir, name))
		if state.Exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

package worktree

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/layout"
)

// followSubmodules moves the submodules of the target's checkout along with the
// merge. Left behind, they would show as changes and block the next one.
func (r *Repo) followSubmodules(ctx context.Context, m *pendingMerge, changes []change) {
	for _, c := range changes {
		if !isSubmodule(c.after) {
			continue
		}
		dir := filepath.Join(m.checkout, c.file)
		gitDir := layout.GitDirOf(dir)
		if gitDir == "" {
			continue
		}
		run, commit := r.inWorktree(dir, gitDir), strings.Fields(c.after)[1]
		if theirs := filepath.Join(m.source.Path, c.file); m.source.Path != "" && layout.GitDirOf(theirs) != "" {
			_ = run.Run(ctx, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--", theirs, commit) // it may be here already
		}
		if run.Run(ctx, "checkout", "--quiet", "--detach", "--no-overwrite-ignore", commit, "--") != nil {
			m.warnf("the submodule %s is behind: run `git submodule update` in %s", c.file, m.checkout)
		}
	}
}

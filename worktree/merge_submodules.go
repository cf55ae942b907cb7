package worktree

import (
	"context"
	"path/filepath"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/worktree/warning"
)

// followSubmodules moves the submodules of the target's checkout along with the
// merge. Left behind, they would show as changes and block the next one.
func (r *Repo) followSubmodules(ctx context.Context, m *pendingMerge, changes []change) {
	for _, c := range changes {
		if !isSubmodule(c.after) {
			continue
		}
		dir := filepath.Join(m.targetDir, c.file)
		gitDir := layout.GitDirOf(dir)
		if gitDir == "" {
			continue // It is not checked out here.
		}
		run := r.inWorktree(dir, gitDir)
		commit := entryObject(c.after)
		// The commit may exist only in the branch's own copy of the submodule. If
		// the fetch fails it may still be here already, so the checkout decides.
		sourceDir := filepath.Join(m.source.Path, c.file)
		if m.source.Path != "" && layout.GitDirOf(sourceDir) != "" {
			_ = run.Run(ctx, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--", sourceDir, commit)
		}
		if err := run.Run(ctx, "checkout", "--quiet", "--detach", "--no-overwrite-ignore", commit, "--"); err != nil {
			m.warnf(warning.Behind, "the submodule %s is behind: run `git submodule update` in %s", c.file, m.targetDir)
		}
	}
}

package worktree

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/layout"
)

// followSubmodules moves the submodules of the target's checkout along with the
// merge. Left behind, they would show as changes and block the next one.
func (r *Repo) followSubmodules(ctx context.Context, m *merging, result string) {
	if m.checkout == "" {
		return
	}
	changes, _ := r.changes(ctx, m.Commit, result) // the merge has landed either way
	for _, c := range changes {
		dir := filepath.Join(m.checkout, c.file)
		gitDir := layout.GitDirOf(dir)
		if !strings.HasPrefix(c.after, "160000") || gitDir == "" {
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

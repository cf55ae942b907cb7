package worktree

import (
	"context"
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// attributeFiles is the pathspec of every .gitattributes.
const attributeFiles = ":(glob)**/.gitattributes"

// chooseMerger sets m.merger. Git takes merge=union, -merge and the like from the
// checkout that it runs in, and `git merge` would run in the target's. So this is
// the target's checkout, or else one with the same attributes.
func (r *Repo) chooseMerger(ctx context.Context, m *pendingMerge) (cleanUp func(), err error) {
	for _, dir := range []string{m.targetDir, r.location.Load().Main()} {
		if dir == "" || layout.GitDirOf(dir) == "" {
			continue
		}
		m.merger = r.inWorktree(dir, layout.GitDirOf(dir))
		// A checkout that git cannot read is simply no candidate.
		same, _ := m.merger.Test(ctx, "diff-tree", "-r", "--quiet", "HEAD", m.Commit, "--", attributeFiles)
		if same {
			return func() {}, nil
		}
	}

	// This stands in for a checkout, and holds nothing but the attributes.
	scratch, err := os.MkdirTemp("", "coppice-attributes-")
	if err != nil {
		return nil, err
	}
	cleanUp = func() { _ = os.RemoveAll(scratch) }
	m.merger = r.inWorktree(scratch, r.commonDir()).Env("GIT_INDEX_FILE=" + filepath.Join(scratch, ".index")).Config(plainIndex...)
	if err := checkOutAttributes(ctx, m.merger, m.Commit); err != nil {
		cleanUp()
		return nil, err
	}
	return cleanUp, nil
}

func checkOutAttributes(ctx context.Context, run git.Runner, commit string) error {
	if err := run.Run(ctx, "read-tree", commit); err != nil {
		return err
	}
	files, err := run.Output(ctx, "ls-files", "-z", "--", attributeFiles)
	if err != nil || files == "" {
		return err
	}
	return run.Stdin(files).Run(ctx, "checkout-index", "-z", "--stdin")
}

// inMainCheckout returns a runner that sees the project's .gitattributes, also in
// a bare layout.
func (r *Repo) inMainCheckout() git.Runner {
	loc := r.location.Load()
	main := loc.Main()
	if !loc.Bare || main == "" || !state.Exists(main) {
		return r.git()
	}
	return r.run.In(main)
}

package worktree

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/placeholder"
)

// DiffOptions configure [Repo.Diff].
type DiffOptions struct {
	// Base is the revision to compare with, as in [UpdateOptions]. What it has gained
	// since the two parted is left out.
	Base string
	// Commit is the work to show. Empty means the worktree's files as they are, with
	// those that are not yet committed or added.
	Commit string
	// Stat gives a line for each file in place of the patch.
	Stat bool
}

// Diff writes a worktree's changes as a patch. It touches neither the files nor the
// index. With a Base and a Commit, it needs no worktree, and name may be empty.
func (r *Repo) Diff(ctx context.Context, w io.Writer, name string, opts *DiffOptions) (err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &DiffOptions{})
	var wt Worktree
	if opts.Base == "" || opts.Commit == "" {
		wt, err = r.Find(ctx, name)
		if err != nil {
			return err
		}
	}
	from, err := r.baseFor(ctx, wt, opts.Base)
	if err != nil {
		return err
	}
	tip, err := r.mustBeCommit(ctx, cmp.Or(opts.Commit, wt.Commit))
	if err != nil {
		return err
	}
	work := tip
	tips := []string{tip}
	if opts.Commit == "" {
		work, err = r.treeOfFiles(ctx, wt)
		if err != nil {
			return err
		}
		// In a paused merge, the files hold the other side's work too.
		merging, _ := commitOf(ctx, r.inGitDir(wt.gitDir), "MERGE_HEAD")
		tips = append(tips, cmp.Or(merging, tip))
	}
	fork, err := r.git().Line(ctx, append([]string{"merge-base", from.commit}, tips...)...)
	if err != nil {
		return err
	}
	format := "--patch"
	if opts.Stat {
		format = "--stat"
	}
	// Being plumbing, diff-tree heeds none of the user's settings for colours or tools.
	return r.withoutIndex().Config("core.quotePath=false").Stream(ctx, w, "diff-tree", "-r", "--find-renames", format, fork, work)
}

// treeOfFiles stores a worktree's files as a tree, by way of a copy of its index.
func (r *Repo) treeOfFiles(ctx context.Context, wt Worktree) (string, error) {
	scratch, err := os.MkdirTemp("", "coppice-index-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	index := filepath.Join(scratch, "index")
	if err := copyIndex(filepath.Join(wt.gitDir, "index"), index); err != nil {
		return "", err
	}
	run := r.inWorktree(wt.Path, wt.gitDir).Env("GIT_INDEX_FILE=" + index).Config("core.splitIndex=false")
	// A nested repository with no commit, or a file that goes meanwhile, must not cost the rest.
	if err := stageAll(ctx, run, wt.Path, "--ignore-errors"); err != nil && git.ExitCode(err) != exitNo {
		return "", err
	}
	return run.Line(ctx, "write-tree")
}

// copyIndex keeps the file's time, by which git knows which entries it cannot trust.
func copyIndex(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if err := os.WriteFile(target, data, 0o600); err != nil {
		return err
	}
	return os.Chtimes(target, info.ModTime(), info.ModTime())
}

// stageAll stages every change, but not the placeholder files of an agent's sandbox.
func stageAll(ctx context.Context, run git.Runner, top string, flags ...string) error {
	placeholders, _, err := placeholder.Untracked(ctx, run, top)
	if err != nil {
		return err
	}
	pathspecs := []string{"."}
	for _, file := range placeholders {
		pathspecs = append(pathspecs, ":(exclude,literal)"+strings.TrimSuffix(file, "/"))
	}
	args := append([]string{"add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"}, flags...)
	return runWithRetry(ctx, run.Stdin(nulTerminated(pathspecs)), args...)
}

package worktree

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
)

// ownRefs is what a worktree's private git directory holds on to, besides HEAD.
type ownRefs struct {
	tips []string
	// paused names the operation that is unfinished there, or is "".
	paused string
}

// pauseMarkers show that an operation is unfinished. Each is a file, or else a ref
// that only git can look up. The order matters, because a rebase can leave the
// later ones too.
var pauseMarkers = []struct{ name, operation string }{
	{name: "rebase-merge", operation: "rebase"},
	{name: "rebase-apply", operation: "rebase"},
	{name: "MERGE_HEAD", operation: "merge"},
	{name: "CHERRY_PICK_HEAD", operation: "cherry-pick"},
	{name: "REVERT_HEAD", operation: "revert"},
	{name: "sequencer", operation: "cherry-pick"},
}

var (
	// operationRefs name commits of an unfinished operation, and may be in a reftable.
	operationRefs = []string{"CHERRY_PICK_HEAD", "REVERT_HEAD", "MERGE_AUTOSTASH"}
	// operationFiles do too, and are plain files in every kind of repository.
	operationFiles = []string{
		"MERGE_HEAD", "rebase-merge/orig-head", "rebase-merge/autostash", "rebase-apply/orig-head", "rebase-apply/autostash",
	}
	// privateRefFolders are the refs that each worktree has to itself.
	privateRefFolders = []string{"refs/bisect", "refs/rewritten", "refs/worktree"}
)

// inGitDir returns a runner for a worktree's refs and index, which works whether or
// not its files are there.
func (r *Repo) inGitDir(gitDir string) git.Runner { return r.inWorktree(gitDir, gitDir) }

func (r *Repo) readOwnRefs(ctx context.Context, wt Worktree) (own ownRefs, err error) {
	run := r.inGitDir(wt.gitDir)
	private, err := run.Output(ctx, append([]string{"for-each-ref", "--format=%(objectname)"}, privateRefFolders...)...)
	if err != nil {
		return own, err
	}
	own.tips = strings.Fields(private)

	// Git answers each line with an object's name, or with "NAME missing".
	answers, err := run.Stdin(strings.Join(operationRefs, "\n")+"\n").Output(ctx, "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return own, err
	}
	exists := map[string]bool{}
	for i, answer := range strings.Split(strings.TrimSpace(answers), "\n") {
		if !strings.Contains(answer, " ") {
			exists[operationRefs[i]] = true
			own.tips = append(own.tips, answer)
		}
	}
	for _, file := range operationFiles {
		own.tips = append(own.tips, strings.Fields(layout.ReadLine(filepath.Join(wt.gitDir, file)))...) // MERGE_HEAD can name several.
	}

	for _, marker := range pauseMarkers {
		if exists[marker.name] || state.Exists(filepath.Join(wt.gitDir, marker.name)) {
			own.paused = marker.operation
			break
		}
	}
	return own, nil
}

// reflogTips returns the fewest commits that reach all that a worktree's HEAD has
// been at.
func (r *Repo) reflogTips(ctx context.Context, wt Worktree) ([]string, error) {
	run := r.inGitDir(wt.gitDir)
	visited, err := run.Output(ctx, "rev-list", "--walk-reflogs", "HEAD", "--")
	commits := slices.Compact(slices.Sorted(strings.FieldsSeq(visited)))
	if err != nil || len(commits) <= 1 {
		return commits, err
	}
	tips, err := run.Output(ctx, append([]string{"merge-base", "--independent"}, commits...)...)
	return strings.Fields(tips), err
}

// pausedBranch returns the branch of a paused rebase or a bisect, or "". Git lists
// such a worktree as detached, but the branch still belongs to it.
func pausedBranch(gitDir string) string {
	for _, dir := range []string{"rebase-merge", "rebase-apply"} {
		headName := layout.ReadLine(filepath.Join(gitDir, dir, "head-name"))
		if branch, ok := strings.CutPrefix(headName, headsPrefix); ok {
			return branch
		}
	}
	start := layout.ReadLine(filepath.Join(gitDir, "BISECT_START"))
	if objectName().MatchString(start) {
		return "" // The bisect began with a detached HEAD.
	}
	return start
}

var objectName = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// checkNotHeldByRebase refuses a branch that a paused `git rebase --update-refs`
// is going to move. Git lets nothing else touch it until then.
func (snap snapshot) checkNotHeldByRebase(branch string) error {
	for _, wt := range snap.all {
		if !wt.Detached {
			continue
		}
		held := strings.Fields(layout.ReadLine(filepath.Join(wt.gitDir, "rebase-merge", "update-refs")))
		if slices.Contains(held, headsPrefix+branch) {
			busy := fault.Errorf(ErrBusy, "a paused rebase in %s is going to move %s", wt.Path, branch)
			return fault.Hint(busy, "Finish or abort that rebase, then try again.")
		}
	}
	return nil
}

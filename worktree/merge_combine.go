package worktree

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
)

// computeMergeResult returns the commit that the target should move to. That is
// its present one if there is nothing to merge. It writes git objects but moves
// no ref and touches no checkout.
func (r *Repo) computeMergeResult(ctx context.Context, m *pendingMerge) (string, error) {
	target, tip := m.Commit, m.source.Commit
	alreadyMerged, err := r.isAncestor(ctx, tip, target)
	if err != nil {
		return "", err
	}
	if alreadyMerged {
		return target, nil
	}
	canFastForward, err := r.isAncestor(ctx, target, tip)
	if err != nil {
		return "", err
	}
	cleanUp, err := r.chooseMerger(ctx, m)
	if err != nil {
		return "", err
	}
	defer cleanUp()
	switch {
	case m.opts.Strategy == StrategyRebase:
		return r.rebaseCommits(ctx, m, canFastForward)
	case m.opts.Strategy == StrategySquash:
		return r.makeSquashCommit(ctx, m)
	case canFastForward:
		return tip, nil
	default:
		return r.makeMergeCommit(ctx, m)
	}
}

// makeMergeCommit makes a commit whose parents are the target and the branch.
func (r *Repo) makeMergeCommit(ctx context.Context, m *pendingMerge) (string, error) {
	target, tip := m.Commit, m.source.Commit
	tree, err := r.mergeCleanly(ctx, m, target, tip)
	if err != nil {
		return "", err
	}
	message := cmp.Or(m.opts.Message, fmt.Sprintf("Merge branch '%s' into %s", m.Branch, m.Target))
	return r.configuredCommitter(ctx).commit(ctx, tree, message, target, tip)
}

// makeSquashCommit makes one commit on the target with all the branch's changes.
// If they would change nothing, it returns the target.
func (r *Repo) makeSquashCommit(ctx context.Context, m *pendingMerge) (string, error) {
	target, tip := m.Commit, m.source.Commit
	tree, err := r.mergeCleanly(ctx, m, target, tip)
	if err != nil {
		return "", err
	}
	targetTree, err := r.treeOf(ctx, target)
	if err != nil {
		return "", err
	}
	if tree == targetTree {
		return target, nil
	}
	subjects, err := r.git().Output(ctx, "rev-list", "--no-commit-header", "--format=* %s", "--reverse", "--no-merges", target+".."+tip)
	if err != nil {
		return "", err
	}
	message := cmp.Or(m.opts.Message, fmt.Sprintf("Squash branch '%s'\n\n%s", m.Branch, subjects))
	return r.configuredCommitter(ctx).commit(ctx, tree, message, target)
}

// mergeCleanly returns the tree that merging two commits gives, or a
// [ConflictError].
func (r *Repo) mergeCleanly(ctx context.Context, m *pendingMerge, ours, theirs string) (tree string, err error) {
	tree, conflicts, err := mergeTree(ctx, m.merger, ours, theirs)
	if stderrContains(err, "unrelated histories") && r.isShallow() {
		return "", fault.Hint(err, "This clone is shallow, and lacks the commit that the two share: run `git fetch --unshallow`.")
	}
	if conflicts != nil {
		return "", &ConflictError{Branch: m.Branch, Target: m.Target, Paths: conflicts}
	}
	return tree, err
}

// mergeTree merges two commits without a checkout. conflicts is nil only for a
// clean merge: git can report a conflict and name no file.
func mergeTree(ctx context.Context, run git.Runner, ours, theirs string) (tree string, conflicts []string, err error) {
	records, err := run.Records(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
	switch {
	case git.ExitCode(err) == exitNo && len(records) > 0:
		return records[0], records[1:], nil
	case err != nil:
		return "", nil, err
	}
	return records[0], nil, nil
}

func (r *Repo) treeOf(ctx context.Context, commit string) (string, error) {
	return r.git().Line(ctx, "rev-parse", commit+"^{tree}")
}

// committer makes commits from trees.
type committer struct {
	run  git.Runner
	sign bool
}

// configuredCommitter returns a committer that signs if commit.gpgSign says so.
// `git commit-tree` itself ignores that setting.
func (r *Repo) configuredCommitter(ctx context.Context) committer {
	sign, _ := r.git().Line(ctx, "config", "--type=bool", "commit.gpgSign") // It fails if the key is not set.
	return committer{run: r.git(), sign: sign == "true"}
}

// withAuthorOf returns a committer that keeps another commit's author and date.
func (c committer) withAuthorOf(original branchCommit) committer {
	c.run = c.run.Env(
		"GIT_AUTHOR_NAME="+original.authorName,
		"GIT_AUTHOR_EMAIL="+original.authorEmail,
		"GIT_AUTHOR_DATE="+original.authorDate,
	)
	return c
}

// commit makes a commit and returns its hash.
func (c committer) commit(ctx context.Context, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", tree}
	if c.sign {
		args = append(args, "-S")
	}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	message = strings.TrimRight(message, "\n") + "\n"
	return c.run.Stdin(message).Line(ctx, args...)
}

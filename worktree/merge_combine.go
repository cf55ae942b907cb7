package worktree

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/coppice/coppice/internal/git"
)

// computeMergeResult returns the commit that the target should move to. It writes
// objects only.
func (r *Repo) computeMergeResult(ctx context.Context, m *pendingMerge) (string, error) {
	target, tip := m.Commit, m.source.Commit
	if contained, err := r.isAncestor(ctx, tip, target); err != nil || contained {
		return target, err
	}
	forward, err := r.isAncestor(ctx, target, tip)
	if err != nil {
		return "", err
	}
	if m.opts.Strategy == StrategyRebase {
		return r.rebaseCommits(ctx, m, forward)
	}
	if forward && m.opts.Strategy != StrategySquash {
		return tip, nil
	}
	tree, err := r.mergeCleanly(ctx, m, target, tip)
	if err != nil {
		return "", err
	}
	if m.opts.Strategy != StrategySquash {
		return commitTree(ctx, r.configuredCommitter(ctx), tree, cmp.Or(m.opts.Message, fmt.Sprintf("Merge branch '%s' into %s", m.Branch, m.Target)), target, tip)
	}
	if before, err := r.treeOf(ctx, target); err != nil || before == tree {
		return target, err
	}
	subjects, err := r.git().Output(ctx, "rev-list", "--no-commit-header", "--format=* %s", "--reverse", "--no-merges", target+".."+tip)
	if err != nil {
		return "", err
	}
	return commitTree(ctx, r.configuredCommitter(ctx), tree, cmp.Or(m.opts.Message, fmt.Sprintf("Squash branch '%s'\n\n%s", m.Branch, subjects)), target)
}

// rebaseCommits is a rebase that needs no checkout.
func (r *Repo) rebaseCommits(ctx context.Context, m *pendingMerge, forward bool) (string, error) {
	head, span := m.Commit, m.Commit+"..."+m.source.Commit
	merges, err := r.git().Output(ctx, "rev-list", "--merges", "--right-only", span)
	if err != nil || forward && merges == "" {
		return m.source.Commit, err
	}
	out, err := r.git().Output(ctx, "rev-list", "--no-commit-header", "--format=%x00%H%x00%P%x00%an%x00%ae%x00%ad%x00%B", "--date=raw", "--encoding=UTF-8",
		"--reverse", "--topo-order", "--no-merges", "--right-only", "--cherry-pick", span)
	if err != nil {
		return "", err
	}
	tree, err := r.treeOf(ctx, head)
	if err != nil {
		return "", err
	}
	signing := r.configuredCommitter(ctx)
	for fields := strings.Split(out, "\x00")[1:]; len(fields) >= 6; fields = fields[6:] {
		commit, parent := fields[0], fields[1]
		// Git 2.39 cannot be told the merge base. A stand-in with head's files
		// on the commit's own parent makes that parent the base.
		standIn, err := commitTree(ctx, committer{run: r.git()}, tree, "stand-in", strings.Fields(parent)...)
		if err != nil {
			return "", err
		}
		next, err := r.mergeCleanly(ctx, m, standIn, commit)
		if err != nil {
			return "", err
		} else if next == tree {
			continue
		}
		author := signing
		author.run = author.run.Env("GIT_AUTHOR_NAME="+fields[2], "GIT_AUTHOR_EMAIL="+fields[3], "GIT_AUTHOR_DATE="+fields[4])
		if head, err = commitTree(ctx, author, next, fields[5], head); err != nil {
			return "", err
		}
		tree = next
	}
	if merges == "" {
		return head, nil
	}
	// A rebase drops merge commits, and with them any edits made in them.
	whole, err := r.mergeCleanly(ctx, m, m.Commit, m.source.Commit)
	if err != nil || whole == tree {
		return head, err
	}
	return commitTree(ctx, signing, whole, fmt.Sprintf("Keep the edits made in merge commits of '%s'", m.Branch), head)
}

func (r *Repo) mergeCleanly(ctx context.Context, m *pendingMerge, ours, theirs string) (tree string, err error) {
	tree, conflicts, err := r.mergeTree(ctx, ours, theirs)
	if conflicts != nil {
		return "", &ConflictError{Branch: m.Branch, Target: m.Target, Paths: conflicts}
	}
	return tree, err
}

// mergeTree returns non-nil conflicts for a merge that is not clean.
func (r *Repo) mergeTree(ctx context.Context, ours, theirs string) (tree string, conflicts []string, err error) {
	records, err := r.git().Records(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
	switch {
	case git.ExitCode(err) == 1 && len(records) > 0:
		return records[0], records[1:], nil
	case err != nil:
		return "", nil, err
	}
	return records[0], nil, nil
}

func (r *Repo) treeOf(ctx context.Context, commit string) (string, error) {
	return r.git().Line(ctx, "rev-parse", commit+"^{tree}")
}

type committer struct {
	run  git.Runner
	sign bool
}

// configuredCommitter follows commit.gpgSign, which commit-tree itself ignores.
func (r *Repo) configuredCommitter(ctx context.Context) committer {
	sign, _ := r.git().Line(ctx, "config", "--type=bool", "commit.gpgSign")
	return committer{r.git(), sign == "true"}
}

func commitTree(ctx context.Context, by committer, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", tree}
	if by.sign {
		args = append(args, "-S")
	}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return by.run.Stdin(strings.TrimRight(message, "\n")+"\n").Line(ctx, args...)
}

package worktree

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/coppice/coppice/worktree/warning"
)

// rebaseCommits copies the branch's commits onto the target and returns the last
// copy. Unlike `git rebase` it needs no checkout and leaves the branch as it is.
func (r *Repo) rebaseCommits(ctx context.Context, m *pendingMerge, canFastForward bool) (string, error) {
	target, tip := m.Commit, m.source.Commit
	span := target + "..." + tip
	merges, err := r.git().Output(ctx, "rev-list", "--merges", "--right-only", span)
	if err != nil {
		return "", err
	}
	hasMerges := merges != ""
	if canFastForward && !hasMerges {
		return tip, nil
	}
	commits, err := r.commitsToRebase(ctx, span)
	if err != nil {
		return "", err
	}

	head := target
	headTree, err := r.treeOf(ctx, head)
	if err != nil {
		return "", err
	}
	by := r.configuredCommitter(ctx)
	for _, original := range commits {
		tree, err := r.cherryPickTree(ctx, m, headTree, original)
		if errors.Is(err, ErrConflict) && hasMerges {
			// A merge on the branch may have resolved it, and a copy would lose that.
			m.warnf(warning.CommitsSquashed, "%s lands as one commit, since its own conflict with %s one by one", m.Branch, m.Target)
			return r.makeSquashCommit(ctx, m)
		}
		if err != nil {
			return "", err
		}
		if tree == headTree {
			continue // The copy would be empty.
		}
		if head, err = by.withAuthorOf(original).commit(ctx, tree, original.message, head); err != nil {
			return "", err
		}
		headTree = tree
	}
	if !hasMerges {
		return head, nil
	}

	// A rebase drops merge commits, and with them any edits made in them. One more
	// commit makes up the difference from what a plain merge would give.
	mergedTree, err := r.mergeCleanly(ctx, m, target, tip)
	if err != nil {
		return "", err
	}
	if mergedTree == headTree {
		return head, nil
	}
	return by.commit(ctx, mergedTree, fmt.Sprintf("Keep the edits made in merge commits of '%s'", m.Branch), head)
}

// branchCommit is what a rebase needs to know to copy a commit.
type branchCommit struct {
	hash string
	// parents has one commit, or none for a root commit.
	parents     []string
	authorName  string
	authorEmail string
	authorDate  string
	message     string
}

// commitsToRebase lists, oldest first, the commits on the right of span
// ("target...tip"). It leaves out merges and those whose patch the target has.
func (r *Repo) commitsToRebase(ctx context.Context, span string) ([]branchCommit, error) {
	const (
		format          = "--format=%x00%H%x00%P%x00%an%x00%ae%x00%ad%x00%B"
		fieldsPerCommit = 6
	)
	out, err := r.git().Output(ctx, "rev-list", "--no-commit-header", format, "--date=raw", "--encoding=UTF-8",
		"--reverse", "--topo-order", "--no-merges", "--right-only", "--cherry-pick", span)
	if err != nil {
		return nil, err
	}
	var commits []branchCommit
	fields := strings.Split(out, "\x00")[1:] // A NUL comes before each field.
	for len(fields) >= fieldsPerCommit {
		commits = append(commits, branchCommit{
			hash:        fields[0],
			parents:     strings.Fields(fields[1]),
			authorName:  fields[2],
			authorEmail: fields[3],
			authorDate:  fields[4],
			message:     fields[5],
		})
		fields = fields[fieldsPerCommit:]
	}
	return commits, nil
}

// cherryPickTree returns tree with the changes of one commit applied to it.
//
// That is a merge whose base is the commit's parent, but git 2.39 cannot be told
// the base. So tree is first committed onto that parent as a stand-in, which
// makes the parent the base that git finds.
func (r *Repo) cherryPickTree(ctx context.Context, m *pendingMerge, tree string, picked branchCommit) (string, error) {
	unsigned := committer{run: r.git()}
	standIn, err := unsigned.commit(ctx, tree, "stand-in", picked.parents...)
	if err != nil {
		return "", err
	}
	return r.mergeCleanly(ctx, m, standIn, picked.hash)
}

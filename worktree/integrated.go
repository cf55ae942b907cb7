package worktree

import (
	"context"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
)

// integrationTargets returns the base and, if that differs, its counterpart on
// origin: work merged on a forge shows there first.
func (r *Repo) integrationTargets(ctx context.Context) ([]base, error) {
	known, err := r.readRefs(ctx)
	if err != nil {
		return nil, err
	}
	target, err := r.resolveBase(ctx, "", known)
	if err != nil {
		return nil, err
	}
	targets := []base{target}
	other := remotesPrefix + "origin/" + target.name
	if local, ok := strings.CutPrefix(target.name, "origin/"); ok {
		other = headsPrefix + local
	}
	commit, err := commitOf(ctx, r.git(), other)
	if commit != "" && commit != target.commit {
		targets = append(targets, base{name: other, commit: commit})
	}
	return targets, err
}

func (r *Repo) checkIntegrated(ctx context.Context, wt Worktree) error {
	targets, err := r.integrationTargets(ctx)
	if err != nil {
		return err
	}
	if wt.Branch == strings.TrimPrefix(targets[0].name, "origin/") {
		return fault.Hint(fault.Errorf(ErrProtected, "%s is the base branch, which is never deleted", wt.Branch), "Remove the worktree and keep the branch.")
	}
	for _, target := range targets {
		if done, err := r.isIntegrated(ctx, wt.Commit, target.commit); err != nil || done {
			return err
		}
	}
	return fault.Errorf(ErrUnmerged, "%s has work that %s lacks", wt.Branch, targets[0].name)
}

// isIntegrated reports whether target has had all of commit's changes, however
// they got there. A squash or a rebase leaves no ancestry to follow.
func (r *Repo) isIntegrated(ctx context.Context, commit, target string) (bool, error) {
	if commit == "" {
		return false, nil
	}
	if merged, err := r.isAncestor(ctx, commit, target); err != nil || merged {
		return merged, err
	}
	changed, err := r.changedSinceFork(ctx, commit, target)
	if err != nil || len(changed) == 0 {
		return false, err // commits that change nothing still exist nowhere else
	}
	return r.changesAppliedTo(ctx, commit, target, changed)
}

func (r *Repo) changedSinceFork(ctx context.Context, commit, target string) ([]string, error) {
	changed, err := r.withoutIndex().Records(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--merge-base", target, commit)
	if stderrContains(err, "no merge base", "multiple merge bases") {
		return r.withoutIndex().Records(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", target, commit)
	}
	return changed, err
}

// changesAppliedTo looks for a commit of target into which merging commit would change
// nothing. Later commits may have changed the same lines again, so each one
// that touches commit's files is a candidate.
func (r *Repo) changesAppliedTo(ctx context.Context, commit, target string, changed []string) (bool, error) {
	const mostPaths, mostCandidates = 200, 50
	out, err := r.git().Env("GIT_LITERAL_PATHSPECS=1").Output(ctx, slices.Concat(
		[]string{"rev-list", "--format=%H %T", "--no-commit-header", "--reverse", commit + ".." + target, "--"}, changed[:min(len(changed), mostPaths)])...)
	if err != nil {
		return false, err
	}
	candidates := slices.Collect(strings.Lines(out))
	if len(candidates) > mostCandidates {
		candidates = append(candidates[:mostCandidates], candidates[len(candidates)-1])
	}
	for _, line := range candidates {
		candidate, tree, _ := strings.Cut(strings.TrimSpace(line), " ")
		merged, conflicts, err := r.mergeTree(ctx, candidate, commit)
		if stderrContains(err, "unrelated histories") {
			return false, nil
		} else if err != nil || conflicts == nil && merged == tree {
			return err == nil, err
		}
	}
	return false, nil
}

// hasOwnCommits tells work from a branch that has only followed its base,
// which git would call merged. The worktree's reflog says how it moved.
func (r *Repo) hasOwnCommits(ctx context.Context, wt Worktree) bool {
	if wt.Commit == wt.BaseCommit {
		return false
	}
	out, err := r.run.In(wt.gitDir).Env("GIT_DIR="+wt.gitDir).Output(ctx, "log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--")
	return err == nil && slices.ContainsFunc(strings.Split(out, "\n"), madeCommit)
}

func madeCommit(reflogEntry string) bool {
	return slices.ContainsFunc([]string{"commit", "cherry-pick", "revert", "am:"}, func(action string) bool { return strings.HasPrefix(reflogEntry, action) })
}

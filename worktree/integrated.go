package worktree

import (
	"context"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
)

// integrationTargets returns the base and then, if it is at another commit, the
// base's counterpart: origin/main for main, or main for origin/main. Work that
// is merged on a forge shows on origin first.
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
	counterpart := remotesPrefix + "origin/" + target.name
	if local, ok := strings.CutPrefix(target.name, "origin/"); ok {
		counterpart = headsPrefix + local
	}
	commit, err := commitOf(ctx, r.git(), counterpart)
	if commit != "" && commit != target.commit {
		targets = append(targets, base{name: counterpart, commit: commit})
	}
	return targets, err
}

// checkIntegrated refuses to let a worktree's branch be deleted if it is the
// base, or if it has work that the base lacks.
func (r *Repo) checkIntegrated(ctx context.Context, wt Worktree) error {
	targets, err := r.integrationTargets(ctx)
	if err != nil {
		return err
	}
	baseName := targets[0].name
	if wt.Branch == strings.TrimPrefix(baseName, "origin/") {
		return fault.Hint(fault.Errorf(ErrProtected, "%s is the base branch, which is never deleted", wt.Branch),
			"Remove the worktree and keep the branch.")
	}
	for _, target := range targets {
		integrated, err := r.isIntegrated(ctx, wt.Commit, target.commit)
		if err != nil {
			return err
		}
		if integrated {
			return nil
		}
	}
	return fault.Errorf(ErrUnmerged, "%s has work that %s lacks", wt.Branch, baseName)
}

// isIntegrated reports whether target has had all of commit's changes, however
// they got there. A squash or a rebase leaves no ancestry to follow.
func (r *Repo) isIntegrated(ctx context.Context, commit, target string) (bool, error) {
	if commit == "" {
		return false, nil
	}
	merged, err := r.isAncestor(ctx, commit, target)
	if err != nil {
		return false, err
	}
	if merged {
		return true, nil
	}
	changed, err := r.changedSinceFork(ctx, commit, target)
	if err != nil {
		return false, err
	}
	if len(changed) == 0 {
		return false, nil // Commits that change nothing still exist nowhere else.
	}
	return r.changesAppliedTo(ctx, commit, target, changed)
}

// changedSinceFork lists the files that commit changed since it forked from
// target. Where there is no single fork point, it lists all that differ.
func (r *Repo) changedSinceFork(ctx context.Context, commit, target string) ([]string, error) {
	changed, err := r.withoutIndex().Records(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--merge-base", target, commit)
	if stderrContains(err, "no merge base", "multiple merge bases") {
		return r.withoutIndex().Records(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", target, commit)
	}
	return changed, err
}

// These bound the cost of looking for a squash or a rebase. Going past them can
// only make a branch look unmerged, which is the safe mistake.
const (
	maxSearchPaths = 200
	maxCandidates  = 50
)

// changesAppliedTo reports whether target's history has a commit into which
// merging commit would change nothing. Target's tip is not enough, since later
// commits may have changed the same lines again. So each commit that touches the
// changed files is a candidate.
func (r *Repo) changesAppliedTo(ctx context.Context, commit, target string, changed []string) (bool, error) {
	args := []string{"rev-list", "--format=%H %T", "--no-commit-header", "--reverse", commit + ".." + target, "--"}
	args = append(args, changed[:min(len(changed), maxSearchPaths)]...)
	out, err := r.git().Env("GIT_LITERAL_PATHSPECS=1").Output(ctx, args...)
	if err != nil {
		return false, err
	}
	candidates := slices.Collect(strings.Lines(out))
	if len(candidates) > maxCandidates {
		newest := candidates[len(candidates)-1]
		candidates = append(candidates[:maxCandidates], newest)
	}

	for _, line := range candidates {
		candidate, candidateTree, _ := strings.Cut(strings.TrimSpace(line), " ")
		mergedTree, conflicts, err := r.mergeTree(ctx, candidate, commit)
		if stderrContains(err, "unrelated histories") {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		if conflicts == nil && mergedTree == candidateTree {
			return true, nil
		}
	}
	return false, nil
}

// hasOwnCommits reports whether a commit was ever made in the worktree, going
// by its reflog. Git would also call a branch merged that has only followed its
// base, and such a worktree must not look finished.
func (r *Repo) hasOwnCommits(ctx context.Context, wt Worktree) bool {
	if wt.Commit == wt.BaseCommit {
		return false
	}
	run := r.run.In(wt.gitDir).Env("GIT_DIR=" + wt.gitDir)
	reflog, err := run.Output(ctx, "log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--")
	if err != nil {
		return false
	}
	return slices.ContainsFunc(strings.Split(reflog, "\n"), madeCommit)
}

// madeCommit reports whether a reflog entry records a new commit, rather than a
// move to one that existed.
func madeCommit(reflogEntry string) bool {
	for _, action := range []string{"commit", "cherry-pick", "revert", "am:"} {
		if strings.HasPrefix(reflogEntry, action) {
			return true
		}
	}
	return false
}

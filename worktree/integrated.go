package worktree

import (
	"context"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
)

// bases are the revisions that worktrees are measured against, at one moment.
type bases struct {
	// usual is the project's base, and then its counterparts that are at another
	// commit: origin/main for main, or main for origin/main. Work that is merged on
	// a forge shows on the remote first.
	usual []base
	// own holds the same for each other base that a worktree was made from.
	own map[string][]base
	// config is git's.
	config gitConfig
	// knownAncestors are some of the commits that the project's base has. It may be nil.
	knownAncestors map[string]bool
}

// noteMergedBranches fills in knownAncestors with one walk of the history. Asking about
// each branch in turn would walk it once for each.
func (r *Repo) noteMergedBranches(ctx context.Context, all *bases) error {
	all.knownAncestors = map[string]bool{}
	for _, b := range all.usual {
		tips, err := r.git().Output(ctx, "for-each-ref", "--format=%(objectname)", "--merged="+b.commit, headsPrefix)
		if err != nil {
			return err
		}
		for tip := range strings.FieldsSeq(tips) {
			all.knownAncestors[tip] = true
		}
	}
	return nil
}

// readBases resolves the project's base and those of these worktrees.
func (r *Repo) readBases(ctx context.Context, worktrees ...Worktree) (bases, error) {
	var names []string
	for _, wt := range worktrees {
		names = append(names, wt.Base)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	known, err := r.readRefs(ctx, names...)
	if err != nil {
		return bases{}, err
	}
	usual, err := r.resolveBase(ctx, "", known)
	if err != nil {
		return bases{}, err
	}
	all := bases{own: map[string][]base{}, config: known.config}
	all.usual, err = r.withCounterparts(ctx, known, usual)
	if err != nil {
		return bases{}, err
	}
	for _, name := range names {
		if name == "" {
			continue
		}
		// A base that is gone, or ambiguous by now, leaves the project's.
		own, err := known.resolve(ctx, r.git(), name)
		if err != nil || own.commit == "" {
			continue
		}
		// So does origin/main, once main has caught up with it.
		if own.branch != "" && own.branch == usual.branch {
			caughtUp, err := r.isAncestor(ctx, own.commit, usual.commit)
			if err != nil || caughtUp {
				continue
			}
		}
		all.own[name], err = r.withCounterparts(ctx, known, own)
		if err != nil {
			return bases{}, err
		}
	}
	return all, nil
}

func (r *Repo) withCounterparts(ctx context.Context, known refs, b base) ([]base, error) {
	all := []base{b}
	if b.remote != "" {
		local, err := commitOf(ctx, r.git(), headsPrefix+b.branch)
		if err != nil {
			return nil, err
		}
		all = append(all, base{name: b.branch, commit: local, branch: b.branch})
	} else if b.branch != "" {
		all = append(all, known.counterpartsOf(b.branch)...)
	}
	addsNothing := func(other base) bool { return other.commit == "" || other != b && other.commit == b.commit }
	return slices.DeleteFunc(all, addsNothing), nil
}

// otherThanUsual returns the base that a worktree was made from, with its
// counterparts. It returns nil if that is the project's, or the worktree's own
// branch on a remote.
func (all bases) otherThanUsual(wt Worktree) []base {
	own := all.own[wt.Base]
	if len(own) == 0 {
		return nil
	}
	if own[0].branch == "" {
		// A revision such as HEAD~2 has moved since, so its commit stands for it.
		return []base{{name: wt.Base, commit: wt.BaseCommit}}
	}
	if own[0].branch == wt.Branch {
		return nil
	}
	return own
}

// of returns where a worktree's work may have landed, its own base first.
func (all bases) of(wt Worktree) []base { return slices.Concat(all.otherThanUsual(wt), all.usual) }

// checkIntegrated refuses to let a worktree's branch be deleted if it is the
// base, or if it has work that no base has.
func (r *Repo) checkIntegrated(ctx context.Context, wt Worktree, all bases) error {
	if wt.Branch == all.usual[0].branch {
		return fault.Hint(fault.Errorf(ErrProtected, "%s is the base branch, which is never deleted", wt.Branch),
			"Remove the worktree and keep the branch.")
	}
	tip := wt.Commit
	if wt.Detached {
		tip = headsPrefix + wt.Branch // In a rebase or a bisect, HEAD is not where the branch is.
	}
	if all.knownAncestors[tip] {
		return nil
	}
	// Only a branch keeps the work: a worktree's starting commit may be held by nothing else.
	targets := slices.DeleteFunc(slices.Clone(all.otherThanUsual(wt)), func(b base) bool { return b.branch == "" })
	targets = slices.Concat(targets, all.usual)
	integrated, err := r.isIntegratedInAny(ctx, tip, targets)
	if err != nil || integrated {
		return err
	}
	return fault.Errorf(ErrUnmerged, "%s has work that %s lacks", wt.Branch, targets[0].name)
}

func (r *Repo) isIntegratedInAny(ctx context.Context, commit string, targets []base) (bool, error) {
	for _, target := range targets {
		integrated, err := r.isIntegrated(ctx, commit, target.commit)
		if err != nil || integrated {
			return integrated, err
		}
	}
	return false, nil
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

	if len(candidates) == 0 {
		return false, nil
	}
	run, err := r.withoutMergeDrivers(ctx)
	if err != nil {
		return false, err
	}
	for _, line := range candidates {
		candidate, candidateTree, _ := strings.Cut(strings.TrimSpace(line), " ")
		mergedTree, conflicts, err := mergeTree(ctx, run, candidate, commit)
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

// withoutMergeDrivers returns a runner that merges line by line where the project has
// a driver of its own. One that keeps our side, as merge=ours does, would make any
// change look as if it had been merged already.
func (r *Repo) withoutMergeDrivers(ctx context.Context) (git.Runner, error) {
	config, err := readConfig(ctx, r.git())
	run := r.inMainCheckout()
	for driver := range config.valuesByName("merge", "driver") {
		run = run.Config("merge." + driver + ".driver=git merge-file --quiet %A %O %B")
	}
	return run, err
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

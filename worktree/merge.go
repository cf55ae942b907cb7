package worktree

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// Strategy is how a branch's commits reach the target.
type Strategy string

// The strategies. None of them changes the branch itself.
const (
	// StrategyMerge fast-forwards if it can, and makes a merge commit if not.
	StrategyMerge Strategy = "merge"
	// StrategySquash makes one commit.
	StrategySquash Strategy = "squash"
	// StrategyRebase copies each commit onto the target.
	StrategyRebase Strategy = "rebase"
)

// Validate accepts the three strategies and the empty one.
func (s Strategy) Validate() error {
	if !slices.Contains([]Strategy{"", StrategyMerge, StrategySquash, StrategyRebase}, s) {
		return fault.Errorf(ErrInvalid, "the strategy is %q, but must be merge, squash or rebase", s)
	}
	return nil
}

// MergeOptions configure [Repo.Merge].
type MergeOptions struct {
	// Target is the local branch to advance. Empty means the base.
	Target string
	// Strategy is [StrategyMerge] if empty.
	Strategy Strategy
	// Message is for a merge or squash commit. Empty means one that names the
	// branch.
	Message string
	// Preview only looks for conflicts.
	Preview bool
	// RequireClean refuses a branch whose worktree has unsaved work, which the
	// merge would leave out. Otherwise that is a warning.
	RequireClean bool
}

// Merged is the outcome of a merge.
type Merged struct {
	Branch string `json:"branch"`
	Target string `json:"target"`
	// Commit is where the target is now.
	Commit string `json:"commit"`
	// Landed is false for a preview, and where the target had the work already.
	Landed bool `json:"landed"`
	// UpToDate means that the target had the work already.
	UpToDate bool `json:"upToDate,omitempty"`
	Report
}

// Merge lands a branch on the target. Conflicts are a [ConflictError] and touch
// no checkout. Merges take turns; if something else moves the target
// meanwhile, the error is [ErrMoved]. A checkout of the target is brought up
// to date around its unsaved work, or the merge is refused with [ErrDirty].
func (r *Repo) Merge(ctx context.Context, branch string, opts *MergeOptions) (_ Merged, err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &MergeOptions{})
	if err := cmp.Or(opts.Strategy.Validate(), r.checkBranchName(ctx, branch)); err != nil {
		return Merged{}, err
	}
	m := &pendingMerge{Merged: Merged{Branch: branch}, opts: *opts}
	if err := r.mergeInTurn(ctx, m); err != nil {
		return Merged{}, err
	}
	if m.Landed {
		r.opts.Steps.PostMerge.runAndWarn(ctx, m.source, cmp.Or(m.checkout, r.mainDir()), &m.Report)
	}
	return m.Merged, nil
}

type pendingMerge struct {
	Merged
	opts MergeOptions
	// source is the branch's worktree, or just its name and commit.
	source Worktree
	// checkout is the target's worktree, if it has one.
	checkout string
}

func (r *Repo) mergeInTurn(ctx context.Context, m *pendingMerge) error {
	if !m.opts.Preview {
		unlock, err := state.Lock(ctx, r.statePath("merge.lock"))
		if err != nil {
			return err
		}
		defer unlock()
	}
	if err := r.planMerge(ctx, m); err != nil {
		return err
	}
	result, err := r.computeMergeResult(ctx, m)
	if m.UpToDate = result == m.Commit; err == nil && m.UpToDate {
		if done, _ := r.isIntegrated(ctx, m.source.Commit, m.Commit); !done {
			m.warnf("the commits of %[1]s cancel out; if some were squashed into %[2]s before, merge %[2]s into %[1]s and make the later change again", m.Branch, m.Target)
		}
	}
	if err != nil || m.UpToDate || m.opts.Preview {
		return err
	}
	crash.Point("result computed")
	if err := r.runPreMerge(ctx, m, result); err != nil {
		return err
	}
	if err := r.advanceTarget(ctx, m, result); err != nil {
		return err
	}
	m.Commit, m.Landed = result, true
	return nil
}

func (r *Repo) planMerge(ctx context.Context, m *pendingMerge) error {
	snap, err := r.recoverAndSnapshot(ctx)
	if err != nil {
		return err
	}
	for _, j := range snap.jobs {
		if j.Kind == jobMerge && !m.opts.Preview { // we hold the turn, so its process is dead
			if err := r.awaitJob(ctx, j); err != nil {
				return err
			}
		}
	}
	if m.Target = m.opts.Target; m.Target == "" {
		targets, err := r.integrationTargets(ctx)
		if err != nil {
			return err
		}
		m.Target = strings.TrimPrefix(targets[0].name, "origin/")
	}
	if err := r.checkBranchName(ctx, m.Target); err != nil {
		return err
	}
	known, err := r.readRefs(ctx, m.Branch, m.Target)
	if err != nil {
		return err
	}
	for _, branch := range []string{m.Branch, m.Target} {
		if known[headsPrefix+branch].commit == "" {
			return fault.Hint(fault.Errorf(ErrNotFound, "there is no local branch %s", branch), "Check the name, or create the branch.")
		}
	}
	if m.Branch == m.Target {
		return fault.Errorf(ErrInvalid, "%s cannot be merged into itself", m.Branch)
	}
	m.source = Worktree{Branch: m.Branch, Record: Record{Untrusted: known[pullsPrefix+m.Branch].commit != ""}}
	if i := slices.IndexFunc(snap.all, func(wt Worktree) bool { return wt.Branch == m.Branch }); i >= 0 {
		m.source = snap.all[i]
		unsaved, err := r.inspect(ctx, m.source)
		if err != nil {
			return err
		}
		if unsaved.Locked, unsaved.Agents = false, nil; unsaved.hasWork() {
			if m.opts.RequireClean {
				return fault.Hint(unsaved, "Commit or delete those changes, then try again.")
			}
			m.warnf("only commits are merged: %v", unsaved)
			if slices.ContainsFunc(unsaved.Commits, func(commit string) bool { return strings.Contains(commit, inSubmodule) }) {
				m.warnf("push the submodule's commits, or other clones will not be able to check out %s", m.Target)
			}
		}
	}
	m.source.Commit, m.source.Base = known[headsPrefix+m.Branch].commit, m.Target
	m.Commit = known[headsPrefix+m.Target].commit
	return nil
}

// runPreMerge gives the step a scratch checkout of the result. Its job is a
// create that is always undone.
func (r *Repo) runPreMerge(ctx context.Context, m *pendingMerge, result string) (err error) {
	step := r.opts.Steps.PreMerge
	if step == nil {
		return nil
	}
	c := &pendingCreate{}
	c.Commit, c.Untrusted = result, m.source.Untrusted
	if c.config, err = readConfig(ctx, r.git()); err != nil {
		return err
	}
	beside, err := r.usualPath("merge")
	if err != nil {
		return err
	}
	c.Path = filepath.Join(filepath.Dir(beside), fmt.Sprintf("coppice-merge-%s", state.NewID()))
	c.job = job{Kind: jobCreate, Path: c.Path, Parent: highestMissingDir(filepath.Dir(c.Path))}
	if err := r.beginJob(ctx, &c.job); err != nil {
		return err
	}
	defer func() { err = fault.Join(err, r.settleJob(ctx, &c.job)) }()
	if err := r.withLock(ctx, func() error { return r.register(ctx, c) }); err != nil {
		return err
	}
	if err := r.populate(ctx, c); err != nil {
		return err
	}
	scratch := m.source
	scratch.Path, scratch.Commit = c.Path, result
	return step(ctx, scratch, c.Path, &m.Report)
}

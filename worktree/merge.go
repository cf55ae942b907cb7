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
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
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
	// Commit is what lands, such as one that has been checked or reviewed. Empty means
	// whatever the branch is at when its turn comes.
	Commit string
	// Remote lands the work on that remote's target: it is fetched first, and the
	// result is pushed, never by force. The local target follows if it can.
	Remote string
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
	if err := opts.Strategy.Validate(); err != nil {
		return Merged{}, err
	}
	if err := r.checkBranchName(ctx, branch); err != nil {
		return Merged{}, err
	}
	m := &pendingMerge{Merged: Merged{Branch: branch}, opts: *opts}
	err = r.mergeInTurn(ctx, m)
	// The scratch checkout may have taken a slot, and the merge may have outdated the rest.
	if !opts.Preview && r.opts.Pool > 0 && len(r.aheadOfTime()) > 0 {
		r.deferMaintenance(ctx, &m.Report)
	}
	if err != nil {
		return Merged{}, err
	}
	if m.Landed {
		dir := cmp.Or(m.targetDir, r.mainDir())
		r.opts.Steps.PostMerge.runAndWarn(ctx, m.source, dir, &m.Report)
	}
	return m.Merged, nil
}

// pendingMerge is one merge in progress. Until it lands, its Commit is where the
// target was when the merge was planned.
type pendingMerge struct {
	Merged
	opts MergeOptions
	// source is the branch's worktree, or just its name and commit.
	source Worktree
	// targetDir is the directory of the target's worktree, if it has one.
	targetDir string
	config    gitConfig
	// merger runs git where it finds the target's .gitattributes.
	merger git.Runner
}

// mergeInTurn plans, computes, checks and lands a merge. It holds the merge lock
// throughout, so the PreMerge step tests exactly what lands. A preview changes
// nothing and does not wait for its turn.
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
	if err != nil {
		return err
	}
	if result == m.Commit {
		m.UpToDate = true
		integrated, _ := r.isIntegrated(ctx, m.source.Commit, m.Commit) // It only decides a warning.
		if !integrated {
			m.warnf(warning.WorkLeftOut, "the commits of %[1]s cancel out; if some were squashed into %[2]s before, "+
				"merge %[2]s into %[1]s and make the later change again", m.Branch, m.Target)
		}
		if m.opts.Remote != "" && !m.opts.Preview {
			return r.landOnRemote(ctx, m, result)
		}
		return nil
	}
	if m.opts.Commit == "" { // A caller who names the commit has looked at it.
		if marked, _ := r.withoutIndex().AddedConflictMarkers(ctx, m.Commit, result); len(marked) > 0 {
			m.warnf(warning.ConflictMarkers, "%s seems to have conflict markers left in %s", m.Branch, abridge(marked))
		}
	}
	if m.opts.Preview {
		return nil
	}

	crash.Point("result computed")
	if err := r.runPreMerge(ctx, m, result); err != nil {
		return err
	}
	land := r.advanceTarget
	if m.opts.Remote != "" {
		land = r.landOnRemote
	}
	if err := land(ctx, m, result); err != nil {
		return err
	}
	m.Commit = result
	m.Landed = true
	r.noteSkippedGitHooks(m)
	return nil
}

// planMerge checks the request and finds the commits of the branch and the target.
func (r *Repo) planMerge(ctx context.Context, m *pendingMerge) error {
	snap, err := r.recoverAndSnapshot(ctx)
	if err != nil {
		return err
	}
	if !m.opts.Preview {
		if err := r.awaitInterruptedMerges(ctx, snap); err != nil {
			return err
		}
	}
	if m.Target, err = r.mergeTarget(ctx, m); err != nil {
		return err
	}
	if err := r.checkBranchName(ctx, m.Target); err != nil {
		return err
	}
	known, err := r.readRefs(ctx, m.Branch, m.Target)
	if err != nil {
		return err
	}
	tip, err := r.findMergeEnds(ctx, m, known)
	if err != nil {
		return err
	}

	i := slices.IndexFunc(snap.all, func(wt Worktree) bool { return wt.Branch == m.Branch })
	if i >= 0 {
		m.source = snap.all[i]
		if err := r.checkWorkLeftOut(ctx, m); err != nil {
			return err
		}
	} else {
		m.source = Worktree{Branch: m.Branch, Record: Record{Untrusted: known.isPull(m.Branch)}}
	}
	m.source.Commit = tip
	m.targetDir = snap.checkoutOf(m.Target).Path
	if err := r.warnOfCarriedBase(ctx, m); err != nil {
		return err
	}
	m.source.Base = m.Target // The host's steps see the target as the base.
	return nil
}

// findMergeEnds sets m.Commit to where the target is, and returns the commit to land.
func (r *Repo) findMergeEnds(ctx context.Context, m *pendingMerge, known refs) (tip string, err error) {
	m.config = known.config
	m.Commit = known.local(m.Target)
	tip = known.local(m.Branch)
	if m.opts.Commit != "" {
		tip, err = r.mustBeCommit(ctx, m.opts.Commit)
	}
	if err == nil && m.opts.Remote != "" {
		err = r.aimAtRemote(ctx, m)
	}
	missing := func(branch string) error {
		return fault.Hint(fault.Errorf(ErrNotFound, "there is no local branch %s", branch), "Check the name, or create the branch.")
	}
	switch {
	case err != nil:
		return "", err
	case tip == "":
		return "", missing(m.Branch)
	case m.Commit == "":
		return "", missing(m.Target)
	case m.Branch == m.Target:
		return "", fault.Errorf(ErrInvalid, "%s cannot be merged into itself", m.Branch)
	}
	return tip, nil
}

// warnOfCarriedBase warns if the branch was made from another base than the
// target, and so brings that base's own commits along.
func (r *Repo) warnOfCarriedBase(ctx context.Context, m *pendingMerge) error {
	if m.source.Base == "" || m.source.Base == m.Target {
		return nil
	}
	known, err := r.readRefs(ctx, m.source.Base)
	if err != nil {
		return err
	}
	own, _ := known.resolve(ctx, r.git(), m.source.Base) // If it is gone, its commit is still known.
	if own.branch == m.Target || own.branch == m.Branch {
		return nil
	}
	if own.branch == "" {
		own.commit = m.source.BaseCommit
	}
	fork, _ := r.git().Line(ctx, "merge-base", own.commit, m.source.Commit)
	if fork == "" {
		return nil // They have nothing in common any more.
	}
	landedBefore, err := r.isIntegrated(ctx, fork, m.Commit)
	if err == nil && !landedBefore {
		bringsMore := warning.Newf(warning.UnexpectedBase, "%s was made from %s, so this also brings commits of %[2]s to %s", m.Branch, m.source.Base, m.Target)
		bringsMore.Hint = "--into names another target"
		m.Warn(bringsMore)
	}
	return err
}

// awaitInterruptedMerges waits until earlier merges are settled. The caller holds
// the merge lock, so any merge job that is left belongs to no running merge.
func (r *Repo) awaitInterruptedMerges(ctx context.Context, snap snapshot) error {
	for _, j := range snap.jobs {
		if j.Kind != jobMerge {
			continue
		}
		if err := r.awaitJob(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// mergeTarget returns the requested branch, or else the base's local name.
func (r *Repo) mergeTarget(ctx context.Context, m *pendingMerge) (string, error) {
	if m.opts.Target != "" {
		return m.opts.Target, nil
	}
	known, err := r.readRefs(ctx)
	if err != nil {
		return "", err
	}
	usual, err := r.resolveBase(ctx, "", known)
	if usual.doubt != "" {
		m.warnf(warning.UnexpectedBase, "%s", usual.doubt)
	}
	return cmp.Or(usual.branch, usual.name), err
}

// checkWorkLeftOut looks for unsaved work in the branch's worktree, which the
// merge would leave out. That is a warning, or with RequireClean a refusal.
func (r *Repo) checkWorkLeftOut(ctx context.Context, m *pendingMerge) error {
	if m.opts.Commit != "" && !m.opts.RequireClean {
		return nil // The caller has said just what should land.
	}
	unsaved, err := r.inspect(ctx, m.source)
	if err != nil {
		return err
	}
	if !unsaved.hasWork() {
		return nil
	}
	// A lock or an agent is no obstacle to a merge, so the message leaves them out.
	unsaved.Locked = false
	unsaved.Agents = nil
	if m.opts.RequireClean {
		return fault.Hint(unsaved, "Commit or delete those changes, then try again.")
	}
	m.warnf(warning.WorkLeftOut, "only commits are merged: %v", unsaved)
	if slices.ContainsFunc(unsaved.Commits, func(commit string) bool { return strings.Contains(commit, inSubmodule) }) {
		m.warnf(warning.WorkLeftOut, "push the submodule's commits, or other clones will not be able to check out %s", m.Target)
	}
	return nil
}

// runPreMerge runs the PreMerge step in a scratch checkout of the result. The
// checkout is made as a create that is always undone, so it is cleaned up even
// after a crash.
func (r *Repo) runPreMerge(ctx context.Context, m *pendingMerge, result string) (err error) {
	step := r.opts.Steps.PreMerge
	if step == nil {
		return nil
	}
	c := &pendingCreate{config: m.config, mainDir: r.mainDir(), isScratch: true}
	c.Commit = result
	c.Untrusted = m.source.Untrusted
	dir, err := r.placesDir()
	if err != nil {
		return err
	}
	c.Path = filepath.Join(dir, fmt.Sprintf("coppice-merge-%s", state.NewID()))
	c.job = job{Kind: jobCreate, Path: c.Path, Parent: highestMissingDir(filepath.Dir(c.Path))}
	if err := r.withLock(ctx, func() error { return r.beginScratchJob(ctx, m, &c.job) }); err != nil {
		return err
	}
	defer func() { err = fault.Join(err, r.settleJob(ctx, &c.job)) }()
	if err := r.withLock(ctx, func() error { return r.register(ctx, c) }); err != nil {
		return err
	}
	if err := r.populate(ctx, c); err != nil {
		return err
	}
	if !c.Warm && !c.Untrusted {
		m.Warn(c.WarningDetails...) // They may explain why the step fails.
	}
	scratch := m.source
	scratch.Path = c.Path
	scratch.Commit = result
	return step(ctx, scratch, c.Path, &m.Report)
}

// beginScratchJob also lends ports to a branch that has none, for want of a
// worktree. The caller holds the repository lock.
func (r *Repo) beginScratchJob(ctx context.Context, m *pendingMerge, j *job) error {
	if m.source.Port == 0 {
		snap, err := r.readSnapshot(ctx)
		if err != nil {
			return err
		}
		j.Port, err = r.freePort(snap, 0)
		if err != nil {
			return err
		}
		m.source.Port = j.Port
	}
	return r.beginJob(ctx, j)
}

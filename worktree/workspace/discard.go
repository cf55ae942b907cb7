package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
)

func (p *Project) agents() agents.Store { return agents.In(p.StateDir()) }

// DiscardLaunch deletes what a launch saved, given its [Launch.StateDir]. It is
// [Launch.Close] for a host that has restarted since.
func (p *Project) DiscardLaunch(ctx context.Context, stateDir string) (err error) {
	dir := agents.LaunchDir(stateDir)
	if !dir.Valid() {
		return fault.Errorf(worktree.ErrInvalid, "%q is not a launch's directory", stateDir)
	}
	if p.opts.Broker != nil && p.policy.Config().Gateway {
		err = p.opts.Broker.Release(ctx, dir.Mark())
	}
	// A background agent's record stays, for its log and its history.
	record, ok := p.agents().RecordOf(dir)
	if ok && record.Foreground {
		err = errors.Join(err, p.agents().Forget(ctx, record.ID))
	}
	if ok && record.FormerRole != nil {
		err = errors.Join(err, p.restoreFormerRole(ctx, record))
	}
	hadStarted := dir.HasStarted()
	err = errors.Join(err, dir.Remove())

	// Grants end with the last of the worktree's agents.
	others := agents.LaunchDirs(dir.WorktreeState())
	if hadStarted && !slices.ContainsFunc(others, agents.LaunchDir.HasStarted) {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir.WorktreeState(), grantsName)))
	}
	if lacksGitDir(dir.WorktreeState()) {
		removeEmptyParents(stateDir)
	}
	return errors.Join(err, p.dropUnusedConfig(ctx))
}

// discardEndedLaunches clears up after the agents that nobody closed, such as
// those that replaced their host's process.
func (p *Project) discardEndedLaunches(ctx context.Context, wt worktree.Worktree) error {
	for _, dir := range agents.LaunchDirs(wt.StateDir()) {
		if !p.agents().IsOver(dir) {
			continue
		}
		if err := p.DiscardLaunch(ctx, string(dir)); err != nil {
			return err
		}
	}
	return nil
}

// removeEmptyParents deletes the folders that a launch made again after its
// worktree was removed. Git would take them for a broken worktree.
func removeEmptyParents(launchDir string) {
	for dir := filepath.Dir(launchDir); filepath.Base(dir) != "worktrees"; dir = filepath.Dir(dir) {
		if err := os.Remove(dir); err != nil {
			return
		}
	}
}

// explainIfRemoved replaces whatever error came of another process removing the
// worktree in mid-launch.
func explainIfRemoved(wt worktree.Worktree, err *error) {
	if *err != nil && !errors.Is(*err, syscall.ESRCH) && wasRemoved(wt) {
		*err = fault.Errorf(worktree.ErrNotFound, "another process removed %s meanwhile", wt.Path)
	}
}

func wasRemoved(wt worktree.Worktree) bool {
	return !state.Exists(wt.Path) || lacksGitDir(wt.StateDir())
}

// lacksGitDir reports whether a worktree's state has outlived its git directory.
func lacksGitDir(stateDir string) bool {
	return !state.Exists(filepath.Join(stateDir, "..", "..", "HEAD"))
}

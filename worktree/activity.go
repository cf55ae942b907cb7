package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Activity is how a worktree stands against the base that it was made from.
type Activity struct {
	// Dirty means modified or untracked files.
	Dirty  bool `json:"dirty"`
	Ahead  int  `json:"ahead"`
	Behind int  `json:"behind"`
	// Integrated means that the worktree has commits of its own and the base
	// has had all their changes.
	Integrated bool `json:"integrated"`
	// Agents are the owners of live leases.
	Agents []string `json:"agents,omitempty"`
	// Overlaps maps each file that other worktrees changed too to their
	// branches, or to their paths if they have none.
	Overlaps map[string][]string `json:"overlaps,omitempty"`
	// Error says why the rest could not be told.
	Error string `json:"error,omitempty"`

	// changed lists the files that the worktree changed, committed or not. It is
	// kept only until Overlaps has been worked out.
	changed []string
}

// baseComparison is the part of an Activity that depends on the commit alone.
type baseComparison struct {
	ahead, behind int
	// contained means that the base has had all the commit's changes.
	contained bool
	// changed lists the files that changed since the commit forked from the base.
	changed []string
}

// addActivity sets the Activity of each checkout in all. A failure in one
// worktree goes into its [Activity.Error] and does not stop the others.
func (r *Repo) addActivity(ctx context.Context, all []Worktree) error {
	allBases, err := r.readBases(ctx, all...)
	if err != nil && !errors.Is(err, ErrNoCommits) {
		return err
	}
	// Many worktrees are often at one commit, which is then compared only once
	// with each base.
	comparisons := map[string]func() (baseComparison, error){}
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU() + 1)
	for i := range all {
		wt := &all[i]
		if wt.Bare {
			continue
		}
		targets := allBases.of(*wt)
		key := fmt.Sprint(wt.Commit, targets)
		compare := comparisons[key]
		if compare == nil {
			compare = sync.OnceValues(func() (baseComparison, error) {
				return r.compareWithBase(ctx, wt.Commit, targets)
			})
			comparisons[key] = compare
		}
		group.Go(func() error {
			wt.Activity = &Activity{Agents: wt.liveAgents()}
			if err := r.fillActivity(ctx, wt, compare); err != nil {
				wt.Activity.Error = err.Error()
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	findOverlaps(all)
	return nil
}

// fillActivity fills in wt.Activity from the worktree's files and its commit.
// On an error it keeps what it has learned so far.
func (r *Repo) fillActivity(ctx context.Context, wt *Worktree, compare func() (baseComparison, error)) error {
	activity := wt.Activity
	if !wt.Missing {
		if err := r.checkReachable(ctx, *wt, wt.Path); err != nil {
			return err
		}
		// Git's own threads are turned off: the other worktrees keep every core busy.
		run := r.inWorktree(wt.Path, wt.gitDir).Config("core.preloadIndex=false", "index.threads=1")
		modified, untracked, err := changedFiles(ctx, run, wt.Path, "none")
		if err != nil {
			return err
		}
		activity.changed = append(modified, untracked...)
		activity.Dirty = len(activity.changed) > 0
	}

	comparison, err := compare()
	activity.Ahead = comparison.ahead
	activity.Behind = comparison.behind
	if !comparison.contained {
		activity.changed = append(activity.changed, comparison.changed...)
	}
	if comparison.contained && !wt.Main {
		// After a squash or a rebase the branch is still ahead, which proves that
		// it has work of its own. After a plain merge only its reflog can tell.
		aheadWithChanges := comparison.ahead > 0 && len(comparison.changed) > 0 && wt.Commit != wt.BaseCommit
		activity.Integrated = aheadWithChanges || r.hasOwnCommits(ctx, *wt)
	}
	return err
}

// compareWithBase compares a commit with the first of targets. The others are
// only asked whether they have had the commit's changes.
func (r *Repo) compareWithBase(ctx context.Context, commit string, targets []base) (result baseComparison, err error) {
	if commit == "" || len(targets) == 0 {
		return result, nil
	}
	target := targets[0].commit
	if commit != target {
		counts, err := r.git().Line(ctx, "rev-list", "--left-right", "--count", target+"..."+commit)
		if err != nil {
			return result, err
		}
		if _, err := fmt.Sscan(counts, &result.behind, &result.ahead); err != nil {
			return result, err
		}
	}
	if result.ahead == 0 {
		result.contained = true
		return result, nil
	}

	if result.changed, err = r.changedSinceFork(ctx, commit, target); err != nil {
		return result, err
	}
	// Only a base that has moved on can hold a squash or a rebase of the commit.
	if result.behind > 0 && len(result.changed) > 0 {
		if result.contained, err = r.changesAppliedTo(ctx, commit, target, result.changed); err != nil {
			return result, err
		}
	}
	if !result.contained {
		result.contained, err = r.isIntegratedInAny(ctx, commit, targets[1:])
	}
	return result, err
}

// findOverlaps fills in each [Activity.Overlaps] from the lists of changed files.
func findOverlaps(all []Worktree) {
	changedBy := map[string][]*Worktree{}
	for i := range all {
		wt := &all[i]
		if wt.Activity == nil {
			continue
		}
		slices.Sort(wt.Activity.changed)
		for _, file := range slices.Compact(wt.Activity.changed) {
			changedBy[file] = append(changedBy[file], wt)
		}
		wt.Activity.changed = nil
	}
	for file, worktrees := range changedBy {
		for _, wt := range worktrees {
			for _, other := range worktrees {
				if other != wt {
					wt.Activity.addOverlap(file, other)
				}
			}
		}
	}
}

func (a *Activity) addOverlap(file string, other *Worktree) {
	if a.Overlaps == nil {
		a.Overlaps = map[string][]string{}
	}
	a.Overlaps[file] = append(a.Overlaps[file], cmp.Or(other.Branch, other.Path))
}

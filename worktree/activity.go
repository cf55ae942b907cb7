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

// Activity is how a worktree stands against the base.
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

	changed []string
}

// standing is the part of an Activity that depends on the commit alone.
type standing struct {
	ahead, behind int
	contained     bool
	changed       []string
}

func (r *Repo) addActivity(ctx context.Context, all []Worktree) error {
	targets, err := r.integrationTargets(ctx)
	if err != nil && !errors.Is(err, ErrNoCommits) {
		return err
	}
	standings := map[string]func() (standing, error){}
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU() + 1)
	for i := range all {
		wt := &all[i]
		if wt.Bare {
			continue
		}
		if standings[wt.Commit] == nil {
			standings[wt.Commit] = sync.OnceValues(func() (standing, error) { return r.compareWithBase(ctx, wt.Commit, targets) })
		}
		stand := standings[wt.Commit]
		group.Go(func() error {
			wt.Activity = &Activity{Agents: wt.liveAgents()}
			if err := r.fillActivity(ctx, wt, stand); err != nil {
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

func (r *Repo) fillActivity(ctx context.Context, wt *Worktree, stand func() (standing, error)) error {
	a := wt.Activity
	if !wt.Missing {
		// The worktrees already keep every core busy.
		run := r.inWorktree(wt.Path, wt.gitDir).Config("core.preloadIndex=false", "index.threads=1")
		modified, untracked, err := changedFiles(ctx, run, "none")
		if err != nil {
			return err
		}
		a.changed = append(modified, untracked...)
		a.Dirty = len(a.changed) > 0
	}
	s, err := stand()
	a.Ahead, a.Behind = s.ahead, s.behind
	if !s.contained {
		a.changed = append(a.changed, s.changed...)
	}
	a.Integrated = s.contained && !wt.Main && (s.ahead > 0 && len(s.changed) > 0 || r.hasOwnCommits(ctx, *wt))
	return err
}

func (r *Repo) compareWithBase(ctx context.Context, commit string, targets []base) (s standing, err error) {
	if commit == "" || len(targets) == 0 {
		return s, nil
	}
	target := targets[0].commit
	if commit != target {
		counts, err := r.git().Line(ctx, "rev-list", "--left-right", "--count", target+"..."+commit)
		if err != nil {
			return s, err
		}
		if _, err := fmt.Sscan(counts, &s.behind, &s.ahead); err != nil {
			return s, err
		}
	}
	if s.contained = s.ahead == 0; s.contained {
		return s, nil
	}
	if s.changed, err = r.changedSinceFork(ctx, commit, target); err != nil {
		return s, err
	}
	if s.behind > 0 && len(s.changed) > 0 {
		s.contained, err = r.changesAppliedTo(ctx, commit, target, s.changed)
	}
	if err == nil && !s.contained && len(targets) > 1 {
		s.contained, err = r.isIntegrated(ctx, commit, targets[1].commit)
	}
	return s, err
}

func findOverlaps(all []Worktree) {
	changers := map[string][]*Worktree{}
	for i := range all {
		if a := all[i].Activity; a != nil {
			slices.Sort(a.changed)
			for _, file := range slices.Compact(a.changed) {
				changers[file] = append(changers[file], &all[i])
			}
			a.changed = nil
		}
	}
	for file, worktrees := range changers {
		for _, wt := range worktrees {
			for _, other := range worktrees {
				if other == wt {
					continue
				}
				if wt.Activity.Overlaps == nil {
					wt.Activity.Overlaps = map[string][]string{}
				}
				wt.Activity.Overlaps[file] = append(wt.Activity.Overlaps[file], cmp.Or(other.Branch, other.Path))
			}
		}
	}
}

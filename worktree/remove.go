package worktree

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
)

// RemoveOptions configure [Repo.Remove].
type RemoveOptions struct {
	// Force removes a worktree despite unsaved work, a lock or a lease.
	Force bool
	// DeleteBranch also deletes the branch. Unless the branch is integrated
	// into the base, the whole remove is refused, forced or not.
	DeleteBranch bool
}

// Removed is a worktree that went to the trash.
type Removed struct {
	Path    string `json:"removed"`
	Branch  string `json:"branch"`
	Message string `json:"message"`
	// TrashID names the worktree to [Repo.Restore].
	TrashID       string `json:"trashId"`
	BranchDeleted bool   `json:"branchDeleted,omitempty"`
	Report
}

// Remove moves the worktree of a branch, or at a path, to the trash, with any
// worktrees inside it. It refuses unsaved work with an [UnsavedError], and the
// main worktree and the one that supplies the settings with [ErrProtected].
func (r *Repo) Remove(ctx context.Context, name string, opts *RemoveOptions) (_ Removed, err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &RemoveOptions{})
	plan, err := r.planRemoval(ctx, name, *opts)
	if err != nil {
		return Removed{}, err
	}
	wt := plan.target().Worktree
	removed := Removed{Path: wt.Path, Branch: wt.Branch}
	if step := r.opts.Steps.PreRemove; step != nil {
		dir := wt.Path
		if wt.Missing {
			dir = r.mainDir()
		}
		if err := step(ctx, wt, dir, &removed.Report); err != nil {
			return Removed{}, err
		}
		if plan, err = r.planRemoval(ctx, wt.Path, *opts); err != nil { // the step may have changed things
			return Removed{}, err
		}
	}
	if err := r.withLock(ctx, func() error { return r.trashWorktrees(ctx, plan, *opts, &removed) }); err != nil {
		return Removed{}, err
	}
	if loc := r.location.Load(); layout.Within(loc.Top, wt.Path) {
		if err := r.locate(loc.Root); err != nil {
			return Removed{}, err
		}
	}
	removed.Message = "Removed " + wt.Path + "."
	if removed.BranchDeleted {
		removed.Message += fmt.Sprintf(" Deleted branch %s.", wt.Branch)
	} else if wt.Branch != "" {
		removed.Message += fmt.Sprintf(" Kept branch %s.", wt.Branch)
	}
	r.opts.Steps.PostRemove.runAndWarn(ctx, wt, r.mainDir(), &removed.Report)
	if !r.deferMaintenance(ctx, &removed.Report) {
		if err := r.sweepTrash(ctx); err != nil {
			removed.warnf("the trash was not tidied: %v", err)
		}
	}
	return removed, nil
}

type inspected struct {
	Worktree
	unsaved *UnsavedError
}

// removal lists the worktrees that have to go, innermost first.
type removal []inspected

func (p removal) target() inspected { return p[len(p)-1] }

// planRemoval makes the whole decision and changes nothing.
func (r *Repo) planRemoval(ctx context.Context, name string, opts RemoveOptions) (removal, error) {
	snap, err := r.recoverAndSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	target, err := r.find(snap, name)
	if err != nil {
		return nil, err
	}
	if err := r.checkRemovable(snap, target); err != nil {
		return nil, err
	}
	var plan removal
	for _, wt := range snap.all {
		if !layout.Within(wt.Path, target.Path) {
			continue
		}
		unsaved, err := r.inspect(ctx, wt)
		if err != nil && (!opts.Force || ctx.Err() != nil) {
			return nil, err
		} else if err != nil { // what cannot be read is kept as if it were work
			unsaved = &UnsavedError{Path: wt.Path, Modified: []string{"."}}
		}
		plan = append(plan, inspected{wt, unsaved})
	}
	slices.SortFunc(plan, func(a, b inspected) int { return len(b.Path) - len(a.Path) })
	refusal := plan.target().unsaved
	for _, nested := range plan[:len(plan)-1] {
		rel, _ := filepath.Rel(target.Path, nested.Path)
		refusal.Untracked = slices.DeleteFunc(refusal.Untracked, func(file string) bool { return file == rel+"/" })
		if len(nested.unsaved.reasons()) > 0 {
			refusal.Nested = append(refusal.Nested, nested.unsaved)
		}
	}
	if len(refusal.reasons()) > 0 && !opts.Force {
		return nil, refusal
	}
	if opts.DeleteBranch && target.Branch != "" {
		return plan, r.checkIntegrated(ctx, target)
	}
	return plan, nil
}

func (r *Repo) checkRemovable(snap snapshot, wt Worktree) error {
	loc := r.location.Load()
	if wt.Bare || layout.Within(loc.Common, wt.Path) || layout.Within(r.mainDir(), wt.Path) {
		return fault.Errorf(ErrProtected, "%s is the main worktree, which is never removed", wt.Path)
	}
	for _, file := range append([]string{loc.Config()}, r.opts.Protected...) {
		if file != "" && layout.Within(layout.Real(file), wt.Path) {
			return fault.Errorf(ErrProtected, "%s supplies the project's settings (%s), so it is never removed", wt.Path, file)
		}
	}
	if other := layout.GitDirOf(wt.Path); other != "" && other != wt.gitDir && layout.ReadLine(filepath.Join(other, "HEAD")) != "" {
		return fault.Hint(fault.Errorf(ErrProtected, "%s now belongs to another repository, %s", wt.Path, other), "Move that directory away, then remove the worktree.")
	}
	if i := slices.IndexFunc(snap.jobs, func(j job) bool { return layout.Within(j.Path, wt.Path) }); i >= 0 {
		return fault.Errorf(ErrBusy, "%s is in the middle of a %s", snap.jobs[i].Path, snap.jobs[i].Kind)
	}
	return nil
}

// trashWorktrees runs under the lock, which Lease takes too.
func (r *Repo) trashWorktrees(ctx context.Context, plan removal, opts RemoveOptions, removed *Removed) error {
	for _, wt := range plan {
		if agents := wt.liveAgents(); len(agents) > 0 && !opts.Force {
			return &UnsavedError{Path: wt.Path, Agents: agents}
		}
	}
	for _, wt := range plan {
		deleteAt := ""
		if opts.DeleteBranch && wt.Path == removed.Path && wt.Branch != "" {
			deleteAt = wt.Commit
		}
		id, err := r.moveToTrash(ctx, wt.Worktree, wt.unsaved.hasWork(), deleteAt)
		if err != nil {
			return err
		}
		if removed.TrashID = id; wt.Path != removed.Path {
			removed.Notes = append(removed.Notes, fmt.Sprintf("the nested worktree %s went to the trash as %s", wt.Path, id))
		}
		if deleteAt != "" {
			now, err := commitOf(ctx, r.git(), headsPrefix+wt.Branch)
			if removed.BranchDeleted = now == "" && err == nil; !removed.BranchDeleted {
				removed.warnf("%s moved during the remove, so it was kept", wt.Branch)
			}
		}
	}
	return nil
}

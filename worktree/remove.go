package worktree

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/worktree/warning"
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
	plan := func(name string) (removal, error) {
		snap, err := r.recoverAndSnapshot(ctx)
		if err != nil {
			return nil, err
		}
		target, err := r.find(snap, name)
		if err != nil {
			return nil, err
		}
		return r.planRemoval(ctx, snap, target, *opts, func() (bases, error) { return r.readBases(ctx, target) })
	}
	removed, err := r.carryOutRemoval(ctx, name, *opts, plan)
	if err != nil {
		return Removed{}, err
	}
	r.tidyTrash(ctx, &removed.Report)
	return removed, nil
}

// carryOutRemoval removes the worktree called name if decide lets it, with the
// host's steps around that.
func (r *Repo) carryOutRemoval(ctx context.Context, name string, opts RemoveOptions, decide func(name string) (removal, error)) (Removed, error) {
	wasFull := r.spendReserveIfFull()
	plan, err := decide(name)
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
		// The step may have changed the worktree, so the decision is made again.
		plan, err = decide(wt.Path)
		if err != nil {
			return Removed{}, err
		}
	}
	if err := r.withLock(ctx, func() error { return r.trashWorktrees(ctx, plan, opts, &removed) }); err != nil {
		return Removed{}, err
	}
	// A Repo that was opened in the removed worktree carries on from the root.
	loc := r.location.Load()
	if layout.Within(loc.Top, wt.Path) {
		if err := r.locate(loc.Root); err != nil {
			return Removed{}, err
		}
	}
	removed.Message = removed.describe()
	if wt.Missing {
		removed.Notes = append(removed.Notes, "its directory was not there; if that comes back, restore joins it to git again")
	}
	if wasFull {
		removed.Warn(warning.Warning{
			Code:    warning.DiskFull,
			Subject: removed.TrashID,
			Text:    "the disk is full, and the files are still in the trash",
			Hint:    "`coppice trash purge " + removed.TrashID + "` deletes them",
		})
	}
	r.opts.Steps.PostRemove.runAndWarn(ctx, wt, r.mainDir(), &removed.Report)
	return removed, nil
}

// tidyTrash brings the trash within its bounds, in the background if it can.
func (r *Repo) tidyTrash(ctx context.Context, report *Report) {
	if r.deferMaintenance(ctx, report) {
		return
	}
	if err := r.sweepTrash(ctx); err != nil {
		report.warnf(warning.Upkeep, "the trash was not tidied: %v", err)
	}
}

// describe says what became of the worktree and its branch.
func (r Removed) describe() string {
	message := "Removed " + r.Path + "."
	if r.BranchDeleted {
		message += fmt.Sprintf(" Deleted branch %s.", r.Branch)
	} else if r.Branch != "" {
		message += fmt.Sprintf(" Kept branch %s.", r.Branch)
	}
	return message
}

// inspected is a worktree with whatever stands in the way of removing it.
type inspected struct {
	Worktree
	unsaved *UnsavedError
	// registered is the worktree's [Worktree.registeredAt] before it was inspected.
	registered time.Time
}

// removal lists the worktrees that have to go, innermost first.
type removal []inspected

// target is the worktree that was asked for. The others are nested inside it.
func (p removal) target() inspected { return p[len(p)-1] }

// nested returns the worktrees inside the target.
func (p removal) nested() []inspected { return p[:len(p)-1] }

// addNestedToTarget makes the target's [UnsavedError] speak for the worktrees
// inside it too. Git shows each of those as an untracked folder, which is
// replaced by that worktree's own reasons, if it has any.
func (p removal) addNestedToTarget() {
	target := p.target()
	for _, nested := range p.nested() {
		rel, _ := filepath.Rel(target.Path, nested.Path)
		target.unsaved.Untracked = slices.DeleteFunc(target.unsaved.Untracked, func(file string) bool { return file == rel+"/" })
		if len(nested.unsaved.reasons()) > 0 {
			target.unsaved.Nested = append(target.unsaved.Nested, nested.unsaved)
		}
	}
}

// planRemoval decides whether a remove may go ahead and which worktrees it takes.
// It removes nothing, so Prune uses it for its dry run too. readBases is called
// only if the branch is to go.
func (r *Repo) planRemoval(ctx context.Context, snap snapshot, target Worktree, opts RemoveOptions, readBases func() (bases, error)) (removal, error) {
	if err := r.checkRemovable(snap, target); err != nil {
		return nil, err
	}
	plan, err := r.inspectWithin(ctx, snap, target.Path, opts.Force)
	if err != nil {
		return nil, err
	}
	plan.addNestedToTarget()
	refusal := plan.target().unsaved
	if len(refusal.reasons()) > 0 && !opts.Force {
		return nil, refusal
	}
	if !opts.DeleteBranch || target.Branch == "" {
		return plan, nil
	}
	if err := snap.checkNotHeldByRebase(target.Branch); err != nil {
		return nil, err
	}
	all, err := readBases()
	if err != nil {
		return nil, err
	}
	return plan, r.checkIntegrated(ctx, target, all)
}

// inspectWithin inspects the worktree at path and every worktree inside it.
func (r *Repo) inspectWithin(ctx context.Context, snap snapshot, path string, force bool) (removal, error) {
	var plan removal
	for _, wt := range snap.all {
		if !layout.Within(wt.Path, path) {
			continue
		}
		registered := wt.registeredAt()
		unsaved, err := r.inspect(ctx, wt)
		if err != nil && wt.isRegistered() && !wt.registeredAt().Equal(registered) {
			return nil, &NotFoundError{Name: wt.Path}
		}
		if err != nil {
			if !force || ctx.Err() != nil {
				return nil, err
			}
			// A forced remove goes on, and keeps what it cannot read as if it were work.
			unsaved = &UnsavedError{Path: wt.Path, Modified: []string{"."}}
		}
		plan = append(plan, inspected{Worktree: wt, unsaved: unsaved, registered: registered})
	}
	// An inner worktree has a longer path than the one around it.
	slices.SortFunc(plan, func(a, b inspected) int { return len(b.Path) - len(a.Path) })
	return plan, nil
}

// checkRemovable makes the refusals that force does not override.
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
	if err := wt.checkNotAnothers(); err != nil {
		return err
	}
	for _, j := range snap.jobs {
		if layout.Within(j.Path, wt.Path) {
			return fault.Errorf(ErrBusy, "%s is in the middle of a %s", j.Path, j.Kind)
		}
	}
	return nil
}

// trashWorktrees moves the planned worktrees to the trash and records the
// outcome in removed. The caller holds the repository lock.
func (r *Repo) trashWorktrees(ctx context.Context, plan removal, opts RemoveOptions, removed *Removed) error {
	// An agent may have taken a lease since the plan was made. None can now,
	// because Lease takes the lock too.
	for _, wt := range plan {
		if !wt.registeredAt().Equal(wt.registered) {
			// The worktree that was inspected has gone, even if another stands in its place.
			return &NotFoundError{Name: wt.Path}
		}
		agents := wt.liveAgents()
		if len(agents) > 0 && !opts.Force {
			return &UnsavedError{Path: wt.Path, Agents: agents}
		}
	}
	for _, wt := range plan {
		isTarget := wt.Path == removed.Path
		trashOpts := trashOptions{unsaved: wt.unsaved.hasWork()}
		if isTarget && opts.DeleteBranch && wt.Branch != "" {
			trashOpts.deleteBranchAt = wt.Commit
		}
		id, err := r.moveToTrash(ctx, wt.Worktree, trashOpts)
		if err != nil {
			return err
		}
		removed.TrashID = id // The target comes last, so its id is the one that stays.
		if !isTarget {
			removed.Notes = append(removed.Notes, fmt.Sprintf("the nested worktree %s went to the trash as %s", wt.Path, id))
		}
		if trashOpts.deleteBranchAt != "" {
			commit, err := commitOf(ctx, r.git(), headsPrefix+wt.Branch)
			removed.BranchDeleted = err == nil && commit == ""
			if removed.BranchDeleted {
				r.warnOfLeftSettings(ctx, wt.Branch, &removed.Report)
			} else {
				removed.warnf(warning.BranchMoved, "%s moved during the remove, so it was kept", wt.Branch)
			}
		}
	}
	return nil
}

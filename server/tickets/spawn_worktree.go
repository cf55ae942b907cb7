package tickets

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/leases"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

// start is what a ticket's next agent starts from.
type start struct {
	// base is read only where something depends on it.
	base worktree.Base
	// needed are the commits of the tickets that it comes after.
	needed   []string
	warnings []warning.Warning
}

// planStart refuses a ticket whose base lacks the work that it comes after.
func (f *Foreman) planStart(ctx context.Context, t Ticket) (s start, err error) {
	mustWait := t.Status == Backlog && len(t.After) > 0
	if t.Stage == StageBlocked && !t.waitsForBase() {
		return s, fault.Errorf(ErrBlocked, "%s, which must be done first", t.Reason)
	}
	if !mustWait && !f.startsFromElsewhere() {
		return s, nil
	}
	s.base, err = f.fetchBase(ctx)
	if s.base.Commit == "" || errors.Is(err, worktree.ErrInvalid) {
		return s, err
	}
	if err != nil {
		s.warnings = append(s.warnings, warning.Newf(warning.Behind, "it starts from %s as that was last fetched: %v", s.base.Name, err))
	}
	if !mustWait {
		return s, nil
	}
	for _, id := range t.After {
		commit, err := f.checkBaseHolds(ctx, s.base, id)
		if err != nil {
			return s, err
		}
		if commit != "" {
			s.needed = append(s.needed, commit)
		}
	}
	return s, nil
}

// startsFromElsewhere reports whether the base is another than this clone's own.
func (f *Foreman) startsFromElsewhere() bool { return f.config().Push != "" || f.loan != nil }

// checkBaseHolds returns the commit with an earlier ticket's work, or "" if there is no trace of any.
func (f *Foreman) checkBaseHolds(ctx context.Context, base worktree.Base, id string) (commit string, err error) {
	earlier, err := f.board.Get(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return "", nil
	case err != nil:
		return "", err
	case earlier.Status != Done:
		return "", fault.Errorf(ErrBlocked, "ticket %s must be done first", id)
	}
	approved := cmp.Or(earlier.Approved, &Approved{})
	candidates := []string{approved.Landed, approved.Commit}
	// Work that Coppice did not land is a person's to commit and to merge.
	if approved.Landed == "" {
		tip, err := f.tipOf(ctx, earlier)
		if err != nil {
			return "", err
		}
		candidates = []string{cmp.Or(tip, approved.Commit)}
	}

	isKnown := false
	for _, candidate := range candidates {
		held, err := f.project.HasWork(ctx, base.Commit, candidate)
		if held {
			return candidate, nil
		}
		if err != nil && !errors.Is(err, worktree.ErrNotFound) {
			return "", err
		}
		isKnown = isKnown || err == nil
	}
	if !isKnown && approved.Landed == "" {
		return "", nil
	}
	return "", fault.Errorf(ErrBlocked, "%s lacks the work of ticket %s (%s)", base.Name, id, earlier.Slug)
}

// tipOf returns the revision with a done ticket's work as it is now, or "".
func (f *Foreman) tipOf(ctx context.Context, t Ticket) (string, error) {
	wt, err := f.ownWorktree(ctx, t)
	if err != nil {
		if t.Approved != nil {
			return "", nil
		}
		return "refs/heads/" + t.branch(), nil
	}
	if t.Approved == nil || t.Approved.Unsaved != "" {
		unsaved, err := f.project.Unsaved(ctx, wt.Path)
		if unsaved != nil {
			return "", fault.Errorf(ErrBlocked, "the work of ticket %s is not committed: %v", t.ID, unsaved)
		}
		if err != nil {
			return "", err
		}
	}
	return wt.Commit, nil
}

// ensureWorktree gives the ticket a worktree with the role, and notes how to
// take that back.
func (f *Foreman) ensureWorktree(ctx context.Context, t Ticket, role string, from start, undo *undoList) (worktree.Created, error) {
	former, err := f.ownWorktree(ctx, t)
	exists := err == nil
	if exists && len(t.Sessions) > 0 {
		if err := checkUnused(former); err != nil {
			return worktree.Created{}, err
		}
	}
	if t.Snapshot != "" {
		return f.restoreSnapshot(ctx, t, role, undo)
	}
	if exists && former.Role != role {
		*undo = append(*undo, func(ctx context.Context) error { return f.restoreRole(ctx, former) })
	}
	if exists && former.Branch == "" {
		return worktree.Created{Worktree: former, Existed: true}, nil // The launch gives it the role.
	}

	branch, opts, err := f.planWorktree(ctx, t, from)
	if err != nil {
		return worktree.Created{}, err
	}
	if exists {
		branch = former.Branch
	}
	opts.Role = role
	wt, err := f.project.Ensure(ctx, branch, &opts)
	if err == nil && !wt.Existed {
		*undo = append(*undo, func(ctx context.Context) error { return f.removeNewWorktree(ctx, wt) })
	}
	return wt, err
}

func checkUnused(wt worktree.Worktree) error {
	holders := leases.Holders(wt.StateDir())
	if len(holders) == 0 {
		return nil
	}
	inUse := fault.Errorf(worktree.ErrInUse, "someone else works in %s: %s", wt.Path, strings.Join(holders, ", "))
	return fault.Hint(inUse, "Leave the ticket to them, or end that agent first.")
}

// restoreSnapshot makes a worktree with the work that another clone has done. An older
// one of this clone's goes to the trash.
func (f *Foreman) restoreSnapshot(ctx context.Context, t Ticket, role string, undo *undoList) (worktree.Created, error) {
	if err := f.discardWorktree(ctx, t); err != nil {
		return worktree.Created{}, err
	}
	if err := f.setBranch(ctx, t, t.Snapshot+"^1"); err != nil {
		return worktree.Created{}, err
	}
	wt, err := f.project.Create(ctx, t.branch(), &worktree.CreateOptions{Role: role, Owner: "ticket " + t.ID})
	if err != nil {
		return wt, err
	}
	*undo = append(*undo, func(ctx context.Context) error { return f.removeNewWorktree(ctx, wt) })
	return wt, f.project.ApplySnapshot(ctx, wt.Path, t.Snapshot)
}

func (f *Foreman) discardWorktree(ctx context.Context, t Ticket) error {
	wt, err := f.ownWorktree(ctx, t)
	if errors.Is(err, worktree.ErrNotFound) && wt.Path == "" {
		return nil
	}
	_, err = f.project.Remove(ctx, cmp.Or(wt.Path, t.branch()), &worktree.RemoveOptions{Force: true})
	return err
}

// setBranch fails for a branch that is checked out.
func (f *Foreman) setBranch(ctx context.Context, t Ticket, revision string) error {
	run, err := f.git(f.project.Root())
	if err != nil {
		return err
	}
	return run.Run(ctx, "branch", "--quiet", "--force", "--no-track", "--", t.branch(), revision)
}

// planWorktree names a base only for a new branch, since one that exists takes none.
func (f *Foreman) planWorktree(ctx context.Context, t Ticket, from start) (branch string, opts worktree.CreateOptions, err error) {
	opts.Owner = "ticket " + t.ID
	if !f.startsFromElsewhere() {
		return t.branch(), opts, nil
	}
	branches, err := f.project.Branches(ctx)
	if !slices.Contains(branches, t.branch()) {
		opts.Base = from.base.Name
	}
	return t.branch(), opts, err
}

// catchUp brings the base into a worktree that has nothing of its own, or lacks the work
// that the ticket comes after. It returns what the agent should know.
func (f *Foreman) catchUp(ctx context.Context, t Ticket, wt *worktree.Created, from start) (notes []string, isBehind bool, err error) {
	lacksWork := false
	for _, commit := range from.needed {
		held, _ := f.project.HasWork(ctx, wt.Commit, commit) // In doubt, the base is brought in.
		lacksWork = lacksWork || !held
	}
	var updated worktree.Updated
	switch {
	case lacksWork:
		updated, err = f.bringInBase(ctx, wt.Worktree)
		if err != nil {
			return nil, false, err
		}
	case wt.NewBranch || len(t.Sessions) == 0 && f.loan == nil:
		return nil, false, nil
	default:
		// Unsaved work may be in the way. The agent is then told how far behind it is.
		updated, _ = f.project.Update(ctx, wt.Path, &worktree.UpdateOptions{Base: from.base.Name, OnlyIfLanded: true})
	}
	if updated.Behind == 0 && len(updated.Conflicts) == 0 {
		return nil, false, nil
	}
	wt.Commit = updated.Commit
	return []string{describeUpdate(updated)}, !updated.UpToDate, nil
}

func (f *Foreman) restoreRole(ctx context.Context, former worktree.Worktree) error {
	wt, err := f.project.UpdateRecord(ctx, former.Path, func(record *worktree.Record) { record.Role = former.Role })
	if err != nil {
		return err
	}
	_, err = f.project.Sync(ctx, wt, nil)
	return err
}

func (f *Foreman) removeNewWorktree(ctx context.Context, wt worktree.Created) error {
	_, err := f.project.Remove(ctx, wt.Path, &worktree.RemoveOptions{Force: true, DeleteBranch: wt.NewBranch})
	if errors.Is(err, worktree.ErrUnmerged) { // A hook has committed, so the branch stays.
		_, err = f.project.Remove(ctx, wt.Path, &worktree.RemoveOptions{Force: true})
	}
	return err
}

// gitBase returns the commit at which the work on the ticket's branch began.
func gitBase(t Ticket, wt worktree.Created) string {
	if len(t.Sessions) > 0 && !wt.NewBranch {
		return t.lastSession().GitBase
	}
	return cmp.Or(wt.BaseCommit, wt.Commit)
}

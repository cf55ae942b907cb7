package tickets

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace"
)

// check runs on_approve, and returns the work that it has passed.
func (f *Foreman) check(ctx context.Context, out *Outcome, message string) (Approved, error) {
	approved := Approved{Message: message, Site: f.board.site()}
	opts := workspace.HookOptions{Vars: hooks.Vars{"commit_message": message}}
	if err := f.checkRules(out.Ticket); err != nil {
		return approved, err
	}
	wt, isOwn, err := f.worktreeOf(ctx, out.Ticket)
	if err != nil {
		return approved, err
	}
	config := f.config()
	goesOn := config.Merge != "" || config.Push != "" || config.Review
	if !isOwn {
		if goesOn || config.Commit {
			out.addWarning(warning.Newf(warning.WorkLeftOut, "nothing was committed or landed, since no worktree has the ticket's branch, %s", out.branch()))
		}
		return approved, f.runHooks(ctx, hooks.OnApprove, wt, out, opts)
	}

	work, err := f.openWork(ctx, wt)
	if err != nil {
		return approved, err
	}
	if goesOn && wt.Branch == "" {
		return approved, fault.Hint(fault.Errorf(ErrInvalid, "%s is not on a branch, so there is nothing to land", wt.Path), "Put the work on the ticket's branch.")
	}
	if err := work.commitForCheck(ctx, message, goesOn); err != nil {
		return approved, err
	}
	approved.Branch = wt.Branch
	approved.Commit, err = work.checkedCommit(ctx, out, opts, goesOn)
	if err != nil {
		return approved, err
	}
	approved.Fork = work.fork(ctx, approved.Commit)
	if goesOn {
		if err := work.refuseMarkers(ctx, approved.Commit); err != nil {
			return approved, err
		}
	}

	unsaved, err := f.project.Unsaved(ctx, wt.Path)
	switch {
	case err != nil || unsaved == nil:
		return approved, err
	case goesOn && !config.Commit:
		return approved, fault.Hint(unsaved, "Commit or delete those changes, then try again.")
	}
	approved.Unsaved = unsaved.Error()
	out.addWarning(warning.Newf(warning.WorkLeftOut, "work is left uncommitted: %s", approved.Unsaved))
	return approved, nil
}

// work is a ticket's worktree, with what it is measured against.
type work struct {
	*Foreman
	wt   worktree.Worktree
	git  git.Runner
	base worktree.Base
}

func (f *Foreman) openWork(ctx context.Context, wt worktree.Worktree) (work, error) {
	run, err := f.git(wt.Path)
	if err != nil {
		return work{}, err
	}
	base, err := f.readBase(ctx)
	if err == nil && f.isBaseBranch(ctx, wt.Branch) && (f.config().Commit || f.config().Merge != "" || f.config().Push != "") {
		onBase := fault.Errorf(ErrInvalid, "%s has the base branch, %s, checked out, so a commit there would skip the checks", wt.Path, wt.Branch)
		err = fault.Hint(onBase, "Switch back to the ticket's branch.")
	}
	return work{Foreman: f, wt: wt, git: run, base: base}, err
}

func (f *Foreman) isBaseBranch(ctx context.Context, branch string) bool {
	base, _ := f.project.ReadBase(ctx, "") // Without a base, no branch is that.
	return branch != "" && (base.Name == branch || base.Name == cmp.Or(f.config().Push, "origin")+"/"+branch)
}

// leftOut says what a ticket's worktree holds besides its approved work, or is "".
func (f *Foreman) leftOut(ctx context.Context, t Ticket) string {
	wt, err := f.ownWorktree(ctx, t)
	if err != nil || t.Approved == nil || t.Approved.Commit == "" || t.ranElsewhere() {
		return ""
	}
	if unsaved, _ := f.project.Unsaved(ctx, wt.Path); unsaved != nil {
		return unsaved.Error()
	}
	if wt.Commit != t.Approved.Commit {
		return wt.Path + " has had commits since its approval"
	}
	return ""
}

// noteLeftOut comes just before a ticket is done.
func (t *Ticket) noteLeftOut(what string) {
	if what != "" && what != t.Approved.Unsaved {
		t.Approved.Unsaved = what
		t.warn("work was left out: " + what)
	}
}

// fork returns "" for work that has nothing in common with the base.
func (w work) fork(ctx context.Context, commit string) string {
	fork, _ := w.git.Line(ctx, "merge-base", w.base.Commit, commit)
	return fork
}

func (w work) isMerging(ctx context.Context) bool {
	merging, _ := w.git.Test(ctx, "rev-parse", "-q", "--verify", "MERGE_HEAD")
	return merging
}

// commitForCheck commits if the settings say so. It also ends a merge of the base,
// which an agent that may not run git could not do.
func (w work) commitForCheck(ctx context.Context, message string, goesOn bool) error {
	commits := w.config().Commit || w.isMerging(ctx)
	if commits || goesOn {
		if err := w.refuseMarkers(ctx, ""); err != nil {
			return err
		}
	}
	if !commits {
		return nil
	}
	_, err := w.project.CommitAll(ctx, w.wt.Path, message, nil)
	return err
}

// checkedCommit runs the hooks, and returns the commit that they leave. They may make
// commits of their own. With strict, any other commit that arrives meanwhile is refused.
func (w work) checkedCommit(ctx context.Context, out *Outcome, opts workspace.HookOptions, strict bool) (string, error) {
	// Git writes this in the branch's log for each commit that a hook makes.
	ours := "commit (on_approve " + state.NewID() + ")"
	opts.Env = []string{"GIT_REFLOG_ACTION=" + ours}
	before := w.branchLog(ctx)
	if err := w.runHooks(ctx, hooks.OnApprove, w.wt, out, opts); err != nil {
		return "", err
	}
	commit, err := w.git.Line(ctx, "rev-parse", "HEAD")
	if err != nil || !strict {
		return commit, err
	}
	after := w.branchLog(ctx)
	moves := after[:max(len(after)-len(before), 0)]
	branch, _ := w.git.Line(ctx, "symbolic-ref", "-q", "HEAD") // A detached HEAD names none.
	isAnothers := func(move string) bool { return !strings.HasPrefix(move, ours) }
	if slices.ContainsFunc(moves, isAnothers) || branch != "refs/heads/"+w.wt.Branch {
		moved := fault.Errorf(worktree.ErrMoved, "%s changed while its checks ran, so they say nothing of what it holds now", w.wt.Branch)
		return "", fault.Hint(moved, "Approve again, and leave the worktree alone meanwhile.")
	}
	return commit, nil
}

// branchLog says why the branch moved each time, newest first.
func (w work) branchLog(ctx context.Context) []string {
	log, _ := w.git.Output(ctx, "log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "refs/heads/"+w.wt.Branch, "--")
	return slices.Collect(strings.Lines(log))
}

// refuseMarkers looks at a commit or, with none, at the worktree's files.
func (w work) refuseMarkers(ctx context.Context, commit string) error {
	files, err := w.filesWithMarkers(ctx, commit)
	if err != nil || len(files) == 0 {
		return err
	}
	return fault.Hint(fault.Errorf(worktree.ErrConflict, "conflict markers are left in %s", strings.Join(files, ", ")),
		"Edit those files, then approve again. A file that is meant to hold such lines needs another conflict-marker-size in .gitattributes.")
}

// filesWithMarkers leaves out the markers that the base has, or had when the work began.
func (w work) filesWithMarkers(ctx context.Context, commit string) ([]string, error) {
	files, err := w.git.AddedConflictMarkers(ctx, w.base.Commit, commit)
	fork := w.fork(ctx, "HEAD")
	if err != nil || len(files) == 0 || fork == "" {
		return files, err
	}
	sinceFork, err := w.git.AddedConflictMarkers(ctx, fork, commit)
	return slices.DeleteFunc(files, func(file string) bool { return !slices.Contains(sinceFork, file) }), err
}

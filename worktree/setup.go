package worktree

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// SetupOptions configure [Repo.Setup].
type SetupOptions struct {
	// TargetDir is the folder that the layout goes in, on the same filesystem.
	// Empty means the clone's parent, which converts it in place.
	TargetDir string
}

// BareLayout is a folder that holds .bare, .git and a worktree per branch.
type BareLayout struct {
	BarePath         string `json:"barePath"`
	MainWorktreePath string `json:"mainWorktreePath"`
	Message          string `json:"message"`
}

// Setup converts a clone to the bare layout. It moves files and copies none,
// compares every worktree before and after, and puts all back on any failure.
// A repository that is bare already is left alone.
func (r *Repo) Setup(ctx context.Context, opts *SetupOptions) (_ BareLayout, err error) {
	defer wrapFileError(&err)
	r.recoverJobs(ctx)
	callerDir := r.location.Load().dir
	// The repository lock moves with the git directory, so other setups, and
	// whoever finds the journal, wait on the clone's own folder.
	unlockRoot, err := state.LockDir(ctx, r.Root())
	if err != nil {
		return BareLayout{}, err
	}
	defer unlockRoot()
	// Another Setup may have gone first.
	if err := r.locate(r.Root()); err != nil {
		return BareLayout{}, err
	}
	loc := r.location.Load()
	if loc.Bare {
		return BareLayout{
			BarePath:         loc.Common,
			MainWorktreePath: loc.Main(),
			Message:          "The repository is bare already. Nothing was changed.",
		}, nil
	}

	unlock, err := r.lock(ctx)
	if err != nil {
		return BareLayout{}, err
	}
	defer unlock()
	snap, err := r.readSnapshot(ctx)
	if err != nil {
		return BareLayout{}, err
	}
	// A copy of a repository lists the original's worktrees, which must stay the original's.
	snap.all = slices.DeleteFunc(snap.all, func(wt Worktree) bool { return wt.checkNotAnothers() != nil })
	for _, wt := range snap.all {
		if !wt.Missing {
			if err := r.checkReachable(ctx, wt, wt.Path); err != nil {
				return BareLayout{}, err
			}
		}
	}
	parent := filepath.Dir(loc.Root)
	if opts != nil && opts.TargetDir != "" {
		parent = layout.Real(layout.From(callerDir, opts.TargetDir))
	}
	c := conversion{Old: loc.Root, New: filepath.Join(parent, filepath.Base(loc.Root))}
	c.Main = filepath.Join(c.New, layout.Slug(mainWorktreeName(snap.all[0])))
	if err := r.checkConvertible(snap, c); err != nil {
		return BareLayout{}, err
	}
	if err := r.convert(ctx, snap, &c); err != nil {
		return BareLayout{}, err
	}
	converted := BareLayout{
		BarePath:         c.bare(),
		MainWorktreePath: c.Main,
		Message:          fmt.Sprintf("Converted to the bare layout. Your files are now in %s.", c.Main),
	}
	return converted, r.locate(c.New)
}

// mainWorktreeName is the name that the clone's checkout has in the bare layout.
func mainWorktreeName(main Worktree) string { return cmp.Or(main.Branch, "detached") }

// checkConvertible refuses a clone that Setup cannot convert, or cannot convert
// safely now.
func (r *Repo) checkConvertible(snap snapshot, c conversion) error {
	common := r.commonDir()
	switch {
	case common != filepath.Join(c.Old, ".git"):
		return fault.Hint(fault.Errorf(ErrInvalid, "the git directory of %s is kept elsewhere, at %s", c.Old, common),
			"Use worktrees without setup: they work in any layout.")
	case state.Exists(filepath.Join(common, "reftable")):
		return fault.Hint(fault.Errorf(ErrInvalid, "setup cannot convert a repository that uses reftable"),
			"Run `git refs migrate --ref-format=files` first.")
	case snap.all[0].Commit == "":
		return ErrNoCommits
	case len(snap.jobs) > 0 || state.Exists(filepath.Join(common, "index.lock")):
		return fault.Errorf(ErrBusy, "another process is changing %s", c.Old)
	case !c.inPlace() && layout.Within(c.New, c.Old):
		return fault.Errorf(ErrInvalid, "the target %s is inside the repository", filepath.Dir(c.New))
	case !c.inPlace() && !snap.isPathFree(c.New):
		return fault.Errorf(ErrExists, "%s is taken", c.New)
	}
	for _, wt := range snap.all {
		if agents := wt.liveAgents(); len(agents) > 0 {
			return fault.Hint(&UnsavedError{Path: wt.Path, Agents: agents}, "Stop the agent first: setup moves the git directory from under it.")
		}
	}
	return nil
}

// convert plans and carries out a conversion, and rolls it back on any failure.
func (r *Repo) convert(ctx context.Context, snap snapshot, c *conversion) error {
	state.DropUnfinished(c.journal())
	progress(ctx, "recording the state of each worktree")
	unmoved := func(path string) string { return path }
	before, err := r.captureGitState(ctx, snap.all, unmoved)
	if err != nil {
		return err
	}
	if err := r.planConversion(ctx, snap, c); err != nil {
		return err
	}
	if err := r.applyAndVerify(ctx, snap, c, before); err != nil {
		return fault.Join(err, r.rollBack(context.WithoutCancel(ctx), c))
	}
	if err := c.removeJournal(); err != nil {
		return err
	}
	if !c.inPlace() {
		_ = os.Remove(c.Old) // It stays if something new has appeared there.
	}
	return nil
}

// applyAndVerify takes the planned steps, and fails unless git then sees exactly
// what it saw before.
func (r *Repo) applyAndVerify(ctx context.Context, snap snapshot, c *conversion, before []string) error {
	progress(ctx, "moving files")
	if err := r.applyConversion(ctx, c); err != nil {
		return err
	}
	crash.Point("converted")
	progress(ctx, "verifying")
	after, err := r.captureGitState(ctx, snap.all, c.newPath)
	if err != nil {
		return err
	}
	if !slices.Equal(before, after) {
		return fault.Errorf(ErrBusy, "the repository did not look the same after the conversion, so it was put back")
	}
	return nil
}

// captureGitState returns git's account of each worktree's status and of the
// repository's refs and remotes. currentPath says where a worktree is by now.
func (r *Repo) captureGitState(ctx context.Context, all []Worktree, currentPath func(string) string) (outputs []string, err error) {
	for _, wt := range all {
		if wt.Missing {
			continue
		}
		commands := []string{"status --porcelain=v2 --branch --show-stash --untracked-files=all --ignore-submodules=none"}
		if wt.Main {
			commands = append(commands, "for-each-ref", "remote")
		}
		for _, command := range commands {
			out, err := r.run.In(currentPath(wt.Path)).Output(ctx, strings.Fields(command)...)
			if err != nil {
				return nil, err
			}
			outputs = append(outputs, out)
		}
	}
	return outputs, nil
}

package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// worktreeAction is what a command does to one worktree.
type worktreeAction func(context.Context, *workspace.Project, worktree.Worktree) error

// worktreeCommand builds a command for the worktree that its argument names, or else the current one.
func (a *app) worktreeCommand(use, short, example string, do worktreeAction) *cobra.Command {
	cmd := command(use, short, example, cobra.MaximumNArgs(1),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			wt, err := named(ctx, project, args)
			if err != nil {
				return err
			}
			return do(ctx, project, wt)
		}))
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

func (a *app) update() *cobra.Command {
	var opts worktree.UpdateOptions
	var remote string
	cmd := a.worktreeCommand("update [BRANCH]", "Bring the base into a worktree, and leave any conflicts ready to edit",
		"coppice update feature/dark-mode --remote origin",
		func(ctx context.Context, project *workspace.Project, wt worktree.Worktree) error {
			if remote != "" {
				base, err := project.FetchBase(ctx, remote)
				if err != nil {
					return err
				}
				opts.Base = base.Name
			}
			updated, err := project.Update(ctx, wt.Path, &opts)
			switch {
			case err != nil:
				return err
			case len(updated.Conflicts) > 0:
				a.tell(worktree.Report{Notes: updated.Notes})
				conflict := &worktree.ConflictError{Branch: wt.Branch, Target: updated.Base, Paths: updated.Conflicts}
				return pausedMerge{ConflictError: conflict, dir: wt.Path}
			case updated.Behind == 0:
				return show(a, updated, "It has all of "+updated.Base+" already.")
			}
			return show(a, updated, fmt.Sprintf("Brought in %s. New commits: %d.", updated.Base, updated.Behind))
		})
	cmd.Flags().StringVar(&opts.Base, "base", "", "the `revision` to bring in (default the worktree's base)")
	cmd.Flags().StringVar(&remote, "remote", "", "fetch the base from this `remote`, and bring that in")
	cmd.MarkFlagsMutuallyExclusive("base", "remote")
	return cmd
}

// pausedMerge is a conflict that is in the files already.
type pausedMerge struct {
	*worktree.ConflictError
	dir string
}

func (p pausedMerge) Suggestion() string {
	return "Edit those files in " + p.dir + " and commit, or undo it there with `git merge --abort`."
}

func (a *app) diff() *cobra.Command {
	var opts worktree.DiffOptions
	cmd := a.worktreeCommand("diff [BRANCH]", "Show a worktree's changes since its base, committed or not",
		"coppice diff feature/dark-mode --stat",
		func(ctx context.Context, project *workspace.Project, wt worktree.Worktree) error {
			if !a.json {
				return project.Diff(ctx, a.stdout, wt.Path, &opts)
			}
			var patch strings.Builder
			if err := project.Diff(ctx, &patch, wt.Path, &opts); err != nil {
				return err
			}
			return show(a, map[string]string{"patch": patch.String()}, "")
		})
	cmd.Flags().StringVar(&opts.Base, "base", "", "the `revision` to compare with (default the worktree's base)")
	cmd.Flags().BoolVar(&opts.Stat, "stat", false, "show a line for each file")
	return cmd
}

func (a *app) push() *cobra.Command {
	var opts worktree.PushOptions
	cmd := a.worktreeCommand("push [BRANCH]", "Push a worktree's branch, never by force", "coppice push feature/dark-mode",
		func(ctx context.Context, project *workspace.Project, wt worktree.Worktree) error {
			pushed, err := project.Push(ctx, wt.Branch, &opts)
			if err != nil {
				return err
			}
			a.tell(pushed.Report)
			return show(a, pushed, fmt.Sprintf("%s on %s is at %s.", pushed.Branch, pushed.Remote, shortCommit(pushed.Commit)))
		})
	cmd.Flags().StringVar(&opts.Remote, "remote", "", "the `remote` (default the branch's upstream, else origin)")
	return cmd
}

func (a *app) unpushed() *cobra.Command {
	return a.worktreeCommand("unpushed [BRANCH]", "Count the commits of a worktree's branch that no remote has", "coppice unpushed feature/dark-mode",
		func(ctx context.Context, project *workspace.Project, wt worktree.Worktree) error {
			count, err := project.Unpushed(ctx, wt.Branch)
			if err != nil {
				return err
			}
			return show(a, map[string]int{"unpushed": count}, fmt.Sprint(count))
		})
}

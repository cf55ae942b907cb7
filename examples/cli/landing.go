package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) merge() *cobra.Command {
	var opts worktree.MergeOptions
	cmd := command("merge BRANCH", "Land a branch on the default branch",
		"coppice merge feature/dark-mode --strategy squash",
		cobra.ExactArgs(1),
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, args []string) error {
			merged, err := repo.Merge(ctx, args[0], &opts)
			if err != nil {
				return err
			}
			a.tell(merged.Report)
			return show(a, merged, describeMerge(merged))
		}))
	flags := cmd.Flags()
	flags.StringVar(&opts.Target, "into", "", "the `branch` to advance (default the base)")
	flags.StringVar((*string)(&opts.Strategy), "strategy", "merge", "merge, squash or rebase")
	flags.StringVarP(&opts.Message, "message", "m", "", "the message of a merge or squash commit")
	flags.StringVar(&opts.Remote, "remote", "", "land on this `remote`'s branch: fetch, check and push")
	flags.BoolVar(&opts.Preview, "dry-run", false, "only look for conflicts")
	cmd.ValidArgsFunction = a.offerFirst(allBranches)
	return cmd
}

func describeMerge(merged worktree.Merged) string {
	switch {
	case merged.Landed:
		return fmt.Sprintf("Merged %s into %s, which is now at %s.", merged.Branch, merged.Target, shortCommit(merged.Commit))
	case merged.UpToDate:
		return fmt.Sprintf("%s has all of %s already.", merged.Target, merged.Branch)
	default: // This was a dry run.
		return fmt.Sprintf("%s merges cleanly into %s.", merged.Branch, merged.Target)
	}
}

func (a *app) prune() *cobra.Command {
	var opts worktree.PruneOptions
	cmd := command("prune", "Show, or remove, the worktrees whose work has landed",
		"coppice prune --yes",
		cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			pruned, err := project.Prune(ctx, &opts)
			for _, removed := range pruned {
				a.tell(removed.Report)
			}
			text := describePruned(pruned)
			if err != nil {
				// Some worktrees may have been removed before the failure.
				fmt.Fprint(a.stderr, text)
				return err
			}
			if len(pruned) == 0 {
				text = "Nothing to prune."
			} else if !opts.Apply {
				text += "Run `coppice prune --yes` to do it."
			}
			return show(a, map[string][]worktree.Removed{"worktrees": emptyIfNil(pruned)}, text)
		}))
	cmd.Flags().BoolVarP(&opts.Apply, "yes", "y", false, "remove them")
	cmd.Flags().BoolVar(&opts.DeleteBranches, "delete-branch", false, "delete their branches too")
	return cmd
}

// describePruned has a line for each worktree that was, or would be, removed.
func describePruned(pruned []worktree.Removed) string {
	text := ""
	for _, removed := range pruned {
		text += removed.Message + "\n"
	}
	return text
}

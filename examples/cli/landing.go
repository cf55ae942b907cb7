package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) merge() *cobra.Command {
	var opts worktree.MergeOptions
	cmd := command("merge BRANCH", "Land a branch on the default branch", "coppice merge feature/dark-mode --strategy squash", cobra.ExactArgs(1),
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, args []string) error {
			m, err := repo.Merge(ctx, args[0], &opts)
			if err != nil {
				return err
			}
			a.tell(m.Report)
			text := fmt.Sprintf("%s merges cleanly into %s.", m.Branch, m.Target)
			if m.Landed {
				text = fmt.Sprintf("Merged %s into %s, which is now at %.8s.", m.Branch, m.Target, m.Commit)
			} else if m.UpToDate {
				text = fmt.Sprintf("%s has all of %s already.", m.Target, m.Branch)
			}
			return show(a, m, text)
		}))
	flags := cmd.Flags()
	flags.StringVar(&opts.Target, "into", "", "the `branch` to advance (default the base)")
	flags.StringVar((*string)(&opts.Strategy), "strategy", "merge", "merge, squash or rebase")
	flags.StringVarP(&opts.Message, "message", "m", "", "the message of a merge or squash commit")
	flags.BoolVar(&opts.Preview, "dry-run", false, "only look for conflicts")
	cmd.ValidArgsFunction = a.offerFirst(allBranches)
	return cmd
}

func (a *app) prune() *cobra.Command {
	var opts worktree.PruneOptions
	cmd := command("prune", "Show, or remove, the worktrees whose work has landed", "coppice prune --yes", cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			pruned, err := project.Prune(ctx, &opts)
			text := when(len(pruned) == 0, "Nothing to prune.")
			for _, removed := range pruned {
				a.tell(removed.Report)
				text += removed.Message + "\n"
			}
			if err != nil {
				fmt.Fprint(a.stderr, when(len(pruned) > 0, text))
				return err
			}
			text += when(len(pruned) > 0 && !opts.Apply, "Run `coppice prune --yes` to do it.")
			return show(a, map[string][]worktree.Removed{"worktrees": append([]worktree.Removed{}, pruned...)}, text)
		}))
	cmd.Flags().BoolVarP(&opts.Apply, "yes", "y", false, "remove them")
	cmd.Flags().BoolVar(&opts.DeleteBranches, "delete-branch", false, "delete their branches too")
	return cmd
}

func (a *app) restore() *cobra.Command {
	var opts worktree.RestoreOptions
	cmd := command("restore BRANCH|ID", "Undo a remove", "coppice restore feature/dark-mode", cobra.ExactArgs(1),
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, args []string) error {
			restored, err := repo.Restore(ctx, args[0], &opts)
			if err != nil {
				return err
			}
			a.tell(restored.Report)
			return show(a, restored, restored.Path)
		}))
	cmd.Flags().StringVar(&opts.Branch, "as", "", "restore onto this new `branch`")
	cmd.ValidArgsFunction = a.offerFirst(trashedBranches)
	return cmd
}

func (a *app) trash() *cobra.Command {
	cmd := command("trash", "List the removed worktrees", "coppice trash", cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			entries, err := project.Trash(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"ID", "BRANCH", "REMOVED", "SIZE", "STATE"}}
			for _, e := range entries {
				size := when(e.Bytes > 0, fmt.Sprintf("%.1f MiB", float64(e.Bytes)/(1<<20)))
				rows = append(rows, []string{e.ID, e.Branch, e.Removed.Format(time.DateTime), size, words(when(e.Unsaved, "unsaved work"), when(e.Slimmed, "slimmed"))})
			}
			return show(a, map[string][]worktree.Trashed{"trash": append([]worktree.Trashed{}, entries...)}, table(rows))
		}))
	var all bool
	purge := command("purge BRANCH|ID...", "Delete removed worktrees for good, unsaved work included", "coppice trash purge --all", cobra.ArbitraryArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, names []string) error {
			if all == (len(names) > 0) {
				return server.Refusal("usage", "name what to purge, or give --all", "Run `coppice trash` to see what there is.")
			}
			entries, err := project.Trash(ctx)
			if err != nil {
				return err
			}
			for _, e := range entries {
				if all {
					names = append(names, e.ID)
				}
			}
			for _, name := range names {
				if _, err := project.Purge(ctx, name); err != nil {
					return err
				}
			}
			return show(a, map[string]int{"purged": len(names)}, fmt.Sprintf("Purged %d.", len(names)))
		}))
	purge.Flags().BoolVar(&all, "all", false, "empty the trash")
	cmd.AddCommand(purge)
	return cmd
}

func (a *app) pool() *cobra.Command {
	return parent("pool", "Keep checkouts ready, so that create is quick",
		command("fill N", "Make, or drop, checkouts until N are ready", "coppice pool fill 4", cobra.ExactArgs(1),
			a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
				n, err := strconv.Atoi(args[0])
				if err != nil {
					return server.Refusal("usage", args[0]+" is not a number", "Try `coppice pool fill 2`.")
				}
				if err := project.FillPool(ctx, n); err != nil {
					return err
				}
				return show(a, map[string]int{"ready": n}, fmt.Sprintf("%d ready.", n))
			})))
}

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

const mebibyte = 1 << 20

func (a *app) restore() *cobra.Command {
	var opts worktree.RestoreOptions
	cmd := command("restore BRANCH|ID", "Undo a remove",
		"coppice restore feature/dark-mode",
		cobra.ExactArgs(1),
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
	cmd := command("trash", "List the removed worktrees",
		"coppice trash",
		cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			entries, err := project.Trash(ctx)
			if err != nil {
				return err
			}
			return show(a, map[string][]worktree.Trashed{"trash": emptyIfNil(entries)}, trashTable(entries))
		}))
	cmd.AddCommand(a.trashPurge())
	return cmd
}

func trashTable(entries []worktree.Trashed) string {
	rows := [][]string{{"ID", "BRANCH", "REMOVED", "SIZE", "STATE"}}
	for _, entry := range entries {
		size := ""
		if entry.Bytes > 0 {
			size = fmt.Sprintf("%.1f MiB", float64(entry.Bytes)/mebibyte)
		}
		state := commaList(when(entry.Unsaved, "unsaved work"), when(entry.Slimmed, "slimmed"), entry.Problem)
		rows = append(rows, []string{entry.ID, entry.Branch, entry.Removed.Format(time.DateTime), size, state})
	}
	return table(rows)
}

func (a *app) trashPurge() *cobra.Command {
	var all bool
	cmd := command("purge BRANCH|ID...", "Delete removed worktrees for good, unsaved work included",
		"coppice trash purge --all",
		cobra.ArbitraryArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, names []string) error {
			hasNames := len(names) > 0
			if all == hasNames { // The user gave both, or neither.
				return server.Refusal("usage", "name what to purge, or give --all", "Run `coppice trash` to see what there is.")
			}
			entries, err := project.Trash(ctx)
			if err != nil {
				return err
			}
			if all {
				for _, entry := range entries {
					names = append(names, entry.ID)
				}
			}
			var failures []error // One entry that will not go must not keep the others.
			for _, name := range names {
				_, err := project.Purge(ctx, name)
				failures = append(failures, err)
			}
			if err := errors.Join(failures...); err != nil {
				return err
			}
			return show(a, map[string]int{"purged": len(names)}, fmt.Sprintf("Purged %d.", len(names)))
		}))
	cmd.Flags().BoolVar(&all, "all", false, "empty the trash")
	return cmd
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
)

func (a *app) status() *cobra.Command {
	return command("status", "Say whether the repository uses worktrees", "coppice status", cobra.NoArgs,
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, _ []string) error {
			status, err := repo.Status(ctx)
			if err != nil {
				return err
			}
			return show(a, status, table([][]string{
				{"Uses worktrees:", cmp.Or(when(status.Enabled, "yes"), "not yet; try `coppice create BRANCH`")},
				{"Worktrees:", fmt.Sprint(status.Worktrees)},
				{"Default branch:", status.MainBranch},
			}))
		}))
}

func (a *app) list() *cobra.Command {
	var opts worktree.ListOptions
	cmd := command("list", "List the worktrees", "coppice list --status", cobra.NoArgs,
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, _ []string) error {
			all, err := repo.List(ctx, &opts)
			if err != nil {
				return err
			}
			return show(a, worktreetools.Listing{Worktrees: all}, describeWorktrees(all, opts.Status))
		}))
	cmd.Flags().BoolVar(&opts.Status, "status", false, "also show unsaved work, progress against the base, and overlapping changes")
	return cmd
}

func describeWorktrees(all []worktree.Worktree, withStatus bool) string {
	rows := [][]string{{"BRANCH", "COMMIT", "PATH", "ROLE", "STATE"}}
	if withStatus {
		rows[0] = append(rows[0], "AHEAD", "BEHIND", "OWNER")
	}
	overlaps := map[string][]string{}
	for _, wt := range all {
		state := words(when(wt.Bare, "bare"), when(wt.Main, "main"), when(wt.Detached, "detached"), when(wt.Locked, "locked"), when(wt.Missing, "missing"))
		row := []string{cmp.Or(wt.Branch, "-"), wt.Commit[:min(8, len(wt.Commit))], wt.Path, wt.Role, state}
		if s := wt.Activity; s != nil {
			row[4] = words(state, when(s.Dirty, "dirty"), when(s.Integrated, "integrated"), s.Error)
			row = append(row, fmt.Sprint(s.Ahead), fmt.Sprint(s.Behind), words(append([]string{wt.Owner}, s.Agents...)...))
			for file := range s.Overlaps {
				overlaps[file] = append(overlaps[file], cmp.Or(wt.Branch, wt.Path))
			}
		}
		rows = append(rows, row)
	}
	shared := [][]string{{"CHANGED BY SEVERAL", "BRANCHES"}}
	for _, file := range slices.Sorted(maps.Keys(overlaps)) {
		shared = append(shared, []string{file, words(overlaps[file]...)})
	}
	return table(rows) + when(len(overlaps) > 0, "\n"+table(shared))
}

func (a *app) create() *cobra.Command {
	var opts worktree.CreateOptions
	cmd := command("create BRANCH", "Make a worktree, with the project's MCP servers, and print its path",
		"coppice create feature/dark-mode\n  coppice create bugfix/login --base v1.2 --role polecat\n  coppice create pr:123", cobra.ExactArgs(1),
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, args []string) error {
			created, err := repo.Create(ctx, args[0], &opts)
			if err != nil {
				return err
			}
			a.tell(created.Report)
			return show(a, created, created.Path)
		}))
	flags := cmd.Flags()
	flags.StringVar(&opts.Base, "base", "", "the `revision` that a new branch starts from (default the default branch)")
	flags.StringVar(&opts.Role, "role", "", "hold agents there to this role")
	flags.StringVar(&opts.Owner, "owner", "", "note whose worktree it is")
	flags.StringVar(&opts.Dir, "path", "", "put the worktree in this `directory`")
	flags.BoolVar(&opts.Fetch, "fetch", false, "fetch from the remote first")
	flags.StringSliceVar(&opts.Sparse, "sparse", nil, "check out only these `folders`")
	flags.BoolVar(&opts.TrustCode, "trust-code", false, "give a pull request hooks, submodules, included files and MCP config")
	cmd.ValidArgsFunction = a.offerFirst(allBranches)
	_ = cmd.RegisterFlagCompletionFunc("base", a.offer(allBranches))
	return cmd
}

func (a *app) switchTo() *cobra.Command {
	cmd := command("switch BRANCH", "Print a worktree's path or, after shell-init, go there", `cd "$(coppice switch feature/dark-mode)"`, cobra.ExactArgs(1),
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, args []string) error {
			wt, err := repo.Find(ctx, args[0])
			if err != nil {
				return err
			}
			return show(a, wt, wt.Path)
		}))
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

func (a *app) remove() *cobra.Command {
	var opts worktree.RemoveOptions
	cmd := command("remove BRANCH|PATH", "Move a worktree to the trash, and keep its branch", "coppice remove feature/dark-mode", cobra.ExactArgs(1),
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, args []string) error {
			removed, err := repo.Remove(ctx, args[0], &opts)
			if err != nil {
				return err
			}
			a.tell(removed.Report)
			return show(a, removed, removed.Message+"\nUndo with: coppice restore "+removed.TrashID)
		}))
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "remove it despite unsaved work, a lock or a running agent")
	cmd.Flags().BoolVar(&opts.DeleteBranch, "delete-branch", false, "also delete the branch, which must be integrated")
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

func (a *app) setup() *cobra.Command {
	var opts worktree.SetupOptions
	cmd := command("setup", "Convert the clone to a bare layout with a folder per branch", "coppice setup", cobra.NoArgs,
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, _ []string) error {
			bare, err := repo.Setup(ctx, &opts)
			if err != nil {
				return err
			}
			return show(a, bare, bare.Message)
		}))
	cmd.Flags().StringVar(&opts.TargetDir, "target-dir", "", "put the layout in this `directory` (default in place)")
	return cmd
}

func (a *app) clone() *cobra.Command {
	return command("clone URL [DIRECTORY]", "Clone straight into the bare layout", "coppice clone git@example.com:team/app.git", cobra.RangeArgs(1, 2),
		func(ctx context.Context, args []string) error {
			bare, err := worktree.Clone(ctx, args[0], append(args, "")[1], nil)
			if err != nil {
				return err
			}
			return show(a, bare, bare.Message)
		})
}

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
	return command("status", "Say whether the repository uses worktrees",
		"coppice status",
		cobra.NoArgs,
		a.withRepo(func(ctx context.Context, repo worktreetools.Repo, _ []string) error {
			status, err := repo.Status(ctx)
			if err != nil {
				return err
			}
			usesWorktrees := "not yet; try `coppice create BRANCH`"
			if status.Enabled {
				usesWorktrees = "yes"
			}
			rows := [][]string{
				{"Uses worktrees:", usesWorktrees},
				{"Worktrees:", fmt.Sprint(status.Worktrees)},
				{"Default branch:", status.MainBranch},
			}
			return show(a, status, table(rows))
		}))
}

func (a *app) list() *cobra.Command {
	var opts worktree.ListOptions
	cmd := command("list", "List the worktrees",
		"coppice list --status",
		cobra.NoArgs,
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

// describeWorktrees returns a table of the worktrees. If several have changed
// the same files, a table of those files follows.
func describeWorktrees(all []worktree.Worktree, withStatus bool) string {
	header := []string{"BRANCH", "COMMIT", "PATH", "ROLE", "STATE"}
	if withStatus {
		header = append(header, "AHEAD", "BEHIND", "OWNER")
	}
	rows := [][]string{header}
	for _, wt := range all {
		rows = append(rows, worktreeRow(wt))
	}
	text := table(rows)

	overlaps := branchesByOverlappingFile(all)
	if len(overlaps) == 0 {
		return text
	}
	overlapRows := [][]string{{"CHANGED BY SEVERAL", "BRANCHES"}}
	for _, file := range slices.Sorted(maps.Keys(overlaps)) {
		overlapRows = append(overlapRows, []string{file, commaList(overlaps[file]...)})
	}
	return text + "\n" + table(overlapRows)
}

// worktreeRow has the columns of --status only if the worktree has an activity.
func worktreeRow(wt worktree.Worktree) []string {
	row := []string{cmp.Or(wt.Branch, "-"), shortCommit(wt.Commit), wt.Path, wt.Role, worktreeState(wt)}
	if wt.Activity == nil {
		return row
	}
	owners := append([]string{wt.Owner}, wt.Activity.Agents...)
	return append(row, fmt.Sprint(wt.Activity.Ahead), fmt.Sprint(wt.Activity.Behind), commaList(owners...))
}

// worktreeState lists the words that apply to a worktree, such as "main, dirty".
func worktreeState(wt worktree.Worktree) string {
	states := []string{
		when(wt.Bare, "bare"),
		when(wt.Main, "main"),
		when(wt.Detached, "detached"),
		when(wt.Locked, "locked"),
		when(wt.Missing, "missing"),
		when(wt.Problem != "", "damaged record"),
	}
	if wt.Activity != nil {
		states = append(states,
			when(wt.Activity.Dirty, "dirty"),
			when(wt.Activity.Integrated, "integrated"),
			wt.Activity.Error)
	}
	return commaList(states...)
}

// branchesByOverlappingFile maps each file that several worktrees have changed
// to their branches. A worktree with no branch goes by its path.
func branchesByOverlappingFile(all []worktree.Worktree) map[string][]string {
	branches := map[string][]string{}
	for _, wt := range all {
		if wt.Activity == nil {
			continue
		}
		for file := range wt.Activity.Overlaps {
			branches[file] = append(branches[file], cmp.Or(wt.Branch, wt.Path))
		}
	}
	return branches
}

func (a *app) create() *cobra.Command {
	var opts worktree.CreateOptions
	cmd := command("create BRANCH", "Make a worktree, with the project's MCP servers, and print its path",
		"coppice create feature/dark-mode\n"+
			"  coppice create bugfix/login --base v1.2 --role polecat\n"+
			"  coppice create pr:123",
		cobra.ExactArgs(1),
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
	flags.BoolVar(&opts.MustBeNew, "must-be-new", false, "refuse a branch that exists, here or on a remote")
	flags.BoolVar(&opts.MustExist, "must-exist", false, "refuse a branch that does not exist")
	flags.StringVar(&opts.Upstream, "upstream", "", "track this `branch`, such as origin/main")
	flags.BoolVar(&opts.Detached, "detached", false, "check out BRANCH, or any revision, with no branch")
	flags.BoolVar(&opts.TrustCode, "trust-code", false, "give a pull request hooks, submodules, included files and MCP config")
	cmd.ValidArgsFunction = a.offerFirst(allBranches)
	_ = cmd.RegisterFlagCompletionFunc("base", a.offer(allBranches))
	return cmd
}

func (a *app) switchTo() *cobra.Command {
	cmd := command("switch BRANCH", "Print a worktree's path or, after shell-init, go there",
		`cd "$(coppice switch feature/dark-mode)"`,
		cobra.ExactArgs(1),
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
	cmd := command("remove BRANCH|PATH", "Move a worktree to the trash, and keep its branch",
		"coppice remove feature/dark-mode",
		cobra.ExactArgs(1),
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
	cmd := command("setup", "Convert the clone to a bare layout with a folder per branch",
		"coppice setup",
		cobra.NoArgs,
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
	return command("clone URL [DIRECTORY]", "Clone straight into the bare layout",
		"coppice clone git@example.com:team/app.git",
		cobra.RangeArgs(1, 2),
		func(ctx context.Context, args []string) error {
			url := args[0]
			dir := optionalArg(args, 1)
			bare, err := worktree.Clone(ctx, url, dir, nil)
			if err != nil {
				return err
			}
			return show(a, bare, bare.Message)
		})
}

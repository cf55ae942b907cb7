package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/worktree/workspace"
)

// completer lists names for the shell to complete. It has nowhere to show an
// error, so after one it offers what it has.
type completer func(context.Context, *workspace.Project) []string

// offer completes an argument or a flag with the names that list returns.
func (a *app) offer(list completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		project, err := a.projectAt(cmd.Context(), a.dir)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		names := list(cmd.Context(), project)
		// A detached worktree has no branch, so its name is empty.
		names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// offerFirst is like [app.offer], but completes only the first argument.
func (a *app) offerFirst(list completer) cobra.CompletionFunc {
	complete := a.offer(list)
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

func allBranches(ctx context.Context, project *workspace.Project) []string {
	names, _ := project.Branches(ctx)
	return names
}

func worktreeBranches(ctx context.Context, project *workspace.Project) (names []string) {
	all, _ := project.List(ctx, nil)
	for _, wt := range all {
		names = append(names, wt.Branch)
	}
	return names
}

func trashedBranches(ctx context.Context, project *workspace.Project) (names []string) {
	all, _ := project.Trash(ctx)
	for _, entry := range all {
		names = append(names, entry.Branch)
	}
	return names
}

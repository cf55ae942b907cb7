package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree/workspace"
)

const posixFunction = `coppice() {
  if [ "$1" = switch ] && [ $# -eq 2 ] && [ "${2#-}" = "$2" ]; then
    local dir
    dir=$(command coppice "$@") && cd -- "$dir" && printf '%s\n' "$dir"
  else
    command coppice "$@"
  fi
}
`

const fishFunction = `function coppice
  if test (count $argv) -eq 2; and test "$argv[1]" = switch; and not string match -q -- '-*' $argv[2]
    set -l dir (command coppice $argv); and cd $dir; and echo $dir
  else
    command coppice $argv
  end
end
`

func (a *app) shellInit() *cobra.Command {
	return command("shell-init bash|zsh|fish", "Print the function that lets switch change directory",
		"eval \"$(coppice shell-init bash)\"\n  coppice shell-init fish | source", cobra.ExactArgs(1),
		func(_ context.Context, args []string) error {
			script, known := map[string]string{"bash": posixFunction, "zsh": posixFunction, "fish": fishFunction}[args[0]]
			if !known {
				return server.Refusal("usage", fmt.Sprintf("there is no integration for %q", args[0]), "Use bash, zsh or fish.")
			}
			return show(a, map[string]string{"script": script}, script)
		})
}

func (a *app) claudeHook() *cobra.Command {
	return command("claude-hook", "Serve Claude Code's WorktreeCreate and WorktreeRemove hooks",
		`echo '{"hook_event_name": "WorktreeCreate", "name": "spike"}' | coppice claude-hook`, cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			var event struct {
				Kind string `json:"hook_event_name"`
				Dir  string `json:"cwd"`
				Name string `json:"name"`
				Path string `json:"worktree_path"`
			}
			if err := json.NewDecoder(a.stdin).Decode(&event); err != nil || event.Kind != "WorktreeCreate" && event.Kind != "WorktreeRemove" {
				return server.Refusal("bad_payload", "the input is not a WorktreeCreate or WorktreeRemove payload", "Run this as one of those hooks.")
			}
			project, err := a.projectAt(ctx, cmp.Or(event.Dir, a.dir))
			if err != nil {
				return err
			}
			if event.Kind == "WorktreeRemove" {
				removed, err := project.Remove(ctx, event.Path, nil)
				a.tell(removed.Report)
				return err
			}
			created, err := project.Ensure(ctx, event.Name, nil)
			if err != nil {
				return err
			}
			a.tell(created.Report)
			return show(a, created, created.Path)
		})
}

type completer func(context.Context, *workspace.Project) []string

func (a *app) offer(names completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		project, err := a.projectAt(cmd.Context(), a.dir)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return slices.DeleteFunc(names(cmd.Context(), project), func(name string) bool { return name == "" }), cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) offerFirst(names completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.offer(names)(cmd, args, typed)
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

package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) hooks() *cobra.Command {
	return parentCommand("hooks", "Try the project's hooks", a.hooksRun())
}

func (a *app) hooksRun() *cobra.Command {
	var opts workspace.HookOptions
	var assignments []string
	cmd := command("run EVENT [BRANCH]", "Run an event's hooks in a worktree",
		"coppice hooks run post_create --dry-run\n"+
			"  coppice hooks run on_approve feature/x --var commit_message='Fix it'",
		cobra.RangeArgs(1, 2),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			event := hooks.Event(args[0])
			wt, err := named(ctx, project, args[1:])
			if err != nil {
				return err
			}
			opts.Vars = parseHookVars(assignments)
			report, err := project.RunHooks(ctx, event, wt, &opts)
			a.tell(report)
			if err != nil {
				return err
			}
			if !report.Hooks.Success {
				// For an event that cannot veto, the SDK only reports a failure.
				// Someone who is trying hooks out wants it to fail the command.
				return &hooks.VetoError{Report: failedHooks(report.Hooks.Results)}
			}
			return show(a, report, describeHookRun(event, report.Hooks.Results, opts.DryRun))
		}))
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "show the commands and run nothing")
	cmd.Flags().StringArrayVar(&assignments, "var", nil, "set a variable, as `name=value`")
	return cmd
}

// parseHookVars reads the name=value pairs of --var.
func parseHookVars(assignments []string) hooks.Vars {
	vars := hooks.Vars{}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		vars[name] = value
	}
	return vars
}

// failedHooks returns a report of only the hooks that failed.
func failedHooks(results []worktree.HookResult) hooks.Report {
	var failed []hooks.Result
	for _, result := range results {
		if !result.Success {
			failed = append(failed, hooks.Result(result))
		}
	}
	return hooks.Report{Executed: len(failed) > 0, Results: failed}
}

// describeHookRun lists the commands of a dry run. After a real run there is
// nothing to add, because the hooks' output was shown as it came.
func describeHookRun(event hooks.Event, results []worktree.HookResult, dryRun bool) string {
	if len(results) == 0 {
		return fmt.Sprintf("There are no %s hooks.", event)
	}
	if !dryRun {
		return ""
	}
	text := ""
	for _, result := range results {
		text += result.Command + "\n"
	}
	return text
}

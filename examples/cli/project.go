package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) initProject() *cobra.Command {
	return command("init", "Write a starter .coppice.json for the servers that you have", "coppice init", cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			path, err := project.Init(ctx)
			if err != nil {
				return err
			}
			return show(a, map[string]string{"path": path}, "Wrote "+path+".")
		}))
}

func (a *app) trust() *cobra.Command {
	var yes bool
	cmd := command("trust", "Review and approve the project's hooks, agent command, permission modes and worktree path", "coppice trust", cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			sensitive := project.Sensitive()
			if !sensitive.Empty() {
				fmt.Fprintf(a.stderr, "%s asks for:\n", project.ConfigFile())
				encoder := json.NewEncoder(a.stderr)
				encoder.SetEscapeHTML(false)
				encoder.SetIndent("", "  ")
				if err := encoder.Encode(sensitive); err != nil {
					return err
				}
				if !yes && !a.confirm("Trust this?") {
					return server.Refusal("declined", "nothing was approved", "Answer y, or in a script use --yes.")
				}
			}
			if err := project.Trust(ctx); err != nil {
				return err
			}
			return show(a, sensitive, cmp.Or(when(sensitive.Empty(), "There is nothing to approve."), "Trusted, until it changes."))
		}))
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	return cmd
}

func (a *app) confirm(question string) bool {
	fmt.Fprint(a.stderr, question+" [y/N] ")
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func (a *app) hooks() *cobra.Command {
	var opts workspace.HookOptions
	var vars []string
	run := command("run EVENT [BRANCH]", "Run an event's hooks in a worktree",
		"coppice hooks run post_create --dry-run\n  coppice hooks run on_approve feature/x --var commit_message='Fix it'", cobra.RangeArgs(1, 2),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			wt, err := named(ctx, project, args[1:])
			if err != nil {
				return err
			}
			opts.Vars = hooks.Vars{}
			for _, pair := range vars {
				name, value, _ := strings.Cut(pair, "=")
				opts.Vars[name] = value
			}
			report, err := project.RunHooks(ctx, hooks.Event(args[0]), wt, &opts)
			if a.tell(report); err != nil {
				return err
			} else if !report.Hooks.Success {
				return &hooks.VetoError{Report: failures(report.Hooks.Results)}
			}
			text := when(len(report.Hooks.Results) == 0, "There are no "+args[0]+" hooks.")
			for _, hook := range report.Hooks.Results {
				text += when(opts.DryRun, hook.Command+"\n")
			}
			return show(a, report, text)
		}))
	run.Flags().BoolVar(&opts.DryRun, "dry-run", false, "show the commands and run nothing")
	run.Flags().StringArrayVar(&vars, "var", nil, "set a variable, as `name=value`")
	return parent("hooks", "Try the project's hooks", run)
}

func failures(results []worktree.HookResult) (report hooks.Report) {
	for _, result := range results {
		if !result.Success {
			report.Executed, report.Results = true, append(report.Results, hooks.Result(result))
		}
	}
	return report
}

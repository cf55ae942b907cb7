package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) initProject() *cobra.Command {
	return command("init", "Write a starter .coppice.json for the servers that you have",
		"coppice init",
		cobra.NoArgs,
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
	cmd := command("trust", "Review and approve the project's hooks, agent command, permission modes, sandboxes and worktree path",
		"coppice trust",
		cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			sensitive := project.Sensitive()
			text := "There is nothing to approve."
			if !sensitive.Empty() {
				fmt.Fprintf(a.stderr, "%s asks for:\n", project.ConfigFile())
				if err := writeJSON(a.stderr, sensitive); err != nil {
					return err
				}
				approved := yes || a.confirm("Trust this?")
				if !approved {
					return server.Refusal("declined", "nothing was approved", "Answer y, or in a script use --yes.")
				}
				text = "Trusted, until it changes."
			}
			if err := project.Trust(ctx); err != nil {
				return err
			}
			return show(a, sensitive, text)
		}))
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	return cmd
}

// confirm asks a question. Anything but a yes, even the end of the input, is a no.
func (a *app) confirm(question string) bool {
	fmt.Fprint(a.stderr, question+" [y/N] ")
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

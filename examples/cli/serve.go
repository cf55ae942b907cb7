package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/worktreetools"
)

func (a *app) mcpStart() *cobra.Command {
	var opts worktreetools.Options
	var grants bool
	cmd := command("start", "Serve the worktree tools on stdio",
		`echo '{"jsonrpc":"2.0","method":"tools/list","id":1}' | coppice mcp start`,
		cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			// Stdout is for the protocol alone, so an error must go to stderr.
			a.json = false
			dir, err := filepath.Abs(a.dir)
			if err != nil {
				return err
			}
			srv := server.New("coppice")
			worktreetools.AddAt(srv, dir, a.repoAt, &opts)
			if grants {
				project, err := a.projectAt(ctx, dir)
				if err != nil {
					return err
				}
				gateway.AddGrantTools(srv, project)
			}
			return server.Serve(ctx, srv, a.stdin, a.stdout)
		})
	cmd.Flags().BoolVar(&grants, "grants", false, "add grant_server, revoke_server and list_requests")
	cmd.Flags().BoolVar(&opts.Landing, "landing", false, "add worktree_merge and worktree_restore")
	return cmd
}

func (a *app) mcpTest() *cobra.Command {
	return command("test", "Start the server, list its tools, call one and stop it",
		"coppice mcp test",
		cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			child := exec.Command(a.helper, "mcp", "start", "--repo", a.dir, "--config", a.config)
			child.Stderr = a.stderr
			steps, ok := server.Check(ctx, child, &server.CheckOptions{
				Tools: worktreetools.Names(),
				Call:  "worktree_status",
			})
			text := describeCheckSteps(steps)
			if ok {
				return show(a, map[string][]server.CheckStep{"steps": steps}, text)
			}

			message := "the server failed its check"
			if a.json {
				message += ":\n" + text // Only the envelope may go to stdout.
			} else {
				fmt.Fprint(a.stdout, text)
			}
			return server.Refusal("check_failed", message, "Run this inside a repository, or name one with --repo.")
		})
}

// describeCheckSteps has a line for each step, marked as passed or failed.
func describeCheckSteps(steps []server.CheckStep) string {
	text := ""
	for _, step := range steps {
		mark := "✗"
		if step.OK {
			mark = "✓"
		}
		text += mark + " " + step.Name
		if step.Detail != "" {
			text += ": " + step.Detail
		}
		text += "\n"
	}
	return text
}

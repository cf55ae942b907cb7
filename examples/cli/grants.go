package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) grant() *cobra.Command {
	var grant roles.Grant
	var duration time.Duration
	cmd := command("grant BRANCH SERVER", "Let a running agent use a server that its role has as grantable",
		"coppice grant feature/x context7 --for 30m",
		cobra.ExactArgs(2),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			if duration < 0 {
				return server.Refusal("usage", "--for is negative", "Try --for 30m.")
			}
			branch := args[0]
			grant.Server = args[1]
			if duration > 0 {
				grant.Expires = time.Now().Add(duration)
			}
			if err := project.Grant(ctx, branch, grant); err != nil {
				return err
			}
			return show(a, grant, "Granted "+describeGrant(grant)+".")
		}))
	cmd.Flags().StringVar(&grant.Tool, "tool", "", "only this tool")
	cmd.Flags().DurationVar(&duration, "for", 0, "only for this long (default until it is revoked or the agent ends)")
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

func describeGrant(grant roles.Grant) string {
	text := grant.Server
	if grant.Tool != "" {
		text += " (" + grant.Tool + ")"
	}
	if !grant.Expires.IsZero() {
		text += " until " + grant.Expires.Format(time.DateTime)
	}
	return text
}

func (a *app) revoke() *cobra.Command {
	cmd := command("revoke BRANCH SERVER", "Take a grant back, or turn a request down",
		"coppice revoke feature/x context7",
		cobra.ExactArgs(2),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			branch := args[0]
			serverName := args[1]
			if err := project.Revoke(ctx, branch, serverName); err != nil {
				return err
			}
			return show(a, map[string]string{"server": serverName}, "Revoked "+serverName+".")
		}))
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

func (a *app) request() *cobra.Command {
	return command("request SERVER [REASON]", "Ask for a server, from inside an agent's worktree",
		"coppice request context7 'I need the React docs'",
		cobra.RangeArgs(1, 2),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			serverName := args[0]
			reason := optionalArg(args, 1)
			if err := project.Request(ctx, serverName, reason); err != nil {
				return err
			}
			text := "Asked for " + serverName + ". Its tools appear once it is granted."
			return show(a, map[string]string{"server": serverName}, text)
		}))
}

func (a *app) grants() *cobra.Command {
	return command("grants", "List what agents have asked for and been granted",
		"coppice grants",
		cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			all, err := project.Grants(ctx)
			if err != nil {
				return err
			}
			data := map[string][]workspace.WorktreeGrants{"worktrees": emptyIfNil(all)}
			return show(a, data, grantsTable(all))
		}))
}

// grantsTable has a row for each grant, and for each request that is still open.
func grantsTable(all []workspace.WorktreeGrants) string {
	rows := [][]string{{"BRANCH", "STATE", "SERVER", "REASON"}}
	for _, wt := range all {
		for _, grant := range wt.Grants.Grants {
			rows = append(rows, []string{wt.Branch, "granted", describeGrant(grant), ""})
		}
		for _, request := range wt.Requests {
			rows = append(rows, []string{wt.Branch, "asked", request.Server, request.Reason})
		}
	}
	return table(rows)
}

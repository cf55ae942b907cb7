package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) gateway() *cobra.Command {
	var opts gateway.Options
	var foreground bool
	status := func(ctx context.Context, _ []string) error {
		s, err := gateway.NewDaemon(a.helper, nil).Status(ctx)
		if err != nil {
			return err
		} else if !s.Running {
			return show(a, s, "The gateway is not running.")
		}
		rows := [][]string{{"SERVER", "SCOPE", "PID", "CALLS"}}
		for _, server := range s.Servers {
			rows = append(rows, []string{server.Name, string(server.Scope), fmt.Sprint(server.PID), fmt.Sprint(server.Calls)})
		}
		return show(a, s, fmt.Sprintf("The gateway is at %s (pid %d). Agents: %d.\n", s.URL, s.PID, s.Agents)+when(len(rows) > 1, table(rows)))
	}
	start := command("start", "Start it, unless it runs", "coppice gateway start --foreground", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		daemon := gateway.NewDaemon(a.helper, &opts)
		if foreground {
			return daemon.Serve(ctx)
		} else if _, err := daemon.Start(ctx); err != nil {
			return err
		}
		return status(ctx, nil)
	})
	start.Flags().BoolVar(&foreground, "foreground", false, "stay in this process, for a service manager")
	start.Flags().DurationVar(&opts.IdleTimeout, "idle", 5*time.Minute, "end a workspace or shared server that is unused for this long")
	return parent("gateway", "Manage the process that runs agents' servers for them", start,
		command("status", "Show its agents and running servers", "coppice gateway status", cobra.NoArgs, status),
		command("stop", "Stop it and its servers", "coppice gateway stop", cobra.NoArgs, func(ctx context.Context, _ []string) error {
			daemon := gateway.NewDaemon(a.helper, nil)
			before, _ := daemon.Status(ctx) // one that does not answer is stopped all the same
			if err := daemon.Stop(ctx); err != nil {
				return err
			}
			if before.Running && !a.json {
				return show(a, before, "Stopped."+when(before.Agents > 0, fmt.Sprintf(" Agents without their servers until it starts again: %d.", before.Agents)))
			}
			return status(ctx, nil)
		}))
}

func (a *app) grant() *cobra.Command {
	var grant roles.Grant
	var lasts time.Duration
	cmd := command("grant BRANCH SERVER", "Let a running agent use a server that its role has as grantable", "coppice grant feature/x context7 --for 30m", cobra.ExactArgs(2),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			if grant.Server = args[1]; lasts < 0 {
				return server.Refusal("usage", "--for is negative", "Try --for 30m.")
			} else if lasts > 0 {
				grant.Expires = time.Now().Add(lasts)
			}
			if err := project.Grant(ctx, args[0], grant); err != nil {
				return err
			}
			return show(a, grant, "Granted "+describeGrant(grant)+".")
		}))
	cmd.Flags().StringVar(&grant.Tool, "tool", "", "only this tool")
	cmd.Flags().DurationVar(&lasts, "for", 0, "only for this long (default until it is revoked or the agent ends)")
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

func describeGrant(g roles.Grant) string {
	return g.Server + when(g.Tool != "", " ("+g.Tool+")") + when(!g.Expires.IsZero(), " until "+g.Expires.Format(time.DateTime))
}

func (a *app) revoke() *cobra.Command {
	cmd := command("revoke BRANCH SERVER", "Take a grant back, or turn a request down", "coppice revoke feature/x context7", cobra.ExactArgs(2),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			if err := project.Revoke(ctx, args[0], args[1]); err != nil {
				return err
			}
			return show(a, map[string]string{"server": args[1]}, "Revoked "+args[1]+".")
		}))
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

func (a *app) request() *cobra.Command {
	return command("request SERVER [REASON]", "Ask for a server, from inside an agent's worktree", "coppice request context7 'I need the React docs'", cobra.RangeArgs(1, 2),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			if err := project.Request(ctx, args[0], append(args, "")[1]); err != nil {
				return err
			}
			return show(a, map[string]string{"server": args[0]}, "Asked for "+args[0]+". Its tools appear once it is granted.")
		}))
}

func (a *app) grants() *cobra.Command {
	return command("grants", "List what agents have asked for and been granted", "coppice grants", cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			all, err := project.Grants(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"BRANCH", "STATE", "SERVER", "REASON"}}
			for _, wt := range all {
				for _, g := range wt.Grants.Grants {
					rows = append(rows, []string{wt.Branch, "granted", describeGrant(g), ""})
				}
				for _, r := range wt.Requests {
					rows = append(rows, []string{wt.Branch, "asked", r.Server, r.Reason})
				}
			}
			return show(a, map[string][]workspace.WorktreeGrants{"worktrees": append([]workspace.WorktreeGrants{}, all...)}, table(rows))
		}))
}

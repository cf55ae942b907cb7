package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/gateway"
)

// defaultIdleTimeout is the default of gateway start --idle.
const defaultIdleTimeout = 5 * time.Minute

func (a *app) gateway() *cobra.Command {
	return parentCommand("gateway", "Manage the process that runs agents' servers for them",
		a.gatewayStart(), a.gatewayStatus(), a.gatewayStop())
}

func (a *app) gatewayStart() *cobra.Command {
	var opts gateway.Options
	var foreground bool
	cmd := command("start", "Start it, unless it runs",
		"coppice gateway start --foreground",
		cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			daemon := gateway.NewDaemon(a.helper, &opts)
			if foreground {
				return daemon.Serve(ctx)
			}
			if _, err := daemon.Start(ctx); err != nil {
				return err
			}
			return a.showGatewayStatus(ctx)
		})
	cmd.Flags().BoolVar(&foreground, "foreground", false, "stay in this process, for a service manager")
	cmd.Flags().DurationVar(&opts.IdleTimeout, "idle", defaultIdleTimeout, "end a workspace or shared server that is unused for this long")
	return cmd
}

func (a *app) gatewayStatus() *cobra.Command {
	return command("status", "Show its agents and running servers",
		"coppice gateway status",
		cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			return a.showGatewayStatus(ctx)
		})
}

func (a *app) gatewayStop() *cobra.Command {
	return command("stop", "Stop it and its servers",
		"coppice gateway stop",
		cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			daemon := gateway.NewDaemon(a.helper, nil)
			// The error is ignored, since a gateway that does not answer must be stopped too.
			before, _ := daemon.Status(ctx)
			if err := daemon.Stop(ctx); err != nil {
				return err
			}
			if a.json || !before.Running {
				return a.showGatewayStatus(ctx)
			}
			text := "Stopped."
			if before.Agents > 0 {
				text += fmt.Sprintf(" Agents without their servers until it starts again: %d.", before.Agents)
			}
			return show(a, before, text)
		})
}

// showGatewayStatus asks the gateway how it is doing, and prints the answer.
func (a *app) showGatewayStatus(ctx context.Context) error {
	status, err := gateway.NewDaemon(a.helper, nil).Status(ctx)
	if err != nil {
		return err
	}
	return show(a, status, describeGateway(status))
}

func describeGateway(status gateway.Status) string {
	if !status.Running {
		return "The gateway is not running."
	}
	summary := fmt.Sprintf("The gateway is at %s (pid %d). Agents: %d.\n", status.URL, status.PID, status.Agents)
	if len(status.Servers) == 0 {
		return summary
	}
	rows := [][]string{{"SERVER", "SCOPE", "PID", "CALLS"}}
	for _, s := range status.Servers {
		rows = append(rows, []string{s.Name, string(s.Scope), fmt.Sprint(s.PID), fmt.Sprint(s.Calls)})
	}
	return summary + table(rows)
}

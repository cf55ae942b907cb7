package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

// mcp serves the tools of one of two kinds of agent. One that works on a ticket
// gets the tools for that ticket. The architect, which plans the work, gets the
// tools that keep the board and start other agents.
func (a *app) mcp() *cobra.Command {
	var ticketFlag string
	var grants bool
	var opts tickets.SpawnOptions
	cmd := a.command("mcp", "Serve one ticket's tools or, with no ticket, the architect's", cobra.NoArgs,
		func(ctx context.Context, foreman *tickets.Foreman, _ []string) error {
			srv := server.New("spawner")
			ticketID := cmp.Or(ticketFlag, workspace.TicketFromEnv(nil))
			if ticketID != "" {
				tickets.AddTicketTools(srv, foreman, ticketID)
				if a.project.Policy().Config().Gateway {
					gateway.AddRequestTool(srv, a.project)
				}
			} else {
				tickets.AddArchitectTools(srv, foreman, &opts)
				if grants {
					gateway.AddGrantTools(srv, a.project)
				}
			}
			return server.Serve(ctx, srv, os.Stdin, a.stdout)
		})
	addSpawnFlags(cmd, &opts)
	cmd.Flags().BoolVar(&opts.Unattended, "unattended", false, "the architect's agents do not wait for a person")
	cmd.Flags().BoolVar(&grants, "grants", false, "let the architect grant and revoke servers")
	cmd.Flags().StringVar(&ticketFlag, "ticket", "", "the ticket (default $COPPICE_TICKET_ID, else $CORTEX_TICKET_ID)")
	return cmd
}

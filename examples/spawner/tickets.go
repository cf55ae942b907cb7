package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) ticket() *cobra.Command {
	var body, bodyFile string
	create := a.command("create TITLE", "Put a ticket in the backlog, and print its id", cobra.ExactArgs(1), func(ctx context.Context, f *tickets.Foreman, args []string) error {
		if bodyFile != "" {
			text, err := os.ReadFile(bodyFile)
			if body = string(text); err != nil {
				return err
			}
		}
		t, err := f.Board().Create(ctx, args[0], body)
		if err != nil {
			return err
		}
		return show(a, t, t.ID)
	})
	create.Flags().StringVar(&body, "body", "", "what the agent should do")
	create.Flags().StringVar(&bodyFile, "body-file", "", "read the body from this `file`")
	create.MarkFlagsMutuallyExclusive("body", "body-file")

	var filter tickets.Filter
	list := a.command("list [WORDS...]", "List the tickets, or those with these words", cobra.ArbitraryArgs, func(ctx context.Context, f *tickets.Foreman, words []string) error {
		filter.Query = strings.Join(words, " ")
		listing, err := f.Board().List(ctx, &filter)
		if err != nil {
			return err
		}
		lines := []string{"ID\tSTATUS\tTITLE"}
		for _, t := range listing.Tickets {
			lines = append(lines, fmt.Sprintf("%s\t%s\t%.80s", t.ID, t.Status, strings.Join(strings.Fields(t.Title), " ")))
		}
		a.warn(listing.Warnings)
		return show(a, listing, lines...)
	})
	list.Flags().StringVar((*string)(&filter.Status), "status", "", "only backlog, progress or done")

	cmd := &cobra.Command{Use: "ticket", Short: "Keep the board", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	remove := a.command("delete ID", "Delete a ticket, and keep its worktree", cobra.ExactArgs(1), func(ctx context.Context, f *tickets.Foreman, args []string) error {
		if err := f.Delete(ctx, args[0]); err != nil {
			return err
		}
		return show(a, map[string]string{"id": args[0]}, "Deleted "+args[0]+".")
	})
	move := a.command("move ID backlog|progress|done", "Set a ticket's status, and run no hook", cobra.ExactArgs(2), func(ctx context.Context, f *tickets.Foreman, args []string) error {
		t, err := f.Board().Move(ctx, args[0], tickets.Status(args[1]))
		if err != nil {
			return err
		}
		return show(a, t, "Moved "+t.ID+" to "+args[1]+".")
	})
	cmd.AddCommand(create, list, move, remove, a.command("show ID", "Show a ticket", cobra.ExactArgs(1), func(ctx context.Context, f *tickets.Foreman, args []string) error {
		t, err := f.Board().Get(ctx, args[0])
		if err != nil {
			return err
		}
		lines := []string{fmt.Sprintf("%s (%s, %s)", t.Title, t.ID, t.Status), t.Body}
		for _, s := range t.Sessions {
			lines = append(lines, "Session "+s.ID+" in "+s.Path)
		}
		if t.Report != nil {
			lines = append(lines, "Report: "+t.Report.Summary)
		}
		return show(a, t, lines...)
	}))
	return cmd
}

func spawnFlags(cmd *cobra.Command, opts *tickets.SpawnOptions) {
	cmd.Flags().StringVar(&opts.Role, "role", "", "the agent's role (default worker)")
	cmd.Flags().StringVar(&opts.Client, "client", "", "claude, codex, gemini or opencode (default claude)")
	cmd.Flags().StringVar(&opts.Launcher, "launcher", "", "tmux or process (default tmux where it is installed)")
}

func (a *app) spawn() *cobra.Command {
	var opts tickets.SpawnOptions
	cmd := a.command("spawn ID", "Start an agent on a ticket, and print its session's id", cobra.ExactArgs(1), func(ctx context.Context, f *tickets.Foreman, args []string) error {
		s, err := f.Spawn(ctx, args[0], &opts)
		if err != nil {
			return err
		}
		a.warn(s.Warnings)
		watch := map[bool]string{true: "attach", false: "logs"}[s.Launcher == "tmux"]
		fmt.Fprintf(a.stderr, "Started in %s. See it with: spawner %s %s\n", s.Path, watch, s.ID)
		return show(a, s, s.ID)
	})
	spawnFlags(cmd, &opts)
	cmd.Flags().BoolVar(&opts.Unattended, "unattended", false, "do not wait for a person to approve the plan")
	return cmd
}

func (a *app) work() *cobra.Command {
	opts := tickets.WorkOptions{Progress: func(t tickets.Ticket, what string) { fmt.Fprintf(a.stderr, "%s %s: %s\n", t.ID, t.Slug, what) }}
	cmd := a.command("work", "Drain the backlog, with several unattended agents at a time", cobra.NoArgs, func(ctx context.Context, f *tickets.Foreman, _ []string) error {
		if opts.Agents < 1 {
			return server.Refusal("usage", "--agents must be at least 1", "Try --agents 2.")
		}
		worked, err := f.Work(ctx, &opts)
		switch {
		case ctx.Err() != nil:
			return server.Refusal("cancelled", "interrupted; the agents are still running", "Run `spawner work` again to carry on.")
		case err != nil:
			return err
		case len(worked.Unfinished) > 0:
			return server.Refusal("unfinished", fmt.Sprintf("%d done; not approved: %s", len(worked.Done), strings.Join(worked.Unfinished, ", ")),
				"Read `spawner logs ID`, then run `spawner work` again.")
		}
		return show(a, worked, fmt.Sprintf("%d done. The backlog is empty.", len(worked.Done)))
	})
	spawnFlags(cmd, &opts.SpawnOptions)
	cmd.Flags().IntVar(&opts.Agents, "agents", 1, "how many agents work at once")
	return cmd
}

func (a *app) mcp() *cobra.Command {
	var id string
	var grants bool
	var opts tickets.SpawnOptions
	cmd := a.command("mcp", "Serve one ticket's tools or, with no ticket, the architect's", cobra.NoArgs, func(ctx context.Context, f *tickets.Foreman, _ []string) error {
		srv := server.New("spawner")
		if id = cmp.Or(id, workspace.TicketFromEnv(nil)); id != "" {
			tickets.AddTicketTools(srv, f, id)
			if a.project.Policy().Config().Gateway {
				gateway.AddRequestTool(srv, a.project)
			}
		} else {
			tickets.AddArchitectTools(srv, f, &opts)
			if grants {
				gateway.AddGrantTools(srv, a.project)
			}
		}
		return server.Serve(ctx, srv, os.Stdin, a.stdout)
	})
	spawnFlags(cmd, &opts)
	cmd.Flags().BoolVar(&opts.Unattended, "unattended", false, "the architect's agents do not wait for a person")
	cmd.Flags().BoolVar(&grants, "grants", false, "let the architect grant and revoke servers")
	cmd.Flags().StringVar(&id, "ticket", "", "the ticket (default $COPPICE_TICKET_ID, else $CORTEX_TICKET_ID)")
	return cmd
}

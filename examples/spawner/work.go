package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

// addSpawnFlags adds the flags of every command that can start an agent.
func addSpawnFlags(cmd *cobra.Command, opts *tickets.SpawnOptions) {
	cmd.Flags().StringVar(&opts.Role, "role", "", "the agent's role (default worker)")
	cmd.Flags().StringVar(&opts.Client, "client", "", "claude, codex, gemini or opencode (default claude)")
	cmd.Flags().StringVar(&opts.Model, "model", "", "the model, by the client's name for it")
	cmd.Flags().StringVar(&opts.Launcher, "launcher", "", "tmux or process (default tmux where it is installed)")
}

func (a *app) spawn() *cobra.Command {
	var opts tickets.SpawnOptions
	cmd := a.command("spawn ID", "Start an agent on a ticket, and print its session's id", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			session, err := foreman.Spawn(ctx, args[0], &opts)
			if err != nil {
				return err
			}
			a.warn(session.Warnings...)
			a.sayWhereToLook(session.Path, session.Launcher, session.ID)
			return show(a, session, session.ID)
		})
	addSpawnFlags(cmd, &opts)
	cmd.Flags().BoolVar(&opts.Unattended, "unattended", false, "do not wait for a person to approve the plan")
	return cmd
}

func (a *app) work() *cobra.Command {
	opts := tickets.WorkOptions{Progress: a.showProgress}
	cmd := a.command("work", "Take the backlog as far as it goes without a person", cobra.NoArgs,
		func(ctx context.Context, foreman *tickets.Foreman, _ []string) error {
			if opts.Agents < 1 {
				return server.Refusal("usage", "--agents must be at least 1", "Try --agents 2.")
			}
			worked, err := foreman.Work(ctx, &opts)
			if ctx.Err() != nil {
				err = server.Refusal("cancelled", "interrupted; the agents are still running", "Run `spawner work` again to carry on.")
			}
			err = worked.Err(err)
			if err != nil && a.json {
				return err
			}
			summary := worked.String()
			if err == nil && len(worked.Tickets) == len(worked.Done) && len(worked.Warnings) == 0 {
				summary += " The backlog is empty."
			}
			return errors.Join(err, showText(a, worked, summary))
		})
	addSpawnFlags(cmd, &opts.SpawnOptions)
	cmd.Flags().IntVar(&opts.Agents, "agents", 1, "how many agents work at once")
	cmd.Flags().BoolVar(&opts.Watch, "watch", false, "stay up for new tickets and for your answers")
	return cmd
}

func (a *app) showProgress(ticket tickets.Ticket, event string) {
	if ticket.ID != "" {
		event = ticket.ID + " " + ticket.Slug + ": " + event
	}
	fmt.Fprintln(a.stderr, indent(sessions.PlainText(event)))
}

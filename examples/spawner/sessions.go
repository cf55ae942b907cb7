package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

const mebibyte = 1 << 20

// sessionAction is what a command does to one session. The rest are the
// arguments after the session's id.
type sessionAction func(ctx context.Context, manager *sessions.Manager, id string, rest []string) error

// sessionCommand builds a command whose first argument is a session's id. A
// ticket's id works too, and means that ticket's latest session.
func (a *app) sessionCommand(use, short string, args cobra.PositionalArgs, do sessionAction) *cobra.Command {
	return a.command(use, short, args, func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
		id := args[0]
		ticket, err := foreman.Board().Get(ctx, id)
		if err == nil && len(ticket.Sessions) > 0 {
			id = ticket.Sessions[len(ticket.Sessions)-1].ID
		}
		return do(ctx, foreman.Sessions(), id, args[1:])
	})
}

func (a *app) showSessions(list []sessions.Session) error {
	lines := []string{"SESSION\tROLE\tTICKET\tSTATE\tPROCESSES\tMEMORY\tBRANCH"}
	for _, s := range list {
		memory := float64(s.Memory) / mebibyte
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s\t%d\t%.1f MiB\t%s",
			s.ID, s.Role, s.Ticket, s.State, s.Processes, memory, s.Branch))
	}
	if list == nil {
		list = []sessions.Session{} // [] in JSON, not null
	}
	return show(a, map[string][]sessions.Session{"sessions": list}, lines...)
}

func (a *app) ps() *cobra.Command {
	return a.command("ps", "List the sessions with their processes and memory", cobra.NoArgs,
		func(ctx context.Context, foreman *tickets.Foreman, _ []string) error {
			list, err := foreman.Sessions().List(ctx)
			if err != nil {
				a.warn(err.Error()) // The sessions that could be read are still worth showing.
			}
			return a.showSessions(list)
		})
}

func (a *app) cleanup() *cobra.Command {
	return a.command("cleanup", "End what dead agents left running, and list them", cobra.NoArgs,
		func(ctx context.Context, foreman *tickets.Foreman, _ []string) error {
			ended, err := foreman.Sessions().Cleanup(ctx)
			if err != nil {
				return err
			}
			return a.showSessions(ended)
		})
}

func (a *app) logs() *cobra.Command {
	return a.sessionCommand("logs SESSION", "Print what an agent has shown", cobra.ExactArgs(1),
		func(ctx context.Context, manager *sessions.Manager, id string, _ []string) error {
			output, err := manager.Output(ctx, id)
			if err != nil {
				return err
			}
			return show(a, map[string]string{"output": output}, strings.TrimRight(output, "\n"))
		})
}

func (a *app) attach() *cobra.Command {
	return a.sessionCommand("attach SESSION", "Go to an agent's tmux window", cobra.ExactArgs(1),
		func(ctx context.Context, manager *sessions.Manager, id string, _ []string) error {
			argv, err := manager.AttachCommand(ctx, id)
			if err != nil {
				return err
			}
			// This process becomes tmux, which takes over the terminal.
			return syscall.Exec(argv[0], argv, os.Environ())
		})
}

func (a *app) send() *cobra.Command {
	return a.sessionCommand("send SESSION TEXT", "Type a message to an agent", cobra.ExactArgs(2),
		func(ctx context.Context, manager *sessions.Manager, id string, rest []string) error {
			if err := manager.Send(ctx, id, rest[0]); err != nil {
				return err
			}
			return show(a, map[string]string{"session_id": id}, "Sent.")
		})
}

func (a *app) stop() *cobra.Command {
	return a.sessionCommand("stop SESSION", "End an agent and all that it started", cobra.ExactArgs(1),
		func(ctx context.Context, manager *sessions.Manager, id string, _ []string) error {
			if err := manager.Stop(ctx, id); err != nil {
				return err
			}
			return show(a, map[string]string{"session_id": id}, "Stopped "+id+".")
		})
}

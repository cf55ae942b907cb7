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

// onSession takes a session's id, or a ticket's for its latest session.
func (a *app) onSession(use, short string, args int, do func(ctx context.Context, m *sessions.Manager, id string, rest []string) error) *cobra.Command {
	return a.command(use, short, cobra.ExactArgs(args), func(ctx context.Context, f *tickets.Foreman, args []string) error {
		id := args[0]
		if t, err := f.Board().Get(ctx, id); err == nil && len(t.Sessions) > 0 {
			id = t.Sessions[len(t.Sessions)-1].ID
		}
		return do(ctx, f.Sessions(), id, args[1:])
	})
}

func (a *app) showSessions(list []sessions.Session) error {
	lines := []string{"SESSION\tROLE\tTICKET\tSTATE\tPROCESSES\tMEMORY\tBRANCH"}
	for _, s := range list {
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s\t%d\t%.1f MiB\t%s", s.ID, s.Role, s.Ticket, s.State, s.Processes, float64(s.Memory)/(1<<20), s.Branch))
	}
	return show(a, map[string][]sessions.Session{"sessions": append([]sessions.Session{}, list...)}, lines...)
}

func (a *app) ps() *cobra.Command {
	return a.command("ps", "List the sessions with their processes and memory", cobra.NoArgs, func(ctx context.Context, f *tickets.Foreman, _ []string) error {
		list, err := f.Sessions().List(ctx)
		if err != nil {
			a.warn([]string{err.Error()})
		}
		return a.showSessions(list)
	})
}

func (a *app) cleanup() *cobra.Command {
	return a.command("cleanup", "End what dead agents left running, and list them", cobra.NoArgs, func(ctx context.Context, f *tickets.Foreman, _ []string) error {
		reaped, err := f.Sessions().Cleanup(ctx)
		if err != nil {
			return err
		}
		return a.showSessions(reaped)
	})
}

func (a *app) logs() *cobra.Command {
	return a.onSession("logs SESSION", "Print what an agent has shown", 1, func(ctx context.Context, m *sessions.Manager, id string, _ []string) error {
		output, err := m.Output(ctx, id)
		if err != nil {
			return err
		}
		return show(a, map[string]string{"output": output}, strings.TrimRight(output, "\n"))
	})
}

func (a *app) attach() *cobra.Command {
	return a.onSession("attach SESSION", "Go to an agent's tmux window", 1, func(ctx context.Context, m *sessions.Manager, id string, _ []string) error {
		argv, err := m.AttachCommand(ctx, id)
		if err != nil {
			return err
		}
		return syscall.Exec(argv[0], argv, os.Environ())
	})
}

func (a *app) send() *cobra.Command {
	return a.onSession("send SESSION TEXT", "Type a message to an agent", 2, func(ctx context.Context, m *sessions.Manager, id string, text []string) error {
		if err := m.Send(ctx, id, text[0]); err != nil {
			return err
		}
		return show(a, map[string]string{"session_id": id}, "Sent.")
	})
}

func (a *app) stop() *cobra.Command {
	return a.onSession("stop SESSION", "End an agent and all that it started", 1, func(ctx context.Context, m *sessions.Manager, id string, _ []string) error {
		if err := m.Stop(ctx, id); err != nil {
			return err
		}
		return show(a, map[string]string{"session_id": id}, "Stopped "+id+".")
	})
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

// sessionAction is what a command does to one session. The rest are the
// arguments after the session's id.
type sessionAction func(ctx context.Context, manager *sessions.Manager, id string, rest []string) error

// sessionCommand builds a command whose first argument is a session's id or name.
func (a *app) sessionCommand(use, short string, args cobra.PositionalArgs, do sessionAction) *cobra.Command {
	return a.command(use, short, args, func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
		return do(ctx, foreman.Sessions(), sessionID(ctx, foreman, args[0]), args[1:])
	})
}

// sessionID lets a ticket's id stand for that ticket's latest session.
func sessionID(ctx context.Context, foreman *tickets.Foreman, id string) string {
	ticket, err := foreman.Board().Get(ctx, id)
	if err == nil && len(ticket.Sessions) > 0 && !isElsewhere(ctx, foreman, id) {
		return ticket.Sessions[len(ticket.Sessions)-1].ID
	}
	return id
}

// isElsewhere reports whether id is a ticket whose latest agent is a fleet's. That has no
// session here, so it is reached through its ticket.
func isElsewhere(ctx context.Context, foreman *tickets.Foreman, id string) bool {
	card, err := foreman.Card(ctx, id)
	return err == nil && (card.Loan != nil && card.Loan.Borrower == "" || card.Machine != "")
}

// started is what start and resume print.
type started struct {
	ID       string   `json:"session_id"`
	Path     string   `json:"path"`
	Warnings []string `json:"warnings,omitempty"`
}

func (a *app) showStarted(session sessions.Session) error {
	a.warn(session.Warnings...)
	a.sayWhereToLook(session.Path, session.Launcher, cmp.Or(session.Name, session.ID))
	return show(a, started{ID: session.ID, Path: session.Path, Warnings: session.Warnings}, session.ID)
}

func (a *app) sayWhereToLook(path, launcher, session string) {
	command := "logs --follow"
	if launcher == sessions.LauncherTmux {
		command = "attach"
	}
	fmt.Fprintf(a.stderr, "Started in %s. See it with: spawner %s %s\n", path, command, session)
}

func (a *app) start() *cobra.Command {
	var opts sessions.SpawnOptions
	var env []string
	cmd := a.command("start BRANCH", "Start an agent with no ticket, and print its session's id", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			opts.Env = variables(env)
			session, err := foreman.Sessions().Start(ctx, args[0], &opts)
			if err != nil {
				return err
			}
			return a.showStarted(session)
		})
	flags := cmd.Flags()
	flags.StringVar(&opts.Prompt, "prompt", "", "the first message")
	flags.StringVar(&opts.Name, "name", "", "a name that serves wherever the session's id does")
	flags.StringToStringVar(&opts.Labels, "label", nil, "a `key=value` to find the session by")
	flags.StringVar(&opts.Role, "role", "", "the agent's role (default the worktree's)")
	flags.StringVar(&opts.Client, "client", "", "claude, codex, gemini or opencode (default claude)")
	flags.StringVar(&opts.Launcher, "launcher", "", "tmux or process (default tmux where it is installed)")
	flags.StringVar(&opts.Model, "model", "", "the model, by the client's name for it")
	flags.StringVar(&opts.Instructions, "instructions", "", "text to add to the client's own instructions")
	flags.StringArrayVar(&env, "env", nil, "a variable for the agent, as `NAME=value`")
	flags.StringVar(&opts.PermissionMode, "permission-mode", "", "Claude Code's, such as plan or acceptEdits")
	flags.BoolVar(&opts.Unattended, "unattended", false, "refuse what is not allowed, and never ask")
	flags.BoolVar(&opts.Asks, "asks", false, "have a headless agent wait for spawner answer")
	return cmd
}

// variables reads NAME=value entries. A bare NAME has this process's value.
func variables(entries []string) map[string]string {
	env := map[string]string{}
	for _, entry := range entries {
		name, value, hasValue := strings.Cut(entry, "=")
		if !hasValue {
			value = os.Getenv(name)
		}
		env[name] = value
	}
	return env
}

func (a *app) resume() *cobra.Command {
	var opts sessions.ResumeOptions
	cmd := a.sessionCommand("resume SESSION", "Start an agent again, with its conversation", cobra.ExactArgs(1),
		func(ctx context.Context, manager *sessions.Manager, id string, _ []string) error {
			session, err := manager.Resume(ctx, id, &opts)
			if err != nil {
				return err
			}
			return a.showStarted(session)
		})
	cmd.Flags().StringVar(&opts.Prompt, "prompt", "", "the next message")
	return cmd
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

func (a *app) stop() *cobra.Command {
	return a.command("stop SESSION", "End an agent and all that it started", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			id := sessionID(ctx, foreman, args[0])
			stop := foreman.Sessions().Stop
			if isElsewhere(ctx, foreman, id) {
				stop = foreman.Stop
			}
			if err := stop(ctx, id); err != nil {
				return err
			}
			return show(a, map[string]string{"session_id": id}, "Stopped "+id+".")
		})
}

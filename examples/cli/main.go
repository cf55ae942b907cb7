// Command cli is coppice: worktrees with their MCP servers, for coding agents.
// Each command reads its flags, makes one call to the SDK, and prints the result.
package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func main() {
	a := &app{helper: workspace.ServeHelper(os.Exit, gateway.Job(), tickets.Job()), stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	a.repoAt = func(ctx context.Context, dir string) (worktreetools.Repo, error) { return a.projectAt(ctx, dir) }
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the undo
	os.Exit(a.run(ctx, os.Args[1:]))
}

type app struct {
	helper         string
	stdin          io.Reader
	stdout, stderr io.Writer
	// repoAt is all that the basic commands need, so that tests can mock it.
	repoAt func(ctx context.Context, dir string) (worktreetools.Repo, error)

	dir, config            string
	json, noHooks, verbose bool
}

func (a *app) run(ctx context.Context, args []string) int {
	root := &cobra.Command{
		Use:           "coppice",
		Short:         "Give each coding agent a git worktree, and the MCP servers that its role allows",
		Example:       "  coppice create feature/dark-mode --role polecat\n  coppice run feature/dark-mode\n  coppice merge feature/dark-mode\n  coppice remove feature/dark-mode",
		Version:       server.Version(),
		SilenceErrors: true, SilenceUsage: true,
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.dir, "repo", "C", ".", "work on the repository at this `directory`")
	flags.StringVar(&a.config, "config", "", "read settings from this `file` and not from .coppice.json")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVar(&a.noHooks, "no-hooks", false, "skip the project's hooks, and ignore its untrusted settings")
	flags.BoolVar(&a.verbose, "verbose", false, "log each git call")
	addGroup(root, "Worktrees:", a.status(), a.list(), a.create(), a.switchTo(), a.remove(), a.restore(), a.merge(), a.prune(), a.trash(), a.pool())
	addGroup(root, "Agents:", a.runAgent(), a.doctor(), a.roles(), a.mcp(), a.gate(), a.gateway(), a.grant(), a.revoke(), a.request(), a.grants())
	addGroup(root, "Projects:", a.initProject(), a.trust(), a.hooks(), a.setup(), a.clone(), a.shellInit(), a.claudeHook())
	root.SetArgs(args)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	cmd, err := root.ExecuteContextC(a.withProgress(ctx))
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	} else if err == nil {
		return 0
	}
	if _, ran := errors.AsType[failed](err); !ran { // cobra's own, perhaps before it got to --json
		a.json = a.json || slices.Contains(args, "--json")
		err = server.Refusal("usage", err.Error(), "Run `"+cmd.CommandPath()+" --help`.")
	}
	a.printError(err)
	return 1
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// exitStatus ends a command that has said all that it has to.
type exitStatus int

func (exitStatus) Error() string { return "failed" }

// failed tells a command's own error from one in its usage.
type failed struct{ error }

func (f failed) Unwrap() error { return f.error }

type action func(ctx context.Context, args []string) error

func command(use, short, example string, args cobra.PositionalArgs, do action) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Example: "  " + example, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
		if err := do(cmd.Context(), args); err != nil {
			return failed{err}
		}
		return nil
	}}
}

func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(children...)
	return cmd
}

func (a *app) projectAt(ctx context.Context, dir string) (*workspace.Project, error) {
	level := slog.LevelWarn
	if a.verbose {
		level = slog.LevelDebug
	}
	return workspace.Open(ctx, dir, &workspace.Options{
		ConfigFile: a.config, NoHooks: a.noHooks, Helper: a.helper, HookOutput: a.stderr, Broker: gateway.NewDaemon(a.helper, nil),
		Logger: slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: level})),
	})
}

func (a *app) withProject(do func(context.Context, *workspace.Project, []string) error) action {
	return func(ctx context.Context, args []string) error {
		project, err := a.projectAt(ctx, a.dir)
		if err != nil {
			return err
		}
		return do(ctx, project, args)
	}
}

func (a *app) withRepo(do func(context.Context, worktreetools.Repo, []string) error) action {
	return func(ctx context.Context, args []string) error {
		repo, err := a.repoAt(ctx, a.dir)
		if err != nil {
			return err
		}
		return do(ctx, repo, args)
	}
}

// named finds the worktree that args name, or else the current one.
func named(ctx context.Context, project *workspace.Project, args []string) (worktree.Worktree, error) {
	if len(args) > 0 {
		return project.Find(ctx, args[0])
	}
	return project.Current(ctx)
}

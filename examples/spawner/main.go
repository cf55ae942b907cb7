// Command spawner is a small orchestrator: it keeps a board of tickets, and
// starts an agent on each in a worktree of its own.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

func main() {
	a := &app{helper: workspace.ServeHelper(os.Exit, gateway.Job()), stdout: os.Stdout, stderr: os.Stderr}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the undo
	os.Exit(a.run(ctx, os.Args[1:]))
}

type app struct {
	helper         string
	stdout, stderr io.Writer
	// store is nil for the default, so that tests can mock it.
	store   tickets.Store
	project *workspace.Project

	dir, config, socket string
	json, noHooks, ran  bool
}

func (a *app) run(ctx context.Context, args []string) int {
	root := &cobra.Command{
		Use: "spawner", Short: "Take tickets to approved work, with an agent and a worktree for each",
		Example: "  spawner ticket create 'Fix the login page' --body 'It is slow.'\n  spawner work --agents 3",
		Version: server.Version(), SilenceErrors: true, SilenceUsage: true,
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.dir, "repo", "C", ".", "work on the repository at this `directory`")
	flags.StringVar(&a.config, "config", "", "read settings from this `file` and not from .coppice.json")
	flags.StringVar(&a.socket, "tmux-socket", os.Getenv("COPPICE_TMUX_SOCKET"), "use a private tmux server at this `path` (also $COPPICE_TMUX_SOCKET)")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVar(&a.noHooks, "no-hooks", false, "skip the project's hooks, and ignore its untrusted settings")
	root.AddCommand(a.ticket(), a.spawn(), a.work(), a.ps(), a.logs(), a.attach(), a.send(), a.stop(), a.cleanup(), a.mcp())
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	} else if !a.ran { // cobra's own, perhaps before it got to --json
		a.json = a.json || slices.Contains(args, "--json")
		err = server.Refusal("usage", err.Error(), "Run `"+cmd.CommandPath()+" --help`.")
	}
	if failure := server.Failure(err); a.json && cmd.Name() != "mcp" {
		_ = json.NewEncoder(a.stdout).Encode(failure)
	} else {
		fmt.Fprintf(a.stderr, "spawner: %s\n%s\n", failure.Error, failure.Suggestion)
	}
	return 1
}

func (a *app) command(use, short string, args cobra.PositionalArgs, do func(context.Context, *tickets.Foreman, []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
		a.ran = true
		foreman, err := a.open(cmd.Context())
		if err != nil {
			return err
		}
		return do(cmd.Context(), foreman, args)
	}}
}

func (a *app) open(ctx context.Context) (*tickets.Foreman, error) {
	project, err := workspace.Open(ctx, a.dir, &workspace.Options{
		ConfigFile: a.config, NoHooks: a.noHooks, Helper: a.helper, HookOutput: a.stderr, Broker: gateway.NewDaemon(a.helper, nil),
	})
	if err != nil {
		return nil, err
	}
	a.project = project
	self, err := workspace.StablePath(a.helper, nil)
	return tickets.NewForeman(project, &tickets.Options{
		Store: a.store, ServerCommand: []string{self, "mcp"}, Sessions: sessions.New(project, &sessions.Options{TmuxSocket: a.socket}),
	}), err
}

// show prints a result: as the envelope with --json, and otherwise as lines
// whose tabs make columns.
func show[T any](a *app, data T, lines ...string) error {
	if a.json {
		return json.NewEncoder(a.stdout).Encode(server.Success(data))
	}
	columns := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, strings.Join(lines, "\n"))
	return columns.Flush()
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(a.stderr, "warning:", warning)
	}
}

// Command fleet runs one backlog on many machines, through Temporal. The board stays in
// the home clone, where the spawner's commands keep it.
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

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/fleet"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

func main() {
	// The SDK starts this same program for each agent's keeper, gate and ticket tools.
	helper := workspace.ServeHelper(os.Exit, gateway.Job(), tickets.Job())
	a := &app{helper: helper, stdout: os.Stdout, stderr: os.Stderr}

	// After the first signal a worker hands its tickets on. A second ends it at once.
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop)
	os.Exit(a.run(ctx, os.Args[1:]))
}

// app holds what all commands share.
type app struct {
	helper         string
	stdout, stderr io.Writer

	// These are the flags that every command takes.
	dir, config, address, tmuxSocket string
	fleet                            fleet.Options
	json, noHooks                    bool

	// commandStarted is set once cobra has accepted the command line.
	commandStarted bool
}

// run runs one command line and returns the exit status.
func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !a.commandStarted {
		a.json = a.json || slices.Contains(args, "--json")
		err = server.Refusal("usage", err.Error(), "Run `"+cmd.CommandPath()+" --help`.")
	}
	failure := server.Failure(err)
	if a.json {
		_ = json.NewEncoder(a.stdout).Encode(failure)
	} else {
		fmt.Fprintf(a.stderr, "fleet: %s\n%s\n", sessions.PlainText(failure.Error), failure.Suggestion)
	}
	return 1
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fleet",
		Short: "Run one backlog on many machines",
		Long: "Run one backlog on many machines.\n\n" +
			"Temporal's address, namespace, TLS and API key come from the TEMPORAL_ variables and temporal.toml, as for its own tools.",
		Example:       "  fleet home --watch        # in the clone that holds the board\n  fleet worker --agents 4   # in each other clone",
		Version:       server.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.address, "temporal", "", "Temporal's `host:port` (default $TEMPORAL_ADDRESS, else localhost:7233)")
	flags.StringVar(&a.fleet.Remote, "remote", "origin", "the git `remote` that all clones can push to")
	flags.StringVar(&a.fleet.RefPrefix, "ref-prefix", "", "where the fleet's refs go there (default refs/coppice/fleet)")
	flags.StringVarP(&a.dir, "repo", "C", ".", "work on the repository at this `directory`")
	flags.StringVar(&a.config, "config", "", "read settings from this `file` and not from .coppice.json")
	flags.StringVar(&a.tmuxSocket, "tmux-socket", os.Getenv("COPPICE_TMUX_SOCKET"), "use a private tmux server at this `path` (also $COPPICE_TMUX_SOCKET)")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVar(&a.noHooks, "no-hooks", false, "skip the project's hooks, and ignore its untrusted settings")
	root.AddCommand(a.home(), a.worker(), a.status())
	return root
}

// command builds a command that opens the project and reaches Temporal, and then runs do.
func (a *app) command(use, short string, do func(context.Context, *fleet.Fleet) error) *cobra.Command {
	run := func(cmd *cobra.Command, _ []string) error {
		a.commandStarted = true
		ctx := cmd.Context()
		project, err := workspace.Open(ctx, a.dir, &workspace.Options{
			Env:        fleet.AgentEnv(nil),
			ConfigFile: a.config,
			NoHooks:    a.noHooks,
			Helper:     a.helper,
			HookOutput: a.stderr,
			Broker:     gateway.NewDaemon(a.helper, nil),
		})
		if err != nil {
			return err
		}
		temporal, err := fleet.Dial(ctx, a.address)
		if err != nil {
			return err
		}
		defer temporal.Close()
		manager := sessions.New(project, &sessions.Options{TmuxSocket: a.tmuxSocket})
		a.fleet.Foreman = tickets.NewForeman(project, &tickets.Options{Sessions: manager})
		opened, err := fleet.Open(ctx, project, temporal, &a.fleet)
		if err != nil {
			return err
		}
		return do(ctx, opened)
	}
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: run}
}

// show prints a result: as the envelope with --json, and otherwise as text.
func show[T any](a *app, data T, text string) error {
	if a.json {
		return json.NewEncoder(a.stdout).Encode(server.Success(data))
	}
	_, err := fmt.Fprintln(a.stdout, sessions.PlainText(text))
	return err
}

func (a *app) showProgress(ticket tickets.Ticket, event string) {
	if ticket.ID != "" {
		event = ticket.ID + " " + ticket.Slug + ": " + event
	}
	fmt.Fprintln(a.stderr, strings.ReplaceAll(sessions.PlainText(event), "\n", "\n    "))
}

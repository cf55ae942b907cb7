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

// columnGap is the number of spaces between the columns of a table.
const columnGap = 2

func main() {
	// The SDK starts this same program for the gate, the gateway and background
	// work. In such a process, ServeHelper does that job and exits.
	helper := workspace.ServeHelper(os.Exit, gateway.Job())
	a := &app{helper: helper, stdout: os.Stdout, stderr: os.Stderr}

	// The first Ctrl-C cancels ctx, and the SDK undoes its partial work. Signals
	// then get their default effect back, so a second one ends the program at once.
	ctx, stop := signal.NotifyContext(untilHangup(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	os.Exit(a.run(ctx, os.Args[1:]))
}

// untilHangup returns a context that is cancelled when the terminal closes,
// unless the program was started to outlive it, as by nohup.
func untilHangup() context.Context {
	if signal.Ignored(syscall.SIGHUP) {
		return context.Background()
	}
	// The signal stays caught. A closing terminal may send it twice, and the
	// second must not cut short the undoing of partial work.
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGHUP)
	return ctx
}

// app holds what all commands share. Each command is built by one of its methods.
type app struct {
	// helper is the path of this program, for [workspace.Options.Helper].
	helper string
	stdout io.Writer
	stderr io.Writer
	// store keeps the tickets. Nil means the default, and tests set a mock.
	store tickets.Store

	// These are the flags that every command takes.
	dir        string
	config     string
	tmuxSocket string
	json       bool
	noHooks    bool

	// commandStarted is set once cobra has accepted the command line. An error
	// before that is one of usage.
	commandStarted bool
	// project is set by [app.openForeman], before a command's action runs.
	project *workspace.Project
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
		// Cobra refused the command line, perhaps before it had parsed --json.
		a.json = a.json || slices.Contains(args, "--json")
		err = server.Refusal("usage", err.Error(), "Run `"+cmd.CommandPath()+" --help`.")
	}

	failure := server.Failure(err)
	stdoutIsProtocol := cmd.Name() == "mcp" || cmd.Name() == "events"
	if a.json && !stdoutIsProtocol {
		_ = json.NewEncoder(a.stdout).Encode(failure)
	} else {
		fmt.Fprintf(a.stderr, "spawner: %s\n%s\n", sessions.PlainText(failure.Error), failure.Suggestion)
	}
	return 1
}

// rootCommand builds the whole tree of commands.
func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "spawner",
		Short: "Take tickets to approved work, with an agent and a worktree for each",
		Example: "  spawner ticket create 'Fix the login page' --body 'It is slow.'\n" +
			"  spawner work --agents 3",
		Version: server.Version(),
		// Errors are printed by run, which knows about --json.
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	flags := root.PersistentFlags()
	flags.StringVarP(&a.dir, "repo", "C", ".", "work on the repository at this `directory`")
	flags.StringVar(&a.config, "config", "", "read settings from this `file` and not from .coppice.json")
	flags.StringVar(&a.tmuxSocket, "tmux-socket", os.Getenv("COPPICE_TMUX_SOCKET"), "use a private tmux server at this `path` (also $COPPICE_TMUX_SOCKET)")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVar(&a.noHooks, "no-hooks", false, "skip the project's hooks, and ignore its untrusted settings")

	root.AddCommand(a.ticket(), a.spawn(), a.work(), a.board(), a.mcp())
	root.AddCommand(a.start(), a.resume(), a.attach(), a.stop(), a.cleanup())
	root.AddCommand(a.ps(), a.wait(), a.events(), a.logs())
	root.AddCommand(a.send(), a.answer(), a.interrupt(), a.report())
	return root
}

// action is what a command does, once its flags are parsed.
type action func(ctx context.Context, foreman *tickets.Foreman, args []string) error

// command builds a command that opens the project and then runs its action.
func (a *app) command(use, short string, args cobra.PositionalArgs, do action) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  args,
		RunE: func(cmd *cobra.Command, args []string) error {
			a.commandStarted = true
			foreman, err := a.openForeman(cmd.Context())
			if err != nil {
				return err
			}
			return do(cmd.Context(), foreman, args)
		},
	}
}

// openForeman opens the project and returns its foreman, which ties the board
// of tickets to worktrees and agents.
func (a *app) openForeman(ctx context.Context) (*tickets.Foreman, error) {
	project, err := workspace.Open(ctx, a.dir, &workspace.Options{
		ConfigFile: a.config,
		NoHooks:    a.noHooks,
		Helper:     a.helper,
		HookOutput: a.stderr,
		Broker:     gateway.NewDaemon(a.helper, nil),
	})
	if err != nil {
		return nil, err
	}
	a.project = project

	// Agents get their ticket tools by running spawner mcp. They may do so after
	// this process has gone, and under go run its program goes with it.
	program, err := workspace.StablePath(a.helper, nil)
	if err != nil {
		return nil, err
	}
	return tickets.NewForeman(project, &tickets.Options{
		Store:         a.store,
		ServerCommand: []string{program, "mcp"},
		Sessions:      sessions.New(project, &sessions.Options{TmuxSocket: a.tmuxSocket}),
	}), nil
}

// show prints a result: as the envelope with --json, and otherwise as lines
// whose tabs make columns.
func show[T any](a *app, data T, lines ...string) error {
	if a.json {
		return json.NewEncoder(a.stdout).Encode(server.Success(data))
	}
	columns := tabwriter.NewWriter(a.stdout, 0, 0, columnGap, ' ', 0)
	fmt.Fprintln(columns, strings.Join(lines, "\n"))
	return columns.Flush()
}

// showText is [show] for text that is no table. Its tabs stay, but not the escape
// codes that an agent may have put in it.
func showText[T any](a *app, data T, lines ...string) error {
	if a.json {
		return show(a, data)
	}
	text := strings.TrimRight(sessions.PlainText(strings.Join(lines, "\n")), "\n")
	if text == "" {
		return nil
	}
	_, err := fmt.Fprintln(a.stdout, text)
	return err
}

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(a.stderr, "warning:", warning)
	}
}

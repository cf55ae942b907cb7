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
	"github.com/coppice/coppice/worktree/workspace"
)

func main() {
	// The SDK starts this same program for the gate, the gateway and background
	// work. In such a process, ServeHelper does that job and exits.
	helper := workspace.ServeHelper(os.Exit, gateway.Job(), tickets.Job())

	a := &app{helper: helper, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	a.repoAt = func(ctx context.Context, dir string) (worktreetools.Repo, error) {
		return a.projectAt(ctx, dir)
	}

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
	stdin  io.Reader
	stdout io.Writer
	stderr io.Writer
	// repoAt opens the repository for the basic commands. It is a field so that
	// tests can return a mock.
	repoAt func(ctx context.Context, dir string) (worktreetools.Repo, error)

	// These are the flags that every command takes.
	dir     string
	config  string
	json    bool
	noHooks bool
	verbose bool
}

// run runs one command line and returns the exit status.
func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(a.withProgress(ctx))
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if _, fromAction := errors.AsType[actionError](err); !fromAction {
		// Cobra refused the command line, perhaps before it had parsed --json.
		a.json = a.json || slices.Contains(args, "--json")
		err = server.Refusal("usage", err.Error(), "Run `"+cmd.CommandPath()+" --help`.")
	}
	a.printError(err)
	return 1
}

// rootCommand builds the whole tree of commands.
func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "coppice",
		Short: "Give each coding agent a git worktree, and the MCP servers that its role allows",
		Example: "  coppice create feature/dark-mode --role polecat\n" +
			"  coppice run feature/dark-mode\n" +
			"  coppice merge feature/dark-mode\n" +
			"  coppice remove feature/dark-mode",
		Version: server.Version(),
		// Errors are printed by run, which knows about --json.
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	flags := root.PersistentFlags()
	flags.StringVarP(&a.dir, "repo", "C", ".", "work on the repository at this `directory`")
	flags.StringVar(&a.config, "config", "", "read settings from this `file` and not from .coppice.json")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVar(&a.noHooks, "no-hooks", false, "skip the project's hooks, and ignore its untrusted settings")
	flags.BoolVar(&a.verbose, "verbose", false, "log each git call")

	addHelpSection(root, "Worktrees:",
		a.status(), a.list(), a.create(), a.switchTo(), a.remove(),
		a.restore(), a.update(), a.diff(), a.push(), a.unpushed(),
		a.merge(), a.prune(), a.trash(), a.pool())
	addHelpSection(root, "Agents:",
		a.runAgent(), a.doctor(), a.roles(), a.mcp(), a.gate(),
		a.gateway(), a.grant(), a.revoke(), a.request(), a.grants())
	addHelpSection(root, "Projects:",
		a.initProject(), a.trust(), a.hooks(), a.setup(), a.clone(), a.shellInit(), a.claudeHook())
	return root
}

// projectAt opens the project that holds dir, as the global flags ask.
func (a *app) projectAt(ctx context.Context, dir string) (*workspace.Project, error) {
	level := slog.LevelWarn
	if a.verbose {
		level = slog.LevelDebug
	}
	return workspace.Open(ctx, dir, &workspace.Options{
		ConfigFile: a.config,
		NoHooks:    a.noHooks,
		Helper:     a.helper,
		HookOutput: a.stderr,
		Broker:     gateway.NewDaemon(a.helper, nil),
		Logger:     slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: level})),
	})
}

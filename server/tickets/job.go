package tickets

import (
	"bytes"
	"context"
	"flag"
	"os"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// handover is what the host gave in Go, and the ticket server's process would
// otherwise go without.
type handover struct {
	Config *workspace.Config            `json:"config,omitempty"`
	Policy *roles.Config                `json:"policy,omitempty"`
	Hooks  map[hooks.Event][]hooks.Hook `json:"hooks,omitempty"`
	Events map[hooks.Event]hooks.Spec   `json:"events,omitempty"`
}

func writeHandover(file string, opts workspace.Options) error {
	given := handover{Config: opts.Config, Hooks: opts.Hooks, Events: opts.Events}
	if opts.Policy != nil {
		given.Policy = new(opts.Policy.Config())
	}
	return state.Write(file, given)
}

func readHandover(file string, opts *workspace.Options) error {
	if file == "" {
		return nil
	}
	given, err := state.Read[handover](file)
	if opts.Config, opts.Hooks, opts.Events = given.Config, given.Hooks, given.Events; err == nil && given.Policy != nil {
		opts.Policy, err = roles.New(*given.Policy, nil)
	}
	return err
}

// Job serves a spawned agent's ticket tools. Pass it to [workspace.ServeHelper].
func Job() workspace.Job {
	return workspace.Job{Name: "tickets", Run: func(ctx context.Context, args []string) error {
		var opts workspace.Options
		flags := flag.NewFlagSet("tickets", flag.ContinueOnError)
		id, dir := flags.String("ticket", workspace.TicketFromEnv(nil), "the ticket's id"), flags.String("repo", ".", "the ticket's worktree")
		file := flags.String("handover", "", "the host's own settings")
		flags.StringVar(&opts.ConfigFile, "config", "", "the settings file")
		flags.BoolVar(&opts.NoHooks, "no-hooks", false, "skip the project's hooks")
		if err := flags.Parse(args); err != nil {
			return err
		}
		if err := readHandover(*file, &opts); err != nil {
			return err
		}
		project, err := workspace.Open(ctx, *dir, &opts)
		if err != nil {
			return err
		}
		srv := server.New(ServerName)
		AddTicketTools(srv, NewForeman(project, nil), *id)
		return server.Serve(ctx, srv, os.Stdin, os.Stdout)
	}}
}

// ticketServer names the ticket twice, so that a lost variable never turns a
// worker into an architect.
func (f *Foreman) ticketServer(ctx context.Context, id string, wt worktree.Worktree) (s mcpcfg.Server, err error) {
	opts, args := f.project.Options(), []string{"--ticket", id, "--repo", wt.Path}
	if opts.ConfigFile != "" {
		args = append(args, "--config", f.project.ConfigFile())
	}
	if opts.NoHooks {
		args = append(args, "--no-hooks")
	}
	argv := slices.Concat(f.command, args)
	if f.command == nil {
		if argv, err = f.jobCommand(ctx, wt, args); err != nil {
			return s, err
		}
	}
	env := map[string]string{"COPPICE_TICKET_ID": id, "CORTEX_TICKET_ID": id}
	if dir := environ.Env(opts.Env).Get("XDG_CONFIG_HOME"); dir != "" { // where trust is kept, and Codex passes on little
		env["XDG_CONFIG_HOME"] = dir
	}
	return mcpcfg.Server{Name: ServerName, Command: argv[0], Args: argv[1:], Env: env}, nil
}

// jobCommand also tries the command, since a client would hide its failure and
// leave an agent that cannot finish.
func (f *Foreman) jobCommand(ctx context.Context, wt worktree.Worktree, args []string) ([]string, error) {
	opts, file := f.project.Options(), filepath.Join(wt.StateDir(), "handover.json")
	if err := writeHandover(file, opts); err != nil {
		return nil, err
	}
	argv, err := f.project.HelperCommand(Job().Name, append(args, "--handover", file)...)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	trial := proc.Command(ctx, wt.Path, opts.Env, argv[0], argv[1:]...)
	trial.Stderr = &stderr
	if err := proc.Run(ctx, trial); err != nil {
		return nil, fault.Hint(fault.Errorf(workspace.ErrNoHelper, "the ticket server does not start: %s: %w", bytes.TrimSpace(stderr.Bytes()), err),
			"Pass tickets.Job() to workspace.ServeHelper.")
	}
	return argv, nil
}

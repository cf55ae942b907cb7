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
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// handover is what the host gave in Go, and the ticket server's process would
// otherwise go without.
type handover struct {
	Config *workspace.Config            `json:"config,omitempty"`
	Policy *roles.Config                `json:"policy,omitempty"`
	Hooks  map[hooks.Event][]hooks.Hook `json:"hooks,omitempty"`
	Events map[hooks.Event]hooks.Spec   `json:"events,omitempty"`
	// Clients names those that the host has drivers for, and that the settings may
	// therefore name.
	Clients []string `json:"clients,omitempty"`
}

var handoverFormat = state.Format[handover]{Version: 1}

// hostsClient is a client whose driver is in the host's process. A ticket server
// starts no agents, so it needs only the name.
type hostsClient string

func (c hostsClient) Client() mcpcfg.Client { return mcpcfg.Client{Name: string(c), Title: string(c)} }

func (c hostsClient) Prepare(context.Context, drivers.Request) (drivers.Invocation, error) {
	return drivers.Invocation{}, fault.Errorf(drivers.ErrInvalid, "only the host can start %s", string(c))
}

func writeHandover(file string, opts workspace.Options) error {
	given := handover{Config: opts.Config, Hooks: opts.Hooks, Events: opts.Events}
	if opts.Policy != nil {
		given.Policy = new(opts.Policy.Config())
	}
	for _, driver := range opts.Drivers {
		given.Clients = append(given.Clients, driver.Client().Name)
	}
	return handoverFormat.Write(file, given)
}

func readHandover(file string, opts *workspace.Options) error {
	if file == "" {
		return nil
	}
	given, err := handoverFormat.Read(file)
	if err != nil {
		return err
	}
	opts.Config = given.Config
	opts.Hooks = given.Hooks
	opts.Events = given.Events
	for _, name := range given.Clients {
		opts.Drivers = append(opts.Drivers, hostsClient(name))
	}
	if given.Policy != nil {
		opts.Policy, err = roles.New(*given.Policy, nil)
	}
	return err
}

// Job serves a spawned agent's ticket tools. Pass it to [workspace.ServeHelper].
func Job() workspace.Job {
	return workspace.Job{Name: "tickets", Run: func(ctx context.Context, args []string) error {
		var opts workspace.Options
		flags := flag.NewFlagSet("tickets", flag.ContinueOnError)
		id := flags.String("ticket", workspace.TicketFromEnv(nil), "the ticket's id")
		dir := flags.String("repo", ".", "the ticket's worktree")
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
	opts := f.project.Options()
	args := []string{"--ticket", id, "--repo", wt.Path}
	if opts.ConfigFile != "" {
		args = append(args, "--config", f.project.ConfigFile())
	}
	if opts.NoHooks {
		args = append(args, "--no-hooks")
	}
	argv := slices.Concat(f.serverCommand, args)
	if f.serverCommand == nil {
		argv, err = f.jobCommand(ctx, wt, args)
		if err != nil {
			return s, err
		}
	}
	env := map[string]string{environ.Ticket: id, environ.CortexTicket: id}
	// The user's approvals are kept there, and Codex would not pass the variable on.
	configHome := environ.Env(opts.Env).Get("XDG_CONFIG_HOME")
	if configHome != "" {
		env["XDG_CONFIG_HOME"] = configHome
	}
	return mcpcfg.Server{Name: ServerName, Command: argv[0], Args: argv[1:], Env: env}, nil
}

// jobCommand also tries the command, since a client would hide its failure and
// leave an agent that cannot finish.
func (f *Foreman) jobCommand(ctx context.Context, wt worktree.Worktree, args []string) ([]string, error) {
	opts := f.project.Options()
	file := filepath.Join(wt.StateDir(), "handover.json")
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

// Package workspace makes a worktree ready for an agent, and starts the agent
// there, as the project's .coppice.json says.
//
//	helper := workspace.ServeHelper(os.Exit) // first thing in main
//	project, err := workspace.Open(ctx, ".", &workspace.Options{Helper: helper})
//	wt, err := project.Create(ctx, "fix/login", nil)
//	launch, err := project.Command(ctx, wt.Worktree, &workspace.LaunchOptions{Role: "polecat"})
//	err = launch.Run(ctx, os.Stdin, os.Stdout, os.Stderr)
//
// A [Project] is a [worktree.Repo] whose operations also write MCP config and
// run hooks. What a settings file would execute is used only once
// [Project.Trust] has approved it.
package workspace

import (
	"cmp"
	"context"
	"io"
	"log/slog"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// Options configure [Open]. The zero value works.
type Options struct {
	// ConfigFile is the settings file. Empty means the project's .coppice.json.
	ConfigFile string
	// Config replaces the file's sections other than "mcp", and needs no approval.
	Config *Config
	// Policy replaces the file's "mcp" section.
	Policy *roles.Policy
	// Hooks run before the file's, and need no approval.
	Hooks map[hooks.Event][]hooks.Hook
	// Events are those that may have hooks. Nil means [hooks.Events].
	Events map[hooks.Event]hooks.Spec
	// NoHooks skips the file's hooks, with a warning each time, and ignores
	// whatever else in it is not trusted.
	NoHooks bool
	// HookOutput gets what hooks print, as they print it.
	HookOutput io.Writer
	// Helper is a program that calls [ServeHelper]: usually this one. The gate
	// and background work need it.
	Helper string
	// Broker is the gateway, for a project that turns it on.
	Broker Broker
	// Drivers are added to the built-in ones, or replace them, by their client's name.
	Drivers []drivers.Driver
	// Clients are those whose project files are provisioned. Nil means
	// [mcpcfg.KnownClients] and those of Drivers.
	Clients mcpcfg.Clients
	// ManagedConfig is Claude Code's managed-mcp.json. Empty means the system's.
	ManagedConfig string
	// Env is the environment of git, hooks and agents, and gives HOME. Nil
	// means the process's.
	Env []string
	// Logger is slog.Default if nil.
	Logger *slog.Logger
}

// Project is a repository with its settings.
type Project struct {
	*worktree.Repo
	opts Options
	git  git.Runner
	// env is the environment as given. Inside an agent, userEnv is without what
	// that agent's launch and client have set.
	env, userEnv environ.Env
	// drivers are by their client's name.
	drivers map[string]drivers.Driver

	// file is the settings file, or "".
	file        string
	fileIsBlank bool
	config      Config
	policy      *roles.Policy
	hostHooks   *hooks.Set // from Options.Hooks; they need no trust
	fileHooks   *hooks.Set // from the settings; a file's run only once it is trusted
}

// Open finds the repository that holds dir, and checks its settings.
func Open(ctx context.Context, dir string, opts *Options) (_ *Project, err error) {
	p := &Project{opts: *cmp.Or(opts, &Options{})}
	p.env = environ.Or(p.opts.Env)
	p.userEnv = p.env.OfUser()
	if err := p.loadDrivers(); err != nil {
		return nil, err
	}
	p.opts.Env = p.env
	p.opts.Logger = cmp.Or(p.opts.Logger, slog.Default())
	if p.opts.Clients == nil {
		p.opts.Clients = p.defaultClients()
	}

	// The first Open puts back a repository whose setup was killed, and with it
	// the settings that the second needs.
	p.Repo, err = worktree.Open(ctx, dir, &worktree.Options{Env: p.env, Logger: p.opts.Logger})
	if err != nil {
		return nil, err
	}
	p.git, err = git.New(p.env, p.opts.Logger)
	if err != nil {
		return nil, err
	}
	if err := p.loadConfig(); err != nil {
		return nil, err
	}
	if _, err := layout.Find(dir); err != nil {
		dir = p.Root() // Putting the repository back has moved it.
	}
	p.Repo, err = worktree.Open(ctx, dir, p.repoOptions())
	return p, err
}

// repoOptions hangs the project's settings and steps on the repository.
func (p *Project) repoOptions() *worktree.Options {
	opts := &worktree.Options{
		Config:       p.trustedWorktreeConfig(),
		Steps:        p.steps(),
		Env:          p.env,
		Logger:       p.opts.Logger,
		ProjectFiles: []string{claudesettings.LocalFile},
	}
	for _, client := range p.opts.Clients {
		opts.ProjectFiles = append(opts.ProjectFiles, client.ProjectFiles...)
	}
	if p.file != "" {
		opts.Protected = []string{p.file}
	}
	if p.opts.Helper != "" || opts.Pool > 0 {
		opts.Defer = p.maintainInBackground
	}
	return opts
}

// trustedWorktreeConfig leaves out a path that the user has not approved. A
// create is then refused, unless NoHooks is set.
func (p *Project) trustedWorktreeConfig() worktree.Config {
	config := p.config.Worktree
	if config.Path != "" && !p.configTrusted() {
		config.Path = ""
	}
	return config
}

// Policy returns the roles in force.
func (p *Project) Policy() *roles.Policy { return p.policy }

// Config returns [Options.Config] or else the file's settings, trusted or not.
func (p *Project) Config() Config { return p.config }

// ConfigFile returns the path of the settings file, or "" if there is none.
func (p *Project) ConfigFile() string { return p.file }

// Options returns what the project was opened with, defaults filled in.
func (p *Project) Options() Options { return p.opts }

// mainCheckout is the main checkout, or the root of a bare layout that has none.
func (p *Project) mainCheckout() string { return mainCheckoutOf(p.Root()) }

func mainCheckoutOf(root string) string {
	repo, _ := layout.Find(root)
	return cmp.Or(repo.Main(), root)
}

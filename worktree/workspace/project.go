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
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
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
	// Clients are those whose project files are provisioned. Nil means
	// [mcpcfg.KnownClients].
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
	opts   Options
	env    environ.Env
	git    git.Runner
	file   string
	config Config
	policy *roles.Policy
	// own are the host's hooks, and filed the settings file's.
	own, filed *hooks.Set
}

// Open finds the repository that holds dir, and checks its settings.
func Open(ctx context.Context, dir string, opts *Options) (*Project, error) {
	p := &Project{opts: *cmp.Or(opts, &Options{})}
	p.env, p.opts.Logger = environ.Or(p.opts.Env), cmp.Or(p.opts.Logger, slog.Default())
	if p.opts.Env = p.env; p.opts.Clients == nil {
		p.opts.Clients = mcpcfg.KnownClients()
	}
	// The first Open puts back a repository whose setup was killed, and with it
	// the settings that the second needs.
	plain, err := worktree.Open(ctx, dir, &worktree.Options{Env: p.env, Logger: p.opts.Logger})
	if err != nil {
		return nil, err
	}
	p.Repo = plain
	if p.git, err = git.New(p.env, p.opts.Logger); err != nil {
		return nil, err
	}
	if err := p.loadConfig(); err != nil {
		return nil, err
	}
	if _, err := layout.Find(dir); err != nil {
		dir = plain.Root()
	}
	repoOpts := &worktree.Options{Config: p.config.Worktree, Steps: p.steps(), Env: p.env, Logger: p.opts.Logger}
	if repoOpts.Path != "" && !p.configTrusted() {
		repoOpts.Path = "" // a create is refused unless NoHooks is set
	}
	repoOpts.ProjectFiles = []string{localSettings}
	for _, client := range p.opts.Clients {
		repoOpts.ProjectFiles = append(repoOpts.ProjectFiles, client.ProjectFiles...)
	}
	if p.file != "" {
		repoOpts.Protected = []string{p.file}
	}
	if p.opts.Helper != "" || repoOpts.Pool > 0 {
		repoOpts.Defer = p.maintainInBackground
	}
	p.Repo, err = worktree.Open(ctx, dir, repoOpts)
	return p, err
}

// Policy returns the roles in force.
func (p *Project) Policy() *roles.Policy { return p.policy }

// Config returns [Options.Config] or else the file's settings, trusted or not.
func (p *Project) Config() Config { return p.config }

// ConfigFile returns the path of the settings file, or "" if there is none.
func (p *Project) ConfigFile() string { return p.file }

// Options returns what the project was opened with, defaults filled in.
func (p *Project) Options() Options { return p.opts }

// main is the main checkout, or the root of a bare layout that has none.
func (p *Project) main() string {
	at, _ := layout.Find(p.Root())
	return cmp.Or(at.Main(), p.Root())
}

package workspace

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/worktree"
)

const workerVariable = "COPPICE_WORKER"

// LaunchOptions configure [Project.Command].
type LaunchOptions struct {
	// Role is the worktree's if empty, and else the environment's. A worktree
	// that has another role is given this one.
	Role string
	// Mode overrides the role's.
	Mode roles.Mode
	// Client is claude, codex, gemini or opencode. Empty means the project's.
	Client string
	// Prompt is the first message. One too long for a command line is handed
	// over as a file.
	Prompt string
	// Args are passed on to the client.
	Args []string
	// Headless runs the client without its terminal interface.
	Headless bool
	// Unattended never asks: the agent may edit its worktree, and use its
	// servers and the project's allowed commands.
	Unattended bool
	// PermissionMode is Claude Code's, for a role that sets none. An unattended
	// agent has "dontAsk" in place of any mode that waits for a person.
	PermissionMode string
	// ConfigDir gives Claude Code a config directory of its own.
	ConfigDir ConfigDir
	// Ticket is put in the agent's environment.
	Ticket string
	// Exempt are the host's own servers, which stand outside the role.
	Exempt []ExemptServer
	// Bridge reaches the gateway over stdio, for a client that lacks HTTP.
	Bridge bool
}

// ExemptServer is a server that an agent gets whatever its role.
type ExemptServer struct {
	mcpcfg.Server
	// SubagentTools are the only ones that subagents may call.
	SubagentTools []string
}

// TicketFromEnv returns COPPICE_TICKET_ID, else CORTEX_TICKET_ID. A nil env
// means the process's.
func TicketFromEnv(env []string) string {
	return environ.Or(env).Get("COPPICE_TICKET_ID", "CORTEX_TICKET_ID")
}

// launching is one Command in progress.
type launching struct {
	*Project
	launch *Launch
	opts   LaunchOptions
	wt     worktree.Worktree
	access roles.Access
	found  mcpcfg.Inventory
	// servers are what the client is given.
	servers []mcpcfg.Server
	// gate is the hook's command, or nil for an agent with no restriction.
	gate []string
}

// launcherFor returns what writes a client's files and arguments.
func launcherFor(client string) (func(*launching, context.Context) error, error) {
	switch client {
	case "", "claude", "claude-code":
		return (*launching).claude, nil
	case "codex":
		return (*launching).codex, nil
	case "gemini":
		return (*launching).gemini, nil
	case "opencode":
		return (*launching).openCode, nil
	}
	return nil, fault.Errorf(mcpcfg.ErrUnknownClient, "%q is not a client that can be started: use claude, codex, gemini or opencode", client)
}

func (p *Project) clientName(client string) string {
	return strings.TrimSuffix(cmp.Or(client, p.config.Agent.Client, "claude"), "-code")
}

// Command prepares the command that starts an agent in a worktree with exactly
// its role's servers. It writes private files and changes none of the user's.
// Run the result, or start it yourself and call [Launch.Started].
func (p *Project) Command(ctx context.Context, wt worktree.Worktree, opts *LaunchOptions) (_ *Launch, err error) {
	if _, err := os.Stat(wt.Path); err != nil || wt.Bare {
		return nil, fault.Errorf(worktree.ErrNotFound, "there is no checkout at %q to start an agent in", wt.Path)
	}
	// The caller's copy may be from before the worktree had its role.
	if wt, err = p.Find(ctx, wt.Path); err != nil {
		return nil, err
	}
	defer explainIfRemoved(wt, &err)
	l := &launching{Project: p, opts: *cmp.Or(opts, &LaunchOptions{}), wt: wt}
	l.opts.Client, l.opts.ConfigDir = p.clientName(l.opts.Client), cmp.Or(l.opts.ConfigDir, p.config.Agent.ConfigDir)
	l.opts.Role = cmp.Or(l.opts.Role, wt.Role, roles.FromEnv(p.env))
	configure, err := launcherFor(l.opts.Client)
	if err := cmp.Or(err, l.opts.Mode.Validate(), l.opts.ConfigDir.validate()); err != nil {
		return nil, err
	}
	if l.launch, err = p.newLaunch(ctx, wt); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = fault.Join(err, l.launch.Close(context.WithoutCancel(ctx)))
		}
	}()
	for _, stage := range []func(*launching, context.Context) error{
		(*launching).chooseProgram, (*launching).chooseServers, (*launching).writePolicy, (*launching).route, (*launching).placePrompt, configure,
	} {
		if err := stage(l, ctx); err != nil {
			return nil, err
		}
	}
	return l.launch, nil
}

func (l *launching) exempt(server string) bool {
	return slices.ContainsFunc(l.opts.Exempt, func(own ExemptServer) bool { return own.Name == server })
}

func (l *launching) warnf(format string, args ...any) { warnf(&l.launch.Report, format, args...) }
func (l *launching) path(name string) string          { return filepath.Join(l.launch.StateDir, name) }
func (l *launching) args(args ...string)              { l.launch.Argv = append(l.launch.Argv, args...) }

// chooseProgram also settles the other settings that need trust.
func (l *launching) chooseProgram(context.Context) error {
	l.launch.Client, l.launch.Argv = l.opts.Client, []string{l.opts.Client}
	if command := l.config.Agent.Command; len(command) > 0 && l.opts.Client == l.clientName("") {
		if ok, err := l.mayUse("the agent command", &l.launch.Report); err != nil {
			return err
		} else if ok {
			if l.launch.Argv = slices.Clone(command); strings.Contains(command[0], "/") {
				l.launch.Argv[0] = layout.From(l.main(), command[0])
			}
		}
	}
	if mode := l.policy.For(roles.Agent{Role: l.opts.Role}).Role().PermissionMode; mode != "" {
		ok, err := l.Project.opts.Policy != nil, error(nil)
		if !ok {
			ok, err = l.mayUseFiled("a permission mode", &l.launch.Report)
		}
		if ok {
			l.opts.PermissionMode = mode
		}
		return err
	}
	return nil
}

func (l *launching) chooseServers(ctx context.Context) (err error) {
	if l.wt, err = l.adoptRole(ctx, l.wt, l.opts.Role, l.opts.Mode, &l.launch.Report); err != nil {
		return err
	}
	if l.found, err = l.Inventory(ctx, l.wt, l.opts.Client); err != nil {
		return err
	}
	if l.wt.Untrusted {
		l.warnf("this worktree is a stranger's code: the client will read its settings and instructions")
	}
	l.access = l.policy.For(roles.Agent{Role: l.opts.Role, Mode: l.opts.Mode})
	l.warnOfUnlisted(l.opts.Role, &l.launch.Report)
	for _, own := range l.opts.Exempt {
		if own.Name == "" || own.Command == "" && own.URL == "" {
			return fault.Errorf(worktree.ErrInvalid, "the exempt server %q needs a name, and a command or a URL", own.Name)
		}
		// Names that differ only in punctuation give the same tool names.
		if i := slices.IndexFunc(l.found.Servers, func(s mcpcfg.Server) bool { return gate.ToolPrefix(s.Name) == gate.ToolPrefix(own.Name) }); i >= 0 {
			return fault.Hint(fault.Errorf(worktree.ErrExists, "%s declares a server called %q, which this launch needs for its own", l.found.Servers[i].File, own.Name),
				"Rename that server.")
		}
	}
	servers, warnings := l.ServersFor(l.found, l.access)
	l.servers, l.launch.Warnings = l.unpin(servers, l.wt, &l.launch.Report), append(l.launch.Warnings, warnings...)
	for i, s := range l.servers {
		if l.opts.Client == "claude" { // its tools keep the names that the user's rules know
			l.servers[i].Name, l.servers[i].Plugin = s.QualifiedName(), ""
		}
	}
	for _, own := range l.opts.Exempt {
		l.servers = append(l.servers, own.Server)
	}
	l.launch.Servers = mcpcfg.Names(l.servers)
	return nil
}

// writePolicy stores what the gate and the gateway decide by, and tells the
// agent who it is.
func (l *launching) writePolicy(context.Context) (err error) {
	role := l.policy.Resolve(l.opts.Role)
	snapshot := roles.Snapshot{
		Config: l.policy.Config(), Servers: l.launch.Servers, Grants: grantFile(l.wt),
		Agent: roles.Agent{Role: role, Mode: l.opts.Mode, Exempt: map[string][]string{}},
	}
	for _, own := range l.opts.Exempt {
		snapshot.Agent.Exempt[own.Name] = own.SubagentTools
	}
	l.launch.Role, l.launch.Env = role, map[string]string{
		gate.SnapshotVariable: l.path("policy.json"), "COPPICE_ROLE": role, "COPPICE_TICKET_ID": l.opts.Ticket, "CORTEX_TICKET_ID": l.opts.Ticket,
	}
	if inherited := l.env.Get("GT_ROLE"); inherited != "" {
		if l.launch.Env["GT_ROLE"] = inherited; l.policy.Resolve(inherited) != role {
			l.launch.Env["GT_ROLE"] = role
		}
	}
	if l.access.Restricted() && l.access.Role().Mode != roles.ModeFull || l.inWorker() {
		l.launch.Env[workerVariable] = "1"
	}
	if l.wt.Port != 0 {
		l.launch.Env["COPPICE_PORT"] = strconv.Itoa(l.wt.Port)
	}
	maps.DeleteFunc(l.launch.Env, func(_, value string) bool { return value == "" })
	if l.access.Restricted() {
		if l.gate, err = l.HelperCommand("gate", "--role", role, "--snapshot", l.path("policy.json")); err != nil {
			return err
		}
	}
	return snapshot.Write(l.path("policy.json"))
}

func (l *launching) placePrompt(context.Context) error {
	const longestArgument = 128<<10 - 64 // Linux's limit, less room for a flag
	if len(l.opts.Prompt) <= longestArgument && !strings.ContainsRune(l.opts.Prompt, 0) {
		return nil
	}
	prompt := l.opts.Prompt
	l.opts.Prompt = "Your task is in the file " + l.path("prompt.md") + " . Read all of it, then carry it out."
	return state.WriteFile(l.path("prompt.md"), []byte(prompt))
}

// render returns the servers in a client's format, within text if that is given.
func (l *launching) render(c mcpcfg.Client, text []byte, remove []string) (config []byte, err error) {
	var losses []mcpcfg.Loss
	if text == nil {
		config, losses, err = c.Render(l.servers)
	} else {
		config, losses, err = c.Edit(c.UserFiles(l.env)[0], text, l.servers, remove)
	}
	for _, loss := range losses {
		if l.warnf("%s", loss); loss.Omitted {
			l.launch.Servers = slices.DeleteFunc(l.launch.Servers, func(name string) bool { return name == loss.Server })
		}
	}
	return config, err
}

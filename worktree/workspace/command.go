package workspace

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// launchBuilder is one [Project.Command] in progress.
type launchBuilder struct {
	*Project
	launch *Launch
	opts   LaunchOptions
	wt     worktree.Worktree
	driver drivers.Driver
	// formerRole is the worktree's, before this launch.
	formerRole agents.WorktreeRole

	access roles.Access
	// found are all the servers that there are, and servers those that the client is given.
	found   mcpcfg.Inventory
	servers []mcpcfg.Server
	// takesDefinitions is false for a client that cannot be pointed at the gateway.
	takesDefinitions bool
	// gate is the hook's command, or nil for an agent with no restriction.
	gate []string
	// background is the zero value for an agent that the host starts itself.
	background agents.Background
	// sandbox is nil for a role that has none.
	sandbox *drivers.Sandbox
}

// Command prepares the command that starts an agent in a worktree with exactly
// its role's servers. It writes private files and changes none of the user's.
// Run the result, or start it yourself and call [Launch.Started].
func (p *Project) Command(ctx context.Context, wt worktree.Worktree, opts *LaunchOptions) (_ *Launch, err error) {
	if _, err := os.Stat(wt.Path); err != nil || wt.Bare {
		return nil, fault.Errorf(worktree.ErrNotFound, "there is no checkout at %q to start an agent in", wt.Path)
	}
	// The caller's copy may be from before the worktree had its role.
	wt, err = p.Find(ctx, wt.Path)
	if err != nil {
		return nil, err
	}
	defer explainIfRemoved(wt, &err)

	b := &launchBuilder{Project: p, opts: *cmp.Or(opts, &LaunchOptions{}), wt: wt}
	if err := b.settleOptions(ctx); err != nil {
		return nil, err
	}
	if err := b.createRecord(ctx); err != nil {
		return nil, err
	}
	steps := []func(context.Context) error{
		b.makeLaunchDir,
		b.clearPlaceholders,
		b.chooseSandbox,
		b.chooseProgram,
		b.choosePermissionMode,
		b.chooseServers,
		b.writePolicy,
		b.routeThroughGateway,
		b.runDriver,
		b.giveWorktreeTheRole, // This comes last, as the only step that changes the worktree.
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, fault.Join(err, b.abandon(context.WithoutCancel(ctx)))
		}
	}
	return b.launch, nil
}

// settleOptions fills in the defaults, and checks the result.
func (b *launchBuilder) settleOptions(ctx context.Context) (err error) {
	var inBackground bool
	b.background, inBackground = agents.BackgroundOf(ctx)
	if b.wt.Problem != "" && b.opts.Role == "" {
		unknown := fault.Errorf(worktree.ErrDamaged, "the role of %s is unknown: %s", b.wt.Path, b.wt.Problem)
		return fault.Hint(unknown, "Name the role with --role, or delete that file if the worktree had none.")
	}
	b.formerRole = b.settledRole(b.wt)
	b.opts.Role = cmp.Or(b.opts.Role, b.formerRole.Role, b.roleFromEnv(inBackground))
	b.opts.Client = b.clientName(b.opts.Client)
	b.opts.ConfigDir = cmp.Or(b.opts.ConfigDir, b.config.Agent.ConfigDir)
	b.driver, err = b.driverFor(b.opts.Client)
	if err != nil {
		return err
	}
	if err := b.opts.Mode.Validate(); err != nil {
		return err
	}
	if err := checkExtraEnv(b.opts.Env); err != nil {
		return err
	}
	return b.opts.ConfigDir.validate()
}

// createRecord is the first thing that a launch stores. So whatever it goes on to
// make can be found and cleared up, even if this process is killed.
func (b *launchBuilder) createRecord(ctx context.Context) error {
	mark := state.NewID()
	record := agents.Record{
		ID:         state.NewID(),
		Mark:       mark,
		Client:     b.opts.Client,
		Role:       b.policy.Resolve(b.opts.Role),
		Ticket:     b.opts.Ticket,
		Branch:     b.wt.Branch,
		Path:       b.wt.Path,
		Launcher:   "process", // It is a plain process, to whoever would watch or stop it.
		Foreground: true,
		State:      agents.Prepared,
		Started:    time.Now(),
		LaunchDir:  agents.NewLaunchDir(b.wt.StateDir(), mark),
		Spawner:    proc.Self(),
	}
	if request, inBackground := agents.BackgroundOf(ctx); inBackground {
		record.ID = request.ID
		record.Name = request.Name
		record.Labels = request.Labels
		record.Watched = request.Watched
		record.Launcher = request.Launcher
		record.Foreground = false
		record.State = agents.Starting
	}
	record.Handle = agents.Handle{ID: record.ID, Mark: mark}

	b.launch = &Launch{
		Dir:      b.wt.Path,
		Client:   b.opts.Client,
		Role:     record.Role,
		StateDir: string(record.LaunchDir),
		project:  b.Project,
		wt:       b.wt,
		record:   record,
		dir:      record.LaunchDir,
		dryRun:   b.opts.DryRun,
	}
	if b.opts.DryRun {
		return nil
	}
	if b.background.Resume != nil {
		_, err := b.agents().Update(ctx, record.ID, func(stored *agents.Record) { *stored = record })
		return err
	}
	return b.agents().Create(ctx, record)
}

// abandon undoes a launch that could not be prepared.
func (b *launchBuilder) abandon(ctx context.Context) error {
	err := b.launch.Close(ctx)
	if b.opts.DryRun {
		return err
	}
	return fault.Join(err, b.agents().Abandon(ctx, b.launch.record.ID, b.background.Resume))
}

func (b *launchBuilder) makeLaunchDir(ctx context.Context) error {
	if err := b.discardEndedLaunches(ctx, b.wt); err != nil {
		return err
	}
	return b.launch.dir.Make(b.launch.record.ID)
}

// chooseProgram puts the project's own command, if it has one for this client,
// at the start of the arguments.
func (b *launchBuilder) chooseProgram(context.Context) (err error) {
	b.launch.Argv, err = b.agentCommand(b.opts.Client, &b.launch.Report)
	return err
}

// agentCommand returns the project's own command for a client, or nil.
func (p *Project) agentCommand(client string, report *worktree.Report) ([]string, error) {
	command := slices.Clone(p.config.Agent.Command)
	if len(command) == 0 || client != p.clientName("") {
		return nil, nil
	}
	trusted, err := p.mayUseConfig("the agent command", report)
	if !trusted {
		return nil, err
	}
	if strings.Contains(command[0], "/") {
		command[0] = layout.From(p.mainCheckout(), command[0])
	}
	return command, nil
}

// choosePermissionMode lets the role's mode replace the caller's.
func (b *launchBuilder) choosePermissionMode(context.Context) error {
	mode := b.policy.For(roles.Agent{Role: b.opts.Role}).Role().PermissionMode
	if mode == "" {
		return nil
	}
	if b.Project.opts.Policy == nil {
		trusted, err := b.mayUseFileSetting("a permission mode", &b.launch.Report)
		if !trusted {
			return err
		}
	}
	b.opts.PermissionMode = mode
	return nil
}

func (b *launchBuilder) chooseServers(ctx context.Context) (err error) {
	report := &b.launch.Report
	b.found, err = b.Inventory(ctx, b.wt, b.opts.Client)
	if err != nil {
		return err
	}
	if b.wt.Untrusted {
		report.Warn(warning.Newf(warning.UntrustedCode, "this worktree is a stranger's code: the client will read its settings and instructions"))
	}
	if b.wt.Problem != "" {
		report.Warn(warning.Newf(warning.Damaged, "%s", b.wt.Problem))
	}
	b.warnOfBlankFile(report)
	b.warnOfUnlistedRole(b.opts.Role, report)
	for _, exempt := range b.opts.Exempt {
		if err := checkExempt(exempt.Server, b.found); err != nil {
			return err
		}
	}

	b.access = b.policy.For(roles.Agent{Role: b.opts.Role, Mode: b.opts.Mode})
	servers, warnings := b.serversFor(b.found, b.access)
	b.servers = b.parent().RedirectPaths(servers, b.wt, report)
	report.Warn(warnings...)

	b.takesDefinitions = true
	if chooser, ok := b.driver.(serverChooser); ok {
		b.servers, b.takesDefinitions = chooser.ChooseServers(b.servers)
	}
	for _, exempt := range b.opts.Exempt {
		b.servers = append(b.servers, exempt.Server)
	}
	return nil
}

// checkExempt makes sure that no other server can pass for one of the host's.
func checkExempt(exempt mcpcfg.Server, found mcpcfg.Inventory) error {
	canBeReached := exempt.Command != "" || exempt.URL != ""
	if exempt.Name == "" || !canBeReached {
		return fault.Errorf(worktree.ErrInvalid, "the exempt server %q needs a name, and a command or a URL", exempt.Name)
	}
	for _, server := range found.Servers {
		// Names that differ only in punctuation give the same tool names.
		if gate.ToolPrefix(server.Name) == gate.ToolPrefix(exempt.Name) {
			clash := fault.Errorf(worktree.ErrExists, "%s declares a server called %q, which this launch needs for its own", server.File, exempt.Name)
			return fault.Hint(clash, "Rename that server.")
		}
	}
	return nil
}

func (b *launchBuilder) isExempt(server string) bool {
	return slices.ContainsFunc(b.opts.Exempt, func(exempt ExemptServer) bool { return exempt.Name == server })
}

package workspace

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// longestPrompt is Linux's limit on one argument, less room for a flag.
const longestPrompt = 128<<10 - 64

// loadDrivers puts the host's drivers beside the built-in ones, or in their place.
func (p *Project) loadDrivers() error {
	p.drivers = map[string]drivers.Driver{}
	for _, driver := range drivers.BuiltIn() {
		p.drivers[driver.Client().Name] = driver
	}
	p.drivers["claude"] = drivers.Claude{ManagedConfig: p.opts.ManagedConfig}
	for _, driver := range p.opts.Drivers {
		if driver == nil || driver.Client().Name == "" {
			return fault.Hint(fault.Errorf(drivers.ErrInvalid, "a driver's client has no name"), "Set Name in what its Client method returns.")
		}
		p.drivers[driver.Client().Name] = driver
	}
	return nil
}

// defaultClients returns the known config formats, and those of the host's drivers.
func (p *Project) defaultClients() mcpcfg.Clients {
	clients := mcpcfg.KnownClients()
	for _, driver := range p.opts.Drivers {
		client := driver.Client()
		clients = slices.DeleteFunc(clients, func(known mcpcfg.Client) bool { return known.Name == client.Name })
		clients = append(clients, client)
	}
	return clients
}

// clientName fills in the project's client, and knows Claude Code's longer name.
func (p *Project) clientName(client string) string {
	name := cmp.Or(client, p.config.Agent.Client, "claude")
	if p.drivers[name] != nil {
		return name
	}
	return strings.TrimSuffix(name, "-code")
}

func (p *Project) driverFor(client string) (drivers.Driver, error) {
	driver := p.drivers[p.clientName(client)]
	if driver == nil {
		names := strings.Join(slices.Sorted(maps.Keys(p.drivers)), ", ")
		return nil, fault.Errorf(mcpcfg.ErrUnknownClient, "%q is not a client that can be started: use one of %s", client, names)
	}
	return driver, nil
}

// runDriver has the client's driver write its files, and completes the command.
func (b *launchBuilder) runDriver(ctx context.Context) error {
	request, err := b.request(ctx)
	if err != nil {
		return err
	}
	invocation, err := b.driver.Prepare(ctx, request)
	if err != nil {
		return err
	}

	launch := b.launch
	isCustomCommand := launch.Argv != nil
	if !isCustomCommand {
		launch.Argv = []string{b.opts.Client}
	}
	launch.Argv = append(launch.Argv, invocation.Args...)
	launch.Servers = invocation.Servers
	launch.Warn(invocation.Warnings...)

	// Who the agent is comes last, so that no driver can change it.
	env := map[string]string{}
	maps.Copy(env, invocation.Env)
	maps.Copy(env, launch.Env)
	launch.Env = env
	if err := b.addExtraEnv(); err != nil {
		return err
	}
	if err := b.writePlan(request, invocation, isCustomCommand); err != nil {
		return err
	}
	return b.userEnv.SaveReplaced(launch.StateDir, env)
}

// checkSupport refuses an option that the client would ignore.
func (b *launchBuilder) checkSupport(request drivers.Request) error {
	var support drivers.Support
	if supporter, ok := b.driver.(drivers.Supporter); ok {
		support = supporter.Supports(request)
	}
	var ignored string
	switch {
	case request.Model != "" && !support.Model:
		ignored = "be given a model"
	case request.Instructions != "" && !support.Instructions:
		ignored = "be given added instructions"
	case request.Asks && request.Headless && !support.Asks:
		ignored = "wait for an answer when it is headless"
	case len(request.Instructions) > longestPrompt || strings.ContainsRune(request.Instructions+request.Model, 0):
		return fault.Errorf(drivers.ErrInvalid, "instructions may have %d bytes, and no NUL character", longestPrompt)
	default:
		return nil
	}
	refusal := fault.Errorf(drivers.ErrUnsupported, "%s cannot %s", b.opts.Client, ignored)
	return fault.Hint(refusal, "Leave that option out, or use another client.")
}

// request gathers what the earlier steps have decided.
func (b *launchBuilder) request(ctx context.Context) (request drivers.Request, err error) {
	request = drivers.Request{
		Dir:             b.wt.Path,
		MainDir:         b.mainCheckout(),
		RepoRoot:        b.Root(),
		StateDir:        b.launch.StateDir,
		ConfigDirShared: b.opts.ConfigDir == PerRole,
		KeepDir:         b.collectSavedSettings(ctx),
		Env:             slices.Clone(b.userEnv),
		AgentEnv:        maps.Clone(b.launch.Env),
		Prompt:          b.opts.Prompt,
		Model:           b.opts.Model,
		Instructions:    b.opts.Instructions,
		Asks:            b.background.Asks,
		BudgetUSD:       b.background.BudgetUSD,
		Args:            slices.Clone(b.opts.Args),
		Headless:        b.opts.Headless,
		Unattended:      b.opts.Unattended,
		PermissionMode:  b.opts.PermissionMode,
		AllowedCommands: b.allowedCommands,
		Servers:         b.servers,
		Found:           b.found,
		Access:          b.access,
		Gate:            b.gate,
		Sandbox:         b.sandbox,
	}
	for _, exempt := range b.opts.Exempt {
		request.Exempt = append(request.Exempt, exempt.Name)
	}
	request.ConfigDir, err = b.chooseConfigDir(ctx)
	if err != nil {
		return request, err
	}
	if err := b.checkSupport(request); err != nil {
		return request, err
	}
	if err := b.addWatching(&request); err != nil {
		return request, err
	}

	prompt := request.Prompt
	fitsInArgument := len(prompt) <= longestPrompt && !strings.ContainsRune(prompt, 0)
	if fitsInArgument {
		return request, nil
	}
	request.PromptFile = b.launch.dir.File("prompt.md")
	request.Prompt = "Your task is in the file " + request.PromptFile + " . Read all of it, then carry it out."
	return request, state.WriteFile(request.PromptFile, []byte(prompt))
}

func (b *launchBuilder) allowedCommands() ([]string, error) {
	commands := b.config.Agent.AllowedCommands
	if len(commands) == 0 {
		return nil, nil
	}
	trusted, err := b.mayUseConfig("allowed commands", &b.launch.Report)
	if !trusted {
		return nil, err
	}
	return slices.Clone(commands), nil
}

// serverChooser is a driver that has a say in a launch's servers before the gate and
// the gateway are told of them. Only Claude Code's has this and [serverStarter].
type serverChooser interface {
	// ChooseServers reports false if the client cannot be pointed at the gateway.
	ChooseServers([]mcpcfg.Server) (named []mcpcfg.Server, takesDefinitions bool)
}

// serverStarter is a driver whose client has settings of its own that bear on starting
// a server. The gateway starts servers in its place, and follows them.
type serverStarter interface {
	StartRules(drivers.Request) drivers.StartRules
}

// A method that no longer fits would otherwise be passed over in silence.
var (
	_ serverChooser = drivers.Claude{}
	_ serverStarter = drivers.Claude{}
)

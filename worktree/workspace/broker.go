package workspace

import (
	"context"
	"net/url"
	"os"
	"slices"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// ErrNoBroker is a project that turns the gateway on, opened without one.
var ErrNoBroker = fault.New("no_broker", "the project uses the gateway, and none was given", "Set Options.Broker, for example to gateway.NewDaemon.")

//go:generate go tool mockgen -typed -package=workspacemock -destination=workspacemock/mocks.go . Broker

// Broker runs agents' servers for them. The gateway package has one.
type Broker interface {
	// Register makes an agent known. Called again with the same ID, it updates
	// the agent and returns the same route.
	Register(context.Context, Registration) (Route, error)
	// Release forgets an agent and ends its servers. An unknown ID is no error.
	Release(ctx context.Context, id string) error
}

// Registration is one agent as a [Broker] needs it.
type Registration struct {
	ID string `json:"id"`
	// PID is the process whose end ends the registration.
	PID int `json:"pid"`
	// Dir and Env are the agent's own.
	Dir string   `json:"dir"`
	Env []string `json:"env"`
	// Servers are stdio servers, with their references unexpanded.
	Servers []mcpcfg.Server `json:"servers"`
	// Snapshot is the path of the agent's [roles.Snapshot].
	Snapshot string `json:"snapshot"`
}

// Route is how an agent reaches its servers.
type Route struct {
	// URL is followed by "/" and a server's escaped name.
	URL string
	// Token is sent as a bearer token.
	Token string
}

// routeThroughGateway points each local server's entry at the gateway, under the
// server's own name.
func (b *launchBuilder) routeThroughGateway(ctx context.Context) error {
	if !b.policy.Config().Gateway || !b.takesDefinitions {
		return nil
	}
	broker := b.Project.opts.Broker
	if broker == nil {
		return ErrNoBroker
	}
	var rules drivers.StartRules
	if starter, ok := b.driver.(serverStarter); ok {
		rules = starter.StartRules(drivers.Request{Dir: b.wt.Path, MainDir: b.mainCheckout(), Env: b.userEnv, Args: b.opts.Args})
	}
	settingsEnv := b.usableSettingsEnv(rules.Env)
	env := b.envOfClient(settingsEnv)
	var routed []mcpcfg.Server
	for _, server := range b.chooseRouted(rules, env) {
		routed = append(routed, withSettingsEnv(server, settingsEnv))
	}
	b.launch.registration = &Registration{
		ID:       b.launch.dir.Mark(),
		PID:      os.Getpid(), // Until the agent has a process, it lives as long as ours.
		Dir:      b.wt.Path,
		Env:      env,
		Servers:  routed,
		Snapshot: b.launch.dir.File(policyFile),
	}
	route, err := broker.Register(ctx, *b.launch.registration)
	if err != nil {
		return err
	}
	for i, server := range b.servers {
		if !slices.Contains(mcpcfg.Names(routed), server.Name) {
			continue
		}
		entry, err := b.gatewayEntry(server.Name, route)
		if err != nil {
			return err
		}
		b.servers[i] = server.Rerouted(entry)
	}
	return b.bypassProxy(env, route)
}

// chooseRouted returns the servers that go through the gateway. Of the others it
// drops any that the role can only be granted, since nothing would hold it back.
func (b *launchBuilder) chooseRouted(rules drivers.StartRules, env environ.Env) (routed []mcpcfg.Server) {
	var kept []mcpcfg.Server
	for _, server := range b.servers {
		if server.Remote() || b.isExempt(server.Name) {
			kept = append(kept, server)
			continue
		}
		expanded, _ := server.Expand(env.Lookup)
		judged := rules.JudgesItself != nil && (rules.JudgesItself(server) || rules.JudgesItself(expanded))
		if judged {
			b.launch.Warn(warning.Newf(warning.ServerConfig, "%s stays out of the gateway, because the client's settings allow or deny it by its command or URL", server.Name))
		} else {
			routed = append(routed, server)
		}
		if !judged || b.access.Server(server.QualifiedName()).Allowed {
			kept = append(kept, server)
		}
	}
	b.servers = kept
	return routed
}

// gatewayEntry returns the entry by which a client reaches one server in the gateway.
func (b *launchBuilder) gatewayEntry(name string, route Route) (mcpcfg.Server, error) {
	address := route.URL + "/" + url.PathEscape(name)
	if !b.opts.Bridge {
		headers := map[string]string{"Authorization": "Bearer " + route.Token}
		return mcpcfg.Server{Name: name, URL: address, Headers: headers}, nil
	}
	argv, err := b.HelperCommand("gateway", "bridge", address)
	if err != nil {
		return mcpcfg.Server{}, err
	}
	env := map[string]string{"COPPICE_GATEWAY_TOKEN": route.Token}
	return mcpcfg.Server{Name: name, Command: argv[0], Args: argv[1:], Env: env}, nil
}

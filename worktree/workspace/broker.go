package workspace

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/mcpcfg"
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

// route points each local server's entry at the gateway, under its own name.
func (l *launching) route(ctx context.Context) error {
	if !l.policy.Config().Gateway || l.opts.Client == "claude" && l.managedConfig() != "" {
		return nil
	}
	broker := l.Project.opts.Broker
	if broker == nil {
		return ErrNoBroker
	}
	direct := func(s mcpcfg.Server) bool { return s.Remote() || l.exempt(s.Name) }
	// Until the agent has a process of its own, it lives as long as ours.
	l.launch.routed = &Registration{
		ID: filepath.Base(l.launch.StateDir), PID: os.Getpid(), Dir: l.wt.Path, Env: l.launch.Environ(),
		Servers: slices.DeleteFunc(slices.Clone(l.servers), direct), Snapshot: l.path("policy.json"),
	}
	route, err := broker.Register(ctx, *l.launch.routed)
	if err != nil {
		return err
	}
	for i, s := range l.servers {
		if direct(s) {
			continue
		}
		address := route.URL + "/" + url.PathEscape(s.Name)
		l.servers[i] = mcpcfg.Server{Name: s.Name, URL: address, Headers: map[string]string{"Authorization": "Bearer " + route.Token}}
		if l.opts.Bridge {
			argv, err := l.HelperCommand("gateway", "bridge", address)
			if err != nil {
				return err
			}
			l.servers[i] = mcpcfg.Server{Name: s.Name, Command: argv[0], Args: argv[1:], Env: map[string]string{"COPPICE_GATEWAY_TOKEN": route.Token}}
		}
	}
	return nil
}

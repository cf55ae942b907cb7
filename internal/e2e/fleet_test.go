//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/internal/mcptest"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/internal/usage"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/worktree/workspace"
)

// useRealServers replaces the probes with the four npm servers.
func (w *world) useRealServers() {
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "mcpServers": {
		"context7": {"command": %q}, "playwright": {"command": %q}, "filesystem": {"command": %q, "args": ["."]}, "sequential-thinking": {"command": %q}}}`,
		npmBin(w.T, "context7-mcp"), npmBin(w.T, "playwright-mcp"), npmBin(w.T, "mcp-server-filesystem"), npmBin(w.T, "mcp-server-sequential-thinking")))
	Check(w.T, os.Remove(w.root+"/.mcp.json"))
}

// useGateway turns it on, with these other members of the "mcp" section.
func (w *world) useGateway(members string) {
	w.Write(w.root+"/.coppice.json", `{"mcp": {"gateway": true, `+members+`}}`)
	w.T.Cleanup(func() { w.cli("gateway", "stop") })
}

// fleet stands in for many clients: each of its agents connects to whatever a
// real launch's config names.
type fleet struct {
	*world
	project *workspace.Project
	daemon  *gateway.Daemon
	mu      sync.Mutex
	// direct are the servers that the agents started themselves.
	direct []proc.ID
}

func (w *world) fleet(throughGateway bool) *fleet {
	f := &fleet{world: w, daemon: gateway.NewDaemon(w.coppice, &gateway.Options{Env: w.Env})}
	config := Must(roles.Find(w.root, nil)).Config()
	config.Gateway = throughGateway
	f.project = Must(workspace.Open(w.T.Context(), w.root, &workspace.Options{
		Env: w.Env, Helper: w.coppice, Broker: f.daemon, Policy: Must(roles.New(config, nil)),
	}))
	return f
}

type agent struct {
	*fleet
	dir     string
	servers []mcpcfg.Server
	clients map[string]mcptest.Client
}

// launch prepares an agent in a worktree of its own.
func (f *fleet) launch(role string) *agent {
	wt := Must(f.project.Create(f.T.Context(), state.NewID(), nil))
	launch := Must(f.project.Command(f.T.Context(), wt.Worktree, &workspace.LaunchOptions{Role: role}))
	f.T.Cleanup(func() { Check(f.T, launch.Close(context.Background())) })
	servers := Must(mcpcfg.ReadFile(filepath.Join(launch.StateDir, "mcp.json"))).Servers
	return &agent{f, wt.Path, servers, map[string]mcptest.Client{}}
}

func (f *fleet) agent(role string) *agent { return f.launch(role).connect() }

// connect reaches every server at once and lists its tools, as a client does
// at its start.
func (a *agent) connect() *agent {
	var all sync.WaitGroup
	for _, s := range a.servers {
		all.Go(func() {
			cmd := a.Command(a.dir, s.Command, s.Args...)
			var transport mcp.Transport = &mcp.CommandTransport{Command: cmd}
			if s.Remote() { // with connections of its own, as in a process of its own
				transport = &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: &http.Client{Transport: &ownConnections{authorization: s.Headers["Authorization"]}}}
			}
			client := mcptest.Dial(a.T, transport, nil, "2025-11-25")
			if len(client.Names()) == 0 {
				a.T.Errorf("%s lists no tools", s.Name)
			}
			a.mu.Lock()
			defer a.mu.Unlock()
			if a.clients[s.Name] = client; !s.Remote() {
				a.direct = append(a.direct, Must(proc.Identify(cmd.Process.Pid)))
			}
		})
	}
	all.Wait()
	return a
}

type ownConnections struct {
	http.Transport
	authorization string
}

func (o *ownConnections) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", o.authorization)
	return o.Transport.RoundTrip(r)
}

// cost counts the processes that serve the fleet, and their memory.
func (f *fleet) cost() (processes, mebibytes float64) {
	ctx, roots := f.T.Context(), f.direct
	if f.project.Policy().Config().Gateway {
		roots = []proc.ID{Must(proc.Identify(Must(f.daemon.Status(ctx)).PID))}
	}
	family := Must(usage.Scan(ctx)).Family(usage.Tag{}, roots...)
	return float64(len(family)), float64(usage.Memory(ctx, family)) / (1 << 20)
}

// Package gateway runs agents' MCP servers for them: each starts at its first
// call, so an idle fleet costs one process, and a role can be widened while
// its agent runs.
//
//	helper := workspace.ServeHelper(os.Exit, gateway.Job())
//	project, err := workspace.Open(ctx, ".", &workspace.Options{
//		Helper: helper, Broker: gateway.NewDaemon(helper, nil),
//	})
//
// With "gateway": true in the project's settings, every launch then goes
// through the user's [Daemon]. A host that would rather serve it itself mounts
// a [Gateway], which is an http.Handler and a broker too.
//
// Messages are relayed as raw JSON, between either era of the protocol on
// either side.
package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/workspace"
)

// Options configure a [Gateway] or a [Daemon].
type Options struct {
	// Dir holds the registered agents and the catalogue. Empty means a folder
	// in the user's cache: the daemon's, or a second one for a Gateway.
	Dir string
	// IdleTimeout is how long an unused workspace or shared server lives. Zero
	// means five minutes.
	IdleTimeout time.Duration
	// Env is where those servers' base environment comes from. Nil means the
	// process's.
	Env []string
	// Logger gets each call and denial, without arguments. Nil means
	// slog.Default for a Gateway, and gateway.log in Dir for a Daemon.
	Logger *slog.Logger
}

// baseVariables are all that a server shared between agents inherits.
var baseVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
}

func baseEnv(env environ.Env) environ.Env {
	base := environ.Env{}
	for _, name := range baseVariables {
		if value, ok := env.Lookup(name); ok {
			base = append(base, name+"="+value)
		}
	}
	return base
}

// Gateway serves registered agents over Streamable HTTP.
type Gateway struct {
	url         string
	registry    registry
	idleTimeout time.Duration
	baseEnv     environ.Env
	log         *slog.Logger
	reaper      reaper
	// life ends with Close, and busy counts what Close waits for.
	lifetime   context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	// mu guards these maps, and what agents, links and slots say that it guards.
	mu          sync.Mutex
	agents      map[string]*agent
	slots       map[string]*slot
	catalogues  map[string]*catalogue
	cataloguing singleflight.Group
}

// New returns a gateway that agents reach at url, which must be on loopback.
// Mount it so that a server's name is the last element of the path.
func New(url string, opts *Options) *Gateway {
	opts = cmp.Or(opts, &Options{})
	env := environ.Or(opts.Env)
	g := &Gateway{
		url: strings.TrimSuffix(url, "/"), registry: registry(cmp.Or(opts.Dir, filepath.Join(env.CacheDir(), "coppice", "embedded-gateway"))),
		idleTimeout: cmp.Or(opts.IdleTimeout, 5*time.Minute), baseEnv: baseEnv(env), log: cmp.Or(opts.Logger, slog.Default()),
		agents: map[string]*agent{}, slots: map[string]*slot{}, catalogues: map[string]*catalogue{},
	}
	g.lifetime, g.cancel = context.WithCancel(context.Background())
	g.background.Go(g.watch)
	return g
}

// Register implements [workspace.Broker].
func (g *Gateway) Register(_ context.Context, r workspace.Registration) (workspace.Route, error) {
	token, err := g.registry.put(r)
	return workspace.Route{URL: g.url, Token: token}, err
}

// Release implements [workspace.Broker].
func (g *Gateway) Release(_ context.Context, id string) error {
	err := g.registry.remove(id)
	g.sweep().Wait()
	return err
}

// Close ends every server and stream. Agents stay registered, for the next
// gateway at the same address.
func (g *Gateway) Close() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.background.Wait()
}

// Status is what a gateway is doing.
type Status struct {
	Running bool   `json:"running"`
	URL     string `json:"url,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Agents  int    `json:"agents"`
	// Servers are those with a process.
	Servers []ServerStatus `json:"servers"`
}

// ServerStatus is one running server.
type ServerStatus struct {
	Name  string      `json:"name"`
	Scope roles.Scope `json:"scope"`
	PID   int         `json:"pid"`
	// Calls are those in flight.
	Calls int `json:"calls"`
}

// Status reports the agents and the running servers.
func (g *Gateway) Status() Status {
	status := Status{Running: true, URL: g.url, PID: os.Getpid(), Agents: len(g.registry.ids()), Servers: []ServerStatus{}}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.slots {
		if p := s.running(); p != nil {
			status.Servers = append(status.Servers, ServerStatus{s.name, s.scope, p.pid, s.calls})
		}
	}
	slices.SortFunc(status.Servers, func(a, b ServerStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.PID-b.PID) })
	return status
}

// watch notices what happens outside any request: grants, and agents' deaths.
func (g *Gateway) watch() {
	const grantPoll, sweepEvery = 100 * time.Millisecond, 5
	ticker := time.NewTicker(grantPoll)
	defer ticker.Stop()
	for tick := 0; ; tick++ {
		if tick%sweepEvery == 0 {
			g.sweep()
		}
		g.mu.Lock()
		agents := slices.Collect(maps.Values(g.agents))
		g.mu.Unlock()
		for _, a := range agents {
			g.announceGrants(a)
		}
		select {
		case <-g.lifetime.Done():
			return
		case <-ticker.C:
		}
	}
}

// sweep forgets agents that have gone, and stops the servers that nobody
// needs. The result waits for those to end.
func (g *Gateway) sweep() *sync.WaitGroup {
	g.mu.Lock()
	ids := slices.AppendSeq(g.registry.ids(), maps.Keys(g.agents))
	g.mu.Unlock()
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		g.liveAgent(id)
	}
	var stopping sync.WaitGroup
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, s := range g.slots {
		// A session's server ends with its agent, also in the middle of a call.
		orphaned := len(s.links) == 0 && (s.scope == roles.ScopeSession || s.calls == 0)
		if p := s.running(); p != nil && (orphaned || s.calls == 0 && s.shouldStop(g.idleTimeout)) {
			s.process = nil
			stopping.Go(p.stop)
		}
		if orphaned && s.calls == 0 {
			delete(g.slots, key)
		}
	}
	return &stopping
}

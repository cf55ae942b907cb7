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

// These terms are used throughout the package.
//
// The protocol has two eras. In the legacy era a client opens a session with
// initialize, and a server can send it requests. In the modern era there are
// no sessions: each request carries the client's version and capabilities, and
// a server that needs input says so in its result. A question is a server's
// request for input (elicitation or sampling), in either era.
//
// An agent has one link for each of its servers. A link points to a slot,
// which several links share if the server's scope allows it. A slot holds at
// most one process. A catalogue is what a server said about itself, which is
// kept so that a client can connect and list tools while no process runs.
//
// An exchange is one HTTP request from an agent. It goes from ServeHTTP to
// exchange.answer, and on to exchange.relay if it needs the server. What the
// server writes comes back through process.read.
//
// State is locked where it lives. Gateway.mu guards only which agents and slots
// there are. slot.mu guards a process's starts and users, process.mu its open
// calls, and link.mu all that is one agent's own. The order is:
//
//	process.listsMu, then process.mu
//	Gateway.mu, then slot.mu
//	agent.savingMu, then link.mu, then mailbox.mu
//
// Locks from different lines are never held together, and every other lock has
// none taken under it. Only process.listsMu is held while waiting for a server,
// and none while waiting for an agent.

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

// defaultIdleTimeout is what a zero Options.IdleTimeout means.
const defaultIdleTimeout = 5 * time.Minute

// baseVariables are all that a server shared between agents inherits.
var baseVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
}

// baseEnv keeps only the baseVariables of env, so that one agent's secrets do
// not reach a process that serves others.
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
	// outputLimit is largestMessage, for what servers write. Only tests lower it.
	outputLimit int
	// baseEnv is the environment of servers that agents share.
	baseEnv environ.Env
	log     *slog.Logger
	reaper  reaper
	// lifetime is cancelled by Close, which ends every agent and process.
	lifetime context.Context
	cancel   context.CancelFunc
	// background counts the goroutines that Close waits for.
	background sync.WaitGroup
	catalogues catalogueStore
	// cataloguing lets agents that need the same catalogue share one start.
	cataloguing singleflight.Group

	// mu guards these maps. Only slot.mu is taken under it.
	mu     sync.RWMutex
	agents map[string]*agent // by id
	slots  map[string]*slot  // by the key that slotFor makes
}

// New returns a gateway that agents reach at url, which must be on loopback.
// Mount it so that a server's name is the last element of the path.
func New(url string, opts *Options) *Gateway {
	opts = cmp.Or(opts, &Options{})
	env := environ.Or(opts.Env)
	defaultDir := filepath.Join(env.CacheDir(), "coppice", "embedded-gateway")
	g := &Gateway{
		url:         strings.TrimSuffix(url, "/"),
		registry:    registry(cmp.Or(opts.Dir, defaultDir)),
		idleTimeout: cmp.Or(opts.IdleTimeout, defaultIdleTimeout),
		outputLimit: largestMessage,
		baseEnv:     baseEnv(env),
		log:         cmp.Or(opts.Logger, slog.Default()),
		agents:      map[string]*agent{},
		slots:       map[string]*slot{},
	}
	g.catalogues.dir = g.registry.path("catalogue")
	g.catalogues.byKey = map[string]*catalogue{}
	g.catalogues.sharings = map[string]*sharing{}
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
	// Under the lock, a process is either counted in background by now, or will
	// find that the gateway has closed.
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.background.Wait()
}

// countInBackground has Close wait for one background.Done, and fails if the
// gateway has closed.
func (g *Gateway) countInBackground() error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if err := g.lifetime.Err(); err != nil {
		return err
	}
	g.background.Add(1)
	return nil
}

// allAgents and allSlots return copies, which the caller can use without the lock.
func (g *Gateway) allAgents() []*agent {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return slices.Collect(maps.Values(g.agents))
}

func (g *Gateway) allSlots() []*slot {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return slices.Collect(maps.Values(g.slots))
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
	status := Status{
		Running: true,
		URL:     g.url,
		PID:     os.Getpid(),
		Agents:  len(g.registry.ids()),
		Servers: []ServerStatus{}, // [] in JSON, not null
	}
	for _, s := range g.allSlots() {
		if p := s.running(); p != nil {
			status.Servers = append(status.Servers, ServerStatus{Name: s.name, Scope: s.scope, PID: p.pid, Calls: s.callsInFlight()})
		}
	}
	slices.SortFunc(status.Servers, byNameThenPID)
	return status
}

func byNameThenPID(a, b ServerStatus) int {
	if a.Name != b.Name {
		return cmp.Compare(a.Name, b.Name)
	}
	return cmp.Compare(a.PID, b.PID)
}

package gateway

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/roles"
)

// slot is the place of one server process, which may not be running. It knows
// how to start the process, and outlasts its crashes and idle stops.
type slot struct {
	name  string
	scope roles.Scope
	argv  []string
	dir   string
	env   environ.Env
	// root is the directory that the server is told is its root. It is empty for
	// a server that is shared between worktrees.
	root string
	// takesClientRoots is set if the roots that a client names take the place of root.
	takesClientRoots bool
	// lifetime ends when the slot is deleted, and with it any start or process.
	lifetime context.Context
	cancel   context.CancelFunc
	// asksQuestions is set once any of the slot's processes has asked one.
	asksQuestions atomic.Bool

	// mu guards the fields below. No other lock is taken under it.
	mu sync.Mutex
	// links are those that share this slot.
	links []*link
	// process is the latest one, which may have ended. See running.
	process *process
	// starting is the start that is under way, or nil.
	starting *startup
	// lastClient is what the latest process was told that its client can do.
	lastClient abilities
	// calls counts the calls that have acquired the process and not released it.
	calls    int
	lastUsed time.Time
	// unprovenStarts counts the starts since the server last answered a call.
	unprovenStarts int
	lastStart      time.Time
	// lastError is why the latest start failed, or nil if it did not.
	lastError error
}

// slotFor returns the slot for a link, and makes it if need be. Links share a
// slot only as far as the declared scope allows, and only where the expanded
// definitions are the same. The caller holds Gateway.mu.
func (g *Gateway) slotFor(l *link, agentEnv environ.Env) *slot {
	a := l.agent
	server := l.server
	scope := a.scopeOf(server.Name)

	key := fmt.Sprintf("%q", []string{string(scope), server.Name, server.Fingerprint()})
	baseDir := a.dir
	root := a.dir
	env := g.baseEnv
	switch scope {
	case roles.ScopeShared:
		baseDir = g.registry.path("shared")
		root = ""
	case roles.ScopeWorkspace:
		key += a.dir
	default:
		// The secret tells the agent from an earlier one with the same id.
		key += a.id + a.secret
		env = agentEnv
	}
	if existing := g.slots[key]; existing != nil {
		return existing
	}

	dir := layout.From(baseDir, server.Dir)
	s := &slot{
		name:  server.Name,
		scope: scope,
		argv:  append([]string{server.Command}, server.Args...),
		dir:   dir,
		env:   serverEnv(env, dir, root, server.Env),
		root:  root,
	}
	// A sandboxed command might learn its agent's token, and the server runs outside
	// the sandbox. So roots that come with that token must not widen the server.
	s.takesClientRoots = scope == roles.ScopeSession && a.roleErr == nil && a.roleAccess.Role().Sandbox == nil
	s.lifetime, s.cancel = context.WithCancel(g.lifetime)
	g.slots[key] = s
	return s
}

// serverEnv adds to base the variables that say where a server runs, and then
// those that its definition declares, which override them.
func serverEnv(base environ.Env, dir, root string, declared map[string]string) environ.Env {
	added := []string{proc.Shared, "PWD=" + dir}
	if root != "" {
		added = append(added, "CLAUDE_PROJECT_DIR="+root)
	}
	env := base.Without(environ.Mark).With(added...) // It must outlive the agent that started it.
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		env = env.With(name + "=" + declared[name])
	}
	return env
}

// running returns the slot's process, or nil if it has none that can answer.
func (s *slot) running() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.process.canAnswer() {
		return nil
	}
	return s.process
}

// hold counts a call until release. It returns the running process, or else the
// start to wait for. If isNew is set, the caller has to carry that start out.
func (s *slot) hold() (p *process, starting *startup, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	if s.process.canAnswer() {
		return s.process, nil, false
	}
	isNew = s.starting == nil
	if isNew {
		s.starting = newStartup()
	}
	return nil, s.starting, isNew
}

// release ends a call that Gateway.acquire has counted.
func (s *slot) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls--
	s.lastUsed = time.Now()
}

// finishStartup puts the process that a start has made, if any, in the slot.
func (s *slot) finishStartup(starting *startup, client abilities) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process = starting.process
	s.starting = nil
	s.lastClient = client
	s.lastUsed = time.Now()
}

func (s *slot) callsInFlight() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

func (s *slot) addLink(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = append(s.links, l)
}

func (s *slot) removeLink(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = slices.DeleteFunc(s.links, func(other *link) bool { return other == l })
}

// allLinks returns a copy, which the caller can use without the lock.
func (s *slot) allLinks() []*link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.links)
}

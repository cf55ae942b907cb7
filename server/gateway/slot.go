package gateway

import (
	"fmt"
	"maps"
	"slices"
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
	// starting is a lock that keeps two calls from both starting the process. It
	// is a channel, taken by sending to it, so that a wait can be cancelled. It
	// is taken before any other lock.
	starting chan struct{}

	// Gateway.mu guards the fields below.

	// links are those that share this slot.
	links map[*link]bool
	// process is the latest one, which may have ended. See running.
	process *process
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
		name:     server.Name,
		scope:    scope,
		argv:     append([]string{server.Command}, server.Args...),
		dir:      dir,
		env:      serverEnv(env, dir, root, server.Env),
		root:     root,
		starting: make(chan struct{}, 1),
		links:    map[*link]bool{},
	}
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
// The caller holds Gateway.mu.
func (s *slot) running() *process {
	if s.process == nil || s.process.lifetime.Err() != nil {
		return nil
	}
	return s.process
}

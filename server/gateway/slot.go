package gateway

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/roles"
)

// slot is the place of one server process, which may not be running.
type slot struct {
	name  string
	scope roles.Scope
	argv  []string
	dir   string
	env   environ.Env
	// root is the directory that the server is told is its root, if any.
	root string
	// starting is held, by sending to it, while the process starts.
	starting chan struct{}

	// Guarded by Gateway.mu.
	links    map[*link]bool
	process  *process
	calls    int
	lastUsed time.Time
	// failures counts starts and crashes since a call last succeeded.
	failures  int
	lastStart time.Time
	lastError error
}

// slotFor shares a slot only as far as the declared scope allows, and only
// where the expanded definitions are the same.
func (g *Gateway) slotFor(l *link, agentEnv environ.Env) *slot {
	a, server := l.agent, l.server
	s := &slot{name: server.Name, scope: a.scopeOf(server.Name), dir: a.dir, root: a.dir, env: g.baseEnv}
	key := fmt.Sprintf("%q", []string{string(s.scope), server.Name, server.Fingerprint()})
	switch s.scope {
	case roles.ScopeShared:
		s.dir, s.root = g.registry.path("shared"), ""
	case roles.ScopeWorkspace:
		key += a.dir
	default:
		key, s.env = key+a.id+a.secret, agentEnv
	}
	if existing := g.slots[key]; existing != nil {
		return existing
	}
	s.argv, s.dir = append([]string{server.Command}, server.Args...), layout.From(s.dir, server.Dir)
	own := []string{proc.Shared, "PWD=" + s.dir}
	if s.root != "" {
		own = append(own, "CLAUDE_PROJECT_DIR="+s.root)
	}
	s.env = s.env.With(own...)
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		s.env = s.env.With(name + "=" + server.Env[name])
	}
	s.starting, s.links, g.slots[key] = make(chan struct{}, 1), map[*link]bool{}, s
	return s
}

func (s *slot) running() *process {
	if s.process == nil || s.process.lifetime.Err() != nil {
		return nil
	}
	return s.process
}

// shouldStop reports whether a process with no call in flight should end: a
// shared one that has been idle, or one whose grant is gone.
func (s *slot) shouldStop(idle time.Duration) bool {
	wanted := false
	for l := range s.links {
		if !l.grantable || l.permission().allowsAnything() {
			if wanted = true; len(l.subscribed) > 0 {
				return false
			}
		}
	}
	return !wanted || s.scope != roles.ScopeSession && time.Since(s.lastUsed) > idle
}

// acquire returns a link's process, started if need be, which is not reaped
// until release is called.
func (g *Gateway) acquire(ctx context.Context, l *link, offers abilities) (p *process, release func(), err error) {
	s := l.slot
	g.mu.Lock()
	s.calls++
	p = s.running()
	g.mu.Unlock()
	release = func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		s.calls, s.lastUsed = s.calls-1, time.Now()
	}
	if p == nil {
		if p, err = g.startOnce(ctx, l, offers); err != nil {
			release()
		}
	}
	return p, release, err
}

func (g *Gateway) startOnce(ctx context.Context, l *link, offers abilities) (*process, error) {
	s := l.slot
	select {
	case s.starting <- struct{}{}:
		defer func() { <-s.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	g.mu.Lock()
	p := s.running()
	g.mu.Unlock()
	if p != nil {
		return p, nil
	}
	p, err := g.start(ctx, l, offers)
	if err == nil {
		g.mu.Lock()
		s.process = p
		g.mu.Unlock()
	}
	return p, err
}

// start starts a process of a link's server, and corrects the catalogue from it.
func (g *Gateway) start(ctx context.Context, l *link, offers abilities) (*process, error) {
	s := l.slot
	if err := g.backOff(ctx, s); err != nil {
		return nil, err
	}
	p, err := g.spawn(s)
	if err == nil {
		if err = p.handshake(ctx, s.clientCapabilities(offers)); err != nil {
			p.stop()
			err = fmt.Errorf("%w%s", err, p.stderr.suffix())
		}
	}
	g.mu.Lock()
	s.lastError = err
	g.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("%s did not start: %w", s.name, err)
	}
	g.log.Info("started", "server", s.name, "scope", s.scope, "pid", p.pid)
	g.updateCatalogue(l, offers, p.catalogue())
	return p, nil
}

// backOff lets the first restart go at once, and spaces out those that follow.
func (g *Gateway) backOff(ctx context.Context, s *slot) error {
	const step, longest, worthWaiting = 100 * time.Millisecond, 30 * time.Second, 2 * time.Second
	g.mu.Lock()
	wait, cause := time.Until(s.lastStart.Add(min(step<<min(s.failures, 10), longest))), s.lastError
	if s.failures < 2 {
		wait = 0
	}
	if wait <= worthWaiting {
		s.failures, s.lastStart = s.failures+1, time.Now().Add(max(wait, 0))
	}
	g.mu.Unlock()
	if wait > worthWaiting {
		return fmt.Errorf("%s keeps failing, and can be tried again in %s: %w", s.name, wait.Round(time.Second), cmp.Or(cause, errExited))
	}
	return pause.For(ctx, wait)
}

func (g *Gateway) resetBackOff(s *slot) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s.failures = 0
}

// abilities are the requests that a client will answer.
type abilities struct{ elicitation, urlElicitation, sampling bool }

func parseAbilities(capabilities object) abilities {
	return abilities{capabilities.get("elicitation") != "", capabilities.child("elicitation").get("url") != "", capabilities.get("sampling") != ""}
}

func (o abilities) canAnswer(method string) bool {
	return method == "elicitation/create" && o.elicitation || method == "sampling/createMessage" && o.sampling
}

// clientCapabilities is the client capabilities that a server is told of. One that serves
// several agents is offered what any might answer.
func (s *slot) clientCapabilities(o abilities) string {
	if s.scope != roles.ScopeSession {
		o = abilities{true, true, true}
	}
	var all object
	if o.urlElicitation {
		all = all.with("elicitation", `{"form":{},"url":{}}`)
	} else if o.elicitation {
		all = all.with("elicitation", "{}")
	}
	if o.sampling {
		all = all.with("sampling", "{}")
	}
	if s.root != "" {
		all = all.with("roots", "{}")
	}
	return all.String()
}

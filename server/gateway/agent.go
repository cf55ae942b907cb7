package gateway

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
)

// agent is a registered agent whose process runs.
type agent struct {
	id, secret, dir string
	policy          roles.Snapshot
	links           map[string]*link
	// life ends when the agent does, and with it all of its requests.
	life context.Context
	end  context.CancelFunc
	// Guarded by Gateway.mu.
	process proc.ID
	stored  time.Time
}

// link is one agent's use of one server.
type link struct {
	agent *agent
	// server is expanded.
	server mcpcfg.Server
	slot   *slot
	// identity tells the server from others, in any worktree of its project.
	identity  string
	grantable bool

	// Guarded by Gateway.mu.
	streams    map[*stream]bool
	subscribed map[string]bool
	logLevel   string
	// cancels are by session and request id, asked by our own request id, and
	// parked by request state.
	cancels map[string]context.CancelFunc
	asked   map[string]func(message)
	parked  map[string]*parked
	// catalogue is the key that its lists came from, and announced the grants
	// that its client knows of.
	catalogue, announced string
}

// agent returns a registered agent, or nil. It checks every time, so that a
// token ends with its agent's process and with its release.
func (g *Gateway) agent(id string) *agent {
	if !validID(id) {
		return nil
	}
	g.mu.Lock()
	a := g.agents[id]
	var process proc.ID
	var known, stored time.Time
	if a != nil {
		process, known = a.process, a.stored
	}
	g.mu.Unlock()
	if info, err := os.Stat(g.registry.file(id)); err == nil {
		stored = info.ModTime()
	}
	// File times are coarse, so only one that is past proves that nothing changed.
	if a != nil && stored.Equal(known) && !stored.IsZero() && process.Alive() {
		return a
	} else if time.Since(stored).Abs() < 50*time.Millisecond {
		stored = time.Time{}
	}
	rec, live := g.registry.live(id)
	policy, err := roles.ReadSnapshot(rec.Snapshot)
	g.mu.Lock()
	defer g.mu.Unlock()
	if a = g.agents[id]; a != nil && (!live || a.secret != rec.Secret) {
		g.forget(a)
		a = nil
	}
	if a == nil && live && err == nil {
		a = g.admit(rec, policy)
	}
	if a != nil {
		a.process, a.stored = rec.Process, stored
	}
	return a
}

func (g *Gateway) authenticate(token string) *agent {
	id, secret, _ := strings.Cut(token, ".")
	if a := g.agent(id); a != nil && subtle.ConstantTimeCompare([]byte(secret), []byte(a.secret)) == 1 {
		return a
	}
	return nil
}

func (g *Gateway) forget(a *agent) {
	a.end()
	delete(g.agents, a.id)
	for _, l := range a.links {
		delete(l.slot.links, l)
	}
	// Grants go with the last agent that they were for.
	if grants := a.policy.Grants; grants != "" && !slices.ContainsFunc(slices.Collect(maps.Values(g.agents)), func(other *agent) bool { return other.policy.Grants == grants }) {
		_ = os.Remove(string(grants))
	}
}

func (g *Gateway) admit(rec record, policy roles.Snapshot) *agent {
	a := &agent{id: rec.ID, secret: rec.Secret, dir: rec.Dir, policy: policy, links: map[string]*link{}}
	a.life, a.end = context.WithCancel(g.life)
	policy.Grants = ""
	ungranted, err := policy.Access()
	project, _ := layout.Find(rec.Dir)
	env := environ.Env(rec.Env)
	for _, declared := range rec.Servers {
		l := &link{
			agent: a, grantable: err == nil && ungranted.Server(declared.Name).Grantable, streams: map[*stream]bool{}, subscribed: map[string]bool{},
			cancels: map[string]context.CancelFunc{}, asked: map[string]func(message){}, parked: map[string]*parked{},
		}
		l.server, _ = declared.Expand(env.With("workspaceFolder=" + rec.Dir).Lookup)
		anywhere := l.server.Rewrite(func(text string) string { return strings.ReplaceAll(text, rec.Dir, "${workspaceFolder}") })
		l.identity = anywhere.Fingerprint() + cmp.Or(project.Common, rec.Dir)
		l.slot = g.slotFor(l, env)
		l.slot.links[l], a.links[declared.Name] = true, l
	}
	g.agents[a.id] = a
	return a
}

func (a *agent) scopeOf(server string) roles.Scope {
	scopes := a.policy.Config.Scopes
	if rest, isPlugin := strings.CutPrefix(server, "plugin:"); isPlugin && scopes[server] == "" {
		_, server, _ = strings.Cut(rest, ":")
	}
	return cmp.Or(scopes[server], roles.ScopeSession)
}

// permit is what an agent may do with a server at one moment.
type permit struct {
	link   *link
	access roles.Access
	// grants is equal for equal grants.
	grants string
	// partly is set if something of the server has been granted.
	partly bool
	err    error
}

// permit reads the grants afresh. If it cannot, it permits nothing.
func (l *link) permit() permit {
	p, policy := permit{link: l}, l.agent.policy
	if l.grantable && policy.Grants != "" {
		var all roles.Grants
		all, p.err = policy.Grants.Read()
		policy.Agent.Grants = all.Grants
	}
	policy.Grants = ""
	access, err := policy.Access()
	if p.access, p.err = access, cmp.Or(p.err, err); p.err != nil {
		return p
	}
	for _, grant := range policy.Agent.Grants {
		if grant.Server == l.server.Name || strings.HasSuffix(l.server.Name, ":"+grant.Server) {
			p.grants, p.partly = p.grants+fmt.Sprintf("%q", grant.Tool), true
		}
	}
	return p
}

// tool with an empty name decides about the whole server.
func (p permit) tool(name string) roles.Decision {
	s := p.link.server
	switch {
	case p.err != nil:
		return roles.Decision{Reason: "the role could not be checked: " + p.err.Error()}
	case name != "" && (slices.Contains(s.DeniedTools, name) || s.AllowedTools != nil && !slices.Contains(s.AllowedTools, name)):
		return roles.Decision{Reason: "the server's own definition filters out " + name}
	}
	return p.access.Tool(s.Name, name)
}

func (p permit) whole() bool    { return p.tool("").Allowed }
func (p permit) anything() bool { return p.partly || p.whole() }

// announceGrants tells an agent's clients of a grant, a revoke or an expiry.
func (g *Gateway) announceGrants(a *agent) {
	for _, l := range a.links {
		if !l.grantable {
			continue
		}
		now := l.permit().grants
		g.mu.Lock()
		if now != l.announced && len(l.streams) > 0 {
			l.announced = now
			l.announce(listKinds...)
		}
		g.mu.Unlock()
	}
}

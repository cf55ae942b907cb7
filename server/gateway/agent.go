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
	lifetime context.Context
	cancel   context.CancelFunc
	// Guarded by Gateway.mu.
	process        proc.ID
	recordModified time.Time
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
	cancels   map[string]context.CancelFunc
	questions map[string]func(message)
	parked    map[string]*parkedCall
	// catalogue is the key that its lists came from, and announced the grants
	// that its client knows of.
	catalogueKey, announcedGrants string
}

// liveAgent returns a registered agent, or nil. It checks every time, so that a
// token ends with its agent's process and with its release.
func (g *Gateway) liveAgent(id string) *agent {
	if !validID(id) {
		return nil
	}
	g.mu.Lock()
	a := g.agents[id]
	var process proc.ID
	var known, stored time.Time
	if a != nil {
		process, known = a.process, a.recordModified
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
		g.removeAgent(a)
		a = nil
	}
	if a == nil && live && err == nil {
		a = g.addAgent(rec, policy)
	}
	if a != nil {
		a.process, a.recordModified = rec.Process, stored
	}
	return a
}

func (g *Gateway) authenticate(token string) *agent {
	id, secret, _ := strings.Cut(token, ".")
	if a := g.liveAgent(id); a != nil && subtle.ConstantTimeCompare([]byte(secret), []byte(a.secret)) == 1 {
		return a
	}
	return nil
}

func (g *Gateway) removeAgent(a *agent) {
	a.cancel()
	delete(g.agents, a.id)
	for _, l := range a.links {
		delete(l.slot.links, l)
	}
	// Grants go with the last agent that they were for.
	if grants := a.policy.Grants; grants != "" && !slices.ContainsFunc(slices.Collect(maps.Values(g.agents)), func(other *agent) bool { return other.policy.Grants == grants }) {
		_ = os.Remove(string(grants))
	}
}

func (g *Gateway) addAgent(rec record, policy roles.Snapshot) *agent {
	a := &agent{id: rec.ID, secret: rec.Secret, dir: rec.Dir, policy: policy, links: map[string]*link{}}
	a.lifetime, a.cancel = context.WithCancel(g.lifetime)
	policy.Grants = ""
	ungranted, err := policy.Access()
	project, _ := layout.Find(rec.Dir)
	env := environ.Env(rec.Env)
	for _, declared := range rec.Servers {
		l := &link{
			agent: a, grantable: err == nil && ungranted.Server(declared.Name).Grantable, streams: map[*stream]bool{}, subscribed: map[string]bool{},
			cancels: map[string]context.CancelFunc{}, questions: map[string]func(message){}, parked: map[string]*parkedCall{},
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

// permission is what an agent may do with a server at one moment.
type permission struct {
	link   *link
	access roles.Access
	// grants is equal for equal grants.
	grantsKey string
	// partly is set if something of the server has been granted.
	hasGrant bool
	err      error
}

// permission reads the grants afresh. If it cannot, it permits nothing.
func (l *link) permission() permission {
	p, policy := permission{link: l}, l.agent.policy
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
			p.grantsKey, p.hasGrant = p.grantsKey+fmt.Sprintf("%q", grant.Tool), true
		}
	}
	return p
}

// decide with an empty name decides about the whole server.
func (p permission) decide(name string) roles.Decision {
	s := p.link.server
	switch {
	case p.err != nil:
		return roles.Decision{Reason: "the role could not be checked: " + p.err.Error()}
	case name != "" && (slices.Contains(s.DeniedTools, name) || s.AllowedTools != nil && !slices.Contains(s.AllowedTools, name)):
		return roles.Decision{Reason: "the server's own definition filters out " + name}
	}
	return p.access.Tool(s.Name, name)
}

func (p permission) allowsWholeServer() bool { return p.decide("").Allowed }
func (p permission) allowsAnything() bool    { return p.hasGrant || p.allowsWholeServer() }

// announceGrants tells an agent's clients of a grant, a revoke or an expiry.
func (g *Gateway) announceGrants(a *agent) {
	for _, l := range a.links {
		if !l.grantable {
			continue
		}
		now := l.permission().grantsKey
		g.mu.Lock()
		if now != l.announcedGrants && len(l.streams) > 0 {
			l.announcedGrants = now
			l.announceListChanges(listKinds...)
		}
		g.mu.Unlock()
	}
}

package gateway

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coppice/coppice/roles"
)

const (
	// grantPollInterval is how often grants are read. Other processes write
	// them, so polling is how an agent comes to hear of a change.
	grantPollInterval = 100 * time.Millisecond
	// pollsPerSweep makes sweeps rarer than polls, since a sweep looks at every
	// agent's process.
	pollsPerSweep = 5
)

// watch notices what happens outside any request: grants, and agents' deaths.
// It runs until the gateway closes.
func (g *Gateway) watch() {
	ticker := time.NewTicker(grantPollInterval)
	defer ticker.Stop()
	for poll := 0; ; poll++ {
		if poll%pollsPerSweep == 0 {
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

// announceGrants tells an agent's clients that their lists have changed, after
// a grant, a revoke or an expiry.
func (g *Gateway) announceGrants(a *agent) {
	for _, l := range a.links {
		if !l.grantable {
			continue
		}
		current := l.permission().grantsKey
		g.mu.Lock()
		// With no stream open nobody would hear, so the change waits for one.
		if current != l.announcedGrants && len(l.streams) > 0 {
			l.announcedGrants = current
			l.announceListChanges(listKinds...)
		}
		g.mu.Unlock()
	}
}

// sweep removes agents that have gone, and stops the servers that nobody
// needs. The caller can wait on the result for those servers to end.
func (g *Gateway) sweep() *sync.WaitGroup {
	g.refreshAgents()
	return g.stopUnneededServers()
}

// refreshAgents brings g.agents in line with the registry and with the
// processes that run.
func (g *Gateway) refreshAgents() {
	g.mu.Lock()
	ids := slices.AppendSeq(g.registry.ids(), maps.Keys(g.agents))
	g.mu.Unlock()
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		g.liveAgent(id) // The lookup adds or removes the agent.
	}
}

// stopUnneededServers begins to stop each process that is no longer needed, and
// deletes the slots that nothing uses.
func (g *Gateway) stopUnneededServers() *sync.WaitGroup {
	var stopping sync.WaitGroup
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, s := range g.slots {
		if p := s.running(); p != nil && s.shouldStop(g.idleTimeout) {
			s.process = nil
			stopping.Go(p.stop)
		}
		if len(s.links) == 0 && s.calls == 0 {
			delete(g.slots, key)
		}
	}
	return &stopping
}

// shouldStop reports whether the slot's process is no longer needed: its agents
// have gone, their grants have, or it is shared and has been idle. The caller
// holds Gateway.mu.
func (s *slot) shouldStop(idleTimeout time.Duration) bool {
	isSession := s.scope == roles.ScopeSession
	if s.calls > 0 {
		// Only a session's server ends in the middle of a call, with its agent.
		return isSession && len(s.links) == 0
	}
	permitted := false
	for l := range s.links {
		if l.grantable && !l.permission().allowsAnything() {
			continue
		}
		if len(l.subscribed) > 0 {
			return false // An agent that waits for updates is not idle.
		}
		permitted = true
	}
	if !permitted {
		return true
	}
	// A session's server may hold its agent's state, so it never times out.
	return !isSession && time.Since(s.lastUsed) > idleTimeout
}

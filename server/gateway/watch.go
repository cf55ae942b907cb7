package gateway

import (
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
		for _, a := range g.allAgents() {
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
		if l.grantable && l.noteGrants(l.permission().grantsKey) {
			l.announceListChanges(listKinds...)
		}
	}
}

// sweep removes agents that have gone, and stops the servers that nobody
// needs. The caller can wait on the result for those servers to end.
func (g *Gateway) sweep() *sync.WaitGroup {
	g.refreshAgents()
	var stopping sync.WaitGroup
	for _, s := range g.allSlots() {
		if unneeded := g.tend(s); unneeded != nil {
			stopping.Go(unneeded.stop)
		}
	}
	g.deleteUnusedSlots()
	return &stopping
}

// refreshAgents brings g.agents in line with the registry and with the
// processes that run.
func (g *Gateway) refreshAgents() {
	ids := g.registry.ids()
	for _, a := range g.allAgents() {
		ids = append(ids, a.id)
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		g.liveAgent(id) // The lookup adds or removes the agent.
	}
}

// tend returns the slot's process if that is to be stopped. It also brings back
// a server that has crashed while an agent waits for its updates, since that
// agent may never make the call that would.
func (g *Gateway) tend(s *slot) (unneeded *process) {
	hasRun, client := s.history()
	if !hasRun {
		return nil
	}
	var user, subscriber *link
	for _, l := range s.allLinks() {
		if l.grantable && !l.permission().allowsAnything() {
			continue
		}
		user = l
		if len(l.subscriptions()) > 0 {
			subscriber = l
		}
	}
	if subscriber == nil {
		return s.takeIfUnneeded(user != nil, g.idleTimeout)
	}
	if s.running() == nil {
		go g.restart(subscriber, client)
	}
	return nil // An agent that waits for updates is not idle.
}

// restart starts a server for its subscribers. If that fails, a later sweep tries again.
func (g *Gateway) restart(subscriber *link, client abilities) {
	refuse := func(question message) error {
		subscriber.failQuestions("the agent is not listening", question.id)
		return nil
	}
	if _, err := g.acquire(subscriber.slot.lifetime, subscriber, client, refuse); err == nil {
		subscriber.slot.release()
	}
}

// history reports whether the slot has ever been used, and by what kind of client.
func (s *slot) history() (hasRun bool, lastClient abilities) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.lastUsed.IsZero(), s.lastClient
}

// takeIfUnneeded empties the slot, and returns its process, if its agents have
// gone, their grants have, or it is shared and has been idle.
func (s *slot) takeIfUnneeded(hasUser bool, idleTimeout time.Duration) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	isSession := s.scope == roles.ScopeSession
	var isUnneeded bool
	switch {
	case s.calls > 0:
		// Only a session's server ends in the middle of a call, with its agent.
		isUnneeded = isSession && len(s.links) == 0
	case !hasUser:
		isUnneeded = true
	default:
		// A session's server may hold its agent's state, so it never times out.
		isUnneeded = !isSession && time.Since(s.lastUsed) > idleTimeout
	}
	p := s.process
	if !isUnneeded || !p.canAnswer() {
		return nil
	}
	s.process = nil
	return p
}

// deleteUnusedSlots deletes the slots that no agent has, and ends any start of theirs.
func (g *Gateway) deleteUnusedSlots() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, s := range g.slots {
		if s.isUnused() {
			delete(g.slots, key)
			s.cancel()
		}
	}
}

func (s *slot) isUnused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.links) == 0 && s.calls == 0
}

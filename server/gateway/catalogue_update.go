package gateway

import (
	"bytes"
	"net/url"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/roles"
)

// updateCatalogue stores what a server said at its start, and tells the idle
// agents whose lists that has changed.
func (g *Gateway) updateCatalogue(l *link, client abilities, c *catalogue) {
	if l.slot.scope == roles.ScopeSession && !g.mayShare(l, client, c) {
		l.keepOwnCatalogue(c)
		g.announceOutdated(l.identity)
		return
	}
	changed, err := g.catalogues.put(g.keyToStore(l, client, c), c)
	if err != nil {
		g.log.Warn("the catalogue was not saved", "server", l.server.Name, "error", err)
	}
	if changed {
		g.announceOutdated(l.identity)
	}
}

// mayShare reports whether other agents may be shown what one agent's own server
// said. If that contradicts the stored catalogue, neither is to be believed, and
// the stored one is deleted. The next agent to list then asks its own server.
func (g *Gateway) mayShare(l *link, client abilities, c *catalogue) bool {
	key := g.keyToStore(l, client, c)
	seen := sighting{agentID: l.agent.id, variables: l.agent.variables(), offer: c.offer()}
	rules := g.sharingOf(l, client)
	stored := g.catalogues.get(key)
	if l.canUse(stored) && !stored.isEmpty() && stored.offer() != seen.offer {
		rules.dispute(key, seen)
		g.catalogues.delete(key)
		return false
	}
	if !rules.settle(key, seen) {
		return false
	}
	if !c.isEmpty() { // Before a login, no variable seems to matter.
		rules.learn(seen)
	}
	return true
}

// keyToStore chooses between a link's two keys. Lists that name a worktree are that
// worktree's own. A worktree that has its own catalogue keeps it, since that is the
// one which is looked up first.
func (g *Gateway) keyToStore(l *link, client abilities, c *catalogue) string {
	worktreeKey, projectKey := g.catalogueKeys(l, client)
	if mentionsDir(jsonc.Marshal(c), l.agent.dir) || g.catalogues.get(worktreeKey) != nil {
		return worktreeKey
	}
	return projectKey
}

// mentionsDir reports whether text names a directory, plainly or as in a URL.
func mentionsDir(text []byte, dir string) bool {
	escaped := (&url.URL{Path: dir}).EscapedPath()
	return bytes.Contains(text, []byte(dir)) || bytes.Contains(text, []byte(escaped))
}

// announceOutdated tells each idle agent of a server if the catalogue that it was
// shown is no longer the stored one. A running server speaks for itself.
func (g *Gateway) announceOutdated(identity string) {
	for _, a := range g.allAgents() {
		for _, l := range a.links {
			if l.identity != identity || l.slot.running() != nil {
				continue
			}
			if client, followsStore := l.shownTo(); followsStore {
				l.replaceShown(g.storedCatalogue(l, client))
			}
		}
	}
}

// shownCatalogue is a stored catalogue from which an agent was answered.
type shownCatalogue struct {
	catalogue *catalogue
	client    abilities
}

func (l *link) setShown(shown shownCatalogue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shown = shown
}

// shownTo reports whether the agent's lists come from the store, and for what kind of client.
func (l *link) shownTo() (client abilities, followsStore bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shown.client, l.own == nil && l.shown.catalogue != nil
}

// replaceShown tells the agent to list again, if it was shown something else than
// current, which may be nil. An agent with a catalogue of its own is shown only that.
func (l *link) replaceShown(current *catalogue) {
	l.mu.Lock()
	if l.own != nil {
		current = l.own
	}
	before := l.shown.catalogue
	l.shown.catalogue = current
	l.mu.Unlock()
	if before != nil && !before.equal(current) {
		l.announceListChanges(listKinds...)
	}
}

// keepOwnCatalogue has the agent shown c whenever its server does not run.
func (l *link) keepOwnCatalogue(c *catalogue) {
	l.mu.Lock()
	l.own = c
	l.mu.Unlock()
	l.replaceShown(c)
}

func (l *link) ownCatalogue() *catalogue {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.own
}

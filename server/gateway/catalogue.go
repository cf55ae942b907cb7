package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/mcplist"
)

// catalogue is all that a client asks a server before its first call. It is
// never changed once it is made, so it can be read without a lock.
type catalogue struct {
	Capabilities json.RawMessage `json:"capabilities"`
	Info         json.RawMessage `json:"serverInfo"`
	Instructions string          `json:"instructions,omitempty"`
	// Lists and Refusals are by [mcplist.List.Key]. A refusal is the error that
	// the server gave in place of the list.
	Lists    map[string][]json.RawMessage `json:"lists"`
	Refusals map[string]json.RawMessage   `json:"refusals,omitempty"`

	// learned is when the server was asked. On disk it is the file's time.
	learned time.Time
}

// has reports whether the server declares a capability.
func (c *catalogue) has(capability string) bool {
	return parseObject(string(c.Capabilities)).get(capability) != ""
}

// with returns a copy in which one list has these items, or this refusal.
func (c *catalogue) with(list mcplist.List, items []json.RawMessage, refusal json.RawMessage) *catalogue {
	changed := *c
	changed.Lists = map[string][]json.RawMessage{}
	changed.Refusals = map[string]json.RawMessage{}
	maps.Copy(changed.Lists, c.Lists)
	maps.Copy(changed.Refusals, c.Refusals)
	changed.Lists[list.Key] = items
	delete(changed.Refusals, list.Key)
	if refusal != nil {
		changed.Refusals[list.Key] = refusal
	}
	return &changed
}

func (c *catalogue) equal(other *catalogue) bool {
	return other != nil && bytes.Equal(jsonc.Marshal(c), jsonc.Marshal(other))
}

// isEmpty reports whether the server lacks what it is there for, as many do
// before a login. No call would then start it, and so correct the catalogue.
func (c *catalogue) isEmpty() bool {
	if c.has("tools") {
		return len(c.Lists[mcplist.Tools.Key]) == 0
	}
	return !slices.ContainsFunc(mcplist.All, func(list mcplist.List) bool { return len(c.Lists[list.Key]) > 0 })
}

// isRefusedForNow reports whether the server refused a list that it may yet give,
// for example after a login.
func (c *catalogue) isRefusedForNow(list mcplist.List) bool {
	refusal := c.Refusals[list.Key]
	return refusal != nil && mcplist.Code(mcplist.Refusal{Raw: string(refusal)}) != codeNoMethod
}

// catalogueKeys returns the two keys under which a link's catalogue may be
// stored: one for its worktree alone, and one for the whole project. Both
// depend on the client's abilities, because some servers' lists do.
func (l *link) catalogueKeys(client abilities) (worktreeKey, projectKey string) {
	hash := func(text string) string {
		return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text)))
	}
	common := l.identity + l.slot.clientCapabilities(client)
	return hash(common + l.agent.dir), hash(common)
}

// catalogueOf returns a link's catalogue. If the server has never been seen, it
// is started just to be asked, once for all the agents that are waiting.
func (g *Gateway) catalogueOf(ctx context.Context, l *link, client abilities) (*catalogue, error) {
	// This may take more than one round, because the catalogue that another agent
	// builds may turn out to hold for that agent's worktree alone.
	for {
		if c := g.knownCatalogue(l, client); c != nil {
			return c, nil
		}
		_, projectKey := l.catalogueKeys(client)
		built := g.cataloguing.DoChan(projectKey, func() (any, error) {
			return nil, g.buildCatalogue(l, client)
		})
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case result := <-built:
			if result.Err != nil {
				return nil, result.Err
			}
		}
	}
}

// buildCatalogue starts a server, which stores its catalogue, and stops it
// again. Several agents may be waiting, so no one request can cancel it.
func (g *Gateway) buildCatalogue(l *link, client abilities) error {
	if g.knownCatalogue(l, client) != nil {
		return nil // Another build has finished since the caller looked.
	}
	p, err := g.start(g.lifetime, l, client)
	if err != nil {
		return err
	}
	l.slot.resetBackOff()
	p.stop()
	return nil
}

// knownCatalogue returns a link's catalogue without starting anything, or nil.
// A running process is the best source, then the worktree's stored catalogue,
// and then the project's. An empty one holds only for the agents of its time.
func (g *Gateway) knownCatalogue(l *link, client abilities) *catalogue {
	if p := l.slot.running(); p != nil {
		return p.catalogue()
	}
	worktreeKey, projectKey := l.catalogueKeys(client)
	for _, key := range []string{worktreeKey, projectKey} {
		c := g.catalogues.get(key)
		if c == nil {
			continue
		}
		if c.isEmpty() && c.learned.Before(l.created) {
			return nil
		}
		if c.learned.Before(l.oldestUsable) {
			return nil
		}
		l.setCatalogueKey(key)
		return c
	}
	return nil
}

// updateCatalogue stores what a server said at its start, and tells the agents
// that were given something else.
func (g *Gateway) updateCatalogue(l *link, client abilities, c *catalogue) {
	worktreeKey, projectKey := l.catalogueKeys(client)
	key := projectKey
	// Lists that name a worktree are that worktree's own. A worktree that has its
	// own catalogue keeps it, since that is the one which is looked up first.
	if mentionsDir(jsonc.Marshal(c), l.agent.dir) || g.catalogues.get(worktreeKey) != nil {
		key = worktreeKey
	}
	// The link that started the server may have been served from another key.
	if served := l.servedCatalogueKey(); served != "" && served != key && !c.equal(g.catalogues.get(served)) {
		defer l.announceListChanges(listKinds...)
	}
	changed, err := g.catalogues.put(key, c)
	if err != nil {
		g.log.Warn("the catalogue was not saved", "server", l.server.Name, "error", err)
	}
	if !changed {
		return
	}
	for _, a := range g.allAgents() {
		for _, other := range a.links {
			if other.servedCatalogueKey() == key {
				other.announceListChanges(listKinds...)
			}
		}
	}
}

// mentionsDir reports whether text names a directory, plainly or as in a URL.
func mentionsDir(text []byte, dir string) bool {
	escaped := (&url.URL{Path: dir}).EscapedPath()
	return bytes.Contains(text, []byte(dir)) || bytes.Contains(text, []byte(escaped))
}

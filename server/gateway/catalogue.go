package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/mcplist"
	"github.com/coppice/coppice/roles"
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
	return c == other || other != nil && bytes.Equal(jsonc.Marshal(c), jsonc.Marshal(other))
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

// offer is equal for catalogues that offer the same. It leaves out the resources,
// which are data and may differ at each start.
func (c *catalogue) offer() string {
	return digestOf(string(jsonc.Marshal(c.with(mcplist.Resources, nil, nil))))
}

func digestOf(text string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text)))
}

// catalogueKeys returns the two keys under which a link's catalogue may be
// stored: one for its worktree alone, and one for the whole project. Both depend
// on the client's abilities, because some servers' lists do. A session's server
// inherits its agent's environment, so its keys depend on that too.
func (g *Gateway) catalogueKeys(l *link, client abilities) (worktreeKey, projectKey string) {
	common := l.identity + l.slot.clientCapabilities(client)
	if l.slot.scope == roles.ScopeSession {
		common += g.sharingOf(l, client).groupOf(l)
	}
	return digestOf(common + l.agent.dir), digestOf(common)
}

// sharingOf returns what is known of who can share the catalogue of a link's server.
func (g *Gateway) sharingOf(l *link, client abilities) *sharing {
	return g.catalogues.sharingOf(l.identity + l.slot.clientCapabilities(client))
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
		_, projectKey := g.catalogueKeys(l, client)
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
	p, err := g.start(g.lifetime, l, client, nil) // A client that is connecting cannot be asked for roots.
	if err != nil {
		return err
	}
	g.updateCatalogue(l, client, p.catalogue())
	l.slot.resetBackOff()
	p.stop()
	return nil
}

// knownCatalogue returns a link's catalogue without starting anything, or nil.
// A running process is the best source, then what the agent's own server said
// before it ended, and then the store.
func (g *Gateway) knownCatalogue(l *link, client abilities) *catalogue {
	if p := l.slot.running(); p != nil {
		return p.catalogue()
	}
	if own := l.ownCatalogue(); own != nil {
		return own
	}
	c := g.storedCatalogue(l, client)
	if c != nil {
		l.setShown(shownCatalogue{catalogue: c, client: client})
	}
	return c
}

// storedCatalogue returns the worktree's catalogue, or else the project's, or nil.
func (g *Gateway) storedCatalogue(l *link, client abilities) *catalogue {
	worktreeKey, projectKey := g.catalogueKeys(l, client)
	c := g.catalogues.get(worktreeKey)
	if c == nil {
		c = g.catalogues.get(projectKey)
	}
	if !l.canUse(c) {
		return nil
	}
	return c
}

// canUse reports whether there is a catalogue, and it is new enough for the agent.
// An empty one holds only for the agents of its time.
func (l *link) canUse(c *catalogue) bool {
	if c == nil || c.learned.Before(l.oldestUsable) {
		return false
	}
	return !c.isEmpty() || !c.learned.Before(l.created)
}

package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
)

// catalogue is all that a client asks a server before its first call. It is
// never changed once it is made, so it can be read without a lock.
type catalogue struct {
	Capabilities json.RawMessage `json:"capabilities"`
	Info         json.RawMessage `json:"serverInfo"`
	Instructions string          `json:"instructions,omitempty"`
	// Lists are by the keys in itemsKeyByMethod.
	Lists map[string][]json.RawMessage `json:"lists"`
}

var catalogueFormat = state.Format[catalogue]{Version: 1}

// has reports whether the server declares a capability.
func (c *catalogue) has(capability string) bool {
	return parseObject(string(c.Capabilities)).get(capability) != ""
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
	g.resetBackOff(l.slot)
	p.stop()
	return nil
}

// knownCatalogue returns a link's catalogue without starting anything, or nil.
// A running process is the best source, then the worktree's stored catalogue,
// and then the project's.
func (g *Gateway) knownCatalogue(l *link, client abilities) *catalogue {
	if p := g.runningProcess(l.slot); p != nil {
		return p.catalogue()
	}
	worktreeKey, projectKey := l.catalogueKeys(client)
	for _, key := range []string{worktreeKey, projectKey} {
		if c := g.storedCatalogue(key); c != nil {
			g.mu.Lock()
			l.catalogueKey = key
			g.mu.Unlock()
			return c
		}
	}
	return nil
}

// storedCatalogue returns a catalogue from memory or from disk, or nil.
func (g *Gateway) storedCatalogue(key string) *catalogue {
	g.mu.Lock()
	c := g.catalogues[key]
	g.mu.Unlock()
	if c != nil {
		return c
	}
	read, err := catalogueFormat.Read(g.registry.path("catalogue", key+".json"))
	if err != nil {
		return nil
	}
	// The file is indented, and a message must be one line.
	read.Capabilities = compact(read.Capabilities)
	read.Info = compact(read.Info)
	for _, items := range read.Lists {
		for i := range items {
			items[i] = compact(items[i])
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	// A catalogue that was stored during the read is newer, so it stays.
	if g.catalogues[key] == nil {
		g.catalogues[key] = &read
	}
	return g.catalogues[key]
}

// updateCatalogue stores what a server said at its start, and tells the agents
// that were given something else.
func (g *Gateway) updateCatalogue(l *link, client abilities, c *catalogue) {
	text := jsonc.Marshal(c)
	worktreeKey, projectKey := l.catalogueKeys(client)
	key := projectKey
	// Lists that name a worktree are that worktree's own. A worktree that has its
	// own catalogue keeps it, since that is the one which is looked up first.
	if mentionsDir(text, l.agent.dir) || g.storedCatalogue(worktreeKey) != nil {
		key = worktreeKey
	}
	previous := g.storedCatalogue(key)
	if previous != nil && bytes.Equal(jsonc.Marshal(previous), text) {
		return
	}
	if err := g.saveCatalogue(key, c); err != nil {
		g.log.Warn("the catalogue was not saved", "server", l.server.Name, "error", err)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	g.catalogues[key] = c
	for _, a := range g.agents {
		for _, other := range a.links {
			servedFromKey := other.catalogueKey == key
			// The link that started the server may have been served from its other key.
			starterWasServed := other == l && l.catalogueKey != ""
			if servedFromKey || starterWasServed {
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

// saveCatalogue writes a catalogue to disk. It leaves alone a file that a newer
// version of Coppice wrote.
func (g *Gateway) saveCatalogue(key string, c *catalogue) error {
	file := g.registry.path("catalogue", key+".json")
	_, err := catalogueFormat.Read(file)
	if errors.Is(err, state.ErrNewer) {
		return nil
	}
	return catalogueFormat.Write(file, *c)
}

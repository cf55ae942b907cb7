package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
)

var (
	listKinds = []string{"tools", "prompts", "resources"}
	// listKeys are where each list method's result has its items.
	itemsKeyByMethod = map[string]string{"tools/list": "tools", "prompts/list": "prompts", "resources/list": "resources", "resources/templates/list": "resourceTemplates"}
)

// catalogue is all that a client asks a server before its first call. It is
// never changed once it is made.
type catalogue struct {
	Capabilities json.RawMessage              `json:"capabilities"`
	Info         json.RawMessage              `json:"serverInfo"`
	Instructions string                       `json:"instructions,omitempty"`
	Lists        map[string][]json.RawMessage `json:"lists"`
}

func (c *catalogue) has(capability string) bool {
	return parseObject(string(c.Capabilities)).get(capability) != ""
}

// catalogueKeys are the key for the link's own worktree, then the project's.
// Lists depend on what the client offers too.
func (l *link) catalogueKeys(o abilities) [2]string {
	key := func(dir string) string {
		return fmt.Sprintf("%.16x", sha256.Sum256([]byte(l.identity+l.slot.clientCapabilities(o)+dir)))
	}
	return [2]string{key(l.agent.dir), key("")}
}

// storedCatalogue returns a catalogue from memory or from disk, or nil.
func (g *Gateway) storedCatalogue(key string) *catalogue {
	g.mu.Lock()
	c := g.catalogues[key]
	g.mu.Unlock()
	if c != nil {
		return c
	}
	read, err := state.Read[catalogue](g.registry.path("catalogue", key+".json"))
	if err != nil {
		return nil
	}
	compact := jsonc.Marshal[json.RawMessage] // a message is one line
	read.Capabilities, read.Info = compact(read.Capabilities), compact(read.Info)
	for _, items := range read.Lists {
		for i := range items {
			items[i] = compact(items[i])
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.catalogues[key] = cmp.Or(g.catalogues[key], &read)
	return g.catalogues[key]
}

func (g *Gateway) knownCatalogue(l *link, o abilities) *catalogue {
	g.mu.Lock()
	p := l.slot.running()
	g.mu.Unlock()
	if p != nil {
		return p.catalogue()
	}
	for _, key := range l.catalogueKeys(o) {
		if c := g.storedCatalogue(key); c != nil {
			g.mu.Lock()
			l.catalogueKey = key
			g.mu.Unlock()
			return c
		}
	}
	return nil
}

// catalogueOf starts a server that has never been seen just to ask it, once for
// all the agents that are waiting, and stops it again.
func (g *Gateway) catalogueOf(ctx context.Context, l *link, o abilities) (*catalogue, error) {
	for {
		if c := g.knownCatalogue(l, o); c != nil {
			return c, nil
		}
		built := g.cataloguing.DoChan(l.catalogueKeys(o)[1], func() (any, error) {
			if g.knownCatalogue(l, o) != nil {
				return nil, nil
			}
			p, err := g.start(g.lifetime, l, o)
			if err == nil {
				g.resetBackOff(l.slot)
				p.stop()
			}
			return nil, err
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

// updateCatalogue stores what a server said at its start, and tells the agents that
// were given something else.
func (g *Gateway) updateCatalogue(l *link, o abilities, c *catalogue) {
	text, keys := jsonc.Marshal(c), l.catalogueKeys(o)
	key := keys[1]
	// Lists that name a worktree are that worktree's own.
	if path := (&url.URL{Path: l.agent.dir}); bytes.Contains(text, []byte(path.Path)) || bytes.Contains(text, []byte(path.EscapedPath())) || g.storedCatalogue(keys[0]) != nil {
		key = keys[0]
	}
	if before := g.storedCatalogue(key); before != nil && bytes.Equal(jsonc.Marshal(before), text) {
		return
	}
	file := g.registry.path("catalogue", key+".json")
	if _, err := state.Read[catalogue](file); !errors.Is(err, state.ErrNewer) {
		if err := state.Write(file, c); err != nil {
			g.log.Warn("the catalogue was not saved", "server", l.server.Name, "error", err)
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.catalogues[key] = c
	for _, a := range g.agents {
		for _, other := range a.links {
			if other.catalogueKey == key || other == l && l.catalogueKey != "" {
				other.announceListChanges(listKinds...)
			}
		}
	}
}

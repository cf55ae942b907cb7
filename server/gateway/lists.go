package gateway

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// mostPages ends a listing whose server never stops giving cursors.
const mostPages = 1000

// listKinds are the kinds of list that a server can have. Each is the name of a
// capability, and the first part of the methods that go with it.
var listKinds = []string{"tools", "prompts", "resources"}

// itemsKeyByMethod says where each list method's result has its items. A
// catalogue stores them under the same key.
var itemsKeyByMethod = map[string]string{
	"tools/list":               "tools",
	"prompts/list":             "prompts",
	"resources/list":           "resources",
	"resources/templates/list": "resourceTemplates",
}

// catalogue returns what the process offers now, or nil before its handshake.
func (p *process) catalogue() *catalogue {
	return p.lists.Load()
}

// fetchLists returns a copy of c with the server's current lists of these kinds.
func (p *process) fetchLists(ctx context.Context, c *catalogue, kinds ...string) (*catalogue, error) {
	fresh := *c
	fresh.Lists = map[string][]json.RawMessage{}
	maps.Copy(fresh.Lists, c.Lists)
	for method, key := range itemsKeyByMethod {
		kind, _, _ := strings.Cut(method, "/")
		// A server is asked for its tools even if it does not declare any.
		mayHave := kind == "tools" || c.has(kind)
		if !mayHave || !slices.Contains(kinds, kind) {
			continue
		}
		items, err := p.fetchPages(ctx, method, key)
		// Only the list of declared tools must be given. The server may refuse any
		// other: many declare resources, for example, and have no templates.
		mayRefuse := kind != "tools" || !c.has("tools")
		tolerated := mayRefuse && isServerError(err)
		if err != nil && !tolerated {
			return nil, err
		}
		fresh.Lists[key] = items
	}
	return &fresh, nil
}

// fetchPages returns the items on all pages of one list. With an error, it
// returns the items of the pages before.
func (p *process) fetchPages(ctx context.Context, method, key string) ([]json.RawMessage, error) {
	var items []json.RawMessage
	var params object
	for range mostPages {
		page, err := p.request(ctx, method, params)
		if err != nil {
			return items, err
		}
		for _, item := range gjson.Parse(page.get(key)).Array() {
			if key == "tools" && !wellFormed(item) {
				p.g.log.Warn("hid a tool whose schema clients would refuse", "server", p.slot.name, "tool", item.Get("name").Str)
				continue
			}
			items = append(items, compact(json.RawMessage(item.Raw)))
		}
		if page.text("nextCursor") == "" {
			break
		}
		params = objectOf("cursor", page.get("nextCursor"))
	}
	return items, nil
}

// compact removes the white space from JSON, so that it fits in a message's one
// line, and so that equal values have equal text.
func compact(raw json.RawMessage) json.RawMessage {
	return jsonc.Marshal(raw)
}

// wellFormed reports whether clients accept a tool's definition. It matters
// because a client drops the whole list for one bad tool.
func wellFormed(tool gjson.Result) bool {
	if tool.Get("name").Str == "" || tool.Get("inputSchema.type").Str != "object" {
		return false
	}
	output := tool.Get("outputSchema")
	if output.Exists() {
		return output.Get("type").Str == "object"
	}
	return true
}

// refreshList fetches a list that changed while the server ran, and tells the
// agents that use this process. The change may come of one agent's calls, so it
// never reaches the stored catalogue, from which other agents are served.
func (p *process) refreshList(kind string) {
	p.listsMu.Lock()
	defer p.listsMu.Unlock()
	current := p.catalogue()
	if current == nil {
		return // The handshake has failed or has yet to begin.
	}
	ctx, cancel := context.WithTimeout(p.lifetime, startTimeout)
	defer cancel()
	fresh, err := p.fetchLists(ctx, current, kind)
	if err != nil {
		return // The old list is better than none.
	}
	p.lists.Store(fresh)
	p.eachLink(func(l *link) { l.announceListChanges(kind) })
}

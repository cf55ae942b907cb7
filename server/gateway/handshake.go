package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

const startTimeout = 2 * time.Minute // npx may have a package to download

// handshake tries the legacy era first. A server of either era answers
// initialize at once, where a legacy one may meet server/discover with silence.
func (p *process) handshake(ctx context.Context, capabilities string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	p.listsMu.Lock() // a change that is announced meanwhile waits for the first lists
	defer p.listsMu.Unlock()
	p.clientCapabilities = capabilities
	hello, err := p.request(ctx, "initialize", object{{"protocolVersion", quote(legacyVersions[0])}, {"capabilities", capabilities}, {"clientInfo", gatewayInfo}})
	if _, refused := errors.AsType[serverError](err); refused || hello.text("protocolVersion") >= modernVersion {
		p.modern.Store(true)
		hello, err = p.request(ctx, "server/discover", nil)
	}
	if err != nil {
		return err
	}
	if p.modern.Load() {
		p.listen(`{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}`)
	} else {
		p.send(ctx, message{method: "notifications/initialized"})
	}
	c := &catalogue{
		Capabilities: rawOr(hello.get("capabilities"), "{}"), Instructions: hello.text("instructions"),
		Info: rawOr(cmp.Or(hello.get("serverInfo"), hello.child("_meta").get(metaServer)), gatewayInfo),
	}
	if c, err = p.fetchLists(ctx, c, listKinds...); err != nil {
		return err
	}
	p.lists.Store(c)
	return p.letRootsSettle(ctx)
}

func rawOr(raw, otherwise string) json.RawMessage {
	if !gjson.Parse(raw).IsObject() {
		raw = otherwise
	}
	return json.RawMessage(raw)
}

// letRootsSettle holds back the first call of a server that asked for roots at
// its start. The protocol has no word for "applied", and a call that comes
// right behind the answer is served under the server's default.
func (p *process) letRootsSettle(ctx context.Context) error {
	const rounds, pause = 3, 20 * time.Millisecond
	for range rounds {
		if !p.askedRoots.Load() {
			return nil
		}
		time.Sleep(pause)
		if _, err := p.request(ctx, "ping", nil); err != nil && !errors.As(err, &serverError{}) {
			return err
		}
	}
	return nil
}

func (p *process) listen(notifications string) {
	p.sendWithoutWaiting(message{id: p.newCall(nil).id, method: "subscriptions/listen", params: p.withModernMeta(object{{"notifications", notifications}}).String()})
}

// markRequested reports whether the process has yet to be told something.
func (p *process) markRequested(what string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := !p.requested[what]
	p.requested[what] = true
	return first
}

// subscribe is never taken back: updates are filtered for each agent anyway.
func (p *process) subscribe(ctx context.Context, uri string) (err error) {
	if !p.markRequested("subscribe " + uri) {
		return nil
	}
	if p.modern.Load() {
		err = p.listenToResource(ctx, uri)
	} else {
		_, err = p.request(ctx, "resources/subscribe", object{{"uri", quote(uri)}})
	}
	if err != nil {
		p.mu.Lock()
		delete(p.requested, "subscribe "+uri)
		p.mu.Unlock()
	}
	return err
}

// listenToResource subscribes to a resource of a modern server. It waits for
// the acknowledgement, because the server may refuse, and because a call that
// overtook the subscription would change the resource unnoticed.
func (p *process) listenToResource(ctx context.Context, uri string) error {
	wanted := `{"resourceSubscriptions":[` + quote(uri) + "]}"
	acknowledgement, err := p.request(ctx, "subscriptions/listen", object{{"notifications", wanted}})
	if err != nil {
		return err
	}
	granted := acknowledgement.child("notifications").get("resourceSubscriptions")
	if !slices.Contains(jsonc.Strings(gjson.Parse(granted)), uri) {
		return errors.New("the server did not accept the subscription")
	}
	return nil
}

// turnOnLogs asks for all, since each agent's own level is applied here.
func (p *process) turnOnLogs(ctx context.Context) {
	if !p.modern.Load() && p.catalogue().has("logging") && p.markRequested("logs") {
		_, _ = p.request(ctx, "logging/setLevel", object{{"level", `"debug"`}}) // a call does not fail for its logs
	}
}

func (p *process) catalogue() *catalogue { return p.lists.Load() }

// fetchLists returns a copy of c with the server's current lists of these kinds.
func (p *process) fetchLists(ctx context.Context, c *catalogue, kinds ...string) (*catalogue, error) {
	const mostPages = 1000
	fresh := *c
	fresh.Lists = map[string][]json.RawMessage{}
	maps.Copy(fresh.Lists, c.Lists)
	for method, key := range itemsKeyByMethod {
		kind, _, _ := strings.Cut(method, "/")
		if !slices.Contains(kinds, kind) || !c.has(kind) && kind != "tools" {
			continue
		}
		fresh.Lists[key] = nil
		for page, cursor := 0, ""; page < mostPages; page++ {
			result, err := p.request(ctx, method, object{}.with("cursor", cursor))
			if errors.As(err, &serverError{}) && (!c.has("tools") || kind != "tools") { // many declare resources and have no templates
				break
			} else if err != nil {
				return nil, err
			}
			for _, item := range gjson.Parse(result.get(key)).Array() {
				if key == "tools" && !wellFormed(item) {
					p.g.log.Warn("hid a tool whose schema clients would refuse", "server", p.slot.name, "tool", item.Get("name").Str)
					continue
				}
				fresh.Lists[key] = append(fresh.Lists[key], jsonc.Marshal(json.RawMessage(item.Raw)))
			}
			if cursor = result.get("nextCursor"); result.text("nextCursor") == "" {
				break
			}
		}
	}
	return &fresh, nil
}

// wellFormed matters because a client drops the whole list for one bad tool.
func wellFormed(tool gjson.Result) bool {
	output := tool.Get("outputSchema")
	return tool.Get("name").Str != "" && tool.Get("inputSchema.type").Str == "object" && (!output.Exists() || output.Get("type").Str == "object")
}

// refreshList follows a list that changed while the server ran. That may come of
// one agent's calls, so it never reaches the catalogue on disk.
func (p *process) refreshList(kind string) {
	p.listsMu.Lock()
	defer p.listsMu.Unlock()
	if p.catalogue() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(p.lifetime, startTimeout)
	defer cancel()
	if fresh, err := p.fetchLists(ctx, p.catalogue(), kind); err == nil {
		p.lists.Store(fresh)
		p.eachLink(func(l *link) { l.announceListChanges(kind) })
	}
}

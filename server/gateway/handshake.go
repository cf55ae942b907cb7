package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcplist"
)

const (
	// startTimeout bounds a handshake. It is long because npx may have a package
	// to download first.
	startTimeout = 2 * time.Minute
	// lesserListPatience is how long a start waits for each list but that of the
	// tools. All of them together must fit in the 30 s that clients give a server.
	lesserListPatience = 5 * time.Second
)

// handshake readies a new process for calls: it finds out the server's era, and
// fetches its lists. capabilities is the JSON that says what its client can do.
func (p *process) handshake(capabilities string) error {
	ctx, cancel := context.WithTimeout(p.lifetime, startTimeout)
	defer cancel()
	p.client = mcplist.Client{Ask: p.ask, Info: gatewayInfo, Capabilities: capabilities}
	greeting, err := p.client.Greet(ctx)
	if refusal, isRefusal := errors.AsType[mcplist.Refusal](err); isRefusal {
		return refusedGreeting{Refusal: refusal}
	}
	if err != nil {
		return err
	}
	p.modern.Store(p.client.IsModern)
	if p.modern.Load() {
		p.listenToListChanges()
	} else {
		p.send(ctx, message{method: "notifications/initialized"})
	}
	p.lists.Store(catalogueFromGreeting(parseObject(greeting)))
	if err := p.fetchFirstLists(); err != nil {
		return err
	}
	return p.letRootsSettle(ctx)
}

// fetchFirstLists fills a new process's catalogue. As with a direct client, a list
// that is refused, or one of the lesser lists that never comes, leaves the rest usable.
func (p *process) fetchFirstLists() error {
	err := p.refresh(mcplist.Tools, startTimeout)
	if refusal, isRefusal := errors.AsType[mcplist.Refusal](err); isRefusal {
		p.lists.Store(p.catalogue().with(mcplist.Tools, nil, compact(json.RawMessage(refusal.Raw))))
	} else if err != nil {
		return err
	}
	for _, list := range mcplist.All {
		if list == mcplist.Tools {
			continue
		}
		err := p.refresh(list, lesserListPatience)
		if errors.Is(err, context.DeadlineExceeded) {
			p.g.log.Warn("a list did not come in time", "server", p.slot.name, "method", list.Method)
		} else if err != nil && !mcplist.IsRefusal(err) {
			return err
		}
	}
	return nil
}

// refusedGreeting is a server's own reason for not serving, such as a missing key.
type refusedGreeting struct {
	mcplist.Refusal
}

// listenToListChanges asks a modern server for the notifications that a legacy
// one sends unasked.
func (p *process) listenToListChanges() {
	const wanted = `{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}`
	c := p.newCall(nil)
	params := p.withModernMeta(objectOf("notifications", wanted))
	p.sendWithoutWaiting(message{id: c.id, method: "subscriptions/listen", params: params.String()})
}

// catalogueFromGreeting returns a catalogue that has no lists yet, from the
// result of initialize or of server/discover.
func catalogueFromGreeting(greeting object) *catalogue {
	// A modern server gives its name in _meta.
	info := cmp.Or(greeting.get("serverInfo"), greeting.child("_meta").get(metaServer))
	return &catalogue{
		Capabilities: objectOrDefault(greeting.get("capabilities"), "{}"),
		Info:         objectOrDefault(info, gatewayInfo),
		Instructions: greeting.text("instructions"),
		learned:      time.Now(),
	}
}

// objectOrDefault returns raw if it is a JSON object, and otherwise fallback.
func objectOrDefault(raw, fallback string) json.RawMessage {
	if gjson.Parse(raw).IsObject() {
		return compact(json.RawMessage(raw))
	}
	return json.RawMessage(fallback)
}

package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// startTimeout bounds a handshake. It is long because npx may have a package
	// to download first.
	startTimeout = 2 * time.Minute
	// A server that has been given its roots gets rootsSettleRounds pauses of
	// rootsSettlePause, each followed by a ping, in which to apply them.
	rootsSettleRounds = 3
	rootsSettlePause  = 20 * time.Millisecond
)

// handshake readies a new process for calls: it finds out the server's era, and
// fetches its lists. capabilities is the JSON that says what its client can do.
func (p *process) handshake(ctx context.Context, capabilities string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	// If the server announces a change meanwhile, the refresh waits for the first lists.
	p.listsMu.Lock()
	defer p.listsMu.Unlock()
	p.clientCapabilities = capabilities
	greeting, err := p.negotiateEra(ctx)
	if err != nil {
		return err
	}
	if p.modern.Load() {
		p.listenToListChanges()
	} else {
		p.send(ctx, message{method: "notifications/initialized"})
	}
	c, err := p.fetchLists(ctx, catalogueFromGreeting(greeting), listKinds...)
	if err != nil {
		return err
	}
	p.lists.Store(c)
	return p.letRootsSettle(ctx)
}

// negotiateEra sets p.modern, and returns what the server says about itself. It
// tries the legacy era first, because a server of either era answers initialize
// at once, whereas a legacy one may meet server/discover with silence.
func (p *process) negotiateEra(ctx context.Context) (greeting object, err error) {
	params := objectOf("protocolVersion", quote(legacyVersions[0])).
		with("capabilities", p.clientCapabilities).
		with("clientInfo", gatewayInfo)
	greeting, err = p.request(ctx, "initialize", params)
	if isServerError(err) || greeting.text("protocolVersion") >= modernVersion {
		p.modern.Store(true)
		return p.request(ctx, "server/discover", nil)
	}
	return greeting, err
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
	}
}

// objectOrDefault returns raw if it is a JSON object, and otherwise fallback.
func objectOrDefault(raw, fallback string) json.RawMessage {
	if gjson.Parse(raw).IsObject() {
		return json.RawMessage(raw)
	}
	return json.RawMessage(fallback)
}

// letRootsSettle holds back the first call of a server that asked for roots at
// its start. The protocol gives a server no way to say that it has applied
// them, and a call that comes right behind the answer is served under the
// server's default directory.
func (p *process) letRootsSettle(ctx context.Context) error {
	if !p.askedRoots.Load() {
		return nil
	}
	for range rootsSettleRounds {
		time.Sleep(rootsSettlePause)
		// Any answer will do, also an error from a server that has no ping.
		_, err := p.request(ctx, "ping", nil)
		if err != nil && !isServerError(err) {
			return err
		}
	}
	return nil
}

package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// stream carries what a server says outside any call: on a legacy client's GET,
// or a modern client's subscriptions/listen.
type stream struct {
	events    chan message
	abilities abilities
	// listen is the id of the modern request, and empty for a legacy stream.
	listenID string
	// kinds are the lists, and uris the resources, whose changes it wants.
	kinds, uris []string
}

func (s *stream) notify(m message) {
	m.params = parseObject(m.params).withMeta(func(meta object) object { return meta.with(metaSubscription, s.listenID) }).String()
	trySend(s.events, m)
}

// announceListChanges says that lists have changed. The caller holds Gateway.mu.
func (l *link) announceListChanges(kinds ...string) {
	for s := range l.streams {
		for _, kind := range kinds {
			if slices.Contains(s.kinds, kind) {
				s.notify(message{method: "notifications/" + kind + "/list_changed"})
			}
		}
	}
}

func (x *exchange) serveStream(ctx context.Context, s *stream, first ...message) {
	s.events = make(chan message, 32)
	for _, m := range first {
		s.notify(m)
	}
	x.locked(func() { x.link.streams[s] = true })
	defer x.locked(func() { delete(x.link.streams, s) })
	ticker := time.NewTicker(keepAlive)
	defer ticker.Stop()
	for x.emit(""); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			x.emit("")
		case m := <-s.events:
			x.emit(m.String())
		}
	}
}

// listen ends with no result, which tells the client to listen again.
func (x *exchange) listen(ctx context.Context, p permission) message {
	wanted := x.params.child("notifications")
	s := &stream{listenID: x.request.id}
	var granted object
	for _, kind := range listKinds {
		if key := kind + "ListChanged"; wanted.get(key) == "true" {
			s.kinds, granted = append(s.kinds, kind), granted.with(key, "true")
		}
	}
	for _, uri := range jsonc.Strings(gjson.Parse(wanted.get("resourceSubscriptions"))) {
		if p.allowsWholeServer() && x.subscribe(ctx, uri) == nil {
			s.uris = append(s.uris, uri)
			granted = granted.with("resourceSubscriptions", string(jsonc.Marshal(s.uris)))
		}
	}
	x.serveStream(ctx, s, message{method: "notifications/subscriptions/acknowledged", params: object{{"notifications", granted.String()}}.String()})
	return message{}
}

func (x *exchange) subscribe(ctx context.Context, uri string) error {
	p, release, err := x.g.acquire(ctx, x.link, x.abilities)
	if err != nil {
		return err
	}
	defer release()
	if err := p.subscribe(ctx, uri); err != nil {
		return err
	}
	x.locked(func() { x.link.subscribed[uri] = true })
	return nil
}

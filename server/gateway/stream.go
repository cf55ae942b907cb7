package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
)

// streamEventBuffer is how many messages can wait for a client to read its stream.
const streamEventBuffer = 32

// stream carries what a server says outside any call: on a legacy client's GET,
// or a modern client's subscriptions/listen.
type stream struct {
	events chan message
	// abilities say which questions a legacy stream can carry.
	abilities abilities
	// listenID is the id of the modern request, and empty for a legacy stream.
	listenID string
	// kinds are the lists whose changes the client wants.
	kinds []string
	// uris are the resources whose updates a modern client wants. A legacy client
	// subscribes apart from its stream, so its URIs are in link.subscribed.
	uris []string
}

func (s *stream) isLegacy() bool {
	return s.listenID == ""
}

// notify queues a notification, or drops it if the client is not reading. It
// replaces a modern server's subscription id with the client's own, or for a
// legacy client removes it.
func (s *stream) notify(m message) {
	params := parseObject(m.params).withMeta(func(meta object) object {
		return meta.with(metaSubscription, s.listenID)
	})
	m.params = params.String()
	trySend(s.events, m)
}

// announceListChanges tells the agent's clients that lists have changed. The
// caller holds Gateway.mu.
func (l *link) announceListChanges(kinds ...string) {
	for s := range l.streams {
		for _, kind := range kinds {
			if slices.Contains(s.kinds, kind) {
				s.notify(message{method: "notifications/" + kind + "/list_changed"})
			}
		}
	}
}

// serveStream writes the messages in first, and then all that is queued on s,
// until ctx is done.
func (x *exchange) serveStream(ctx context.Context, s *stream, first ...message) {
	s.events = make(chan message, streamEventBuffer)
	for _, m := range first {
		s.notify(m)
	}
	x.locked(func() { x.link.streams[s] = true })
	defer x.locked(func() { delete(x.link.streams, s) })
	ticker := time.NewTicker(keepAlive)
	defer ticker.Stop()
	x.emitKeepAlive() // This sends the headers, for which the client waits.
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			x.emitKeepAlive()
		case m := <-s.events:
			x.emit(m)
		}
	}
}

// listen serves a modern client's subscriptions/listen. It acknowledges the
// part of the request that it can meet. It ends with no result, which tells the
// client to listen again.
func (x *exchange) listen(ctx context.Context, p permission) message {
	wanted := x.params.child("notifications")
	s := &stream{listenID: x.request.id}
	var accepted object
	for _, kind := range listKinds {
		key := kind + "ListChanged"
		if wanted.get(key) == "true" {
			s.kinds = append(s.kinds, kind)
			accepted = accepted.with(key, "true")
		}
	}
	if p.allowsWholeServer() {
		for _, uri := range resourceSubscriptions(wanted) {
			if err := x.subscribe(ctx, uri); err == nil {
				s.uris = append(s.uris, uri)
			}
		}
	}
	if len(s.uris) > 0 {
		accepted = accepted.with("resourceSubscriptions", string(jsonc.Marshal(s.uris)))
	}
	x.serveStream(ctx, s, message{
		method: "notifications/subscriptions/acknowledged",
		params: objectOf("notifications", accepted.String()).String(),
	})
	return message{}
}

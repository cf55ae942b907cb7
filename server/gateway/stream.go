package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
)

// keepAliveComment is written on a quiet stream. Clients ignore it.
const keepAliveComment = ": ok\n\n"

// stream carries what a server says outside any call: on a legacy client's GET,
// or a modern client's subscriptions/listen.
type stream struct {
	events *mailbox
	// end closes the stream.
	end context.CancelFunc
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
	s.events.put(m)
}

// announceListChanges tells the agent's clients that lists have changed.
func (l *link) announceListChanges(kinds ...string) {
	if slices.Contains(kinds, "resources") {
		l.setPrompted(time.Now())
	}
	for _, s := range l.openStreams() {
		for _, kind := range kinds {
			if slices.Contains(s.kinds, kind) {
				s.notify(message{method: "notifications/" + kind + "/list_changed"})
			}
		}
	}
}

// streamsWatching returns the streams of the agent's clients that subscribed to a resource.
func (l *link) streamsWatching(uri string) (watching []*stream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.streams {
		subscriptions := s.uris
		if s.isLegacy() {
			subscriptions = l.subscribed
		}
		if covers(subscriptions, uri) {
			watching = append(watching, s)
		}
	}
	return watching
}

// notifyLegacyStreams passes on what only a legacy client takes outside a call.
func (l *link) notifyLegacyStreams(m message) {
	for _, s := range l.openStreams() {
		if s.isLegacy() {
			s.notify(m)
		}
	}
}

// serveStream sends the client the messages in first, and then all that is queued
// on s. It may return before the stream ends, and the response is then not to be used.
func (x *exchange) serveStream(request context.Context, s *stream, first ...message) {
	l := x.link
	ctx, end := context.WithCancel(l.agent.lifetime)
	s.end = end
	s.events = newMailbox()
	for _, m := range first {
		s.notify(m)
	}
	l.addStream(s)
	if request.Err() != nil {
		end() // A cancellation came before it could find the stream.
	}
	finish := func() {
		end()
		l.removeStream(s)
		l.failQuestionsIn(s.events, "the agent has stopped listening")
	}
	if connection, head, ok := x.takeConnection(); ok {
		x.streaming = true
		go func() {
			defer finish()
			s.serveConnection(ctx, connection, head)
		}()
		return
	}
	defer finish()
	stopWatching := context.AfterFunc(x.connection, end)
	defer stopWatching()
	s.deliver(ctx, x.writeToStream)
}

// deliver writes what is queued, until ctx is done.
func (s *stream) deliver(ctx context.Context, write func([]byte)) {
	ticker := time.NewTicker(keepAlive)
	defer ticker.Stop()
	write([]byte(keepAliveComment)) // This sends the headers, for which the client waits.
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			write([]byte(keepAliveComment))
		case <-s.events.ready:
			if m, ok := s.events.take(); ok {
				write(m.event())
			}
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

package gateway

import (
	"slices"
	"strings"

	"github.com/coppice/coppice/roles"
)

// routeRequest handles a request from the server. The gateway sees to it that
// ping and roots/list are answered. Anything else is a question for an agent, and
// is refused unless it is certain which agent that is.
func (p *process) routeRequest(m message) {
	switch m.method {
	case "ping":
		p.sendWithoutWaiting(message{id: m.id, result: "{}"})
		return
	case methodRoots:
		p.answerRoots(m)
		return
	}
	p.slot.asksQuestions.Store(true)
	if p.askDuringCall(m) || p.askOnStream(m) {
		return
	}
	p.g.log.Info("refused", "server", p.slot.name, "method", m.method)
	refusal := failure(codeInvalidRequest, "the gateway cannot tie this request to one agent")
	p.sendWithoutWaiting(refusal.answering(m.id))
}

// askDuringCall hands a question to the call that it belongs to, and reports
// whether it could.
func (p *process) askDuringCall(question message) bool {
	c := p.attributableCall()
	return c != nil && p.askAgent(c.link, c.events, question)
}

// askOnStream puts a question on a legacy client's stream, and reports whether
// it could. Only a session's server may ask outside a call, because it has just
// one agent.
func (p *process) askOnStream(question message) bool {
	if p.slot.scope != roles.ScopeSession {
		return false
	}
	for _, l := range p.links() {
		for _, s := range l.openStreams() {
			if s.isLegacy() && s.abilities.canAnswer(question.method, false) && p.askAgent(l, s.events, question) {
				return true
			}
		}
	}
	return false
}

// routeNotification passes a server's notification to the agents that it is for.
func (p *process) routeNotification(m message) {
	params := parseObject(m.params)
	if kind, ok := changedListKind(m.method); ok {
		p.announce(kind)
		return
	}
	switch m.method {
	case "notifications/progress":
		p.routeProgress(params.get("progressToken"), m)
	case "notifications/resources/updated":
		p.routeResourceUpdate(params.text("uri"), m)
	case "notifications/subscriptions/acknowledged":
		// A listen request has no result until it ends, so this stands in for one.
		listenID := params.child("_meta").get(metaSubscription)
		p.deliverAnswer(message{id: listenID, result: m.params})
	case "notifications/cancelled":
		p.withdrawQuestion(m)
	default:
		p.routeUnaddressed(m)
	}
}

// changedListKind returns the kind of list that a notification says has changed.
func changedListKind(method string) (kind string, ok bool) {
	event := strings.TrimPrefix(method, "notifications/")
	kind, ok = strings.CutSuffix(event, "/list_changed")
	return kind, ok && slices.Contains(listKinds, kind)
}

// routeProgress passes progress to the call whose id is the token.
func (p *process) routeProgress(token string, m message) {
	p.mu.Lock()
	c := p.calls[token]
	p.mu.Unlock()
	if c == nil {
		p.routeTaskProgress(token, m)
	} else if c.events != nil {
		c.events.put(m)
	}
}

// routeResourceUpdate tells the agents that subscribed to a resource, and that
// still have the server: a grant may have ended since they subscribed.
func (p *process) routeResourceUpdate(uri string, m message) {
	for _, l := range p.links() {
		watching := l.streamsWatching(uri)
		if len(watching) == 0 || !l.permission().allowsWholeServer() {
			continue
		}
		for _, s := range watching {
			s.notify(m)
		}
	}
}

// routeUnaddressed passes on a notification that does not say whom it is for,
// such as a log line. If it could be for more than one agent, it goes to none.
func (p *process) routeUnaddressed(m message) {
	if c := p.attributableCall(); c != nil {
		c.events.put(m)
		return
	}
	if p.slot.scope != roles.ScopeSession {
		return
	}
	for _, l := range p.links() {
		if passesLogLevel(l.currentLogLevel(), m) {
			l.notifyLegacyStreams(m)
		}
	}
}

// attributableCall returns the call to which a question or a log line is taken
// to belong, since a legacy server does not say. That is the newest call that
// is still awaited, provided that all open calls are one agent's. Otherwise it
// returns nil.
func (p *process) attributableCall() *call {
	p.mu.Lock()
	defer p.mu.Unlock()
	var onlyLink *link
	var newest *call
	for _, c := range p.calls {
		if c.link == nil || c.expired() {
			continue
		}
		if onlyLink != nil && c.link != onlyLink {
			return nil
		}
		onlyLink = c.link
		if c.abandoned() {
			continue // The message may be about it, but nobody is there to take it.
		}
		if newest == nil || c.number > newest.number {
			newest = c
		}
	}
	return newest
}

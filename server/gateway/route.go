package gateway

import (
	"net/url"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/roles"
)

// attributableCall returns the newest live call, if all open calls are one agent's. A
// legacy server does not say which call its request or log line is about.
func (p *process) attributableCall() (newest *call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var only *link
	for _, c := range p.calls {
		if c.link == nil || c.expired() {
			continue
		} else if only != nil && c.link != only {
			return nil
		}
		if only = c.link; c.abandonedAt.IsZero() && (newest == nil || len(c.id) > len(newest.id) || len(c.id) == len(newest.id) && c.id > newest.id) {
			newest = c
		}
	}
	return newest
}

func trySend(events chan message, m message) bool {
	select {
	case events <- m:
		return true
	default:
		return false
	}
}

func (p *process) routeRequest(m message) {
	switch m.method {
	case "ping":
		p.sendWithoutWaiting(message{id: m.id, result: "{}"})
		return
	case "roots/list":
		p.sendWithoutWaiting(message{id: m.id, result: p.slot.rootsResult()})
		p.askedRoots.Store(true)
		return
	}
	if c := p.attributableCall(); c != nil && trySend(c.events, m) {
		return
	}
	asked := false
	p.eachLink(func(l *link) {
		for s := range l.streams {
			if !asked && p.slot.scope == roles.ScopeSession && s.listenID == "" && s.abilities.canAnswer(m.method) {
				asked = trySend(s.events, l.registerQuestion(m, func(answer message) { p.sendWithoutWaiting(answer.answering(m.id)) }))
			}
		}
	})
	if !asked {
		p.g.log.Info("refused", "server", p.slot.name, "method", m.method)
		p.sendWithoutWaiting(failure(codeInvalidRequest, "the gateway cannot tie this request to one agent").answering(m.id))
	}
}

func (s *slot) rootsResult() string {
	if s.root == "" {
		return `{"roots":[]}`
	}
	return `{"roots":[{"uri":` + quote((&url.URL{Scheme: "file", Path: s.root}).String()) + "}]}"
}

// eachLink calls do, under Gateway.mu, for the links that this process serves.
// One that was started only to be catalogued serves none.
func (p *process) eachLink(do func(*link)) {
	p.g.mu.Lock()
	defer p.g.mu.Unlock()
	for l := range p.slot.links {
		if p.slot.process == p {
			do(l)
		}
	}
}

func (p *process) routeNotification(m message) {
	params := parseObject(m.params)
	kind, isListChange := strings.CutSuffix(strings.TrimPrefix(m.method, "notifications/"), "/list_changed")
	switch {
	case m.method == "notifications/progress":
		p.mu.Lock()
		if c := p.calls[params.get("progressToken")]; c != nil {
			trySend(c.events, m)
		}
		p.mu.Unlock()
	case isListChange && slices.Contains(listKinds, kind):
		go p.refreshList(kind)
	case m.method == "notifications/resources/updated":
		uri := params.text("uri")
		p.eachLink(func(l *link) {
			for s := range l.streams {
				if (s.listenID == "" && l.subscribed[uri] || slices.Contains(s.uris, uri)) && l.permission().allowsWholeServer() {
					s.notify(m)
				}
			}
		})
	case m.method == "notifications/subscriptions/acknowledged":
		// A listen request has no result until it ends, so this stands in for one.
		p.deliverAnswer(message{id: params.child("_meta").get(metaSubscription), result: m.params})
	case m.method == "notifications/cancelled": // it names an id that no agent knows
	default:
		if c := p.attributableCall(); c != nil {
			trySend(c.events, m)
		} else if p.slot.scope == roles.ScopeSession {
			p.eachLink(func(l *link) {
				for s := range l.streams {
					if s.listenID == "" && wantsLog(l.logLevel, m) {
						s.notify(m)
					}
				}
			})
		}
	}
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

func wantsLog(least string, m message) bool {
	return m.method != "notifications/message" || slices.Index(logLevels, parseObject(m.params).text("level")) >= slices.Index(logLevels, least)
}

// registerQuestion readies a server's request for a legacy agent, under an id that only
// this link can answer. The caller holds Gateway.mu.
func (l *link) registerQuestion(request message, answered func(message)) message {
	request.id = quote(state.NewID())
	l.questions[request.id] = answered
	return request
}

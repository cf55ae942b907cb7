package gateway

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// mostInputRounds ends a call whose modern server never stops asking for input.
const mostInputRounds = 20

// relayedCall is an agent's call on its way through a server.
type relayedCall struct {
	process *process
	call    *call
	// release is from Gateway.acquire, and must be called once the call has ended.
	release func()
}

// relay sends the agent's request to the server and returns the answer. If the
// request brings the answer for a parked call, it carries on with that call.
func (x *exchange) relay(ctx context.Context) message {
	if resumed, ok := x.resume(); ok {
		return x.follow(ctx, resumed)
	}
	if strings.HasPrefix(x.params.text("requestState"), parkedPrefix) {
		// To send it as a new call would do the work a second time.
		return failure(codeInvalidParams, "that call has ended, and was not repeated")
	}
	p, release, err := x.g.acquire(ctx, x.link, x.abilities)
	if err != nil {
		return failureFrom(err)
	}
	x.renewSubscriptions(ctx, p)
	if x.logLevel() != "" {
		p.turnOnLogs(ctx)
	}
	c := x.send(ctx, p, x.params)
	return x.follow(ctx, relayedCall{process: p, call: c, release: release})
}

// send sends the agent's request with these params, in the server's era, and
// with the gateway's id in place of the agent's id and progress token.
func (x *exchange) send(ctx context.Context, p *process, params object) *call {
	c := p.newCall(x.link)
	params = params.withMeta(func(meta object) object {
		if meta.get("progressToken") != "" {
			meta = meta.with("progressToken", c.id)
		}
		if !p.modern.Load() {
			return meta.without(metaVersion, metaClient, metaCapabilities, metaLogLevel)
		}
		if level := x.logLevel(); level != "" {
			return meta.with(metaLogLevel, quote(level))
		}
		return meta
	})
	p.send(ctx, message{id: c.id, method: x.request.method, params: p.withModernMeta(params).String()})
	return c
}

// follow sees a call through to its answer, and releases the process unless
// the call is parked. If a modern server needs input from a legacy agent, it
// asks the agent and sends the call again.
func (x *exchange) follow(ctx context.Context, r relayedCall) message {
	for range mostInputRounds {
		m, isParked := x.await(ctx, r)
		if isParked {
			return m
		}
		if !x.mustGatherInput(r.process, m) {
			r.release()
			return x.translateResult(r.process, m)
		}
		params, err := x.gatherInput(ctx, r.process, parseObject(m.result))
		if err != nil {
			r.release()
			return failureFrom(err)
		}
		r.call = x.send(ctx, r.process, params)
	}
	r.process.abandon(r.call)
	r.release()
	return failure(codeInternal, "the server kept asking for input")
}

// await relays a call's events to the agent until the call is answered,
// cancelled or parked, or its process ends. It returns the message with which
// the server, or failing that the gateway, answers.
func (x *exchange) await(ctx context.Context, r relayedCall) (m message, isParked bool) {
	p := r.process
	c := r.call
	ticker := time.NewTicker(keepAlive)
	defer ticker.Stop()
	var questionIDs []string
	defer func() { x.failUnanswered(questionIDs...) }()
	for {
		select {
		case answer := <-c.answer:
			x.forwardQueued(c)
			x.g.resetBackOff(p.slot)
			return answer, false
		case event := <-c.events:
			switch {
			case !event.isRequest():
				x.forward(event)
			case !x.abilities.canAnswer(event.method):
				refusal := failure(codeNoMethod, "the agent's client does not answer "+event.method)
				p.sendWithoutWaiting(refusal.answering(event.id))
			case x.modern:
				return x.park(r, event), true
			default:
				id := x.askAgent(event, p.replyTo(event))
				questionIDs = append(questionIDs, id)
			}
		case <-ticker.C:
			x.emitKeepAlive()
		case <-ctx.Done():
			p.abandon(c)
			return failure(codeInternal, "the call was cancelled"), false
		case <-p.lifetime.Done():
			if len(c.answer) > 0 {
				continue // The server answered before it ended.
			}
			return failureFrom(fmt.Errorf("%s: %w", p.slot.name, errExited)), false
		}
	}
}

// forwardQueued passes on the notifications that are still queued when a call's
// answer arrives, since the server sent them first. It drops questions, for
// which it is too late.
func (x *exchange) forwardQueued(c *call) {
	for len(c.events) > 0 {
		event := <-c.events
		if !event.isRequest() {
			x.forward(event)
		}
	}
}

// forward passes one of a call's notifications to the agent, if it wants it.
func (x *exchange) forward(event message) {
	switch event.method {
	case "notifications/progress":
		agentsToken := x.params.child("_meta").get("progressToken")
		if agentsToken == "" {
			return
		}
		event.params = parseObject(event.params).with("progressToken", agentsToken).String()
	case methodLog:
		level := x.logLevel()
		if x.modern && level == "" {
			return // In the modern era, a request with no level gets no logs.
		}
		if !passesLogLevel(level, event) {
			return
		}
	}
	x.emit(event)
}

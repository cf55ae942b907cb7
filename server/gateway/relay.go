package gateway

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// relayedCall is a call on its way through a server.
type relayedCall struct {
	process *process
	call    *call
	release func()
}

func (x *exchange) relay(ctx context.Context) message {
	if f, ok := x.resume(); ok {
		return x.follow(ctx, f)
	} else if strings.HasPrefix(x.params.text("requestState"), parkedPrefix) {
		return failure(codeInvalidParams, "that call has ended, and was not repeated")
	}
	p, release, err := x.g.acquire(ctx, x.link, x.abilities)
	if err != nil {
		return failureFrom(err)
	}
	var subscribed []string
	x.locked(func() { subscribed = slices.Collect(maps.Keys(x.link.subscribed)) })
	for _, uri := range subscribed { // the process may be a new one
		_ = p.subscribe(ctx, uri)
	}
	if x.logLevel() != "" {
		p.turnOnLogs(ctx)
	}
	return x.follow(ctx, relayedCall{p, x.send(ctx, p, x.params), release})
}

func (x *exchange) logLevel() (level string) {
	if x.modern {
		return x.params.child("_meta").text(metaLogLevel)
	}
	x.locked(func() { level = x.link.logLevel })
	return level
}

func (x *exchange) send(ctx context.Context, p *process, params object) *call {
	c := p.newCall(x.link)
	params = params.withMeta(func(meta object) object {
		if meta.get("progressToken") != "" {
			meta = meta.with("progressToken", c.id)
		}
		if !p.modern.Load() {
			return meta.without(metaVersion, metaClient, metaCapabilities, metaLogLevel)
		} else if level := x.logLevel(); level != "" {
			return meta.with(metaLogLevel, quote(level))
		}
		return meta
	})
	p.send(ctx, message{id: c.id, method: x.request.method, params: p.withModernMeta(params).String()})
	return c
}

// follow relays a call's events until it is answered, cancelled or parked.
func (x *exchange) follow(ctx context.Context, f relayedCall) message {
	const mostRounds = 20
	for range mostRounds {
		m, isParked := x.await(ctx, f)
		if isParked {
			return m
		}
		if m.failure == "" && f.process.modern.Load() && !x.modern && parseObject(m.result).text("resultType") == "input_required" {
			params, err := x.gatherInput(ctx, f.process, parseObject(m.result))
			if err == nil {
				f.call = x.send(ctx, f.process, params)
				continue
			}
			m = failureFrom(err)
		}
		f.release()
		return x.translateResult(f.process, m)
	}
	f.process.abandon(f.call)
	f.release()
	return failure(codeInternal, "the server kept asking for input")
}

func (x *exchange) await(ctx context.Context, f relayedCall) (m message, isParked bool) {
	p, c := f.process, f.call
	quiet := time.NewTicker(keepAlive)
	defer quiet.Stop()
	var questions []string
	defer func() { x.failUnanswered(questions) }()
	for {
		select {
		case m = <-c.answer:
			for len(c.events) > 0 { // they came first
				if event := <-c.events; event.id == "" {
					x.forward(event)
				}
			}
			x.g.resetBackOff(p.slot)
			return m, false
		case event := <-c.events:
			switch {
			case event.id == "":
				x.forward(event)
			case !x.abilities.canAnswer(event.method):
				p.sendWithoutWaiting(failure(codeNoMethod, "the agent's client does not answer "+event.method).answering(event.id))
			case x.modern:
				return x.park(f, event), true
			default:
				questions = append(questions, x.askAgent(event, func(answer message) { p.sendWithoutWaiting(answer.answering(event.id)) }))
			}
		case <-quiet.C:
			x.emit("")
		case <-ctx.Done():
			p.abandon(c)
			return failure(codeInternal, "the call was cancelled"), false
		case <-p.lifetime.Done():
			if len(c.answer) == 0 {
				return failureFrom(fmt.Errorf("%s: %w", p.slot.name, errExited)), false
			}
		}
	}
}

// askAgent asks a legacy agent a server's question, and returns the id that it has.
func (x *exchange) askAgent(question message, answered func(message)) string {
	x.locked(func() { question = x.link.registerQuestion(question, answered) })
	x.emit(question.String())
	return question.id
}

// failUnanswered refuses those that the agent left unanswered.
func (x *exchange) failUnanswered(ids []string) {
	x.locked(func() {
		for _, id := range ids {
			if answered := x.link.questions[id]; answered != nil {
				delete(x.link.questions, id)
				answered(failure(codeInternal, "the call has ended"))
			}
		}
	})
}

func (x *exchange) forward(event message) {
	switch level := x.logLevel(); {
	case event.method == "notifications/progress":
		token := x.params.child("_meta").get("progressToken")
		if event.params = parseObject(event.params).with("progressToken", token).String(); token == "" {
			return
		}
	case !wantsLog(level, event), event.method == "notifications/message" && x.modern && level == "":
		return
	}
	x.emit(event.String())
}

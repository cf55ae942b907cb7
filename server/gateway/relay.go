package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// mostInputRounds ends a call whose modern server never stops asking for input.
const mostInputRounds = 20

var errHungUp = errors.New("the agent's connection has dropped")

// relayedCall is an agent's call on its way through a server. It holds the
// process's slot, which must be released once the call has ended.
type relayedCall struct {
	process *process
	call    *call
}

func (r relayedCall) release() {
	r.process.slot.release()
}

// giveUp cancels the call at the server, and fails the questions that it has queued.
func (r relayedCall) giveUp(cause error) {
	r.process.abandon(r.call, cause)
	r.call.link.failQuestionsIn(r.call.events, "the call has ended")
}

// relay sends the agent's request to the server and returns the answer. If the
// request brings the answer for a parked call, it carries on with that call.
func (x *exchange) relay(ctx context.Context) message {
	x.deliverRoots()
	if resumed, ok := x.resume(); ok {
		return x.follow(ctx, resumed)
	}
	if strings.HasPrefix(x.params.text("requestState"), parkedPrefix) {
		// To send it as a new call would do the work a second time.
		return failure(codeInvalidParams, "that call has ended, and was not repeated")
	}
	x.replaceIfHeldUp()
	p, err := x.acquire(ctx)
	if needed, ok := errors.AsType[rootsNeeded](err); ok {
		return needed.result()
	}
	if err != nil {
		return failureFrom(err)
	}
	if !p.modern.Load() && !x.carriesTasks() {
		if x.isAboutTasks() {
			p.slot.release()
			return failure(codeNoMethod, "through the gateway, this server has no tasks")
		}
		x.params = x.params.without("task")
	}
	if x.logLevel() != "" {
		p.turnOnLogs(ctx)
	}
	c := x.send(ctx, p, x.params)
	return x.follow(ctx, relayedCall{process: p, call: c})
}

// send sends the agent's request with these params, in the server's era, and
// with the gateway's id in place of the agent's id and progress token.
func (x *exchange) send(ctx context.Context, p *process, params object) *call {
	c := p.newCall(x.link)
	if token := x.meta.get("progressToken"); token != "" && x.carriesTasks() && params.get("task") != "" {
		p.rememberTaskToken(c, token)
	}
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
		params, err := x.gatherInput(ctx, parseObject(m.result))
		if err != nil {
			r.release()
			return failureFrom(err)
		}
		r.call = x.send(ctx, r.process, params)
	}
	r.giveUp(nil)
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
	hungUp := x.connection.Done()
	var asked []string
	for {
		select {
		case answer := <-c.answer:
			x.forwardQueued(c)
			p.slot.resetBackOff()
			return answer, false
		case <-c.events.ready:
			event, ok := c.events.take()
			switch {
			case !ok:
			case !event.isRequest():
				x.forward(event)
			case x.modern && x.abilities.canAnswer(event.method, true):
				return x.park(r, event), true
			default:
				x.putQuestion(event)
				asked = append(asked, event.id)
			}
		case <-ticker.C:
			x.emitKeepAlive()
		case <-hungUp:
			hungUp = nil // A legacy call goes on, but its questions may never have arrived.
			x.link.failQuestions(errHungUp.Error(), asked...)
		case <-ctx.Done():
			r.giveUp(context.Cause(ctx))
			x.link.failQuestions("the call has ended", asked...)
			return cancelledAnswer(), false
		case <-p.lifetime.Done():
			if len(c.answer) > 0 {
				continue // The server answered before it ended.
			}
			x.forwardQueued(c)
			x.link.failQuestions("the call has ended", asked...)
			return failureFrom(fmt.Errorf("%s: %w", p.slot.name, errExited)), false
		}
	}
}

// putQuestion sends a question on the response to a legacy agent's call. The
// answer comes in another POST, perhaps after the call has ended. If the client
// cannot take the question, the server is told so.
func (x *exchange) putQuestion(question message) {
	switch {
	case x.modern || !x.abilities.canAnswer(question.method, false):
		x.link.answerQuestion(question.id, failure(codeNoMethod, "the agent's client does not answer "+question.method))
	case x.connection.Err() != nil:
		x.link.failQuestions(errHungUp.Error(), question.id)
	default:
		x.emit(question)
	}
}

// forwardQueued passes on what is still queued when a call ends, since the
// server sent that first.
func (x *exchange) forwardQueued(c *call) {
	for _, event := range c.events.close() {
		if event.isRequest() {
			x.putQuestion(event)
		} else {
			x.forward(event)
		}
	}
}

// forward passes one of a call's notifications to the agent, if it wants it.
func (x *exchange) forward(event message) {
	switch event.method {
	case "notifications/progress":
		agentsToken := x.meta.get("progressToken")
		if agentsToken == "" {
			return
		}
		event.params = parseObject(event.params).with("progressToken", agentsToken).String()
	case "notifications/cancelled":
		if x.modern {
			return // It never knew the question by an id. Its answer will be dropped.
		}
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

package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

const (
	// callEventBuffer is how many events of a call can wait for its agent.
	callEventBuffer = 128
	// abandonedCallMemory is how long a cancelled call is remembered. The server
	// may go on working at it, and what it then says must not be taken to be
	// about another agent's call.
	abandonedCallMemory = time.Minute
)

// call is a request that the server has not answered.
type call struct {
	// number counts the process's calls, so a newer call has a higher one.
	number int64
	// id is number as JSON. It serves as the progress token too.
	id string
	// link is nil for the gateway's own requests.
	link *link
	// answer has room for the one answer, so delivering it never blocks.
	answer chan message
	// events are the server's notifications and requests that belong to this
	// call. When an agent stops reading they are dropped, and nobody waits. It is
	// nil for the gateway's own requests.
	events chan message
	// abandonedAt is when the caller gave up, or zero. process.mu guards it.
	abandonedAt time.Time
}

// newCall registers a request under an id of the gateway's, since the ids of
// agents that share a process collide. It sends nothing.
func (p *process) newCall(l *link) *call {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	c := &call{
		number: p.lastID,
		id:     strconv.FormatInt(p.lastID, 10),
		link:   l,
		answer: make(chan message, 1),
	}
	if l != nil {
		c.events = make(chan message, callEventBuffer)
	}
	p.calls[c.id] = c
	return c
}

// deliverAnswer hands an answer to the call that waits for it, if one does.
func (p *process) deliverAnswer(m message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.calls[m.id]; c != nil {
		delete(p.calls, m.id)
		c.answer <- m
	}
}

// abandon tells the server that a call is cancelled, unless it has answered.
// It also deletes expired calls, which a server need never answer.
func (p *process) abandon(c *call) {
	p.mu.Lock()
	unanswered := p.calls[c.id] != nil
	c.abandonedAt = time.Now()
	for id, other := range p.calls {
		if other.expired() {
			delete(p.calls, id)
		}
	}
	p.mu.Unlock()
	if unanswered {
		p.sendWithoutWaiting(message{method: "notifications/cancelled", params: `{"requestId":` + c.id + "}"})
	}
}

// abandoned reports whether nobody waits for the call. The caller holds process.mu.
func (c *call) abandoned() bool {
	return !c.abandonedAt.IsZero()
}

// expired reports whether the call was abandoned so long ago that it no longer
// counts. The caller holds process.mu.
func (c *call) expired() bool {
	return c.abandoned() && time.Since(c.abandonedAt) > abandonedCallMemory
}

// withModernMeta adds what a modern server wants with each request. The params
// for a legacy server are returned as they are.
func (p *process) withModernMeta(params object) object {
	if !p.modern.Load() {
		return params
	}
	return params.withMeta(func(meta object) object {
		// A modern agent has sent its own capabilities.
		capabilities := cmp.Or(meta.get(metaCapabilities), p.clientCapabilities)
		return meta.
			with(metaVersion, quote(modernVersion)).
			with(metaClient, gatewayInfo).
			with(metaCapabilities, capabilities)
	})
}

// serverError is a JSON-RPC error that a request was answered with. It keeps
// the raw JSON, so that the agent can be given the same error.
type serverError struct {
	raw string
}

// Error quotes the start of the JSON, which may be very long.
func (e serverError) Error() string {
	return fmt.Sprintf("it answered %.200s", e.raw)
}

// isServerError tells an answer that is an error from a failure to get one.
func isServerError(err error) bool {
	return errors.As(err, &serverError{})
}

// request makes a request of the gateway's own, and waits for its result.
func (p *process) request(ctx context.Context, method string, params object) (object, error) {
	c := p.newCall(nil)
	p.send(ctx, message{id: c.id, method: method, params: p.withModernMeta(params).String()})
	select {
	case m := <-c.answer:
		if m.failure != "" {
			return nil, serverError{raw: m.failure}
		}
		return parseObject(m.result), nil
	case <-p.lifetime.Done():
		return nil, errors.New("its process ended")
	case <-ctx.Done():
		p.abandon(c)
		return nil, ctx.Err()
	}
}

// markRequested records that the process is being asked for something, and
// reports whether this is the first time.
func (p *process) markRequested(what string) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.requested[what] {
		return false
	}
	p.requested[what] = true
	return true
}

// unmarkRequested lets a request that failed be made again.
func (p *process) unmarkRequested(what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.requested, what)
}

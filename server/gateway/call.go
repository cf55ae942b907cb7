package gateway

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/coppice/coppice/internal/mcplist"
)

// abandonedCallMemory is how long a cancelled call is remembered. The server
// may go on working at it, and what it then says must not be taken to be
// about another agent's call.
const abandonedCallMemory = time.Minute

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
	// call. It is nil for the gateway's own requests.
	events *mailbox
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
		c.events = newMailbox()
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

// cancelledByClient is the cause of a request's end, if its client sent a cancellation.
type cancelledByClient struct {
	// params are the cancellation's, which may give a reason.
	params object
}

func (cancelledByClient) Error() string { return "the client cancelled the call" }

// abandon tells the server that a call is cancelled, unless it has answered. cause
// may be nil. It also deletes expired calls, which a server need never answer.
func (p *process) abandon(c *call, cause error) {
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
		byClient, _ := errors.AsType[cancelledByClient](cause)
		params := byClient.params.with("requestId", c.id)
		p.sendWithoutWaiting(message{method: "notifications/cancelled", params: params.String()})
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
		// A modern agent has sent its own name and capabilities.
		capabilities := cmp.Or(meta.get(metaCapabilities), p.client.Capabilities)
		return meta.
			with(metaVersion, quote(modernVersion)).
			with(metaClient, cmp.Or(meta.get(metaClient), gatewayInfo)).
			with(metaCapabilities, capabilities)
	})
}

// request makes a request of the gateway's own, and waits for its result.
func (p *process) request(ctx context.Context, method string, params object) (object, error) {
	result, err := p.ask(ctx, method, p.withModernMeta(params).String())
	return parseObject(result), err
}

// ask is request for params that are complete. A server's error is an [mcplist.Refusal].
func (p *process) ask(ctx context.Context, method, params string) (string, error) {
	c := p.newCall(nil)
	p.send(ctx, message{id: c.id, method: method, params: params})
	var answer message
	select {
	case answer = <-c.answer:
	case <-ctx.Done():
	case <-p.lifetime.Done():
	}
	if len(c.answer) > 0 {
		answer = <-c.answer // The server answered before it ended.
	}
	switch {
	case answer.failure != "":
		return "", mcplist.Refusal{Raw: answer.failure}
	case answer.result != "":
		return answer.result, nil
	case !p.canAnswer():
		return "", errors.New("its process ended")
	default:
		p.abandon(c, nil)
		return "", ctx.Err()
	}
}

// setup is something that a process is asked for only once.
type setup struct {
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// once runs do, unless it has succeeded for this process under the same name.
// All who need it wait for the one attempt, which none of them can cancel.
func (p *process) once(ctx context.Context, what string, do func(context.Context) error) error {
	p.mu.Lock()
	attempt := p.requested[what]
	if attempt == nil {
		attempt = &setup{done: make(chan struct{})}
		p.requested[what] = attempt
		go p.runSetup(what, attempt, do)
	}
	p.mu.Unlock()
	select {
	case <-attempt.done:
		return attempt.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runSetup forgets an attempt that fails, so that it can be made again.
func (p *process) runSetup(what string, attempt *setup, do func(context.Context) error) {
	defer close(attempt.done)
	ctx, cancel := context.WithTimeout(p.lifetime, startTimeout)
	defer cancel()
	attempt.err = do(ctx)
	if attempt.err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.requested, what)
	}
}

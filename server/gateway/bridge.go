package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coppice/coppice/internal/pause"
)

// reconnectDelay is how long the bridge waits before it opens a stream again.
const reconnectDelay = 250 * time.Millisecond

// stdioBridge carries a stdio client's messages to one server of the gateway,
// for clients that cannot reach it over HTTP themselves.
type stdioBridge struct {
	url       string
	token     string
	transport http.Transport

	// mu guards the fields below, and keeps the lines written to out whole. No other
	// lock is taken under it.
	mu  sync.Mutex
	out io.Writer
	// session is the id that the gateway gave a legacy client at initialize.
	session string
	// requests are the client's open ones, by their ids.
	requests map[string]*bridgedRequest
}

// bridgedRequest is a request that the client may cancel. That takes two steps,
// because the gateway must hear the reason before the connection drops.
type bridgedRequest struct {
	// isCancelled is set first. Nothing more is then printed for the request.
	isCancelled atomic.Bool
	hangUp      context.CancelFunc
}

// isWanted reports whether the client still waits for the request, which is nil for
// one that it cannot cancel.
func (r *bridgedRequest) isWanted(ctx context.Context) bool {
	return ctx.Err() == nil && (r == nil || !r.isCancelled.Load())
}

// bridge relays between a client's stdio and url, until in ends or ctx is done.
func bridge(ctx context.Context, url, token string, in io.Reader, out io.Writer) error {
	b := &stdioBridge{url: url, token: token, out: out, requests: map[string]*bridgedRequest{}}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A read of stdin cannot be interrupted, so it has a goroutine of its own.
	done := make(chan error, 1)
	go func() { done <- b.relayInput(ctx, in) }()
	select {
	case <-ctx.Done():
		return nil
	case err := <-done:
		return err
	}
}

// relayInput sends on each message that the client writes. When the input
// ends, it waits for the answers to the calls that are still open.
func (b *stdioBridge) relayInput(ctx context.Context, in io.Reader) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	lines := newLineReader(in, largestMessage)
	for {
		line, tooLong, err := lines.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		line = bytes.Clone(line)
		m, ok := parseMessage(line)
		switch {
		case !ok:
		case tooLong && m.isRequest():
			b.print(tooLarge("request").answering(m.id).line())
		case tooLong:
			b.post(ctx, tooLarge("result").answering(m.id).line())
		case m.method == "subscriptions/listen":
			listening, request := b.open(ctx, m.id)
			go func() {
				defer b.close(m.id, request)
				b.keepOpen(listening, request, http.MethodPost, line)
			}()
		case m.method == "initialize":
			// All that follows needs the session id, so this call is waited for.
			b.call(ctx, nil, m.id, line)
			go b.keepOpen(ctx, nil, http.MethodGet, nil)
		case m.isRequest():
			calling, request := b.open(ctx, m.id)
			calls.Go(func() {
				defer b.close(m.id, request)
				b.call(calling, request, m.id, line)
			})
		case m.method == "notifications/cancelled":
			b.cancel(ctx, parseObject(m.params).get("requestId"), line)
		default:
			b.post(ctx, line)
		}
	}
}

// post sends a notification or an answer, so nobody waits for a reply.
func (b *stdioBridge) post(ctx context.Context, line []byte) {
	_, _ = b.roundTrip(ctx, nil, http.MethodPost, line)
}

// open lets a cancellation find a request until close. It returns the context
// of the request's connection.
func (b *stdioBridge) open(ctx context.Context, id string) (context.Context, *bridgedRequest) {
	ctx, hangUp := context.WithCancel(ctx)
	request := &bridgedRequest{hangUp: hangUp}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests[id] = request
	return ctx, request
}

func (b *stdioBridge) close(id string, request *bridgedRequest) {
	request.hangUp()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.requests[id] == request { // The client may have used the id again by now.
		delete(b.requests, id)
	}
}

// cancel passes a cancellation on, and then drops the connection of its request.
func (b *stdioBridge) cancel(ctx context.Context, id string, cancellation []byte) {
	b.mu.Lock()
	request := b.requests[id]
	b.mu.Unlock()
	if request != nil {
		request.isCancelled.Store(true)
		defer request.hangUp()
	}
	b.post(ctx, cancellation)
}

// call relays a request, and makes sure that the client gets some answer to it
// unless it has cancelled.
func (b *stdioBridge) call(ctx context.Context, request *bridgedRequest, id string, line []byte) {
	answered, err := b.roundTrip(ctx, request, http.MethodPost, line)
	if !answered && request.isWanted(ctx) {
		answer := failure(codeInternal, fmt.Sprint("the gateway did not answer: ", err))
		b.print(answer.answering(id).line())
	}
}

// keepOpen opens a stream again whenever it ends without an answer, so that
// the client still gets notifications after a restart of the gateway.
func (b *stdioBridge) keepOpen(ctx context.Context, request *bridgedRequest, method string, body []byte) {
	for request.isWanted(ctx) {
		answered, _ := b.roundTrip(ctx, request, method, body)
		if answered {
			return
		}
		_ = pause.For(ctx, reconnectDelay) // The loop sees for itself that ctx has ended.
	}
}

// print writes one message to the client.
func (b *stdioBridge) print(line []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = b.out.Write(line)
}

// roundTrip makes one HTTP request and prints each message of the response. It
// reports whether one of them was an answer. The error is never nil: it says
// how the response ended, to explain a missing answer.
func (b *stdioBridge) roundTrip(ctx context.Context, request *bridgedRequest, method string, body []byte) (answered bool, err error) {
	response, err := b.send(ctx, method, body)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	// The gateway writes each message on one line, as a body or as an event.
	// It has kept to the limit already, and what it adds must not break it here.
	lines := newLineReader(response.Body, math.MaxInt)
	for {
		line, _, err := lines.next()
		if errors.Is(err, io.EOF) {
			return answered, fmt.Errorf("status %s", response.Status)
		}
		if err != nil {
			return answered, err
		}
		m, ok := parseMessage(bytes.TrimPrefix(line, []byte("data: ")))
		if ok && request.isWanted(ctx) {
			b.print(m.line())
			answered = answered || m.method == ""
		}
	}
}

// send makes an HTTP request in the client's session, and remembers a new
// session id if the response has one.
func (b *stdioBridge) send(ctx context.Context, method string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, b.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+b.token)
	request.Header.Set("Content-Type", "application/json")
	b.mu.Lock()
	request.Header.Set(sessionHeader, b.session)
	b.mu.Unlock()
	response, err := b.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if session := response.Header.Get(sessionHeader); session != "" {
		b.mu.Lock()
		b.session = session
		b.mu.Unlock()
	}
	return response, nil
}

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
	// cancels end the client's open requests, by their ids.
	cancels map[string]*context.CancelFunc
}

// bridge relays between a client's stdio and url, until in ends or ctx is done.
func bridge(ctx context.Context, url, token string, in io.Reader, out io.Writer) error {
	b := &stdioBridge{url: url, token: token, out: out, cancels: map[string]*context.CancelFunc{}}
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
			_, _ = b.roundTrip(ctx, http.MethodPost, tooLarge("result").answering(m.id).line())
		case m.method == "subscriptions/listen":
			listening, done := b.open(ctx, m.id)
			go func() {
				defer done()
				b.keepOpen(listening, http.MethodPost, line)
			}()
		case m.method == "initialize":
			// All that follows needs the session id, so this call is waited for.
			b.call(ctx, m.id, line)
			go b.keepOpen(ctx, http.MethodGet, nil)
		case m.isRequest():
			calling, done := b.open(ctx, m.id)
			calls.Go(func() {
				defer done()
				b.call(calling, m.id, line)
			})
		default:
			if m.method == "notifications/cancelled" {
				b.cancel(parseObject(m.params).get("requestId"))
			}
			// This is a notification or an answer, so nobody waits for a reply.
			_, _ = b.roundTrip(ctx, http.MethodPost, line)
		}
	}
}

// open returns the context of a request, which ends when the client cancels it,
// and the function to call once the request is over.
func (b *stdioBridge) open(ctx context.Context, id string) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cancels[id] = &cancel
	return ctx, func() {
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.cancels[id] == &cancel { // The client may have used the id again by now.
			delete(b.cancels, id)
		}
	}
}

// cancel ends a request. Nothing more is sent for it, either way.
func (b *stdioBridge) cancel(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cancel := b.cancels[id]; cancel != nil {
		(*cancel)()
	}
}

// call relays a request, and makes sure that the client gets some answer to it
// unless it has cancelled.
func (b *stdioBridge) call(ctx context.Context, id string, line []byte) {
	answered, err := b.roundTrip(ctx, http.MethodPost, line)
	if !answered && ctx.Err() == nil {
		answer := failure(codeInternal, fmt.Sprint("the gateway did not answer: ", err))
		b.print(answer.answering(id).line())
	}
}

// keepOpen opens a stream again whenever it ends without an answer, so that
// the client still gets notifications after a restart of the gateway.
func (b *stdioBridge) keepOpen(ctx context.Context, method string, body []byte) {
	for ctx.Err() == nil {
		answered, _ := b.roundTrip(ctx, method, body)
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
func (b *stdioBridge) roundTrip(ctx context.Context, method string, body []byte) (answered bool, err error) {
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
		if ok && ctx.Err() == nil {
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

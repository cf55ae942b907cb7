package gateway

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// reconnectDelay is how long the bridge waits before it opens a stream again.
const reconnectDelay = time.Second

// stdioBridge carries a stdio client's messages to one server of the gateway,
// for clients that cannot reach it over HTTP themselves.
type stdioBridge struct {
	url       string
	token     string
	transport http.Transport

	// mu guards session, and keeps the lines written to out whole. No other
	// lock is taken under it.
	mu  sync.Mutex
	out io.Writer
	// session is the id that the gateway gave a legacy client at initialize.
	session string
}

// bridge relays between a client's stdio and url, until in ends or ctx is done.
func bridge(ctx context.Context, url, token string, in io.Reader, out io.Writer) error {
	b := &stdioBridge{url: url, token: token, out: out}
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
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, largestMessage)
	for lines.Scan() {
		line := bytes.Clone(lines.Bytes())
		m, ok := parseMessage(line)
		if !ok {
			continue
		}
		switch {
		case m.method == "subscriptions/listen":
			go b.keepOpen(ctx, http.MethodPost, line)
		case m.method == "initialize":
			// All that follows needs the session id, so this call is waited for.
			b.call(ctx, m, line)
			go b.keepOpen(ctx, http.MethodGet, nil)
		case m.isRequest():
			calls.Go(func() { b.call(ctx, m, line) })
		default:
			// This is a notification or an answer, so nobody waits for a reply.
			_, _ = b.roundTrip(ctx, http.MethodPost, line)
		}
	}
	return lines.Err()
}

// call relays a request, and makes sure that the client gets some answer to it.
func (b *stdioBridge) call(ctx context.Context, m message, line []byte) {
	answered, err := b.roundTrip(ctx, http.MethodPost, line)
	if !answered {
		answer := failure(codeInternal, fmt.Sprint("the gateway did not answer: ", err))
		b.print(answer.answering(m.id).String())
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
		time.Sleep(reconnectDelay)
	}
}

// print writes one message to the client.
func (b *stdioBridge) print(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = io.WriteString(b.out, line+"\n")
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
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, largestMessage)
	for lines.Scan() {
		line := strings.TrimPrefix(lines.Text(), "data: ")
		m, ok := parseMessage([]byte(line))
		if !ok {
			continue
		}
		b.print(line)
		if m.method == "" {
			answered = true
		}
	}
	if err := lines.Err(); err != nil {
		return answered, err
	}
	return answered, fmt.Errorf("status %s", response.Status)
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

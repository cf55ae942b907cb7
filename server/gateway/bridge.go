package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// stdioBridge carries a stdio client's messages to one server of the gateway.
type stdioBridge struct {
	url, token string
	transport  http.Transport

	mu      sync.Mutex
	out     io.Writer
	session string
}

func bridge(ctx context.Context, url, token string, in io.Reader, out io.Writer) error {
	b := &stdioBridge{url: url, token: token, out: out}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- b.pump(ctx, in) }()
	select {
	case <-ctx.Done():
		return nil
	case err := <-done:
		return err
	}
}

func (b *stdioBridge) pump(ctx context.Context, in io.Reader) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, largestMessage)
	for lines.Scan() {
		line := bytes.Clone(lines.Bytes())
		switch m, ok := parseMessage(line); {
		case !ok:
		case m.method == "subscriptions/listen":
			go b.keepOpen(ctx, http.MethodPost, line)
		case m.method == "initialize":
			b.call(ctx, m, line)
			go b.keepOpen(ctx, http.MethodGet, nil)
		case m.method != "" && m.id != "":
			calls.Go(func() { b.call(ctx, m, line) })
		default:
			_, _ = b.exchange(ctx, http.MethodPost, line) // nobody waits for a reply
		}
	}
	return lines.Err()
}

func (b *stdioBridge) call(ctx context.Context, m message, line []byte) {
	if answered, err := b.exchange(ctx, http.MethodPost, line); !answered {
		b.print(failure(codeInternal, fmt.Sprint("the gateway did not answer: ", err)).answering(m.id).String())
	}
}

// keepOpen outlasts a restart of the gateway.
func (b *stdioBridge) keepOpen(ctx context.Context, method string, body []byte) {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		if answered, _ := b.exchange(ctx, method, body); answered {
			return
		}
	}
}

func (b *stdioBridge) print(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = io.WriteString(b.out, line+"\n")
}

func (b *stdioBridge) exchange(ctx context.Context, method string, body []byte) (answered bool, err error) {
	request, err := http.NewRequestWithContext(ctx, method, b.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	b.mu.Lock()
	request.Header = http.Header{"Authorization": {"Bearer " + b.token}, "Content-Type": {"application/json"}, sessionHeader: {b.session}}
	b.mu.Unlock()
	response, err := b.transport.RoundTrip(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	b.mu.Lock()
	b.session = cmp.Or(response.Header.Get(sessionHeader), b.session)
	b.mu.Unlock()
	// The gateway writes each message on one line, as a body or as an event.
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, largestMessage)
	for lines.Scan() {
		line := strings.TrimPrefix(lines.Text(), "data: ")
		if m, ok := parseMessage([]byte(line)); ok {
			b.print(line)
			answered = answered || m.method == ""
		}
	}
	return answered, cmp.Or(lines.Err(), fmt.Errorf("status %s", response.Status))
}

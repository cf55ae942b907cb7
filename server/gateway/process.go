package gateway

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/proc"
)

var errExited = errors.New("its process ended; the call was not repeated")

// process is a running server and our end of its stdio.
type process struct {
	g    *Gateway
	slot *slot
	pid  int
	// life ends when no more answers can come, and exited once the whole
	// process group has gone.
	lifetime context.Context
	cancel   context.CancelFunc
	exited   chan struct{}
	outbox   chan string
	stderr   stderrTail
	// modern and offered are set by the handshake.
	modern             atomic.Bool
	clientCapabilities string
	askedRoots         atomic.Bool
	lists              atomic.Pointer[catalogue]
	listsMu            sync.Mutex

	mu     sync.Mutex
	lastID int64
	calls  map[string]*call
	// told holds the one-off requests that it has had: a log level, subscriptions.
	requested map[string]bool
}

// call is a request that the server has not answered.
type call struct {
	id string
	// link is nil for the gateway's own requests.
	link   *link
	answer chan message
	// events are the server's notifications and requests that belong to this
	// call. When an agent stops reading they are dropped, and nobody waits.
	events chan message
	// abandoned is when the agent gave up. Guarded by process.mu.
	abandonedAt time.Time
}

func (g *Gateway) spawn(s *slot) (*process, error) {
	if s.root == "" {
		_ = os.MkdirAll(g.registry.path("shared"), 0o700) // the start fails without it
	}
	program, err := s.env.LookPath(s.argv[0], s.dir)
	if err != nil {
		return nil, err
	}
	p := &process{g: g, slot: s, exited: make(chan struct{}), outbox: make(chan string, 64), calls: map[string]*call{}, requested: map[string]bool{}}
	cmd := proc.Command(context.Background(), s.dir, s.env, program, s.argv[1:]...)
	cmd.Stderr, cmd.WaitDelay = &p.stderr, 100*time.Millisecond
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// Our own pipe, since Wait would close its under the last answers.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	g.mu.Lock()
	defer g.mu.Unlock()
	if cmd.Stdout, err = theirs, g.lifetime.Err(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	p.pid = cmd.Process.Pid
	p.lifetime, p.cancel = context.WithCancel(g.lifetime)
	if err := g.reaper.setRunning(p.pid, true); err != nil {
		g.log.Warn("a server would outlive a killed gateway", "server", s.name, "error", err)
	}
	go p.read(stdout)
	go p.write(stdin)
	g.background.Go(func() { p.supervise(cmd.Wait, stdin, stdout) })
	return p, nil
}

// supervise ends the whole process group, however the server ends: it is often
// a wrapper such as npx.
func (p *process) supervise(wait func() error, stdin io.Closer, stdout *os.File) {
	defer close(p.exited)
	done := make(chan struct{})
	go func() { _ = wait(); close(done) }()
	select {
	case <-done:
	case <-p.lifetime.Done():
		_ = stdin.Close()
	}
	for _, next := range []struct {
		after  time.Duration
		signal syscall.Signal
	}{{500 * time.Millisecond, syscall.SIGTERM}, {2 * time.Second, syscall.SIGKILL}} {
		select {
		case <-done:
		case <-time.After(next.after):
		}
		_ = syscall.Kill(-p.pid, next.signal)
	}
	<-done
	_ = stdout.SetReadDeadline(time.Now().Add(100 * time.Millisecond)) // something outside the group may hold it
	_ = p.g.reaper.setRunning(p.pid, false)
	p.g.log.Info("ended", "server", p.slot.name, "pid", p.pid)
}

func (p *process) stop() {
	p.cancel()
	<-p.exited
}

func (p *process) write(stdin io.Writer) {
	for {
		select {
		case <-p.lifetime.Done():
			return
		case line := <-p.outbox:
			if _, err := io.WriteString(stdin, line+"\n"); err != nil {
				p.cancel()
			}
		}
	}
}

func (p *process) send(ctx context.Context, m message) {
	select {
	case p.outbox <- m.String():
	case <-p.lifetime.Done():
	case <-ctx.Done():
	}
}

// sendWithoutWaiting sends without ever holding up the caller.
func (p *process) sendWithoutWaiting(m message) {
	select {
	case p.outbox <- m.String():
	default:
		go p.send(p.lifetime, m)
	}
}

func (p *process) read(stdout *os.File) {
	defer p.cancel()
	defer stdout.Close()
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, largestMessage)
	for lines.Scan() {
		m, ok := parseMessage(lines.Bytes())
		switch {
		case !ok:
			p.g.log.Debug("skipped a line that is not JSON-RPC", "server", p.slot.name)
		case m.method == "":
			p.deliverAnswer(m)
		case m.id == "":
			p.routeNotification(m)
		default:
			p.routeRequest(m)
		}
	}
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

// newCall gives a request an id of ours, since agents' ids collide. It serves as
// the progress token too.
func (p *process) newCall(l *link) *call {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	c := &call{id: strconv.FormatInt(p.lastID, 10), link: l, answer: make(chan message, 1)}
	if p.calls[c.id] = c; l != nil {
		c.events = make(chan message, 128)
	}
	return c
}

// abandon cancels a call. It stays on the books for a while, since the server
// may go on to speak of it.
func (p *process) abandon(c *call) {
	p.mu.Lock()
	open := p.calls[c.id] != nil
	c.abandonedAt = time.Now()
	for id, other := range p.calls {
		if other.expired() {
			delete(p.calls, id)
		}
	}
	p.mu.Unlock()
	if open {
		p.sendWithoutWaiting(message{method: "notifications/cancelled", params: `{"requestId":` + c.id + "}"})
	}
}

func (c *call) expired() bool {
	return !c.abandonedAt.IsZero() && time.Since(c.abandonedAt) > time.Minute
}

// withModernMeta adds what a modern server wants with each request.
func (p *process) withModernMeta(params object) object {
	if !p.modern.Load() {
		return params
	}
	return params.withMeta(func(meta object) object {
		return meta.with(metaVersion, quote(modernVersion)).with(metaClient, gatewayInfo).with(metaCapabilities, cmp.Or(meta.get(metaCapabilities), p.clientCapabilities))
	})
}

// serverError is an error that the server answered with.
type serverError struct{ raw string }

func (r serverError) Error() string { return fmt.Sprintf("it answered %.200s", r.raw) }

// request makes a request of the gateway's own.
func (p *process) request(ctx context.Context, method string, params object) (object, error) {
	c := p.newCall(nil)
	p.send(ctx, message{id: c.id, method: method, params: p.withModernMeta(params).String()})
	select {
	case m := <-c.answer:
		if m.failure != "" {
			return nil, serverError{m.failure}
		}
		return parseObject(m.result), nil
	case <-p.lifetime.Done():
		return nil, errors.New("its process ended")
	case <-ctx.Done():
		p.abandon(c)
		return nil, ctx.Err()
	}
}

// stderrTail keeps the end of a server's stderr, to explain a failed start.
type stderrTail struct {
	mu   sync.Mutex
	text []byte
}

func (t *stderrTail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	t.text = t.text[max(0, len(t.text)-1000):]
	return len(data), nil
}

func (t *stderrTail) suffix() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSuffix(": "+strings.TrimSpace(string(t.text)), ": ")
}

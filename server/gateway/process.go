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
	life   context.Context
	end    context.CancelFunc
	exited chan struct{}
	outbox chan string
	stderr tail
	// modern and offered are set by the handshake.
	modern     atomic.Bool
	offered    string
	askedRoots atomic.Bool
	lists      atomic.Pointer[catalogue]
	refreshing sync.Mutex

	mu     sync.Mutex
	lastID int64
	calls  map[string]*call
	// told holds the one-off requests that it has had: a log level, subscriptions.
	told map[string]bool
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
	abandoned time.Time
}

func (g *Gateway) spawn(s *slot) (*process, error) {
	if s.root == "" {
		_ = os.MkdirAll(g.registry.path("shared"), 0o700) // the start fails without it
	}
	program, err := s.env.LookPath(s.argv[0], s.dir)
	if err != nil {
		return nil, err
	}
	p := &process{g: g, slot: s, exited: make(chan struct{}), outbox: make(chan string, 64), calls: map[string]*call{}, told: map[string]bool{}}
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
	if cmd.Stdout, err = theirs, g.life.Err(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	p.pid = cmd.Process.Pid
	p.life, p.end = context.WithCancel(g.life)
	if err := g.reaper.watch(p.pid, true); err != nil {
		g.log.Warn("a server would outlive a killed gateway", "server", s.name, "error", err)
	}
	go p.read(stdout)
	go p.write(stdin)
	g.busy.Go(func() { p.supervise(cmd.Wait, stdin, stdout) })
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
	case <-p.life.Done():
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
	_ = p.g.reaper.watch(p.pid, false)
	p.g.log.Info("ended", "server", p.slot.name, "pid", p.pid)
}

func (p *process) stop() {
	p.end()
	<-p.exited
}

func (p *process) write(stdin io.Writer) {
	for {
		select {
		case <-p.life.Done():
			return
		case line := <-p.outbox:
			if _, err := io.WriteString(stdin, line+"\n"); err != nil {
				p.end()
			}
		}
	}
}

func (p *process) send(ctx context.Context, m message) {
	select {
	case p.outbox <- m.String():
	case <-p.life.Done():
	case <-ctx.Done():
	}
}

// post sends without ever holding up the caller.
func (p *process) post(m message) {
	select {
	case p.outbox <- m.String():
	default:
		go p.send(p.life, m)
	}
}

func (p *process) read(stdout *os.File) {
	defer p.end()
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

// open gives a request an id of ours, since agents' ids collide. It serves as
// the progress token too.
func (p *process) open(l *link) *call {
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
	c.abandoned = time.Now()
	for id, other := range p.calls {
		if other.forgotten() {
			delete(p.calls, id)
		}
	}
	p.mu.Unlock()
	if open {
		p.post(message{method: "notifications/cancelled", params: `{"requestId":` + c.id + "}"})
	}
}

func (c *call) forgotten() bool {
	return !c.abandoned.IsZero() && time.Since(c.abandoned) > time.Minute
}

// stamp adds what a modern server wants with each request.
func (p *process) stamp(params object) object {
	if !p.modern.Load() {
		return params
	}
	return params.withMeta(func(meta object) object {
		return meta.with(metaVersion, quote(modernVersion)).with(metaClient, ownInfo).with(metaCapabilities, cmp.Or(meta.get(metaCapabilities), p.offered))
	})
}

// refusal is an error that the server answered with.
type refusal struct{ raw string }

func (r refusal) Error() string { return fmt.Sprintf("it answered %.200s", r.raw) }

// request makes a request of the gateway's own.
func (p *process) request(ctx context.Context, method string, params object) (object, error) {
	c := p.open(nil)
	p.send(ctx, message{id: c.id, method: method, params: p.stamp(params).String()})
	select {
	case m := <-c.answer:
		if m.failure != "" {
			return nil, refusal{m.failure}
		}
		return parseObject(m.result), nil
	case <-p.life.Done():
		return nil, errors.New("its process ended")
	case <-ctx.Done():
		p.abandon(c)
		return nil, ctx.Err()
	}
}

// tail keeps the end of a server's stderr, to explain a failed start.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	t.text = t.text[max(0, len(t.text)-1000):]
	return len(data), nil
}

func (t *tail) suffix() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSuffix(": "+strings.TrimSpace(string(t.text)), ": ")
}

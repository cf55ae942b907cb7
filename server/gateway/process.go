package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/proc"
)

const (
	// outboxSize is how many messages can wait for a server to read its stdin.
	outboxSize = 64
	// exitGrace is how long a server has to exit once its stdin is closed, before
	// it gets SIGTERM.
	exitGrace = 500 * time.Millisecond
	// terminateGrace is how long it has after SIGTERM, before it gets SIGKILL.
	terminateGrace = 2 * time.Second
	// drainTimeout is how long stdout and stderr are read after a server has
	// ended. Something outside its process group may keep them open for ever.
	drainTimeout = 100 * time.Millisecond
	// stderrTailSize is how many bytes of a server's stderr are kept.
	stderrTailSize = 1000
)

var errExited = errors.New("its process ended; the call was not repeated")

// process is a running server and the gateway's end of its stdio.
type process struct {
	g    *Gateway
	slot *slot
	pid  int
	// lifetime ends when no more answers can come. Cancelling it stops the server.
	lifetime context.Context
	cancel   context.CancelFunc
	// exited is closed once the whole process group has gone.
	exited chan struct{}
	// outbox holds the lines that wait to be written to stdin.
	outbox chan string
	stderr stderrTail

	// modern is set by the handshake if the server is of the modern era.
	modern atomic.Bool
	// clientCapabilities is the JSON that the handshake gave the server.
	clientCapabilities string
	// askedRoots is set once the server has sent roots/list.
	askedRoots atomic.Bool

	// listsMu is held while lists are fetched and stored, so that an older fetch
	// cannot overwrite a newer one. Readers of lists do not need it. It is taken
	// before Gateway.mu and process.mu.
	listsMu sync.Mutex
	// lists is what this process offers now. It is nil until the handshake.
	lists atomic.Pointer[catalogue]

	// mu guards the fields below and each call's abandonedAt. It is never held
	// together with Gateway.mu, and no other lock is taken under it.
	mu     sync.Mutex
	lastID int64
	// calls are those that the server has not answered, by id.
	calls map[string]*call
	// requested holds what a process needs to be asked for only once: its logs,
	// and each subscription.
	requested map[string]bool
}

// spawn starts a slot's program, and the goroutines that read from it, write to
// it and see it end.
func (g *Gateway) spawn(s *slot) (*process, error) {
	if s.root == "" {
		// A shared server runs in this directory. If it cannot be made, the start
		// below reports that.
		_ = os.MkdirAll(g.registry.path("shared"), 0o700)
	}
	program, err := s.env.LookPath(s.argv[0], s.dir)
	if err != nil {
		return nil, err
	}
	p := &process{
		g:         g,
		slot:      s,
		exited:    make(chan struct{}),
		outbox:    make(chan string, outboxSize),
		calls:     map[string]*call{},
		requested: map[string]bool{},
	}
	cmd := proc.Command(context.Background(), s.dir, s.env, program, s.argv[1:]...)
	cmd.Stderr = &p.stderr
	cmd.WaitDelay = drainTimeout
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// cmd.StdoutPipe will not do, because Wait would close that pipe before the
	// server's last answers had been read.
	stdout, serversEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer serversEnd.Close()
	cmd.Stdout = serversEnd

	// The lock keeps Close from coming between the check and background.Go.
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.lifetime.Err(); err != nil { // A closed gateway starts nothing.
		return nil, errors.Join(err, stdout.Close())
	}
	if err := cmd.Start(); err != nil {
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

// supervise waits until the server exits or is told to stop. Either way it
// signals the whole process group, because the program is often a wrapper such
// as npx, whose children would live on.
func (p *process) supervise(wait func() error, stdin io.Closer, stdout *os.File) {
	defer close(p.exited)
	leaderExited := make(chan struct{})
	go func() {
		_ = wait()
		close(leaderExited)
	}()
	select {
	case <-leaderExited:
	case <-p.lifetime.Done():
		_ = stdin.Close()
	}
	waitAtMost(exitGrace, leaderExited)
	_ = syscall.Kill(-p.pid, syscall.SIGTERM)
	waitAtMost(terminateGrace, leaderExited)
	_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	<-leaderExited

	_ = stdout.SetReadDeadline(time.Now().Add(drainTimeout))
	_ = p.g.reaper.setRunning(p.pid, false)
	p.g.log.Info("ended", "server", p.slot.name, "pid", p.pid)
}

// waitAtMost returns when done is closed or the limit has passed.
func waitAtMost(limit time.Duration, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(limit):
	}
}

// stop ends the server, and returns once its process group has gone.
func (p *process) stop() {
	p.cancel()
	<-p.exited
}

// write copies the outbox to the server's stdin. It is the only writer, so
// lines never mix, and a server that stops reading blocks only this goroutine.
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

// send queues a message for the server, and waits if the outbox is full. It
// gives up when ctx or the process ends, which the caller sees for itself.
func (p *process) send(ctx context.Context, m message) {
	select {
	case p.outbox <- m.String():
	case <-p.lifetime.Done():
	case <-ctx.Done():
	}
}

// sendWithoutWaiting is send for callers that must not block, because they
// hold a lock or are reading the server's output.
func (p *process) sendWithoutWaiting(m message) {
	select {
	case p.outbox <- m.String():
	default:
		go p.send(p.lifetime, m)
	}
}

// read routes each message that the server writes, until its stdout ends.
// Nothing that it calls waits for an agent, so a slow agent stalls no other.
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

// stderrTail keeps the end of a server's stderr, to explain a failed start.
type stderrTail struct {
	// mu guards text. No other lock is taken under it.
	mu   sync.Mutex
	text []byte
}

// Write implements io.Writer.
func (t *stderrTail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	if excess := len(t.text) - stderrTailSize; excess > 0 {
		t.text = t.text[excess:]
	}
	return len(data), nil
}

// suffix returns the text in a form to append to an error, or "" if there is none.
func (t *stderrTail) suffix() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(string(t.text))
	if text == "" {
		return ""
	}
	return ": " + text
}

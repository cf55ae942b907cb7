package gateway

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/mcplist"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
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
	// tag tells this process's questions from those of any other.
	tag string
	// lifetime ends when no more answers can come. Cancelling it stops the server.
	lifetime context.Context
	cancel   context.CancelFunc
	// exited is closed once the whole process group has gone.
	exited chan struct{}
	// outbox holds the lines that wait to be written to stdin.
	outbox chan []byte
	stderr stderrTail

	// modern is set by the handshake if the server is of the modern era.
	modern atomic.Bool
	// client greets the server and fetches its lists. Only the handshake changes it.
	client mcplist.Client
	// rootsClient is nil where the gateway answers roots/list itself.
	rootsClient *rootsClient
	// rootsAnswered is set when the server sends roots/list, and closed at the answer.
	rootsAnswered atomic.Pointer[chan struct{}]

	// listsMu is held while lists are fetched and stored, so that an older fetch
	// cannot overwrite a newer one. Readers of lists do not need it. It is taken
	// before process.mu.
	listsMu sync.Mutex
	// lists is what this process offers now. It is nil until the handshake.
	lists atomic.Pointer[catalogue]

	// mu guards the fields below and each call's abandonedAt. No other lock is
	// taken under it.
	mu     sync.Mutex
	lastID int64
	// calls are those that the server has not answered, by id.
	calls map[string]*call
	// requested holds what a process needs to be asked for only once: its logs,
	// and each subscription.
	requested map[string]*setup
	// taskTokens map the ids of calls that started tasks to the agent's progress tokens.
	taskTokens map[string]string
	// isServing is set once the process is in its slot. Until then, earlyChanges
	// gathers the kinds of list that it says have changed.
	isServing    bool
	earlyChanges []string
}

// spawn starts a slot's program, and the goroutines that read from it, write to
// it and see it end.
func (g *Gateway) spawn(lifetime context.Context, s *slot, roots *rootsClient) (*process, error) {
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
		g:           g,
		slot:        s,
		exited:      make(chan struct{}),
		outbox:      make(chan []byte, outboxSize),
		calls:       map[string]*call{},
		requested:   map[string]*setup{},
		taskTokens:  map[string]string{},
		tag:         state.NewID(),
		rootsClient: roots,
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

	if err := g.countInBackground(); err != nil { // A closed gateway starts nothing.
		return nil, errors.Join(err, stdout.Close())
	}
	if err := cmd.Start(); err != nil {
		g.background.Done()
		return nil, errors.Join(err, stdout.Close())
	}
	p.pid = cmd.Process.Pid
	p.lifetime, p.cancel = context.WithCancel(lifetime)
	if err := g.reaper.setRunning(p.pid, true); err != nil {
		g.log.Warn("a server would outlive a killed gateway", "server", s.name, "error", err)
	}
	go p.read(stdout)
	go p.write(stdin)
	go func() {
		defer g.background.Done()
		p.supervise(cmd.Wait, stdin, stdout)
	}()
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

// canAnswer reports whether there is a process, and it has not ended.
func (p *process) canAnswer() bool {
	return p != nil && p.lifetime.Err() == nil
}

// links returns the links that this process serves. One that is still starting,
// or was started only to be catalogued, serves none.
func (p *process) links() []*link {
	if p.slot.running() != p {
		return nil
	}
	return p.slot.allLinks()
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
			if _, err := stdin.Write(line); err != nil {
				p.cancel()
			}
		}
	}
}

// send queues a message for the server, and waits if the outbox is full. It
// gives up when ctx or the process ends, which the caller sees for itself.
func (p *process) send(ctx context.Context, m message) {
	select {
	case p.outbox <- m.line():
	case <-p.lifetime.Done():
	case <-ctx.Done():
	}
}

// sendWithoutWaiting is send for callers that must not block, because they
// hold a lock or are reading the server's output.
func (p *process) sendWithoutWaiting(m message) {
	select {
	case p.outbox <- m.line():
	default:
		go p.send(p.lifetime, m)
	}
}

// read routes each message that the server writes, until its stdout ends.
// Nothing that it calls waits for an agent, so a slow agent stalls no other.
func (p *process) read(stdout *os.File) {
	defer p.cancel()
	defer stdout.Close()
	lines := newLineReader(stdout, p.g.outputLimit)
	for {
		line, tooLong, err := lines.next()
		if err != nil {
			return
		}
		m, ok := parseMessage(line)
		switch {
		case tooLong:
			p.refuseOversize(m)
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

// refuseOversize fails the one request that a message over the limit belongs
// to. m is the message's outline. The server and its other calls carry on.
func (p *process) refuseOversize(m message) {
	p.g.log.Warn("skipped a message that is too large", "server", p.slot.name, "method", m.method)
	if m.isRequest() {
		p.sendWithoutWaiting(tooLarge("request").answering(m.id))
	} else {
		p.deliverAnswer(tooLarge("result").answering(m.id))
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

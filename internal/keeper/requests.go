package keeper

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

const (
	// respondPatience keeps a caller that has stopped reading from holding up the loop.
	respondPatience = time.Second
	acceptPause     = 50 * time.Millisecond
)

// listen serves the keeper's socket until stop is called.
func (k *keeper) listen() (stop func(), err error) {
	base := os.TempDir()
	if len(base) > longestSocketBase {
		base = "/tmp"
	}
	folder, err := os.MkdirTemp(base, socketFolder)
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(folder, "socket")
	stop = func() { removeSocket(socket) }
	listener, err := net.Listen("unix", socket)
	if err == nil {
		err = os.Symlink(socket, k.dir.File(socketLink))
	}
	if err != nil {
		stop()
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(acceptPause) // It is short of files, which may pass.
				continue
			}
			go k.serve(conn)
		}
	}()
	return stop, nil
}

// call is one request, until it has been answered or its caller has gone.
type call struct {
	conn    net.Conn
	request Request
	held    bool
	over    bool
}

func (c *call) Payload() []byte     { return c.request.Payload }
func (c *call) Hold()               { c.held = true }
func (c *call) Reply(output []byte) { c.respond(Response{Output: output}) }
func (c *call) Waiting() bool       { return !c.over }
func (c *call) fail(err error)      { c.respond(failure(err)) }

// respond does nothing the second time.
func (c *call) respond(response Response) {
	if c.over {
		return
	}
	c.over = true
	_ = c.conn.SetWriteDeadline(time.Now().Add(respondPatience))
	_ = json.NewEncoder(c.conn).Encode(response) // The caller may have gone.
}

func (k *keeper) serve(conn net.Conn) {
	defer conn.Close()
	c := &call{conn: conn}
	if json.NewDecoder(io.LimitReader(conn, 2*longestRecord)).Decode(&c.request) != nil {
		return
	}
	k.do(func() { k.handle(c) })
	_, _ = io.Copy(io.Discard, conn) // This returns when the caller has gone.
	k.do(func() { c.over = true })
}

func (k *keeper) handle(c *call) {
	var err error
	switch c.request.Op {
	case OpSend:
		k.send(c)
		return
	case OpSignal:
		k.signal(c)
		return
	case OpAnswer:
		err = k.answer(c.request.Answer)
	case OpInterrupt:
		err = k.interrupt()
	case OpReport:
		err = k.report(c.request.Report)
	case OpStopping:
		k.stopping = true
		k.wasStopped = true
	default:
		err = fault.Errorf(drivers.ErrUnsupported, "the agent's keeper is too old to %s", c.request.Op)
	}
	// The caller must not find the old status once it has its response.
	k.look()
	if err != nil {
		c.fail(err)
	}
	c.respond(Response{})
}

// signal lets the client go on before anything is stored.
func (k *keeper) signal(c *call) {
	k.watch.Signal(c)
	if !c.held {
		c.respond(Response{})
	}
	k.look()
}

func (k *keeper) answer(answer drivers.Answer) error {
	k.observe()
	status := k.current()
	if status.Question == nil {
		return fault.Errorf(ErrNotAsked, "the agent is %s, and waits for no answer", status.Activity)
	}
	if status.Question.ID != answer.Question {
		return fault.Errorf(ErrNotAsked, "question %s is over; the agent now waits at %s (%s)", answer.Question, status.Question.ID, status.Detail)
	}
	answer, err := fit(answer, *status.Question)
	if err != nil {
		return err
	}
	return k.watch.Answer(answer)
}

func (k *keeper) interrupt() error {
	k.observe()
	activity := k.seen.Activity
	switch {
	case activity == drivers.ActivityIdle, activity == drivers.ActivityFailed:
		return nil // There is no turn to end.
	case k.silent:
		return fault.Errorf(drivers.ErrUnsupported, "the agent is no known client, so there is no safe way to end its turn")
	case activity == drivers.ActivityStarting, activity == drivers.ActivityUnknown:
		return fault.Errorf(drivers.ErrUnsupported, "nothing shows that the agent is in a turn, so there is no safe way to end one")
	case k.terminal == nil:
		k.interrupted = true
		k.client.id.Signal(syscall.SIGINT)
		return nil
	}
	return k.watch.Interrupt()
}

// report takes an agent's own word for its status.
func (k *keeper) report(status drivers.Status) error {
	k.observe()
	if !k.silent {
		return fault.Errorf(drivers.ErrInvalid, "this agent's client reports its activity itself")
	}
	if k.reported != nil {
		status = keepEarlier(status, *k.reported)
	}
	if status.Activity == drivers.ActivityWaiting {
		id := "reported " + strconv.Itoa(len(k.questions))
		status.Question = &drivers.Question{ID: id, Kind: drivers.AskDialog, Text: status.Detail}
	}
	if status.Activity == drivers.ActivityFailed && status.Failure == "" {
		status.Failure = drivers.FailureOther
	}
	k.reported = &status
	return nil
}

// keepEarlier fills in the lasting parts that a report leaves out.
func keepEarlier(status, earlier drivers.Status) drivers.Status {
	if status.Result == "" {
		status.Result = earlier.Result
	}
	if status.Usage == (drivers.Usage{}) {
		status.Usage = earlier.Usage
	}
	return status
}

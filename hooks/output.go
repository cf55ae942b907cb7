package hooks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coppice/coppice/internal/proc"
)

const (
	// keptAtEachEnd is how many bytes a result keeps from the start of a
	// stream, and from its end.
	keptAtEachEnd = 16 << 10
	// closeGrace is how long to wait for a pipe to close after its hook has
	// exited. A child that the hook left running can hold it open for ever.
	closeGrace = 100 * time.Millisecond
	// pipeCapacity is the most that a hook can have left unread in a pipe.
	pipeCapacity = 64 << 10
)

// liveOutput passes what a hook prints on to [RunOptions.Output].
type liveOutput struct {
	// mu guards writer, which the goroutines for stdout and stderr share.
	mu     sync.Mutex
	writer io.Writer // nil if nobody is watching
}

// write ignores errors, because a viewer that has gone must not fail the hook.
func (l *liveOutput) write(data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writer != nil {
		_, _ = l.writer.Write(data)
	}
}

// capture reads one of a hook's output streams from a pipe, and keeps its start
// and its end.
type capture struct {
	readEnd  *os.File
	writeEnd *os.File
	live     *liveOutput
	// copyDone gets the result of the goroutine that reads the pipe. Until
	// then, only that goroutine may use the fields below.
	copyDone chan error

	head       []byte
	tail       []byte
	totalBytes int
}

// captureOutput starts to capture both of a hook's streams. The caller must
// call finish on each.
func captureOutput(writer io.Writer) (stdout, stderr *capture, err error) {
	live := &liveOutput{writer: writer}
	stdout, err = startCapture(live)
	if err != nil {
		return nil, nil, err
	}
	stderr, err = startCapture(live)
	if err != nil {
		stdout.finish()
		return nil, nil, err
	}
	return stdout, stderr, nil
}

// startCapture opens a pipe and reads it in the background.
func startCapture(live *liveOutput) (*capture, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c := &capture{readEnd: readEnd, writeEnd: writeEnd, live: live, copyDone: make(chan error, 1)}
	go func() {
		_, err := io.Copy(c, readEnd)
		c.copyDone <- err
	}()
	return c, nil
}

// Write fills the head first. The rest goes to the tail, which drops its
// oldest bytes.
func (c *capture) Write(data []byte) (int, error) {
	c.live.write(data)
	c.totalBytes += len(data)

	forHead := min(keptAtEachEnd-len(c.head), len(data))
	c.head = append(c.head, data[:forHead]...)
	c.tail = append(c.tail, data[forHead:]...)
	if len(c.tail) > keptAtEachEnd {
		c.tail = c.tail[len(c.tail)-keptAtEachEnd:]
	}
	return len(data), nil
}

// finish closes the pipe and returns the output of a hook that has exited.
func (c *capture) finish() string {
	defer c.readEnd.Close()
	_ = c.writeEnd.Close()
	_ = c.readEnd.SetReadDeadline(time.Now().Add(closeGrace))
	copyErr := <-c.copyDone
	if errors.Is(copyErr, os.ErrDeadlineExceeded) {
		// A slow viewer may have used up the time while the end of the output
		// was still in the pipe, so read what the pipe can hold once more.
		_ = c.readEnd.SetReadDeadline(time.Now().Add(closeGrace))
		if _, err := io.CopyN(c, c.readEnd, pipeCapacity); !errors.Is(err, io.EOF) {
			c.drainForever()
		}
	}
	return c.text()
}

// text joins the head and the tail, and says how much is missing between them.
func (c *capture) text() string {
	gap := ""
	dropped := c.totalBytes - len(c.head) - len(c.tail)
	if dropped > 0 {
		gap = fmt.Sprintf("\n[%d bytes left out]\n", dropped)
	}
	return strings.ToValidUTF8(string(c.head)+gap+string(c.tail), "\uFFFD")
}

// drainForever keeps the pipe open for a child that the hook left running,
// such as a dev server. Otherwise its next log line would kill it with SIGPIPE.
// The reader is a detached cat, because the child may outlive this process.
func (c *capture) drainForever() {
	cat := proc.Command(context.Background(), "/", []string{}, "/bin/cat")
	cat.Stdin = c.readEnd
	_, _ = proc.Detach(cat)
}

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

const keptAtEachEnd = 16 << 10

// capture reads one of a hook's output streams.
type capture struct {
	read, write *os.File
	done        chan error
	stream      func([]byte)

	head, tail []byte
	total      int
}

// captureOutput returns captures for stdout and stderr.
func captureOutput(stream io.Writer) (both [2]*capture, err error) {
	var turn sync.Mutex
	for i := range both {
		c := &capture{done: make(chan error, 1), stream: func(data []byte) {
			if turn.Lock(); stream != nil {
				_, _ = stream.Write(data) // a lost viewer must not fail the hook
			}
			turn.Unlock()
		}}
		if c.read, c.write, err = os.Pipe(); err != nil {
			if i > 0 {
				both[0].finish()
			}
			return both, err
		}
		go func() { _, err := io.Copy(c, c.read); c.done <- err }()
		both[i] = c
	}
	return both, nil
}

func (c *capture) Write(data []byte) (int, error) {
	c.stream(data)
	c.total += len(data)
	room := min(keptAtEachEnd-len(c.head), len(data))
	c.head, c.tail = append(c.head, data[:room]...), append(c.tail, data[room:]...)
	c.tail = c.tail[max(0, len(c.tail)-keptAtEachEnd):]
	return len(data), nil
}

// finish returns the output of a hook that has exited.
func (c *capture) finish() string {
	const grace, pipeCapacity = 100 * time.Millisecond, 64 << 10
	defer c.read.Close()
	_ = c.write.Close()
	_ = c.read.SetReadDeadline(time.Now().Add(grace))
	if errors.Is(<-c.done, os.ErrDeadlineExceeded) {
		// A slow viewer may have left the hook's last words in the pipe.
		_ = c.read.SetReadDeadline(time.Now().Add(grace))
		if _, err := io.CopyN(c, c.read, pipeCapacity); !errors.Is(err, io.EOF) {
			c.drainForever()
		}
	}
	gap := ""
	if left := c.total - len(c.head) - len(c.tail); left > 0 {
		gap = fmt.Sprintf("\n[%d bytes left out]\n", left)
	}
	return strings.ToValidUTF8(string(c.head)+gap+string(c.tail), "\uFFFD")
}

// drainForever keeps the pipe open for a child that the hook left running,
// such as a dev server, which would otherwise die of its next log line.
func (c *capture) drainForever() {
	cat := proc.Command(context.Background(), "/", []string{}, "/bin/cat")
	cat.Stdin = c.read
	_, _ = proc.Detach(cat)
}

package keeper

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/internal/tty"
)

const (
	readSize = 64 << 10
	// longestRecord bounds a line of JSON. A longer one is logged as it is.
	longestRecord = 16 << 20
	// tailSize is how much of the last output is kept, to tell why a client ended.
	tailSize = 2 << 10
	// longestHeld is many screens full.
	longestHeld = 1 << 20
)

// output is where all that a client says goes. It is safe for concurrent use.
type output struct {
	log *journal.LogWriter

	mu sync.Mutex
	// inWindow means that a headless client has a window, which shows its log.
	inWindow bool
	// narrated is set once the driver has written to the log.
	narrated bool
	// holding is set while an interface's text is kept back in held, in case the
	// driver is about to write something better.
	holding bool
	held    []byte
	// said and complained are the ends of the client's output and of its errors.
	said, complained []byte
	// midLine means that the log's last line has no end yet.
	midLine bool
}

func (o *output) showInWindow(show bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inWindow = show
}

// write needs the lock.
func (o *output) write(text []byte) {
	if len(text) == 0 {
		return
	}
	o.midLine = text[len(text)-1] != '\n'
	_, _ = o.log.Write(text)
	if o.inWindow {
		_, _ = os.Stdout.Write(text) // The window may have been closed.
	}
}

func keepTail(tail, text []byte) []byte {
	tail = append(tail, text[max(len(text)-tailSize, 0):]...)
	return tail[max(len(tail)-tailSize, 0):]
}

// narrate logs a line of the driver's.
func (o *output) narrate(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.narrated = true
	o.held = nil
	if o.midLine {
		line = "\n" + line
	}
	o.write([]byte(tty.Plain(line) + "\n"))
}

// fromTerminal takes the text of a terminal. An interface draws the same words
// over and over, so that is logged only until the driver has something better.
func (o *output) fromTerminal(text []byte, isInterface bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.said = keepTail(o.said, text)
	switch {
	case o.narrated:
	case !o.holding || !isInterface && o.held == nil:
		o.write(text)
	case len(o.held) < longestHeld:
		o.held = append(o.held, text...)
	}
}

func (o *output) isHolding() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.held != nil
}

// stopHolding is for a program of which the driver will have nothing to tell.
func (o *output) stopHolding() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holding = false
	o.write(o.held)
	o.held = nil
}

// logLastScreen keeps what an interface showed as it failed.
func (o *output) logLastScreen() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.narrated {
		o.write([]byte("The window last showed:\n" + strings.ToValidUTF8(string(o.said), "") + "\n"))
	}
}

func (o *output) fromPipe(tail *[]byte, text []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	*tail = keepTail(*tail, text)
	o.write(text)
}

func (o *output) copyStderr(pipe io.Reader) {
	buffer := make([]byte, readSize)
	for {
		n, err := pipe.Read(buffer)
		o.fromPipe(&o.complained, buffer[:n])
		if err != nil {
			return
		}
	}
}

// lastLines returns the last line of the client's output, and of its errors.
func (o *output) lastLines() (said, complained string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return lastLine(o.said), lastLine(o.complained)
}

func lastLine(text []byte) string {
	text = bytes.TrimSpace(text)
	return tty.Line(string(text[bytes.LastIndexByte(text, '\n')+1:]), tailSize)
}

// copyStdout gives each line of JSON to the watch, and logs the rest as it comes.
func (k *keeper) copyStdout(pipe io.Reader) {
	reader := bufio.NewReaderSize(pipe, readSize)
	atLineStart := true
	for {
		first, err := reader.Peek(1)
		if err != nil {
			return
		}
		var text []byte
		taken := false
		if atLineStart && first[0] == '{' {
			text = readRecord(reader)
			k.do(func() { taken = k.watch.Line(text) })
		} else {
			text = readUpToRecord(reader)
		}
		if !taken {
			k.output.fromPipe(&k.output.said, text)
		}
		atLineStart = text[len(text)-1] == '\n'
	}
}

func readRecord(reader *bufio.Reader) (line []byte) {
	for {
		part, err := reader.ReadSlice('\n')
		line = append(line, part...)
		if !errors.Is(err, bufio.ErrBufferFull) || len(line) > longestRecord {
			return line
		}
	}
}

// readUpToRecord returns what has arrived, as far as the next line of JSON.
func readUpToRecord(reader *bufio.Reader) []byte {
	text, _ := reader.Peek(reader.Buffered()) // That much is there.
	if end := bytes.Index(text, []byte("\n{")); end >= 0 {
		text = text[:end+1]
	}
	_, _ = reader.Discard(len(text))
	return text
}

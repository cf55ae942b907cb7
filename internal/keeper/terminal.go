package keeper

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/coppice/coppice/internal/tty"
)

const (
	// personsPause is how long after a person's last key the keyboard is still theirs.
	personsPause = time.Second
	// enterPause comes between a paste and its Enter. Without it, clients take the
	// Enter for a part of the paste.
	enterPause = 150 * time.Millisecond
	// typePatience is how long a client may take to read what is typed.
	typePatience = 3 * time.Second
	typePoll     = 2 * time.Millisecond
)

// terminal is the client's. It is joined to the keeper's own, so a person in the
// window notices nothing. But the keeper sees their keys, and it can type whatever
// mode the window is in.
type terminal struct {
	master, slave *os.File
	output        *output
	stir          func()
	// restore gives the keeper's own terminal its settings back.
	restore func()

	// keyboard is held by whoever types, so that a message and a person's keys never mix.
	keyboard sync.Mutex

	mu sync.Mutex
	terminalState
}

// terminalState is what has been seen of the two streams.
type terminalState struct {
	shown      tty.Output
	typed      tty.Input
	lastOutput time.Time
	lastKey    time.Time
}

func openTerminal(output *output, stir func()) (*terminal, error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	master, err := withDeadlines(blocking)
	if err != nil {
		return nil, err
	}
	own := int(os.Stdin.Fd())
	settings, err := term.MakeRaw(own)
	if err != nil {
		return nil, err
	}
	t := &terminal{master: master, slave: slave, output: output, stir: stir}
	t.restore = func() { _ = term.Restore(own, settings) } // The window may have gone.
	t.resize()
	if err := term.Restore(int(slave.Fd()), settings); err != nil {
		t.restore()
		return nil, err
	}
	go t.copyKeys()
	return t, nil
}

// withDeadlines returns a copy of a file on which deadlines work.
func withDeadlines(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

func (t *terminal) resize() {
	_ = pty.InheritSize(os.Stdin, t.slave) // It fails only once one of the two has gone.
}

func (t *terminal) state() terminalState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.terminalState
}

func (t *terminal) copyOutput(master io.Reader) {
	buffer := make([]byte, readSize)
	for {
		n, err := master.Read(buffer)
		_, _ = os.Stdout.Write(buffer[:n]) // Without a window there is still the log.
		t.mu.Lock()
		text := t.shown.Text(buffer[:n])
		isInterface := t.shown.FullScreen || t.shown.TakesPastes
		t.lastOutput = time.Now()
		t.mu.Unlock()
		t.output.fromTerminal(text, isInterface)
		t.stir()
		if err != nil {
			return
		}
	}
}

func (t *terminal) copyKeys() {
	buffer := make([]byte, readSize)
	for {
		n, err := os.Stdin.Read(buffer)
		if err != nil {
			return
		}
		t.keyboard.Lock()
		t.mu.Lock()
		if t.typed.Read(buffer[:n]) {
			t.lastKey = time.Now()
		}
		t.mu.Unlock()
		_, _ = t.master.Write(buffer[:n]) // The client may have ended.
		t.keyboard.Unlock()
		t.stir()
	}
}

// press fails if the client has stopped reading.
func (t *terminal) press(keys string) error {
	_ = t.master.SetWriteDeadline(time.Now().Add(typePatience))
	_, err := io.WriteString(t.master, keys)
	return errors.Join(err, t.master.SetWriteDeadline(time.Time{}))
}

// enter types text and presses Enter, unless a person is typing.
func (t *terminal) enter(text string) (typed bool, err error) {
	if !t.keyboard.TryLock() {
		return false, nil
	}
	defer t.keyboard.Unlock()
	state := t.state()
	if time.Since(state.lastKey) < personsPause {
		return false, nil
	}
	if !state.shown.TakesPastes {
		return true, t.press(text + "\r")
	}
	if err := t.press("\x1b[200~" + text + "\x1b[201~"); err != nil {
		return true, err
	}
	t.awaitRead()
	time.Sleep(enterPause)
	return true, t.press("\r")
}

// awaitRead waits for a busy client to read what was typed.
func (t *terminal) awaitRead() {
	for deadline := time.Now().Add(typePatience); time.Now().Before(deadline); {
		time.Sleep(typePoll)
		unread, err := unix.IoctlGetInt(int(t.slave.Fd()), unreadBytes)
		if err != nil || unread == 0 {
			return
		}
	}
}

func (t *terminal) readsLines() bool { return tty.ReadsLines(t.slave) }

// hasBlockedReader reports whether a process waits in a read of the terminal. Linux
// lets one reader in at a time, and turns away a second that will not wait.
func (t *terminal) hasBlockedReader() bool {
	fd, err := unix.Open(t.slave.Name(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.Read(fd, nil)
	return errors.Is(err, syscall.EAGAIN)
}

package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// Watch is for a process that is asked about very often. Where the system has
// handles for processes, it answers with one system call, and reads no file.
type Watch struct {
	ID ID
	// handle becomes readable when the process ends. It is nil if there is none.
	handle *os.File
}

// Watch returns a watch on the process, which should be closed after use.
func (id ID) Watch() Watch {
	w := Watch{ID: id, handle: openHandle(id.PID)}
	if !id.Alive() {
		w.Close() // The handle may be for a later process with this pid.
	}
	return w
}

// Alive is [ID.Alive]. It still works once the watch is closed.
func (w Watch) Alive() bool {
	return w.handleIsQuiet() || w.ID.Alive()
}

func (w Watch) handleIsQuiet() (quiet bool) {
	raw, err := w.handle.SyscallConn() // This fails for a nil file too.
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		quiet = err == nil && ready == 0
	})
	return quiet
}

// Close frees the handle.
func (w Watch) Close() { _ = w.handle.Close() }

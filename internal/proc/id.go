package proc

import (
	"fmt"
	"os"
	"syscall"

	"github.com/coppice/coppice/internal/environ"
)

// ID names one process for good: a pid alone is reused.
type ID struct {
	PID int `json:"pid"`
	// Start is the kernel's record of when the process began.
	Start string `json:"start"`
}

// Identify returns the ID of the process that has pid now.
func Identify(pid int) (ID, error) {
	start, running, err := inspect(pid)
	if err != nil || !running {
		return ID{}, fmt.Errorf("process %d: %w", pid, syscall.ESRCH)
	}
	return ID{PID: pid, Start: start}, nil
}

// Foreground returns the leader of the job that gets what is typed at pid's terminal.
func Foreground(pid int) (ID, error) {
	group, err := foregroundGroup(pid)
	if err != nil {
		return ID{}, fmt.Errorf("process %d: %w", pid, syscall.ESRCH)
	}
	return Identify(group)
}

// Self returns the ID of this process.
func Self() ID {
	id, _ := Identify(os.Getpid()) // It runs, so it is there to be found.
	return id
}

// Alive reports whether this very process still runs.
func (id ID) Alive() bool {
	now, err := Identify(id.PID)
	return err == nil && now == id
}

// Signal signals the process, and never a later one with its pid.
func (id ID) Signal(sig syscall.Signal) {
	if id.Alive() {
		_ = syscall.Kill(id.PID, sig) // it may exit in between
	}
}

// SharedSession stands where an agent's id would, for a process that serves more
// than the agent that happened to start it, and so must outlive that agent.
const SharedSession = "shared"

// Shared is the environment entry of such a process.
const Shared = environ.Session + "=" + SharedSession

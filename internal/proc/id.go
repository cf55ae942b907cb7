package proc

import (
	"fmt"
	"syscall"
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

// SessionVariable marks every process of one agent's session, which is how
// they are found again after their parents have gone.
const SessionVariable = "COPPICE_SESSION"

// Shared is the environment entry of a process that serves more than the agent
// that happened to start it, and so must outlive that agent's session.
const Shared = SessionVariable + "=shared"

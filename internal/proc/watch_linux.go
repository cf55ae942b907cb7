package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// openHandle returns nil on a kernel that is too old, or for a process that has gone.
func openHandle(pid int) *os.File {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "pidfd")
}

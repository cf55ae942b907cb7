package proc

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS has no parent-death signal: an orphan runs to its end.
func endWithParent(*syscall.SysProcAttr) {}

func inspect(pid int) (start string, running bool, err error) {
	const zombie = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", false, err
	}
	return fmt.Sprintf("%d.%06d", info.Proc.P_starttime.Sec, info.Proc.P_starttime.Usec), info.Proc.P_stat != zombie, nil
}

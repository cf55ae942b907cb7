package proc

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS has no parent-death signal: an orphan runs to its end.
func endWithParent(*syscall.SysProcAttr) {}

// inspect returns when a process began, and whether it still runs.
func inspect(pid int) (start string, running bool, err error) {
	const zombie = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", false, err
	}
	began := info.Proc.P_starttime
	start = fmt.Sprintf("%d.%06d", began.Sec, began.Usec)
	return start, info.Proc.P_stat != zombie, nil
}

// foregroundGroup returns the process group that gets what is typed at pid's terminal.
func foregroundGroup(pid int) (int, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, err
	}
	return int(info.Eproc.Tpgid), nil
}

package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// SIGTERM rather than SIGKILL lets git remove its lock files.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGTERM }

// The fields of /proc/PID/stat that are used here, counted from the first one
// after the command's name.
const (
	stateField      = 0
	foregroundField = 5
	threadsField    = 17
	startTimeField  = 19
)

// inspect returns when a process began, and whether it still runs.
func inspect(pid int) (start string, running bool, err error) {
	start, running, err = readStat(pid)
	if err == nil && running {
		return start, true, nil
	}
	// An exec from a second thread swaps that thread for the main one, and a
	// read at that moment sees only the main one's remains. So look again.
	return readStat(pid)
}

// foregroundGroup returns the process group that gets what is typed at pid's terminal.
func foregroundGroup(pid int) (int, error) {
	fields, err := statFields(pid)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(fields[foregroundField])
}

func statFields(pid int) ([]string, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return nil, err
	}
	// The command's name ends at the last ")", and may hold spaces.
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	fields := strings.Fields(string(afterName))
	if len(fields) <= startTimeField {
		return nil, syscall.ESRCH
	}
	return fields, nil
}

func readStat(pid int) (start string, running bool, err error) {
	fields, err := statFields(pid)
	if err != nil {
		return "", false, err
	}

	// The state is that of the main thread alone. It shows as a zombie while
	// another thread is in exec, which is how a Go program usually calls it.
	mainThreadEnded := fields[stateField] == "Z" || fields[stateField] == "X"
	threads, _ := strconv.Atoi(fields[threadsField])
	running = !mainThreadEnded || threads > 1

	// Start times count from boot, so they repeat after the next one.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	boot = boot[:min(8, len(boot))]
	return string(boot) + "-" + fields[startTimeField], running, nil
}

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

func inspect(pid int) (start string, running bool, err error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return "", false, err
	}
	// The command name before ")" may hold spaces. Then: state, ..., start time.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 20 {
		return "", false, syscall.ESRCH
	}
	// Start times count from boot, so they repeat after the next one.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(boot[:min(8, len(boot))]) + "-" + fields[19], fields[0] != "Z" && fields[0] != "X", nil
}

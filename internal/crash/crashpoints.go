//go:build crashpoints

package crash

import (
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

var passed atomic.Int64

// Point kills the process at the step that COPPICE_CRASH_AT counts to, or names.
func Point(step string) {
	wanted := os.Getenv("COPPICE_CRASH_AT")
	if strconv.FormatInt(passed.Add(1), 10) == wanted || step == wanted {
		fmt.Fprintln(os.Stderr, "killed after:", step)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(time.Minute)
	}
}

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

// Point kills the process at the step that COPPICE_CRASH_AT counts to.
func Point(step string) {
	if strconv.FormatInt(passed.Add(1), 10) == os.Getenv("COPPICE_CRASH_AT") {
		fmt.Fprintln(os.Stderr, "killed after:", step)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(time.Minute)
	}
}

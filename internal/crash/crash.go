// Package crash marks the steps at which tests kill a real process. In an
// ordinary build it does nothing.
package crash

import (
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// armed is set only by the linker, for a program that a test means to kill. A build tag
// would do too, but then each package with a step would be compiled a second time.
var armed string

var passed atomic.Int64

// Point marks a step. An armed program dies at the step that COPPICE_CRASH_AT counts to, or names.
func Point(step string) {
	if armed == "" {
		return
	}
	wanted := os.Getenv("COPPICE_CRASH_AT")
	if strconv.FormatInt(passed.Add(1), 10) == wanted || step == wanted {
		fmt.Fprintln(os.Stderr, "killed after:", step)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(time.Minute)
	}
}

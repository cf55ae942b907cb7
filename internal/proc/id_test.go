package proc_test

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/coppice/coppice/internal/proc"
	. "github.com/coppice/coppice/internal/testenv"
)

const execsVariable = "EXECS_LEFT"

// With execsVariable set, the test binary replaces itself that many times, each
// time from a thread other than the main one. Then it makes a file and exits.
func init() {
	left, err := strconv.Atoi(os.Getenv(execsVariable))
	if err != nil {
		return
	}
	if left == 0 {
		_ = os.WriteFile("finished", nil, 0o600)
		os.Exit(0)
	}
	runtime.LockOSThread()
	go func() {
		panic(syscall.Exec(os.Args[0], os.Args, []string{execsVariable + "=" + strconv.Itoa(left-1)}))
	}()
	select {}
}

func TestAProcessIsAliveThroughEveryExecAndDeadBeforeItIsReaped(t *testing.T) {
	child := exec.Command(Must(os.Executable()))
	child.Dir = t.TempDir()
	child.Env = []string{execsVariable + "=50"}
	Check(t, child.Start())
	defer func() { Check(t, child.Wait()) }()

	id := Must(proc.Identify(child.Process.Pid))
	for id.Alive() {
		runtime.Gosched()
	}
	_, err := os.Stat(child.Dir + "/finished")
	Check(t, err)
}

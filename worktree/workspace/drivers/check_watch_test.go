package drivers_test

import (
	"os"
	"os/exec"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/workspace/drivers"
	"github.com/coppice/coppice/worktree/workspace/drivers/driverstest"
)

// careless claims every optional interface of a session, and gets each one wrong.
type careless struct{ acme }

func (careless) Supports(drivers.Request) drivers.Support {
	return drivers.Support{Model: true, Instructions: true}
}
func (careless) CanResume(drivers.Request) bool      { return true }
func (careless) Watch(run drivers.Run) drivers.Watch { return &carelessWatch{console: run.Console} }

type carelessWatch struct {
	acmeWatch
	console drivers.Console
}

func (*carelessWatch) Signal(signal drivers.Signal) { signal.Hold() }
func (*carelessWatch) Line([]byte) bool             { return true }
func (*carelessWatch) Continue(string) []string     { return []string{"acme"} }

func (w *carelessWatch) Look() drivers.Status {
	w.console.Press("\r")
	return drivers.Status{Activity: drivers.ActivityIdle}
}

// CheckDriver fails its test, so the driver is checked in a child process.
func TestCheckDriverFailsACarelessWatcher(t *testing.T) {
	t.Parallel()
	const variable = "DRIVER_IS_CARELESS"
	if os.Getenv(variable) != "" {
		driverstest.CheckDriver(t, careless{})
		return
	}
	child := exec.Command(Must(os.Executable()), "-test.run=^"+t.Name()+"$")
	child.Env = New(t).Env.With(variable + "=1")
	output, _ := child.Output()
	Contains(t, string(output), `made-up/model" is in no`, `instructions." is in no`, "never had", "to resume is in no",
		"keep it at Starting", "wait for good", "lost from the log", "is a guess", "unasked", "named no conversation")
}

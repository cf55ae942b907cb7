package proc_test

import (
	"os/exec"
	"testing"

	"github.com/coppice/coppice/internal/proc"
	. "github.com/coppice/coppice/internal/testenv"
)

func TestAWatchSeesItsOwnProcessEndBeforeItIsReaped(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	Check(t, cmd.Start())
	id := Must(proc.Identify(cmd.Process.Pid))
	watch := id.Watch()
	defer watch.Close()
	Equal(t, watch.Alive(), true)
	Equal(t, proc.ID{PID: id.PID, Start: "earlier"}.Watch().Alive(), false)
	Check(t, cmd.Process.Kill())
	Eventually(t, "it has ended", func() bool { return !watch.Alive() })
	_ = cmd.Wait() // It was killed.
}

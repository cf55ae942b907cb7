package hooks_test

import (
	"context"
	"os"
	"syscall"
	"testing"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/proc"
	. "github.com/coppice/coppice/internal/testenv"
)

const hostVariable = "BE_A_HOST"

// With hostVariable set, the test binary is a host that handles no signal. Its
// first hook leaves a server behind, and its second never ends.
func init() {
	if os.Getenv(hostVariable) == "" {
		return
	}
	set := Must(compile(hooks.PostCreate,
		hooks.Hook{Run: "sleep 60 & echo $! >server"},
		hooks.Hook{Run: `sh -c 'trap "" TERM; echo $$ >installer; sleep 0.2; touch started; exec sleep 60'; true`},
	))
	Must(set.Run(context.Background(), hooks.PostCreate, nil, nil))
	os.Exit(0)
}

func TestARunningHookEndsWithItsHostAndAFinishedOnesChildStays(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w := New(t)
			host := w.Command(w.Dir, Must(os.Executable()))
			host.Env = w.Env.With(hostVariable + "=1")
			Check(t, host.Start())
			Eventually(t, "the installer runs", func() bool { _, err := os.Stat(w.Path("started")); return err == nil })
			server := Must(proc.Identify(pidIn(w, "server")))
			defer server.Signal(syscall.SIGKILL)
			installer := Must(proc.Identify(pidIn(w, "installer")))
			defer installer.Signal(syscall.SIGKILL)

			Check(t, host.Process.Signal(signal))
			_ = host.Wait()
			Eventually(t, "the installer is gone", func() bool { return !installer.Alive() })
			Equal(t, server.Alive(), true)
		})
	}
}

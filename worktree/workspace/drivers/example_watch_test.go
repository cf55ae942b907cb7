package drivers_test

import (
	"context"
	"encoding/json"
	"os"
	"testing"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
	"github.com/coppice/coppice/worktree/workspace/drivers/driverstest"
)

// watchedAcme also follows its client, which runs a command at each event.
type watchedAcme struct{ acme }

func (w watchedAcme) Prepare(ctx context.Context, request drivers.Request) (drivers.Invocation, error) {
	var hook []string
	for _, word := range request.Signal {
		hook = append(hook, "--on-event="+word)
	}
	request.Args = append(hook, request.Args...)
	return w.acme.Prepare(ctx, request)
}

func (watchedAcme) Watch(drivers.Run) drivers.Watch {
	return &acmeWatch{status: drivers.Status{Activity: drivers.ActivityStarting}}
}

type acmeWatch struct{ status drivers.Status }

func (w *acmeWatch) Signal(signal drivers.Signal) {
	var event struct{ Name, Text string }
	err := json.Unmarshal(signal.Payload(), &event)
	switch {
	case err == nil && event.Name == "turn_began":
		w.status = drivers.Status{Activity: drivers.ActivityWorking}
	case err == nil && event.Name == "turn_ended":
		w.status = drivers.Status{Activity: drivers.ActivityIdle, Result: event.Text}
	default:
		w.status = drivers.Status{Activity: drivers.ActivityUnknown, Detail: "Acme sent an event that is not known"}
	}
}

func (w *acmeWatch) Look() drivers.Status       { return w.status }
func (*acmeWatch) Line([]byte) bool             { return false }
func (*acmeWatch) Deliver(string) (bool, error) { return false, drivers.ErrUnsupported }
func (*acmeWatch) Answer(drivers.Answer) error  { return drivers.ErrUnsupported }
func (*acmeWatch) Interrupt() error             { return drivers.ErrUnsupported }

func TestWatchedAcme(t *testing.T) { driverstest.CheckDriver(t, watchedAcme{}) }

// helperWithAcme is this program, which keeps the agents of the next test.
var helperWithAcme string

func TestMain(m *testing.M) {
	helper := workspace.ServeHelper(os.Exit, sessions.Job(watchedAcme{}))
	helperWithAcme = helper
	testenv.MainWithHelper(m, &helperWithAcme)
}

// acmeScript stands in for the client. It ends one turn, and then waits.
const acmeScript = `#!/bin/sh
for arg; do
	shift
	case $arg in --on-event=*) set -- "$@" "${arg#*=}" ;; esac
done
echo '{"name": "turn_began"}' | "$@"
echo '{"name": "turn_ended", "text": "Done."}' | "$@"
exec sleep 600
`

func TestAHostsWatcherGivesASessionItsActivity(t *testing.T) {
	t.Parallel()
	w := testenv.New(t)
	w.Write(w.Path("bin", "acme"), acmeScript)
	project := testenv.Must(workspace.Open(t.Context(), w.Repo("app"), &workspace.Options{
		Env:     w.Env.With("PATH=" + w.Path("bin") + ":" + w.Env.Get("PATH")),
		Helper:  helperWithAcme,
		Drivers: []drivers.Driver{watchedAcme{}},
	}))
	manager := sessions.New(project, &sessions.Options{Default: sessions.LauncherProcess})
	opts := sessions.SpawnOptions{LaunchOptions: workspace.LaunchOptions{Client: "acme", Prompt: "Go."}}
	id := testenv.Must(manager.Start(t.Context(), "a", &opts)).ID
	t.Cleanup(func() { testenv.Check(t, manager.Stop(context.Background(), id)) })

	testenv.Eventually(t, "its turn has ended", func() bool {
		session := testenv.Must(manager.Get(t.Context(), id))
		return session.Activity == sessions.ActivityIdle && session.Result == "Done."
	})
}

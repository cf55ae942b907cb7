package sessions_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/mock/gomock"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/sessions/sessionsmock"
	"github.com/coppice/coppice/server/sessions/sessionstest"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func TestProcess(t *testing.T) {
	t.Parallel()
	sessionstest.CheckLauncher(t, func(*testing.T) sessions.Launcher { return sessions.Process{Grace: 100 * time.Millisecond} })
}

func newTmux(t *testing.T) (*World, sessions.Tmux) {
	w := New(t)
	// A shell that is no use to a launcher, and a role that is not the agent's.
	env := w.Env.With("SHELL=/bin/false", "SERVERS_OWN=leak")
	return w, sessions.Tmux{Session: "my.app:1", Socket: w.TmuxSocket(), Env: env, Grace: 100 * time.Millisecond}
}

func TestTmux(t *testing.T) {
	t.Parallel()
	_, tmux := newTmux(t)
	sessionstest.CheckLauncher(t, func(*testing.T) sessions.Launcher { return tmux })
}

func TestTmuxWindowsShareASessionAndTakeText(t *testing.T) {
	t.Parallel()
	w, tmux := newTmux(t)
	handles := make([]sessions.Handle, 6)
	var all sync.WaitGroup
	for i := range handles {
		all.Go(func() {
			handles[i] = Must(tmux.Start(t.Context(), sessions.Spec{
				Dir: w.Dir, Env: w.Env, Log: w.Path(fmt.Sprint(i)), Argv: []string{"sh", "-c", `read -r line; echo "got [$SERVERS_OWN] $line"`},
			}))
		})
	}
	all.Wait()
	Equal(t, w.Run("/", "tmux", "-S", tmux.Socket, "list-sessions", "-F", "#{session_windows}"), "6")
	Check(t, tmux.Send(t.Context(), handles[2], "-l Enter #S;"))
	Eventually(t, "the text is echoed", func() bool {
		return strings.Contains(Must(tmux.Capture(t.Context(), handles[2])), "got [] -l Enter #S;")
	})

	viewer := Must(tmux.Start(t.Context(), sessions.Spec{Dir: w.Dir, Env: w.Env, Argv: []string{"sleep", "600"}}))
	_, outer := newTmux(t)
	attached := Must(outer.Start(t.Context(), sessions.Spec{Dir: w.Dir, Env: w.Env, Argv: Must(tmux.AttachCommand(t.Context(), handles[2]))}))
	Eventually(t, "the window is shown", func() bool { return strings.Contains(Must(outer.Capture(t.Context(), attached)), "Pane is dead") })
	Check(t, outer.Stop(t.Context(), attached))
	for _, h := range append(handles, viewer) {
		Check(t, tmux.Stop(t.Context(), h))
	}
	Contains(t, w.Read(w.Path("2")), "got []")
}

func TestTmuxsOwnErrorIsKept(t *testing.T) {
	t.Parallel()
	w, tmux := newTmux(t)
	tmux.Socket = w.Path(strings.Repeat("x", 120))
	_, err := tmux.Start(t.Context(), sessions.Spec{Dir: w.Dir, Argv: []string{"true"}})
	Is(t, err, sessions.ErrTmux)
	Contains(t, err.Error(), "too long")
}

func newProject(t *testing.T, agent string) (*World, *workspace.Project, worktree.Worktree) {
	w := New(t)
	root := w.Repo("app")
	w.Write(root+"/.coppice.json", fmt.Sprintf(`{"agent": {"command": ["sh", "-c", %q, "agent"]}}`, agent))
	project := Must(workspace.Open(t.Context(), root, &workspace.Options{Env: w.Env}))
	Check(t, project.Trust(t.Context()))
	return w, project, Must(project.Create(t.Context(), "a", nil)).Worktree
}

func TestASessionIsSeenStoppedAndCleanedUpFromAnotherManager(t *testing.T) {
	t.Parallel()
	w, project, wt := newProject(t, `sleep 600 & echo "args: $*"; while [ ! -e quit ]; do sleep 0.02; done`)
	s := Must(sessions.New(project, nil).Spawn(t.Context(), wt, &sessions.SpawnOptions{Launcher: "process"}))
	m := sessions.New(project, nil)
	Eventually(t, "the agent has started", func() bool { return Must(m.Output(t.Context(), s.ID)) != "" })
	Contains(t, Must(m.Output(t.Context(), s.ID)), "--permission-mode dontAsk --print")
	if listed := Must(m.List(t.Context()))[0]; listed.State != sessions.Running || listed.Processes < 2 || listed.Memory == 0 {
		t.Errorf("listed %+v", listed)
	}
	_, err := project.Remove(t.Context(), "a", nil)
	Is(t, err, worktree.ErrInUse)
	Equal(t, len(Must(m.Cleanup(t.Context()))), 0)
	Is(t, m.Send(t.Context(), s.ID, "x"), sessions.ErrNoTerminal)

	w.Write(wt.Path+"/quit", "")
	Eventually(t, "the agent has exited", func() bool { return !Must(m.Get(t.Context(), s.ID)).Active() })
	Equal(t, Must(m.Cleanup(t.Context()))[0].Processes, 1)
	Equal(t, fmt.Sprint(Must(m.List(t.Context()))[0].Processes, Must(filepath.Glob(wt.StateDir()+"/launches/*"))), "0 []")
	Is(t, m.Stop(t.Context(), "../x"), sessions.ErrNotFound)
}

func TestSpawnSaysWhichDialogTheClientWillStopAt(t *testing.T) {
	t.Parallel()
	w, project, wt := newProject(t, "exec sleep 600")
	m := sessions.New(project, &sessions.Options{TmuxSocket: w.TmuxSocket()})
	s := Must(m.Spawn(t.Context(), wt, nil))
	Check(t, m.Stop(t.Context(), s.ID))
	Contains(t, s.Launcher+strings.Join(s.Warnings, "\n"), "tmux", "first-run dialog", "run `claude` once in "+project.Root())
}

func TestAFailedStartLeavesNoSession(t *testing.T) {
	_, project, wt := newProject(t, "true")
	launcher, full := sessionsmock.NewMockLauncher(gomock.NewController(t)), errors.New("no room")
	launcher.EXPECT().Start(gomock.Any(), gomock.Any()).Return(sessions.Handle{}, full)
	m := sessions.New(project, &sessions.Options{Launchers: map[string]sessions.Launcher{"cloud": launcher}, Default: "cloud"})
	_, err := m.Spawn(t.Context(), wt, nil)
	Is(t, err, full)
	Equal(t, len(Must(m.List(t.Context())))+len(Must(filepath.Glob(wt.StateDir()+"/launches/*"))), 0)
}

func ExampleProcess() {
	ctx, launcher := context.Background(), sessions.Process{}
	handle, err := launcher.Start(ctx, sessions.Spec{Argv: []string{"sleep", "600"}, Dir: os.TempDir()})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(launcher.Alive(ctx, handle))
	fmt.Println(launcher.Stop(ctx, handle))
	fmt.Println(launcher.Alive(ctx, handle))
	// Output:
	// true <nil>
	// <nil>
	// false <nil>
}

package sessions_test

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
)

// openShell makes a window as a host does that types its agent's command into a shell.
func (s *scene) openShell(session, window, dir string) {
	s.tmux("new-session", "-d", "-s", session, "-n", window, "-c", dir, "sh", "-i")
}

func (s *scene) typeAgent(session, dir string) {
	s.Write(dir+"/agent", scriptPrelude+"echo listening; touch began; copy_lines")
	Check(s.T, os.RemoveAll(dir+"/began"))
	s.tmux("send-keys", "-t", "="+session+":", "sh ./agent", "Enter")
	Eventually(s.T, "the agent runs", func() bool { return s.Sh(dir, "ls began 2>/dev/null || true") != "" })
}

func TestAnAdoptedWindowIsASession(t *testing.T) {
	s, ctx := newScene(t, sessions.LauncherTmux, ""), t.Context()
	wt := Must(s.project.Create(ctx, "a", nil))
	s.openShell("host", "worker one", wt.Path)
	s.typeAgent("host", wt.Path)

	manager := s.manager
	session, err := manager.Adopt(ctx, "host:worker one", &sessions.AdoptOptions{Name: "ada"})
	Check(t, err)
	t.Cleanup(func() { Check(t, s.manager.Stop(context.Background(), session.ID)) })
	Equal(t, []string{session.Branch, string(session.Activity)}, []string{"a", "unknown"})
	_, err = s.manager.Adopt(ctx, "worker one", nil)
	Is(t, err, sessions.ErrRunning)
	_, err = s.project.Remove(ctx, "a", nil)
	Is(t, err, worktree.ErrInUse)
	Contains(t, Must(s.manager.Output(ctx, "ada")), "listening")
	Check(t, s.manager.Send(ctx, "ada", "hello"))
	s.awaitHeard(session, "hello\n")

	// The window outlives its agent, and the next one there can be adopted.
	Check(t, s.manager.Stop(ctx, "ada"))
	s.await("ada", sessions.ActivityExited)
	s.typeAgent("host", wt.Path)
	next := Must(s.manager.Adopt(ctx, "%0", &sessions.AdoptOptions{Name: "ada"}))
	Check(t, syscall.Kill(next.Handle.PID, syscall.SIGKILL))
	s.await(next.ID, sessions.ActivityExited)
	Is(t, s.manager.Send(ctx, next.ID, "touch ran"), sessions.ErrEnded)
}

func TestAMessageNeverReachesTheShellOfAnAdoptedWindow(t *testing.T) {
	s, ctx := newScene(t, sessions.LauncherTmux, ""), t.Context()
	root := s.project.Root()
	s.openShell("host", "w", root)
	_, err := s.manager.Adopt(ctx, "w", nil)
	Is(t, err, sessions.ErrNotFound)

	s.typeAgent("host", root)
	session := Must(s.manager.Adopt(ctx, "w", nil))
	s.tmux("send-keys", "-t", "=host:", "C-z")
	Eventually(t, "the shell is back", func() bool { return strings.Contains(s.tmux("capture-pane", "-p", "-t", "=host:"), "Stopped") })
	Is(t, s.manager.Send(ctx, session.ID, "touch ran"), sessions.ErrUndeliverable)
	Check(t, syscall.Kill(session.Handle.PID, syscall.SIGKILL))
}

func TestOnlyAWindowOfThisProjectThatIsNamedExactlyIsAdopted(t *testing.T) {
	s, ctx := newScene(t, sessions.LauncherTmux, ""), t.Context()
	s.openShell("one", "worker", s.project.Root())
	s.typeAgent("one", s.project.Root())
	other := s.Repo("other")
	s.openShell("two", "worker", other)
	s.typeAgent("two", other)

	for _, name := range []string{"", "worker", "one:work", "one:w*"} {
		_, err := s.manager.Adopt(ctx, name, nil)
		Is(t, err, sessions.ErrNotFound)
	}
	_, err := s.manager.Adopt(ctx, "two:worker", nil)
	Is(t, err, worktree.ErrNotFound)
	Equal(t, Must(s.manager.List(ctx)), nil)
}

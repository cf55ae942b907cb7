package sessions_test

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
)

// openShell makes a window as a host does that types its agent's command into a shell.
func (s *scene) openShell(session, window, dir string) {
	s.tmux("new-session", "-d", "-s", session, "-n", window, "-c", dir, "sh", "-i")
}

// clientStandIn has a client's prompt, and takes single keys as a client does.
const clientStandIn = scriptPrelude + "stty -icanon; echo '❯ listening'; touch began; copy_lines"

func (s *scene) typeAgent(session, dir string) { s.typeCommand(session, dir, "sh ./claude") }

// typeCommand returns once the command has run the script claude, or its copy, script.
func (s *scene) typeCommand(session, dir, command string) {
	s.Write(dir+"/claude", clientStandIn)
	s.Write(dir+"/script", clientStandIn)
	Check(s.T, os.RemoveAll(dir+"/began"))
	s.tmux("send-keys", "-t", "="+session+":", command, "Enter")
	Eventually(s.T, "the agent runs", func() bool { return state.Exists(dir + "/began") })
}

func TestAnAdoptedWindowIsASession(t *testing.T) {
	t.Parallel()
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
	s.awaitHeard(session, "[message] hello \n")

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
	t.Parallel()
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

func TestOnlyAClientsOwnInterfaceIsTypedTo(t *testing.T) {
	t.Parallel()
	s, ctx := newScene(t, sessions.LauncherTmux, ""), t.Context()
	root := s.project.Root()
	s.openShell("one", "script", root)
	s.typeCommand("one", root, "sh ./script")
	Is(t, s.manager.Send(ctx, Must(s.manager.Adopt(ctx, "script", nil)).ID, "touch ran"), sessions.ErrUndeliverable)

	// A headless client leaves its terminal gathering lines, and reads none of them.
	s.openShell("two", "headless", root)
	s.typeAgent("two", root)
	s.Sh(root, "stty icanon <"+s.tmux("display-message", "-p", "-t", "=two:", "#{pane_tty}"))
	Is(t, s.manager.Send(ctx, Must(s.manager.Adopt(ctx, "headless", nil)).ID, "touch ran"), sessions.ErrUndeliverable)
}

func TestAWrapperIsNotTakenForItsAgent(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"claude", "script"} {
		s, ctx := newScene(t, sessions.LauncherTmux, ""), t.Context()
		root := s.project.Root()
		s.openShell("host", "w", root)
		s.typeCommand("host", root, "sh -c 'sh ./"+agent+"; touch after; sleep 600'")
		session := Must(s.manager.Adopt(ctx, "w", nil))
		Check(t, s.manager.Stop(ctx, session.ID))
		Eventually(t, "the wrapper goes on", func() bool { return state.Exists(root + "/after") })
	}
}

func TestAMessageLeavesSynchronizedPanesAlone(t *testing.T) {
	t.Parallel()
	s, ctx := newScene(t, sessions.LauncherTmux, ""), t.Context()
	root := s.project.Root()
	s.openShell("host", "w", root)
	s.typeAgent("host", root)
	s.tmux("split-window", "-d", "-t", "%0", "-c", root, "head -n 1 >other")
	s.tmux("set-option", "-w", "-t", "%0", "synchronize-panes", "on")
	session := Must(s.manager.Adopt(ctx, "%0", nil))
	Check(t, s.manager.Send(ctx, session.ID, "hello"))
	s.awaitHeard(session, "[message] hello \n")

	s.tmux("send-keys", "-t", "%1", "first", "Enter")
	Eventually(t, "the other pane has read its first line", func() bool { return s.Sh(root, "cat other 2>&1 || true") == "first" })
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

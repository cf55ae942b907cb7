package sessions_test

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func TestHowAnAgentEndedIsKeptWithNoHostRunning(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"echo All done.":                             "exited with code 0|All done.|true",
		"echo No credit left. >&2; exit 3":           "exited with code 3: No credit left.||false",
		"echo Half way.; kill -9 $$":                 "killed by the signal SIGKILL|Half way.|false",
		`hook StopFailure '"error":"billing_error"'`: "exited with code 0: billing_error||false",
	} {
		s := newScene(t, "process", script)
		id := s.start(nil).ID
		s.manager = sessions.New(s.project, nil)
		ended := s.await(id, sessions.ActivityExited)
		Equal(t, fmt.Sprintf("%s|%s|%t", ended.Detail, ended.Result, ended.Succeeded()), want)
		Equal(t, ended.Active(), false)
	}
}

func TestAnAgentWhoseKeeperIsKilledIsSeenToHaveEnded(t *testing.T) {
	t.Parallel()
	s := newScene(t, "process", "echo $PPID; report working; exec sleep 600")
	id := s.start(nil).ID
	s.await(id, sessions.ActivityWorking)
	Check(t, syscall.Kill(Must(strconv.Atoi(strings.TrimSpace(s.log(id, nil)))), syscall.SIGKILL))

	ended, err := s.manager.WaitFor(t.Context(), id, sessions.ActivityIdle)
	Is(t, err, sessions.ErrEnded)
	Equal(t, ended.Exit, nil)
	Contains(t, ended.Detail, "unseen")
}

func TestAHostMissesNoEventAcrossItsRestart(t *testing.T) {
	t.Parallel()
	s := newScene(t, "process", "report working one; await go; report waiting two; report idle three")
	session := s.start(&sessions.SpawnOptions{Name: "scout"})
	var saved int64
	for event, err := range s.manager.Events(t.Context(), &sessions.EventOptions{Follow: true}) {
		Check(t, err)
		saved = event.Position
		if event.Detail == "one" {
			break
		}
	}

	s.Write(session.Path+"/go", "")
	Check(t, s.manager.Wait(t.Context(), "scout"))
	s.start(nil) // Another agent's events are left out.
	var seen []string
	for event, err := range sessions.New(s.project, nil).Events(t.Context(), &sessions.EventOptions{Session: "scout", After: saved}) {
		Check(t, err)
		seen = append(seen, string(event.Activity)+" "+event.Detail)
	}
	Equal(t, seen, []string{"waiting two", "idle three", "exited exited with code 0"})

	for _, err := range s.manager.Events(t.Context(), &sessions.EventOptions{After: 1 << 40}) {
		Is(t, err, sessions.ErrBadPosition)
	}
}

func TestAProgramThatGivesNoSignalIsUnknown(t *testing.T) {
	t.Parallel()
	s := newScene(t, "process", "exec sleep 600")
	id := s.start(nil).ID
	Contains(t, s.await(id, sessions.ActivityUnknown).Usage.Missing, "no usage")
	Is(t, s.manager.Interrupt(t.Context(), id), sessions.ErrUnsupported)
	Is(t, s.manager.Send(t.Context(), id, "Hello."), sessions.ErrNoTerminal)
}

// Without its status file, nothing says what a person's key did.
func TestClaudeWithoutItsStatusFileIsUnknownAfterAKey(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tmux", `hook SessionStart; hook UserPromptSubmit; hook PermissionRequest '"tool_name":"Bash"'; copy_lines`)
	id := s.start(nil).ID
	question := s.await(id, sessions.ActivityWaiting).Question
	Is(t, s.manager.Answer(t.Context(), id, sessions.Answer{Question: question.ID, Allow: true}), sessions.ErrUnsupported)
	s.tmux("send-keys", "-t", s.pane(), "Escape")
	s.await(id, sessions.ActivityUnknown)
	Equal(t, Must(s.manager.Deliver(t.Context(), id, "Hello.")).Delivery, sessions.Queued)
}

func TestALogIsWrittenAsItGoesAndOutlivesTmux(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tmux", `printf 'one\n\033[31mtwo\033[0m\tcolumns\n'; await go; echo three; exec sleep 600`)
	session := s.start(nil)
	Eventually(t, "the log has begun", func() bool { return s.log(session.ID, nil) == "one\ntwo\tcolumns\n" })
	followed := make(chan string)
	go func() { followed <- s.log(session.ID, &sessions.LogOptions{Follow: true}) }()
	s.Write(session.Path+"/go", "")
	Eventually(t, "the log goes on", func() bool { return s.log(session.ID, &sessions.LogOptions{Tail: 1}) == "three\n" })

	Check(t, syscall.Kill(Must(strconv.Atoi(s.tmux("display-message", "-p", "#{pid}"))), syscall.SIGKILL))
	Equal(t, <-followed, "one\ntwo\tcolumns\nthree\n")
	Must(s.manager.Cleanup(t.Context()))
	Equal(t, s.log(session.ID, nil), "one\ntwo\tcolumns\nthree\n")
}

func TestAnAgentHasItsNameLabelsAndOptions(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tmux", `echo "$COLOUR $*"; report idle; exec sleep 600`)
	s.Write(s.Home+"/.tmux.conf", "set -g destroy-unattached on\n")
	opts := sessions.SpawnOptions{Name: "scout", Labels: map[string]string{"team": "red"}}
	opts.Model = "small"
	opts.Instructions = "Be brief."
	opts.Env = map[string]string{"COLOUR": "mauve"}
	s.start(&opts)

	Equal(t, s.await("scout", sessions.ActivityIdle).HasLabels(opts.Labels), true)
	Contains(t, s.tmux("list-windows", "-a", "-F", "#{window_name}"), "scout")
	Eventually(t, "its line is logged", func() bool { return s.log("scout", nil) != "" })
	Contains(t, s.log("scout", nil), "mauve ", "--model=small", "--append-system-prompt=Be brief.")

	_, err := s.manager.Start(t.Context(), "b", &opts)
	Is(t, err, sessions.ErrCannotStart)
	_, err = s.project.Find(t.Context(), "b")
	Is(t, err, worktree.ErrNotFound)
	for _, name := range []string{"COPPICE_ROLE", "CLAUDE_CONFIG_DIR", "A=B"} {
		launch := workspace.LaunchOptions{Env: map[string]string{name: "x"}}
		_, err = s.manager.Start(t.Context(), "a", &sessions.SpawnOptions{LaunchOptions: launch})
		Is(t, err, worktree.ErrInvalid)
	}
}

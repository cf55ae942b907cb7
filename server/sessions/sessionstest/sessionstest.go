// Package sessionstest checks that a [sessions.Launcher] keeps its promises.
//
//	func TestMyLauncher(t *testing.T) {
//		sessionstest.CheckLauncher(t, func(*testing.T) sessions.Launcher { return myLauncher{} })
//	}
//
// The commands that it starts are sh scripts on this machine.
package sessionstest

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/server/sessions"
)

// CheckLauncher runs the suite. Each call of open stands for a restart of the
// host, and must return a launcher that knows the handles of the earlier ones.
func CheckLauncher(t *testing.T, open func(*testing.T) sessions.Launcher) {
	for name, check := range map[string]func(suite){
		"text arrives byte for byte":        textArrives,
		"what is missing is an error":       missingIsAnError,
		"a handle survives a restart":       handleSurvives,
		"stop ends every descendant":        stopEndsDescendants,
		"stop clears up after a dead agent": stopClearsUp,
		"stop spares what is not ours":      stopSparesOthers,
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "C#Sharp it's;")
			s := suite{t, open, dir}
			s.check(os.Mkdir(dir, 0o700))
			check(s)
		})
	}
}

type suite struct {
	*testing.T
	open func(*testing.T) sessions.Launcher
	dir  string
}

func (s suite) check(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func (s suite) start(name, script string, args ...string) sessions.Handle {
	s.Helper()
	h, err := s.open(s.T).Start(s.Context(), sessions.Spec{
		Name: name, Dir: s.dir, Argv: append([]string{"sh", "-c", script, "sh"}, args...),
		Env: []string{"PATH=" + os.Getenv("PATH"), "GT_ROLE=" + name},
	})
	s.check(err)
	s.Cleanup(func() { s.check(s.open(s.T).Stop(context.Background(), h)) })
	return h
}

func (s suite) until(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

// read waits for a file that a script moves into place.
func (s suite) read(name string) string {
	var data []byte
	s.until(name+" is written", func() bool {
		var err error
		data, err = os.ReadFile(filepath.Join(s.dir, name))
		return err == nil
	})
	return string(data)
}

func (s suite) alive(h sessions.Handle) bool {
	alive, err := s.open(s.T).Alive(s.Context(), h)
	s.check(err)
	return alive
}

func (s suite) expectGone(pids string) {
	for _, field := range strings.Fields(pids) {
		pid, err := strconv.Atoi(field)
		s.check(err)
		if _, err := proc.Identify(pid); err == nil {
			s.Errorf("process %d is still running", pid)
		}
	}
}

func textArrives(s suite) {
	prompt := "-" + strings.Repeat("it's \"$(id)\" `id` #S #{pane_id} \\\n", 3000) + ";"
	for _, name := range []string{"mayor", "-fix #S a.b:c;"} {
		s.start(name, `printf '%s|%s' "$GT_ROLE" "$1" >part; mv part got`, prompt)
		if got := s.read("got"); got != name+"|"+prompt {
			s.Errorf("got %d bytes that start %.40q", len(got), got)
		}
		s.check(os.Remove(filepath.Join(s.dir, "got")))
	}
}

func missingIsAnError(s suite) {
	for _, spec := range []sessions.Spec{
		{Dir: filepath.Join(s.dir, "absent"), Argv: []string{"true"}}, {Argv: []string{"true"}},
		{Dir: s.dir, Argv: []string{"no-such-agent"}}, {Dir: s.dir},
	} {
		if _, err := s.open(s.T).Start(s.Context(), spec); err == nil {
			s.Errorf("%+v was started", spec)
		}
	}
}

func handleSurvives(s suite) {
	stored, err := json.Marshal(s.start("a", "exec sleep 600"))
	s.check(err)
	var h sessions.Handle
	s.check(json.Unmarshal(stored, &h))
	if !s.alive(h) {
		s.Error("not alive after its start")
	}
	if s.check(s.open(s.T).Stop(s.Context(), h)); s.alive(h) {
		s.Error("alive after Stop")
	}
}

// descendants leaves a child that ignores signals, one with no environment,
// and an orphan in a session of its own where setsid exists.
const descendants = `
(trap '' TERM HUP; exec sleep 600) & echo $! >>part
(trap '' HUP; $(command -v setsid) sleep 600 & echo $! >>part)
`

func stopEndsDescendants(s suite) {
	h := s.start("a", descendants+`env -i "$(command -v sleep)" 600 & echo $! $$ >>part; mv part pids; wait`)
	pids := s.read("pids")
	s.check(s.open(s.T).Stop(s.Context(), h))
	s.expectGone(pids)
}

func stopClearsUp(s suite) {
	h := s.start("a", "trap '' HUP"+descendants+"mv part pids")
	pids := s.read("pids")
	s.until("the agent has exited", func() bool { return !s.alive(h) })
	s.check(s.open(s.T).Stop(s.Context(), h))
	s.expectGone(pids)
}

func stopSparesOthers(s suite) {
	stranger := exec.CommandContext(s.Context(), "sleep", "600")
	stranger.Dir = s.dir
	s.check(stranger.Start())
	s.Cleanup(func() { _ = stranger.Wait() })
	first, tenth := s.start("job-1", "exec sleep 600"), s.start("job-10", "exec sleep 600")
	s.check(s.open(s.T).Stop(s.Context(), first))
	first.PID = stranger.Process.Pid // as if the pid had been given out again
	first.Start += "0"
	s.check(s.open(s.T).Stop(s.Context(), first))
	if _, err := proc.Identify(stranger.Process.Pid); err != nil || !s.alive(tenth) {
		s.Error("Stop ended a process that was not the session's")
	}
}

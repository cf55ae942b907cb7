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
	"maps"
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

const (
	// waitLimit only keeps a failing test from hanging.
	waitLimit    = time.Minute
	pollInterval = 10 * time.Millisecond
	// awkwardDirName has characters that a shell or tmux would read as syntax.
	awkwardDirName = "C#Sharp it's;"
)

// CheckLauncher runs the suite. Each call of open stands for a restart of the
// host, and must return a launcher that knows the handles of the earlier ones.
// It also checks each of [sessions.Screen], [sessions.Keyboard] and [sessions.Attacher]
// that the launcher has.
func CheckLauncher(t *testing.T, open func(*testing.T) sessions.Launcher) {
	checks := map[string]func(suite){
		"text arrives byte for byte":        textArrives,
		"what is missing is an error":       missingIsAnError,
		"a handle survives a restart":       handleSurvives,
		"stop ends every descendant":        stopEndsDescendants,
		"stop clears up after a dead agent": stopClearsUp,
		"stop spares what is not ours":      stopSparesOthers,
	}
	maps.Copy(checks, terminalChecks(open(t)))
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			s := suite{T: t, open: open, dir: filepath.Join(t.TempDir(), awkwardDirName)}
			s.must(os.Mkdir(s.dir, 0o700))
			check(s)
		})
	}
}

// suite is what one check works with. Its methods open a new launcher for each
// call, so a launcher that keeps its state only in memory fails.
type suite struct {
	*testing.T
	open func(*testing.T) sessions.Launcher
	// dir is where the scripts run and write their files.
	dir string
}

// must ends the check on an error.
func (s suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// start runs a shell script as an agent, and stops it when the check ends.
func (s suite) start(name, script string, args ...string) sessions.Handle {
	s.Helper()
	handle, err := s.open(s.T).Start(s.Context(), sessions.Spec{
		Name: name,
		Dir:  s.dir,
		Argv: append([]string{"sh", "-c", script, "sh"}, args...),
		Env:  []string{"PATH=" + os.Getenv("PATH"), "GT_ROLE=" + name},
	})
	s.must(err)
	s.Cleanup(func() {
		// The test's own context is cancelled by now.
		s.must(s.open(s.T).Stop(context.Background(), handle))
	})
	return handle
}

func (s suite) stop(handle sessions.Handle) {
	s.Helper()
	s.must(s.open(s.T).Stop(s.Context(), handle))
}

func (s suite) alive(handle sessions.Handle) bool {
	alive, err := s.open(s.T).Alive(s.Context(), handle)
	s.must(err)
	return alive
}

// waitUntil polls done, and ends the check if it stays false for too long.
func (s suite) waitUntil(what string, done func() bool) {
	s.Helper()
	deadline := time.Now().Add(waitLimit)
	for !done() {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pollInterval)
	}
}

// awaitFile returns the content of a file once it exists. Scripts write to a
// file called part and then rename it, so the content is always whole.
func (s suite) awaitFile(name string) string {
	var data []byte
	s.waitUntil(name+" is written", func() bool {
		var err error
		data, err = os.ReadFile(filepath.Join(s.dir, name))
		return err == nil
	})
	return string(data)
}

// expectGone fails the check for each pid in the list that is still running.
func (s suite) expectGone(pids string) {
	for _, field := range strings.Fields(pids) {
		pid, err := strconv.Atoi(field)
		s.must(err)
		if isRunning(pid) {
			s.Errorf("process %d is still running", pid)
		}
	}
}

func isRunning(pid int) bool {
	_, err := proc.Identify(pid)
	return err == nil
}

// textArrives checks that an argument and a variable reach the agent unchanged,
// although they are long or look like options, shell code or tmux formats.
func textArrives(s suite) {
	const lines = 3000 // This makes about 100 KiB, more than one tmux command can hold.
	prompt := "-" + strings.Repeat("it's \"$(id)\" `id` #S #{pane_id} \\\n", lines) + ";"
	for _, name := range []string{"mayor", "-fix #S a.b:c;"} {
		s.start(name, `printf '%s|%s' "$GT_ROLE" "$1" >part; mv part got`, prompt)
		got := s.awaitFile("got")
		if got != name+"|"+prompt {
			s.Errorf("got %d bytes that start %.40q", len(got), got)
		}
		s.must(os.Remove(filepath.Join(s.dir, "got")))
	}
}

// missingIsAnError checks that Start refuses a directory or a program that does
// not exist, or is not given.
func missingIsAnError(s suite) {
	specs := []sessions.Spec{
		{Dir: filepath.Join(s.dir, "absent"), Argv: []string{"true"}},
		{Argv: []string{"true"}},
		{Dir: s.dir, Argv: []string{"no-such-agent"}},
		{Dir: s.dir},
	}
	for _, spec := range specs {
		if _, err := s.open(s.T).Start(s.Context(), spec); err == nil {
			s.Errorf("%+v was started", spec)
		}
	}
}

// handleSurvives checks that a handle still works after it was stored as JSON.
func handleSurvives(s suite) {
	original := s.start("a", "exec sleep 600")
	stored, err := json.Marshal(original)
	s.must(err)
	var handle sessions.Handle
	s.must(json.Unmarshal(stored, &handle))

	if !s.alive(handle) {
		s.Error("not alive after its start")
	}
	s.stop(handle)
	if s.alive(handle) {
		s.Error("alive after Stop")
	}
}

// startDescendants is shell text that starts two processes which are hard to
// end, and notes their pids. One is a child that ignores signals. The other is
// an orphan, in a session of its own where setsid exists.
const startDescendants = `
(trap '' TERM HUP; exec sleep 600) & echo $! >>part
(trap '' HUP; $(command -v setsid) sleep 600 & echo $! >>part)
`

// stopEndsDescendants checks that Stop ends a running agent and all that it
// started. That includes a child with no environment to recognise it by.
func stopEndsDescendants(s suite) {
	handle := s.start("a", startDescendants+`env -i "$(command -v sleep)" 600 & echo $! $$ >>part; mv part pids; wait`)
	pids := s.awaitFile("pids")
	s.stop(handle)
	s.expectGone(pids)
}

// stopClearsUp checks that Stop ends what an agent left running when it exited.
func stopClearsUp(s suite) {
	handle := s.start("a", "trap '' HUP"+startDescendants+"mv part pids")
	pids := s.awaitFile("pids")
	s.waitUntil("the agent has exited", func() bool { return !s.alive(handle) })
	s.stop(handle)
	s.expectGone(pids)
}

// stopSparesOthers checks that Stop leaves alone a session with a similar name,
// and a stranger that has the agent's directory and its former pid.
func stopSparesOthers(s suite) {
	stranger := exec.CommandContext(s.Context(), "sleep", "600")
	stranger.Dir = s.dir
	s.must(stranger.Start())
	s.Cleanup(func() { _ = stranger.Wait() })

	first := s.start("job-1", "exec sleep 600")
	tenth := s.start("job-10", "exec sleep 600")
	s.stop(first)

	// Act as if the pid had been given out again, to a process that started at
	// another time.
	first.PID = stranger.Process.Pid
	first.Start += "0"
	s.stop(first)

	if !isRunning(stranger.Process.Pid) || !s.alive(tenth) {
		s.Error("Stop ended a process that was not the session's")
	}
}

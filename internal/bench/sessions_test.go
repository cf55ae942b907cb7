package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/coppice/coppice/internal/proc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/internal/usage"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
)

const mebibyte = 1 << 20

// idleAgent stands in for a Claude Code that waits for its first prompt. It notes
// its keeper's process and its launch's directory.
const idleAgent = `echo $PPID >>"$HOME/keepers"; echo "${COPPICE_POLICY%/*}" >"$HOME/launch"
echo '{"session_id":"c1","hook_event_name":"SessionStart"}' | "$COPPICE" coppice-helper signal "${COPPICE_POLICY%/*}"
exec sleep 3600`

// sessionRig has a script as its agent.
type sessionRig struct {
	*rig
	manager *sessions.Manager
}

func newSessionRig(b *testing.B, launcher, script string) sessionRig {
	r := smallRig(b)
	r.Env = r.Env.With("COPPICE=" + r.coppice)
	r.Write(r.root+"/.coppice.json", fmt.Sprintf(`{"agent": {"command": ["sh", "-c", %q, "agent"]}}`, script))
	project := Must(workspace.Open(b.Context(), r.root, &workspace.Options{Env: r.Env, Helper: r.coppice}))
	Check(b, project.Trust(b.Context()))
	return sessionRig{rig: r, manager: sessions.New(project, &sessions.Options{Default: launcher, TmuxSocket: r.TmuxSocket()})}
}

func (r sessionRig) start(until sessions.Activity) string {
	id := Must(r.manager.Start(r.b.Context(), "a", nil)).ID
	r.b.Cleanup(func() { Check(r.b, r.manager.Stop(context.Background(), id)) })
	Must(r.manager.WaitFor(r.b.Context(), id, until))
	return id
}

func cpuSeconds(pids []int32) (total float64) {
	for _, pid := range pids {
		times := Must(Must(process.NewProcess(pid)).Times())
		total += times.User + times.System
	}
	return total
}

// BenchmarkWatchIdleAgents counts the keepers, and a host that follows all events.
func BenchmarkWatchIdleAgents(b *testing.B) {
	const agents, settling, window = 200, 10 * time.Second, 2 * time.Minute
	r := newSessionRig(b, sessions.LauncherTmux, idleAgent)
	for range agents {
		r.start(sessions.ActivityIdle)
	}
	pids := []int32{int32(os.Getpid())}
	var keepers []proc.ID
	for line := range strings.Lines(r.Read(r.Home, "keepers")) {
		var pid int32
		Must(fmt.Sscan(line, &pid))
		pids = append(pids, pid)
		keepers = append(keepers, Must(proc.Identify(int(pid))))
	}
	go func() {
		// Following them is the work that is measured.
		for _, err := range r.manager.Events(b.Context(), &sessions.EventOptions{Follow: true}) {
			if err != nil && b.Context().Err() == nil {
				b.Error(err)
			}
		}
	}()

	time.Sleep(settling)
	before := cpuSeconds(pids)
	time.Sleep(window)
	b.ReportMetric(100*(cpuSeconds(pids)-before)/window.Seconds(), "%-of-a-core")
	b.ReportMetric(float64(usage.Memory(b.Context(), keepers))/mebibyte/agents, "MiB/keeper")
}

// BenchmarkSignal times the hook that a tool call waits for, and its way to a host.
func BenchmarkSignal(b *testing.B) {
	const calls = 101
	r := newSessionRig(b, sessions.LauncherTmux, idleAgent)
	r.start(sessions.ActivityIdle)
	launch := strings.TrimSpace(r.Read(r.Home, "launch"))
	arrived := make(chan time.Time, calls)
	go func() {
		for event, err := range r.manager.Events(b.Context(), &sessions.EventOptions{Follow: true}) {
			if err == nil && event.Activity == sessions.ActivityWorking {
				arrived <- time.Now()
			}
		}
	}()

	t := timings{}
	for i := range calls {
		hook := r.Command(r.root, r.coppice, "coppice-helper", "signal", launch)
		hook.Stdin = strings.NewReader(fmt.Sprintf(`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"step %d"}}`, i))
		began := time.Now()
		Check(b, hook.Run())
		t["hook"] = append(t["hook"], time.Since(began))
		t["arrival"] = append(t["arrival"], (<-arrived).Sub(began))
		t.take("empty-program", func() { r.Run(r.root, "true") })
	}
	t.report(b)
	b.ReportMetric(t.slowest("arrival"), "slowest-arrival-ms")
}

// BenchmarkLargeLog has an agent print 500 MB while `spawner logs --follow` reads it.
func BenchmarkLargeLog(b *testing.B) {
	const script = `until [ -e "$HOME/go" ]; do sleep 0.1; done; yes 'a line of output from a chatty test run' | head -c 500000000`
	r := newSessionRig(b, sessions.LauncherProcess, script)
	id := r.start(sessions.ActivityUnknown)
	spawner := Build(b, Module+"/examples/spawner")
	var peaks []int64
	for _, flag := range []string{"--follow", "--json"} {
		var read byteCounter
		logs := r.Command(r.root, spawner, "logs", id, flag)
		logs.Stdout = &read
		Check(b, logs.Start())
		r.Write(filepath.Join(r.Home, "go"), "")
		Check(b, logs.Wait())
		peaks = append(peaks, logs.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		b.ReportMetric(float64(read)/1e6, "MB-read"+flag)
	}
	b.ReportMetric(float64(slices.Max(peaks))/1024, "peak-MiB") // Linux counts in KiB.
}

type byteCounter int64

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}

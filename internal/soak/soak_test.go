//go:build e2e

package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

var (
	kills  = flag.Int("kills", 60, "how many workers the soak test kills")
	helper string
)

func TestMain(m *testing.M) {
	helper = workspace.ServeHelper(os.Exit, workspace.Job{Name: "work", Run: work},
		workspace.Job{Name: "backlog", Run: backlog}, workspace.Job{Name: "ticket-agent", Run: ticketAgent})
	MainWithHelper(m, &helper)
}

func TestThirtyTwoProcessesUnderRandomKillsLoseNothing(t *testing.T) {
	w, ctx := New(t), t.Context()
	root := w.Repo("app")
	w.Write(w.Path("agent"), "#!/bin/sh\nsleep 600 &\nexec sleep 600\n")
	w.Write(root+"/.coppice.json", fmt.Sprintf(`{"agent": {"command": [%q]}, "worktree": {"pool": 1}}`, w.Path("agent")))
	w.Sh(root, "git add .; git commit -qm Settings")
	project := Must(workspace.Open(ctx, root, &workspace.Options{Env: w.Env, Helper: helper}))
	Check(t, project.Trust(ctx))

	log := soak(w, project)
	manager := sessions.New(project, nil)
	for _, s := range Must(manager.List(ctx)) {
		Check(t, manager.Stop(ctx, s.ID))
	}
	for _, entry := range Must(project.Trash(ctx)) {
		Must(project.Restore(ctx, entry.ID, &worktree.RestoreOptions{Branch: "restored-" + entry.ID}))
	}
	Eventually(t, "no process is left", func() bool { return len(processesOf(w)) == 0 })
	Equal(t, state.Names(filepath.Join(project.StateDir(), "jobs"), ".json"), nil)
	Equal(t, w.Sh(root, "git fsck --strict --no-dangling 2>&1; git status -s"), "")

	kept := w.Git(root, "log", "--all", "--format=%H", "--name-only")
	for _, wt := range Must(project.List(ctx, nil)) {
		kept += "\n" + strings.Join(state.Names(wt.Path, ""), "\n")
		Equal(t, w.Read(wt.Path, "README.md"), "hello\n")
	}
	tally := map[string]int{}
	for line := range strings.Lines(log) {
		what, outcome, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch {
		case what == "file" || what == "committed":
			if tally[what]++; !strings.Contains(kept, outcome) {
				t.Errorf("lost: %s", line)
			}
		case outcome == "ok":
			tally[what]++
		case !strings.HasPrefix(outcome, "validation_error "): // a race must end in a refusal that says why
			t.Errorf("%s", line)
		}
	}
	t.Log(tally)
}

// soak returns what the workers printed. It goes on until each operation has
// succeeded, however slow the machine.
func soak(w *World, project *workspace.Project) string {
	log := Must(os.OpenFile(w.Path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	defer log.Close()
	random, workers := rand.New(rand.NewPCG(1, 2)), make([]*exec.Cmd, 32)
	start := func(i int) {
		argv := Must(project.HelperCommand("work", fmt.Sprint(random.Uint64()), helper))
		workers[i] = w.Command(project.Root(), argv[0], argv[1:]...)
		workers[i].Stdout, workers[i].Stderr = log, log
		Check(w.T, workers[i].Start())
	}
	for i := range workers {
		start(i)
	}
	pending := strings.Fields("create list spawn stop merge remove restore")
	for killed := 0; killed < *kills || len(pending) > 0 && killed < *kills*20; killed++ {
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		i := random.IntN(len(workers))
		Check(w.T, workers[i].Process.Kill())
		_ = workers[i].Wait()
		start(i)
		printed := w.Read(log.Name())
		pending = slices.DeleteFunc(pending, func(operation string) bool { return strings.Contains(printed, operation+" ok\n") })
	}
	Equal(w.T, pending, nil)
	for _, worker := range workers {
		Check(w.T, worker.Process.Signal(syscall.SIGTERM))
	}
	for _, worker := range workers {
		_ = worker.Wait() // the youngest may not be listening for the signal yet
	}
	return w.Read(log.Name())
}

// processesOf goes by HOME, and not by the marks that sessions themselves use.
func processesOf(w *World) (left []int32) {
	for _, p := range Must(process.Processes()) {
		if env, _ := p.Environ(); slices.Contains(env, "HOME="+w.Home) {
			left = append(left, p.Pid)
		}
	}
	return left
}

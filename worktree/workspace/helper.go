package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/helper"
	"github.com/coppice/coppice/internal/keeper"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// ErrNoHelper is work that needs a process of its own, with no program to run.
var ErrNoHelper = helper.ErrMissing

// A Job is work that a helper process can do, besides this package's own.
type Job struct {
	Name string
	Run  func(ctx context.Context, args []string) error
}

// ServeHelper lets a program act as its own helper. Call it first thing in
// main, with os.Exit. If the program was started for the gate, to watch an agent,
// for background work or for one of jobs, it does that and calls exit. Otherwise it returns
// the program's path, for [Options.Helper].
func ServeHelper(exit func(status int), jobs ...Job) string {
	if len(os.Args) > 2 && os.Args[1] == helper.Marker {
		exit(runJob(os.Args[2], os.Args[3:], jobs))
	}
	path, _ := os.Executable() // Without it, whatever needs a helper says so.
	return path
}

// runJob returns the status that the helper should exit with.
func runJob(name string, args []string, jobs []Job) int {
	if name == "gate" {
		return gate.Main(args, nil, os.Stdin, os.Stderr)
	}
	if name == keeper.SignalJob {
		keeper.Signal(args, os.Stdin, os.Stdout)
		return 0
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := fmt.Errorf("this program has no helper job %q: pass it to workspace.ServeHelper", name)
	for _, job := range append(jobs, Job{Name: "maintain", Run: maintain}, Job{Name: keeper.KeepJob, Run: keep}) {
		if job.Name == name {
			err = job.Run(ctx, args)
			break
		}
	}
	var status keeper.ExitStatus
	if errors.As(err, &status) {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func keep(_ context.Context, args []string) error { return keeper.Keep(args, drivers.BuiltIn()) }

// HelperCommand returns the command that runs a job in the helper. Its path is
// absolute and outlives this process, also under `go run`.
func (p *Project) HelperCommand(job string, args ...string) ([]string, error) {
	return helper.Command(p.env, p.opts.Helper, job, args...)
}

// StablePath returns an absolute path to a helper program that outlives this
// process, for a file that must name it. A nil env means the process's.
func StablePath(program string, env []string) (string, error) {
	return helper.Path(environ.Or(env), program)
}

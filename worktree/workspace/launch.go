package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/worktree"
)

// ErrNoClient is an agent's program that cannot be found.
var ErrNoClient = fault.New("no_client", "the agent's program was not found", `Install it and put it on PATH, or set "agent": {"command": [...]}.`)

// Launch is how to start one agent.
type Launch struct {
	Argv []string `json:"argv"`
	// Env is what the launch adds to the environment. It holds no secrets.
	Env map[string]string `json:"env"`
	Dir string            `json:"dir"`

	Client string `json:"client"`
	Role   string `json:"role,omitempty"`
	// StateDir holds the launch's private files.
	StateDir string `json:"stateDir"`
	worktree.Report

	project *Project
	wt      worktree.Worktree
	// record is the agent's record as it was made. A dry run's is not stored.
	record agents.Record
	dryRun bool
	dir    agents.LaunchDir
	// extraEnv is [LaunchOptions.Env].
	extraEnv []string
	// registration is set if the agent is registered with the gateway.
	registration *Registration
	// endLease is set once the worktree is leased to the agent's process.
	endLease func() error
	// hasRun means that the launch has not failed, however its agent ended.
	hasRun bool
}

// stopGrace is the time that [Launch.Run] gives an agent between SIGTERM and SIGKILL.
const stopGrace = 5 * time.Second

// Environ returns the agent's whole environment: the user's, plus [Launch.Env].
// If the host is itself an agent, what its own launch and client set is undone.
func (l *Launch) Environ() []string {
	env := l.project.userEnv.WithoutRepo().With(l.extraEnv...).With("PWD=" + l.Dir).With(l.processTag()...)
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		env = env.With(name + "=" + l.Env[name])
	}
	return env
}

// processTag returns the entries by which the agent's processes are found again.
func (l *Launch) processTag() []string {
	id, mark := l.record.ID, l.record.Mark
	// A foreground agent is part of the agent that runs it, and is stopped with it.
	parent := l.project.env.Get(environ.Session)
	if l.record.Foreground && parent != "" && parent != proc.SharedSession {
		id = parent
		mark = l.project.env.Get(environ.Mark)
	}
	return []string{environ.Session + "=" + id, environ.Mark + "=" + mark}
}

// Program returns the absolute path of Argv[0], or [ErrNoClient].
func (l *Launch) Program() (string, error) {
	path, err := l.project.env.LookPath(l.Argv[0], l.Dir)
	if err != nil {
		return "", fault.Errorf(ErrNoClient, "cannot start the agent: %w", err)
	}
	return path, nil
}

// Started ties the launch to its agent's process: the worktree is leased to it,
// its servers in the gateway end when it does, and it is listed as a session.
func (l *Launch) Started(ctx context.Context, pid int) (err error) {
	defer explainIfRemoved(l.wt, &err)
	err = l.tieTo(ctx, pid)
	l.hasRun = err == nil || errors.Is(err, syscall.ESRCH) // A quick agent may be done already.
	return err
}

// tieTo writes the process into the record, and then into all that follows from it.
func (l *Launch) tieTo(ctx context.Context, pid int) error {
	if pid == 0 && !l.record.Foreground {
		return l.record.RenewLease() // Its launcher runs it elsewhere.
	}
	process, err := proc.Identify(pid)
	if err != nil {
		return err
	}
	// A background agent's record gets its handle from the launcher.
	if l.record.Foreground && !l.dryRun {
		_, err := l.project.agents().Update(ctx, l.record.ID, func(record *agents.Record) {
			record.State = agents.Running
			record.Handle.PID = process.PID
			record.Handle.Start = process.Start
			record.Warnings = l.Warnings
			record.WarningDetails = l.WarningDetails
		})
		if err != nil {
			return err
		}
	}
	if err := l.dir.SetOwner(process); err != nil {
		return err
	}
	l.endLease, err = l.project.Lease(ctx, l.wt, pid, cmp.Or(l.Role, l.Client))
	if err != nil || l.registration == nil {
		return err
	}
	l.registration.PID = pid
	_, err = l.project.opts.Broker.Register(ctx, *l.registration)
	return err
}

// Close deletes what the launch saved. Call it once the agent has ended. If the
// agent never started, the worktree also gets its former role back.
func (l *Launch) Close(ctx context.Context) error {
	err := l.project.DiscardLaunch(ctx, l.StateDir)
	if l.endLease != nil {
		err = errors.Join(err, l.endLease())
	}
	if l.record.FormerRole != nil && !l.hasRun {
		err = errors.Join(err, l.project.restoreFormerRole(ctx, l.record))
	}
	l.record.FormerRole = nil
	return err
}

// Run starts the agent, waits for it, and closes the launch. Cancelling ctx
// stops the agent. A nil stream is the null device.
func (l *Launch) Run(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) (err error) {
	defer func() { err = fault.Join(err, l.Close(context.WithoutCancel(ctx))) }()
	program, err := l.Program()
	if err != nil {
		return err
	}
	// It stays in our process group, so that it can use the terminal.
	cmd := exec.CommandContext(ctx, program, l.Argv[1:]...)
	cmd.Dir = l.Dir
	cmd.Env = l.Environ()
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace
	if err := cmd.Start(); err != nil {
		return err
	}
	err = l.Started(ctx, cmd.Process.Pid)
	if !l.hasRun {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return cmd.Wait()
}

// Exec replaces this process with the agent. It returns only on failure.
func (l *Launch) Exec(ctx context.Context) (err error) {
	defer func() {
		l.hasRun = false
		err = fault.Join(err, l.Close(context.WithoutCancel(ctx)))
	}()
	program, err := l.Program()
	if err != nil {
		return err
	}
	if err := l.Started(ctx, os.Getpid()); err != nil {
		return err
	}
	if err := os.Chdir(l.Dir); err != nil {
		return err
	}
	err = syscall.Exec(program, l.Argv, l.Environ())
	return &os.PathError{Op: "exec", Path: program, Err: err}
}

// String is the launch as a shell command.
func (l *Launch) String() string {
	words := []string{"env"}
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		words = append(words, name+"="+l.Env[name])
	}
	return "cd " + shell.Join(l.Dir) + " && " + shell.Join(append(words, l.Argv...)...)
}

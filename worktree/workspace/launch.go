package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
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
	// routed is set if the agent is registered with the gateway.
	routed  *Registration
	release func() error
}

// owner is stored in a launch's directory once its agent runs.
type owner struct {
	Process proc.ID `json:"process"`
}

func launchesDir(wt worktree.Worktree) string { return filepath.Join(wt.StateDir(), "launches") }

// newLaunch also clears away the launches whose agents have ended, and with
// the last of them, their grants.
func (p *Project) newLaunch(ctx context.Context, wt worktree.Worktree) (*Launch, error) {
	for _, id := range state.Names(launchesDir(wt), "") {
		dir := filepath.Join(launchesDir(wt), id)
		// One that never started, such as a dry run's, gets a day to do so.
		own, err := state.Read[owner](filepath.Join(dir, "owner.json"))
		if info, statErr := os.Stat(dir); err == nil && !own.Process.Alive() || err != nil && statErr == nil && time.Since(info.ModTime()) > 24*time.Hour {
			if err := p.DiscardLaunch(ctx, dir); err != nil {
				return nil, err
			}
		}
	}
	l := &Launch{Dir: wt.Path, StateDir: filepath.Join(launchesDir(wt), state.NewID()), project: p, wt: wt}
	return l, os.MkdirAll(l.StateDir, 0o700)
}

// explainIfRemoved replaces whatever error came of another process removing the
// worktree in mid-launch.
func explainIfRemoved(wt worktree.Worktree, err *error) {
	if *err != nil && !errors.Is(*err, syscall.ESRCH) && (!state.Exists(wt.Path) || orphaned(wt.StateDir())) {
		*err = fault.Errorf(worktree.ErrNotFound, "another process removed %s meanwhile", wt.Path)
	}
}

// orphaned reports whether a worktree's state has outlived its git directory.
func orphaned(stateDir string) bool {
	return !state.Exists(filepath.Join(stateDir, "..", "..", "HEAD"))
}

// DiscardLaunch deletes what a launch saved, given its [Launch.StateDir]. It is
// [Launch.Close] for a host that has restarted since.
func (p *Project) DiscardLaunch(ctx context.Context, stateDir string) (err error) {
	launches := filepath.Dir(stateDir)
	if filepath.Base(launches) != "launches" {
		return fault.Errorf(worktree.ErrInvalid, "%q is not a launch's directory", stateDir)
	}
	if p.opts.Broker != nil && p.policy.Config().Gateway {
		err = p.opts.Broker.Release(ctx, filepath.Base(stateDir))
	}
	started := state.Exists(filepath.Join(stateDir, "owner.json"))
	err = errors.Join(err, os.RemoveAll(stateDir))
	if started && !slices.ContainsFunc(state.Names(launches, ""), func(id string) bool { return state.Exists(filepath.Join(launches, id, "owner.json")) }) {
		err = errors.Join(err, os.RemoveAll(filepath.Join(filepath.Dir(launches), grantsName)))
	}
	if orphaned(filepath.Dir(launches)) { // the launch made these folders again after a remove
		for dir := launches; filepath.Base(dir) != "worktrees" && os.Remove(dir) == nil; {
			dir = filepath.Dir(dir)
		}
	}
	return errors.Join(err, p.dropIdleRoleDirs(ctx))
}

// Environ returns the agent's whole environment: the project's, less whatever
// told its own process who it is, plus [Launch.Env].
func (l *Launch) Environ() []string {
	env := l.project.env.WithoutRepo().Without("COPPICE_ROLE", "GT_ROLE", "COPPICE_TICKET_ID", "CORTEX_TICKET_ID", "COPPICE_PORT", workerVariable).With("PWD=" + l.Dir)
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		env = env.With(name + "=" + l.Env[name])
	}
	return env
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
// and its servers in the gateway end when it does.
func (l *Launch) Started(ctx context.Context, pid int) (err error) {
	defer explainIfRemoved(l.wt, &err)
	process, err := proc.Identify(pid)
	if err != nil {
		return err
	}
	if err := state.Write(filepath.Join(l.StateDir, "owner.json"), owner{process}); err != nil {
		return err
	}
	if l.release, err = l.project.Lease(ctx, l.wt, pid, cmp.Or(l.Role, l.Client)); err != nil || l.routed == nil {
		return err
	}
	l.routed.PID = pid
	_, err = l.project.opts.Broker.Register(ctx, *l.routed)
	return err
}

// Close deletes what the launch saved. Call it once the agent has ended.
func (l *Launch) Close(ctx context.Context) error {
	err := l.project.DiscardLaunch(ctx, l.StateDir)
	if l.release != nil {
		err = errors.Join(err, l.release())
	}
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
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = l.Dir, l.Environ(), stdin, stdout, stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := l.Started(ctx, cmd.Process.Pid); err != nil && !errors.Is(err, syscall.ESRCH) { // it may be done already
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return cmd.Wait()
}

// Exec replaces this process with the agent. It returns only on failure.
func (l *Launch) Exec(ctx context.Context) (err error) {
	defer func() { err = fault.Join(err, l.Close(context.WithoutCancel(ctx))) }()
	program, err := l.Program()
	if err != nil {
		return err
	}
	if err := errors.Join(l.Started(ctx, os.Getpid()), os.Chdir(l.Dir)); err != nil {
		return err
	}
	return &os.PathError{Op: "exec", Path: program, Err: syscall.Exec(program, l.Argv, l.Environ())}
}

// String is the launch as a shell command.
func (l *Launch) String() string {
	words := []string{"env"}
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		words = append(words, name+"="+l.Env[name])
	}
	return "cd " + shellJoin(l.Dir) + " && " + shellJoin(append(words, l.Argv...)...)
}

package sessions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/suggest"
	"github.com/coppice/coppice/internal/usage"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// The names of the built-in launchers.
const (
	LauncherTmux    = "tmux"
	LauncherProcess = "process"
)

// Options configure a [Manager].
type Options struct {
	// Launchers are added to the built-in ones, or replace them, by name.
	Launchers map[string]Launcher
	// Default names the usual launcher. Empty means tmux where it is
	// installed, and else process.
	Default string
	// TmuxSocket is the path of a private tmux server's socket.
	TmuxSocket string
}

// Manager keeps a project's sessions. What it knows is on disk, so any process
// can pick up where another left off.
type Manager struct {
	project   *workspace.Project
	launchers map[string]Launcher
	usual     string
}

// New returns a project's manager.
func New(project *workspace.Project, opts *Options) *Manager {
	opts, env := cmp.Or(opts, &Options{}), project.Options().Env
	name := fmt.Sprintf("coppice-%.30s-%.3x", filepath.Base(project.Root()), sha256.Sum256([]byte(project.Root())))
	m := &Manager{project: project, usual: opts.Default, launchers: map[string]Launcher{
		LauncherProcess: Process{}, LauncherTmux: Tmux{Session: name, Socket: opts.TmuxSocket, Env: env},
	}}
	maps.Copy(m.launchers, opts.Launchers)
	if _, err := environ.Env(env).LookPath("tmux", ""); err == nil {
		m.usual = cmp.Or(m.usual, LauncherTmux)
	}
	m.usual = cmp.Or(m.usual, LauncherProcess)
	return m
}

// State is where a session is in its life.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	// Exited is an agent that has ended, and may have left processes behind.
	Exited State = "exited"
	// Stopped is a session that has been cleared up.
	Stopped State = "stopped"
)

// Session is one run of an agent.
type Session struct {
	ID       string    `json:"id"`
	Role     string    `json:"role,omitempty"`
	Ticket   string    `json:"ticket,omitempty"`
	Branch   string    `json:"branch"`
	Path     string    `json:"path"`
	Launcher string    `json:"launcher"`
	Handle   Handle    `json:"handle"`
	Started  time.Time `json:"started"`
	State    State     `json:"state"`
	// Processes and Memory, in bytes, cover the agent and all that it started.
	// Only [Manager.List] measures them.
	Processes int    `json:"processes"`
	Memory    uint64 `json:"memory"`
	// Warnings are from the launch, such as a dialog that the agent will stop at.
	Warnings []string `json:"warnings,omitempty"`
}

// Active reports whether the agent is starting or running.
func (s Session) Active() bool { return s.State == Starting || s.State == Running }

type record struct {
	Session
	// LaunchDir is the launch's private state.
	LaunchDir string `json:"launchDir"`
	// Spawner tells a session that is starting from one whose start was killed.
	Spawner proc.ID `json:"spawner"`
}

func (m *Manager) dir() string { return filepath.Join(m.project.StateDir(), "sessions") }
func (m *Manager) save(rec record) error {
	return state.Write(filepath.Join(m.dir(), rec.ID+".json"), rec)
}

func (m *Manager) launcher(name string) (Launcher, error) {
	if launcher := m.launchers[name]; launcher != nil {
		return launcher, nil
	}
	return nil, fault.Hint(fault.Errorf(ErrCannotStart, "there is no launcher %q; %s", name, suggest.Choices(name, slices.Sorted(maps.Keys(m.launchers)))), "Name one that exists.")
}

// SpawnOptions configure [Manager.Spawn].
type SpawnOptions struct {
	workspace.LaunchOptions
	// Launcher names a launcher. With "process" nobody can attach, so the
	// agent is headless and unattended.
	Launcher string
	// ID is the session's. Empty means a random one.
	ID string
}

// Spawn starts an agent in a worktree and returns once it runs. A failure
// leaves no process and no session.
func (m *Manager) Spawn(ctx context.Context, wt worktree.Worktree, opts *SpawnOptions) (_ Session, err error) {
	o := *cmp.Or(opts, &SpawnOptions{})
	o.Launcher, o.ID = cmp.Or(o.Launcher, m.usual), cmp.Or(o.ID, state.NewID())
	launcher, err := m.launcher(o.Launcher)
	if err != nil {
		return Session{}, err
	}
	if plainName(o.ID) != o.ID || state.Exists(filepath.Join(m.dir(), o.ID+".json")) {
		return Session{}, fault.Hint(fault.Errorf(ErrCannotStart, "%q is taken, or is not fit for a session's id", o.ID), "Use letters, digits and hyphens.")
	}
	if o.Launcher == LauncherProcess {
		o.Headless, o.Unattended = true, true
	}
	launch, err := m.project.Command(ctx, wt, &o.LaunchOptions)
	if err != nil {
		return Session{}, err
	}
	rec := record{LaunchDir: launch.StateDir, Session: Session{
		ID: o.ID, Role: launch.Role, Ticket: o.Ticket, Branch: wt.Branch, Path: wt.Path, Launcher: o.Launcher,
		Handle: Handle{ID: o.ID}, Started: time.Now(), State: Starting, Warnings: launch.Warnings,
	}}
	started := false
	defer func() {
		if undo := context.WithoutCancel(ctx); err != nil {
			if started {
				err = fault.Join(err, launcher.Stop(undo, rec.Handle))
			}
			err = fault.Join(err, launch.Close(undo), m.forget(rec.ID))
		}
	}()
	// Stored first, so that a cleanup can find the agent if we die as it starts.
	rec.Spawner, _ = proc.Identify(os.Getpid())
	if err := m.save(rec); err != nil {
		return Session{}, err
	}
	rec.Handle, err = launcher.Start(ctx, Spec{
		ID: o.ID, Name: wt.Slug(), Argv: launch.Argv, Dir: launch.Dir, Env: launch.Environ(), Log: filepath.Join(m.dir(), o.ID+".log"),
	})
	if started = err == nil; !started {
		return Session{}, err
	}
	if rec.Handle.PID == 0 {
		rec.Warnings = append(rec.Warnings, "the launcher named no process, so the worktree can be removed while the agent runs")
	} else if err := launch.Started(ctx, rec.Handle.PID); err != nil && !errors.Is(err, syscall.ESRCH) { // it may be done already
		return Session{}, err
	}
	rec.State = Running
	return rec.Session, m.save(rec)
}

func (m *Manager) forget(id string) error {
	return errors.Join(os.RemoveAll(filepath.Join(m.dir(), id+".log")), os.RemoveAll(filepath.Join(m.dir(), id+".json")))
}

func (m *Manager) read(ctx context.Context, id string) (record, error) {
	rec, err := state.Read[record](filepath.Join(m.dir(), plainName(id)+".json"))
	if errors.Is(err, fs.ErrNotExist) || err == nil && rec.ID != id {
		return rec, fault.Errorf(ErrNotFound, "there is no session %q", id)
	} else if err != nil {
		return rec, err
	}
	alive := rec.State == Starting && rec.Spawner.Alive()
	if rec.State == Running {
		launcher, err := m.launcher(rec.Launcher)
		if err != nil {
			return rec, err
		}
		if alive, err = launcher.Alive(ctx, rec.Handle); err != nil {
			return rec, err
		}
	}
	if rec.Active() && !alive {
		rec.State = Exited
	}
	return rec, nil
}

// Get returns one session as it is now.
func (m *Manager) Get(ctx context.Context, id string) (Session, error) {
	rec, err := m.read(ctx, id)
	return rec.Session, err
}

// Wait returns once an agent has ended, or with ctx's error.
func (m *Manager) Wait(ctx context.Context, id string) error {
	for {
		if s, err := m.Get(ctx, id); err != nil || !s.Active() {
			return err
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// List returns the sessions, oldest first, with their processes and memory.
// Those that cannot be read are in the error, and do not hide the rest.
func (m *Manager) List(ctx context.Context) (list []Session, err error) {
	table, err := usage.Scan(ctx)
	if err != nil {
		return nil, err
	}
	var problems []error
	for _, id := range state.Names(m.dir(), ".json") {
		s, err := m.Get(ctx, id)
		if err == nil {
			family := table.Family(usage.Tag{Session: s.ID}, s.Handle.process())
			s.Processes, s.Memory = len(family), usage.Memory(ctx, family)
			list = append(list, s)
		} else if !errors.Is(err, ErrNotFound) {
			problems = append(problems, err)
		}
	}
	slices.SortFunc(list, func(a, b Session) int { return a.Started.Compare(b.Started) })
	return list, fault.Join(problems...)
}

// Stop ends an agent and all that it started. Its worktree and its log stay.
func (m *Manager) Stop(ctx context.Context, id string) error {
	rec, err := m.read(ctx, id)
	if err != nil {
		return err
	} else if rec.State == Starting {
		return fault.Errorf(worktree.ErrBusy, "session %s is still starting", id)
	}
	launcher, err := m.launcher(rec.Launcher)
	if err != nil {
		return err
	}
	if err := errors.Join(launcher.Stop(ctx, rec.Handle), m.project.DiscardLaunch(ctx, rec.LaunchDir)); err != nil {
		return err
	}
	rec.State = Stopped
	return m.save(rec)
}

// Cleanup ends what dead agents left running, and returns their sessions as it
// found them. It forgets stopped sessions, with their logs, after a week.
func (m *Manager) Cleanup(ctx context.Context) (reaped []Session, err error) {
	list, err := m.List(ctx)
	for _, s := range list {
		if s.State == Exited {
			reaped, err = append(reaped, s), fault.Join(err, m.Stop(ctx, s.ID))
		} else if s.State == Stopped && time.Since(s.Started) > 7*24*time.Hour {
			err = fault.Join(err, m.forget(s.ID))
		}
	}
	return reaped, err
}

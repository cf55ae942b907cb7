package sessions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/internal/keeper"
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

const (
	// waitPoll is how often [Manager.Wait] looks at its agent.
	waitPoll = 100 * time.Millisecond
	// keepStopped is how long a stopped session and its log are kept, from its start.
	keepStopped = 7 * 24 * time.Hour
)

// Manager keeps a project's sessions. What it knows is on disk, so any process
// can pick up where another left off.
type Manager struct {
	project         *workspace.Project
	records         agents.Store
	journal         journal.Journal
	launchers       map[string]Launcher
	defaultLauncher string
	// keeperProblem says why the helper cannot watch agents, or is nil if it can.
	keeperProblem func() error
}

// New returns a project's manager.
func New(project *workspace.Project, opts *Options) *Manager {
	opts = cmp.Or(opts, &Options{})
	env := environ.Env(project.Options().Env)
	// The hash keeps two projects with one name out of each other's tmux session.
	root := project.Root()
	tmuxSession := fmt.Sprintf("coppice-%.30s-%.3x", filepath.Base(root), sha256.Sum256([]byte(root)))
	launchers := map[string]Launcher{
		LauncherProcess: Process{},
		LauncherTmux:    Tmux{Session: tmuxSession, Socket: opts.TmuxSocket, Env: env},
	}
	maps.Copy(launchers, opts.Launchers)

	usual := LauncherProcess
	if _, err := env.LookPath("tmux", ""); err == nil {
		usual = LauncherTmux
	}
	return &Manager{
		project:         project,
		records:         agents.In(project.StateDir()),
		journal:         journal.In(project.StateDir()),
		keeperProblem:   sync.OnceValue(func() error { return checkHelper(project) }),
		launchers:       launchers,
		defaultLauncher: cmp.Or(opts.Default, usual),
	}
}

func (m *Manager) launcher(name string) (Launcher, error) {
	launcher := m.launchers[name]
	if launcher == nil {
		choices := suggest.Choices(name, slices.Sorted(maps.Keys(m.launchers)))
		return nil, fault.Hint(fault.Errorf(ErrCannotStart, "there is no launcher %q; %s", name, choices), "Name one that exists.")
	}
	return launcher, nil
}

// launcherOf returns the launcher that can watch and stop an agent.
func (m *Manager) launcherOf(record agents.Record) (Launcher, error) {
	if record.Foreground {
		return Process{}, nil // The host may have given the name to a launcher of its own.
	}
	if record.Adopted {
		return Process{}, nil // Unlike tmux's Stop, this leaves the pane to its owner.
	}
	launcher := m.launchers[record.Launcher]
	if launcher == nil {
		unknown := fault.Errorf(ErrCannotStart, "session %s belongs to the launcher %q, which this program lacks", record.ID, record.Launcher)
		return nil, fault.Hint(unknown, "Use the program that spawned it.")
	}
	return launcher, nil
}

func (m *Manager) isAlive(ctx context.Context, record agents.Record) (bool, error) {
	if record.State == agents.Starting {
		return record.Spawner.Alive(), nil
	}
	if record.State != agents.Running {
		return false, nil
	}
	launcher, err := m.launcherOf(record)
	if err != nil {
		return false, err
	}
	alive, err := launcher.Alive(ctx, Handle(record.Handle))
	if err != nil {
		return false, fmt.Errorf("session %s: %w", record.ID, err)
	}
	if !record.RunsElsewhere() {
		return alive, nil
	}
	// There is no process to tie the lease to, so it follows the launcher's word.
	if alive {
		return true, record.RenewLease()
	}
	return false, record.LaunchDir.EndLease()
}

// Get returns one session as it is now. Like every method, it takes an id or a name.
func (m *Manager) Get(ctx context.Context, id string) (Session, error) {
	_, session, err := m.read(ctx, id)
	return session, err
}

// Wait returns once an agent has ended, or with ctx's error.
func (m *Manager) Wait(ctx context.Context, id string) error {
	session, err := m.Get(ctx, id)
	inForeground := session.Foreground
	for err == nil && session.Active() {
		if err := pause.For(ctx, waitPoll); err != nil {
			return err
		}
		session, err = m.Get(ctx, id)
	}
	if inForeground && errors.Is(err, ErrNotFound) {
		return nil // Its record went when it ended.
	}
	return err
}

// List returns the sessions, oldest first, with their processes and memory.
// Those that cannot be read are in the error, and do not hide the rest.
func (m *Manager) List(ctx context.Context) ([]Session, error) {
	all, err := m.listAll(ctx)
	return slices.DeleteFunc(all, func(s Session) bool { return s.Foreground && !s.Active() }), err
}

// listAll includes the foreground agents that have ended.
func (m *Manager) listAll(ctx context.Context) (list []Session, err error) {
	table, err := usage.Scan(ctx)
	if err != nil {
		return nil, err
	}
	var problems []error
	for _, id := range m.records.IDs() {
		record, session, err := m.read(ctx, id)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			problems = append(problems, err)
			continue
		}
		handle := exactHandle(record)
		family := table.Family(handle.tag(), handle.process())
		if record.Watched {
			family = slices.DeleteFunc(family, func(id proc.ID) bool { return id == handle.process() }) // The keeper is ours.
		}
		session.Processes = len(family)
		session.Memory = usage.Memory(ctx, family)
		list = append(list, session)
	}
	slices.SortFunc(list, func(a, b Session) int { return a.Started.Compare(b.Started) })
	return list, fault.Join(problems...)
}

// Stop ends an agent and all that it started. Its worktree and its log stay.
func (m *Manager) Stop(ctx context.Context, id string) error {
	record, session, err := m.read(ctx, id)
	if errors.Is(err, state.ErrDamaged) {
		return m.stopDamaged(ctx, id)
	}
	if err != nil {
		return err
	}
	return m.stop(ctx, record, session)
}

func (m *Manager) stop(ctx context.Context, record agents.Record, session Session) error {
	id := record.ID
	if session.State == Starting {
		return fault.Errorf(worktree.ErrBusy, "session %s is still starting", id)
	}
	launcher, err := m.launcherOf(record)
	if err != nil {
		return err
	}
	m.announceStop(ctx, record)
	// An agent that would not stop still needs its files and its lease.
	if err := launcher.Stop(ctx, exactHandle(record)); err != nil {
		return err
	}
	// Its host died before the launcher gave a handle, so the launcher may not have
	// known the agent. The mark still finds what runs on this machine.
	if record.State == agents.Starting {
		if err := endFamily(ctx, exactHandle(record), 0); err != nil {
			return err
		}
	}
	keeper.RemoveSocket(record.LaunchDir)
	if err := m.project.DiscardLaunch(ctx, string(record.LaunchDir)); err != nil {
		return err
	}
	if record.Foreground {
		return nil // Its record went with its launch.
	}
	if session.Active() {
		// On a full disk the agent has stopped all the same, and its record will say so.
		_, _ = m.journal.Settle(ctx, record, nil, "stopped")
	}
	_, err = m.records.Update(ctx, id, func(stored *agents.Record) {
		if stored.Mark == record.Mark { // Otherwise it has been resumed meanwhile.
			stored.State = agents.Stopped
		}
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The agent has stopped, and another process has since removed its record.
	}
	return err
}

// announceStop tells the agent's keeper that the coming signals are a stop. One that
// does not answer is stopped all the same.
func (m *Manager) announceStop(ctx context.Context, record agents.Record) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = keeper.Call(ctx, record.LaunchDir, keeper.Request{Op: keeper.OpStopping})
}

// Cleanup ends what dead agents left running, and returns their sessions as it
// found them. It forgets stopped sessions, with their logs, after a week.
//
// What a foreground agent left running is spared, since a person was there and
// may have opened an editor from it.
func (m *Manager) Cleanup(ctx context.Context) (reaped []Session, err error) {
	all, err := m.listAll(ctx)
	for _, s := range all {
		switch {
		case s.State == Exited && s.Foreground:
			err = fault.Join(err, m.discardForeground(ctx, s.ID))
		case s.State == Exited:
			reaped = append(reaped, s)
			err = fault.Join(err, m.stopIfExited(ctx, s.ID))
		case s.State == Stopped && time.Since(s.Started) > keepStopped:
			err = fault.Join(err, m.records.Forget(ctx, s.ID))
		}
	}
	return reaped, fault.Join(err, m.records.ForgetStrays(ctx))
}

// stopIfExited spares an agent that has been resumed since it was listed.
func (m *Manager) stopIfExited(ctx context.Context, id string) error {
	record, session, err := m.read(ctx, id)
	if err != nil || session.State != Exited {
		return err
	}
	return m.stop(ctx, record, session)
}

func (m *Manager) discardForeground(ctx context.Context, id string) error {
	record, err := m.records.Get(id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // A launch in its worktree has cleared it up meanwhile.
	}
	if err != nil {
		return err
	}
	return m.project.DiscardLaunch(ctx, string(record.LaunchDir))
}

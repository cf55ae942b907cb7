package sessions

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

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
// leaves no process and no session, and the worktree keeps its role.
//
// The agent never takes the role in the caller's environment. If the caller has
// one, and neither opts nor the worktree names another, the agent is a "worker".
func (m *Manager) Spawn(ctx context.Context, wt worktree.Worktree, opts *SpawnOptions) (Session, error) {
	o := *cmp.Or(opts, &SpawnOptions{})
	o.Launcher = cmp.Or(o.Launcher, m.defaultLauncher)
	o.ID = cmp.Or(o.ID, state.NewID())
	launcher, err := m.launcher(o.Launcher)
	if err != nil {
		return Session{}, err
	}
	if plainName(o.ID) != o.ID {
		return Session{}, fault.Hint(fault.Errorf(ErrCannotStart, "%q is not fit for a session's id", o.ID), "Use letters, digits and hyphens.")
	}
	if o.DryRun {
		return Session{}, fault.Hint(fault.Errorf(ErrCannotStart, "a dry run starts no session"), "Use the project's Command to see a launch.")
	}
	if o.Launcher == LauncherProcess {
		o.Headless = true
		o.Unattended = true
	}

	request := agents.Background{ID: o.ID, Launcher: o.Launcher}
	launch, err := m.project.Command(agents.InBackground(ctx, request), wt, &o.LaunchOptions)
	if errors.Is(err, agents.ErrTaken) {
		return Session{}, fault.Hint(fault.Errorf(ErrCannotStart, "the session id %q is taken", o.ID), "Choose another, or leave it empty.")
	}
	if err != nil {
		return Session{}, err
	}
	session, err := m.start(ctx, o.ID, launcher, launch, wt.Slug())
	if err != nil {
		undo := context.WithoutCancel(ctx)
		return Session{}, fault.Join(err, launch.Close(undo), m.records.Forget(undo, o.ID))
	}
	return session, nil
}

// start runs a launch whose record exists. A failure leaves no process.
func (m *Manager) start(ctx context.Context, id string, launcher Launcher, launch *workspace.Launch, name string) (Session, error) {
	record, err := m.records.Get(id)
	if err != nil {
		return Session{}, err
	}
	handle, err := launcher.Start(ctx, Spec{
		ID:   id,
		Mark: record.Mark,
		Name: name,
		Argv: launch.Argv,
		Dir:  launch.Dir,
		Env:  launch.Environ(),
		Log:  m.records.LogPath(id),
	})
	if err != nil {
		return Session{}, err
	}

	record, err = m.records.Update(ctx, id, func(record *agents.Record) {
		record.State = agents.Running
		record.FormerRole = nil
		record.Handle = agents.Handle(handle)
		record.Warnings = launch.Warnings
	})
	if err == nil {
		err = launch.Started(ctx, handle.PID)
	}
	alreadyDone := errors.Is(err, syscall.ESRCH)
	if err != nil && !alreadyDone {
		return Session{}, fault.Join(err, launcher.Stop(context.WithoutCancel(ctx), handle))
	}
	return sessionOf(record), nil
}

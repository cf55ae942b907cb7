package sessions

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"syscall"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// SpawnOptions configure [Manager.Spawn].
type SpawnOptions struct {
	workspace.LaunchOptions
	// Launcher names a launcher. With "process" nobody can attach, so the
	// agent is headless and, unless Asks is set, unattended.
	Launcher string
	// ID is the session's. Empty means a random one.
	ID string
	// Name is for people, and is the title of the agent's window. It serves wherever
	// the id does. No two running agents have one name.
	Name string
	// Labels are the host's own. They come back in [Session.Labels].
	Labels map[string]string
	// Asks has a headless agent wait for [Manager.Answer] where it would be refused a
	// tool. An agent with a window always does, unless it is unattended.
	Asks bool
	// BudgetUSD stops each run once the cost that its client reports has reached this.
	BudgetUSD float64
	// TakesOver, if set, has the agent carry on from an earlier session.
	TakesOver *Takeover `json:"-"`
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
	if err := o.check(); err != nil {
		return Session{}, err
	}
	if o.Launcher == LauncherProcess {
		o.Headless = true
		o.Unattended = !o.Asks
	}
	if o.TakesOver == nil {
		return m.run(ctx, wt, o, nil, nil)
	}
	carryOn, err := m.takeOver(ctx, o)
	if err != nil {
		return Session{}, err
	}
	return m.run(ctx, wt, o, nil, carryOn)
}

// Start is [Manager.Spawn] in a branch's worktree, which it makes if there is none.
// A failure takes back a worktree that it made. An absolute path in place of the
// branch names a worktree that exists, such as a detached one.
func (m *Manager) Start(ctx context.Context, branch string, opts *SpawnOptions) (Session, error) {
	o := *cmp.Or(opts, &SpawnOptions{})
	if err := o.check(); err != nil {
		return Session{}, err
	}
	wt, err := m.worktreeToStartIn(ctx, branch, o.Role)
	if err != nil {
		return Session{}, err
	}
	session, err := m.Spawn(ctx, wt.Worktree, &o)
	if err != nil && !wt.Existed {
		return Session{}, fault.Join(err, m.removeNew(context.WithoutCancel(ctx), wt))
	}
	wt.Warn(session.WarningDetails...)
	session.Warnings = wt.Warnings
	session.WarningDetails = wt.WarningDetails
	return session, err
}

func (m *Manager) worktreeToStartIn(ctx context.Context, branch, role string) (worktree.Created, error) {
	found, err := m.project.Find(ctx, branch)
	switch {
	case filepath.IsAbs(branch):
		return worktree.Created{Worktree: found, Existed: true}, err
	case errors.Is(err, worktree.ErrNotFound):
		return m.project.Ensure(ctx, branch, &worktree.CreateOptions{Role: role})
	}
	// One that exists gets its role from Spawn, which can give the former one back.
	return m.project.Ensure(ctx, branch, nil)
}

// removeNew leaves a worktree in which a hook or another agent has done something meanwhile.
func (m *Manager) removeNew(ctx context.Context, wt worktree.Created) error {
	_, err := m.project.Remove(ctx, wt.Path, &worktree.RemoveOptions{DeleteBranch: wt.NewBranch})
	if errors.Is(err, worktree.ErrDirty) || errors.Is(err, worktree.ErrUnmerged) || errors.Is(err, worktree.ErrInUse) {
		return nil
	}
	return err
}

func (o SpawnOptions) check() error {
	switch {
	case o.ID != "" && plainName(o.ID) != o.ID:
		return fault.Hint(fault.Errorf(ErrCannotStart, "%q is not fit for a session's id", o.ID), "Use letters, digits and hyphens.")
	case o.Name != "" && plainName(o.Name) != o.Name:
		return fault.Hint(fault.Errorf(ErrCannotStart, "%q is not fit for a session's name", o.Name), "Use up to 60 letters, digits and hyphens.")
	case o.DryRun:
		return fault.Hint(fault.Errorf(ErrCannotStart, "a dry run starts no session"), "Use the project's Command to see a launch.")
	case o.Asks && o.Unattended:
		return fault.Hint(fault.Errorf(ErrCannotStart, "an unattended agent never asks"), "Leave one of the two options out.")
	}
	return nil
}

// run starts an agent's first run or, with resume, a later one.
func (m *Manager) run(ctx context.Context, wt worktree.Worktree, o SpawnOptions, resume *agents.Resume, carryOn *agents.CarryOn) (Session, error) {
	launcher, err := m.launcher(o.Launcher)
	if err != nil {
		return Session{}, err
	}
	releaseName, err := m.reserveName(ctx, o)
	if err != nil {
		return Session{}, err
	}
	defer releaseName()
	watched, warnings := m.canWatch(o.Launcher)
	if o.Asks && !watched {
		return Session{}, fault.Errorf(workspace.ErrNoHelper, "an agent that is not watched cannot be answered")
	}

	request := agents.Background{
		ID: o.ID, Launcher: o.Launcher, Name: o.Name, Labels: o.Labels,
		Watched: watched, Asks: o.Asks, BudgetUSD: o.BudgetUSD,
		Resume: resume, CarryOn: carryOn,
	}
	launch, err := m.project.Command(agents.InBackground(ctx, request), wt, &o.LaunchOptions)
	if errors.Is(err, agents.ErrTaken) {
		return Session{}, fault.Hint(fault.Errorf(ErrCannotStart, "the session id %q is taken", o.ID), "Choose another, or leave it empty.")
	}
	if err != nil {
		return Session{}, err
	}
	launch.Warn(warnings...)

	// A resume must not follow the worktree's role or the project's client, which may change.
	o.Role = launch.Role
	o.Client = launch.Client
	err = optionsFormat.Write(m.optionsPath(o.ID), o)
	if err == nil {
		err = m.start(ctx, o.ID, launcher, launch, cmp.Or(o.Name, wt.Slug()))
	}
	if err != nil {
		undo := context.WithoutCancel(ctx)
		return Session{}, fault.Join(err, launch.Close(undo), m.records.Abandon(undo, o.ID, resume))
	}
	return m.started(ctx, o.ID)
}

// started describes an agent that has just been started. It says running even of a
// quick one that has ended, and does not ask the launcher.
func (m *Manager) started(ctx context.Context, id string) (Session, error) {
	record, err := m.records.Get(id)
	if err != nil {
		return Session{}, err
	}
	status, err := m.statusOf(ctx, record, true)
	return m.describe(record, status), err
}

// reserveName keeps others from taking a new session's name until release is called.
func (m *Manager) reserveName(ctx context.Context, o SpawnOptions) (release func(), err error) {
	if o.Name == "" {
		return func() {}, nil
	}
	release, err = m.records.LockName(ctx, o.Name)
	if err != nil {
		return nil, err
	}
	if err := m.checkNameIsFree(ctx, o); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (m *Manager) checkNameIsFree(ctx context.Context, o SpawnOptions) error {
	_, other, err := m.read(ctx, o.Name)
	if errors.Is(err, ErrNotFound) || other.ID == o.ID {
		return nil
	}
	if err == nil && (other.Active() || other.ID == o.Name) {
		return fault.Hint(fault.Errorf(ErrCannotStart, "session %s has the name %q", other.ID, o.Name), "Choose another name, or stop that session.")
	}
	return err
}

// start runs a launch whose record exists. A failure leaves no process.
func (m *Manager) start(ctx context.Context, id string, launcher Launcher, launch *workspace.Launch, name string) error {
	record, err := m.records.Get(id)
	if err != nil {
		return err
	}
	spec := Spec{
		ID:   id,
		Mark: record.Mark,
		Name: name,
		Argv: launch.Argv,
		Dir:  launch.Dir,
		Env:  launch.Environ(),
		Log:  m.records.LogPath(id),
	}
	if record.Watched {
		spec, err = m.underKeeper(spec, record)
		if err != nil {
			return err
		}
	}
	handle, err := launcher.Start(ctx, spec)
	if err != nil {
		return err
	}
	if err := m.recordStart(ctx, record, launcher, launch, handle); err != nil {
		return fault.Join(err, launcher.Stop(context.WithoutCancel(ctx), handle))
	}
	return nil
}

func (m *Manager) recordStart(ctx context.Context, record agents.Record, launcher Launcher, launch *workspace.Launch, handle Handle) (err error) {
	if record.Watched {
		if err := m.awaitKeeper(ctx, record, launcher, handle); err != nil {
			return err
		}
	} else if err := m.announceUnwatched(ctx, record); err != nil {
		return err
	}
	_, err = m.records.Update(ctx, record.ID, func(record *agents.Record) {
		record.State = agents.Running
		record.FormerRole = nil
		record.Handle = agents.Handle(handle)
		record.Warnings = launch.Warnings
		record.WarningDetails = launch.WarningDetails
	})
	if err != nil {
		return err
	}
	err = launch.Started(ctx, handle.PID)
	if errors.Is(err, syscall.ESRCH) {
		return nil // A quick agent is done already.
	}
	return err
}

// announceUnwatched writes the first event of an agent that has no keeper to do it.
func (m *Manager) announceUnwatched(ctx context.Context, record agents.Record) error {
	earlier, err := m.journal.Status(ctx, record.ID)
	if err != nil {
		return err
	}
	record.State = agents.Running
	status := firstStatus(record, earlier)
	return m.journal.Store(ctx, record.ID, status, journal.NewEvent(record, journal.ActivityChanged, status))
}

package sessions

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
)

// AdoptOptions configure [Manager.Adopt].
type AdoptOptions struct {
	// Name and Labels are as in [SpawnOptions].
	Name   string
	Labels map[string]string
}

// adoptionLock is taken as a name is, but no session can have this one.
const adoptionLock = ".adoption"

// Adopt makes a session of an agent that the host has started in a tmux window of
// its own. window is "session:window", a window's name, or a pane's id such as "%3".
// The agent must be in the pane's foreground, and run in one of the project's worktrees.
//
// It is then listed, holds its worktree, and can be read, attached to, waited for and
// stopped. A known client can also be sent messages. The window stays the host's.
// Coppice did not launch the agent, so it has no role, its activity is unknown, and it
// cannot be resumed.
func (m *Manager) Adopt(ctx context.Context, window string, opts *AdoptOptions) (Session, error) {
	opts = cmp.Or(opts, &AdoptOptions{})
	o := SpawnOptions{ID: state.NewID(), Name: opts.Name, Labels: opts.Labels}
	if err := o.check(); err != nil {
		return Session{}, err
	}
	tmux, ok := m.launchers[LauncherTmux].(Tmux)
	if !ok {
		return Session{}, fault.Errorf(ErrUnsupported, "only a Tmux launcher can adopt a window, and the host has replaced it")
	}
	unlock, err := m.records.LockName(ctx, adoptionLock)
	if err != nil {
		return Session{}, err
	}
	defer unlock()
	releaseName, err := m.reserveName(ctx, o)
	if err != nil {
		return Session{}, err
	}
	defer releaseName()

	pane, err := tmux.findPane(ctx, window)
	if err != nil {
		return Session{}, err
	}
	if err := m.checkPaneIsFree(ctx, pane); err != nil {
		return Session{}, err
	}
	agent, client, err := m.agentInPane(ctx, pane.pid)
	if err != nil {
		idle := fault.Errorf(ErrNotFound, "no agent runs in the window %q: %v", window, err)
		return Session{}, fault.Hint(idle, "Start the agent there first.")
	}
	wt, err := m.worktreeOfProcess(ctx, agent)
	if err != nil {
		return Session{}, err
	}

	record := adoptedRecord(o, wt, agent)
	record.Client = client
	if err := m.records.Create(ctx, record); err != nil {
		return Session{}, err
	}
	if err := m.takeUp(ctx, record, wt, tmux, pane); err != nil {
		return Session{}, fault.Join(err, m.records.Forget(context.WithoutCancel(ctx), record.ID))
	}
	return m.started(ctx, record.ID)
}

func adoptedRecord(o SpawnOptions, wt worktree.Worktree, agent proc.ID) agents.Record {
	mark := state.NewID()
	return agents.Record{
		ID: o.ID, Mark: mark, Name: o.Name, Labels: o.Labels,
		Branch: wt.Branch, Path: wt.Path,
		Launcher: LauncherTmux, Adopted: true,
		Handle:    agents.Handle{ID: o.ID, Mark: mark, PID: agent.PID, Start: agent.Start},
		Started:   time.Now().UTC(),
		State:     agents.Running,
		LaunchDir: agents.NewLaunchDir(wt.StateDir(), mark), // It stays empty, and is never made.
	}
}

// takeUp ties the pane and the worktree to an adopted agent's record.
func (m *Manager) takeUp(ctx context.Context, record agents.Record, wt worktree.Worktree, tmux Tmux, pane listedPane) error {
	release, err := m.project.Lease(ctx, wt, record.Handle.PID, "session "+record.ID)
	if err != nil {
		return err
	}
	socket, err := tmux.markPane(ctx, pane.id, Handle(record.Handle))
	if err == nil {
		record, err = m.records.Update(ctx, record.ID, func(stored *agents.Record) { stored.Handle.Address = socket })
	}
	if err == nil {
		err = m.announceUnwatched(ctx, record)
	}
	if err != nil {
		return fault.Join(err, release())
	}
	return nil
}

// checkPaneIsFree allows a pane whose earlier session has ended, since a host may
// start its agent again in the same shell.
func (m *Manager) checkPaneIsFree(ctx context.Context, pane listedPane) error {
	if pane.session == "" {
		return nil
	}
	earlier, err := m.Get(ctx, pane.session)
	if errors.Is(err, ErrNotFound) {
		return nil // Were it another project's, its agent would be in no worktree of ours.
	}
	if err == nil && earlier.Active() {
		return fault.Hint(fault.Errorf(ErrRunning, "the pane %s is session %s already", pane.id, earlier.ID), "Use that session.")
	}
	return err
}

func (m *Manager) worktreeOfProcess(ctx context.Context, agent proc.ID) (worktree.Worktree, error) {
	p := process.Process{Pid: int32(agent.PID)}
	dir, err := p.CwdWithContext(ctx)
	if err != nil {
		return worktree.Worktree{}, fault.Errorf(ErrNotFound, "the directory of process %d cannot be read: %w", agent.PID, err)
	}
	checkout, _ := layout.Find(dir) // Outside any repository it has no top, and Find says so.
	wt, err := m.project.Find(ctx, cmp.Or(checkout.Top, dir))
	if errors.Is(err, worktree.ErrNotFound) {
		outside := fault.Errorf(worktree.ErrNotFound, "the agent runs in %s, which is in no worktree of %s", dir, m.project.Root())
		return wt, fault.Hint(outside, "Adopt it with the manager of its own project.")
	}
	return wt, err
}

package sessions

import (
	"cmp"
	"context"
	"errors"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
)

// Ensure sees to it that the agent called [SpawnOptions.Name] is at work on a branch.
// A host calls it for each of its agents whenever it starts.
//
// If there is no such session, Ensure is [Manager.Start]. An agent that runs, or has
// [Progress.Succeeded], is returned as it is. Any other is resumed, with the options
// that it was first started with. That fails if its worktree has been removed.
func (m *Manager) Ensure(ctx context.Context, branch string, opts *SpawnOptions) (Session, error) {
	if opts == nil || opts.Name == "" {
		return Session{}, fault.Hint(fault.Errorf(ErrCannotStart, "the agent has no name to be found by"), "Set SpawnOptions.Name.")
	}
	if err := opts.check(); err != nil {
		return Session{}, err
	}
	// This is not the name's own lock, which Start and Resume take.
	unlock, err := m.records.LockName(ctx, opts.Name+".ensure")
	if err != nil {
		return Session{}, err
	}
	defer unlock()

	session, err := m.Get(ctx, opts.Name)
	switch {
	case errors.Is(err, ErrNotFound):
		return m.Start(ctx, branch, opts)
	case err != nil:
		return Session{}, err
	case session.Branch != branch && session.Path != layout.Real(branch):
		elsewhere := fault.Errorf(ErrCannotStart, "the agent %s belongs to %s", opts.Name, cmp.Or(session.Branch, session.Path))
		return Session{}, fault.Hint(elsewhere, "Choose another name. Once that agent has ended, Start can also reuse this one.")
	case session.Active() || session.Succeeded():
		return session, nil
	}
	return m.Resume(ctx, session.ID, nil)
}

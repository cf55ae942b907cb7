package sessions

import (
	"context"

	"github.com/coppice/coppice/internal/agents"
)

// stopDamaged stops an agent whose record cannot be read, and forgets it.
// Its launch's directory has the mark by which its processes are found.
func (m *Manager) stopDamaged(ctx context.Context, id string) error {
	worktrees, err := m.project.List(ctx, nil)
	if err != nil {
		return err
	}
	for _, wt := range worktrees {
		for _, dir := range agents.LaunchDirs(wt.StateDir()) {
			if dir.AgentID() != id {
				continue
			}
			if err := endFamily(ctx, Handle{ID: id, Mark: dir.Mark()}, 0); err != nil {
				return err
			}
			if err := m.project.DiscardLaunch(ctx, string(dir)); err != nil {
				return err
			}
		}
	}
	return m.records.Forget(ctx, id)
}

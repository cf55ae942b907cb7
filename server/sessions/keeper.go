package sessions

import (
	"bytes"
	"context"
	"os"
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/keeper"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// Local is a host's own [Launcher] whose commands run on this machine, and see its
// files. Its agents can then be watched and steered, as those of the built-in
// launchers are. The command that it gets is the helper's, which runs the agent.
type Local interface {
	Launcher
	// RunsLocally only marks the launcher.
	RunsLocally()
}

// Job lets the helper watch agents with the host's own drivers. Pass it to
// [workspace.ServeHelper]. The built-in drivers need no job.
func Job(own ...drivers.Driver) workspace.Job {
	return workspace.Job{Name: keeper.KeepJob, Run: func(_ context.Context, args []string) error {
		return keeper.Keep(args, append(drivers.BuiltIn(), own...))
	}}
}

// isBuiltIn goes by the exact type. A host's launcher that embeds one of ours may
// well run its command somewhere else.
func (m *Manager) isBuiltIn(launcher string) bool {
	switch m.launchers[launcher].(type) {
	case Process, *Process, Tmux, *Tmux:
		return true
	}
	return false
}

// canWatch reports whether a launcher's agents can have a keeper. If only the
// helper is wanting, it also returns a warning.
func (m *Manager) canWatch(launcher string) (can bool, warnings []warning.Warning) {
	if _, isLocal := m.launchers[launcher].(Local); !isLocal && !m.isBuiltIn(launcher) {
		return false, nil
	}
	if err := m.keeperProblem(); err != nil {
		return false, []warning.Warning{warning.Newf(warning.NotWatched, "the agent's activity will be unknown: %v", err)}
	}
	return true, nil
}

// helperPatience is how long the helper may take to say that it has a keeper.
const helperPatience = 30 * time.Second

func checkHelper(project *workspace.Project) error {
	argv, err := project.HelperCommand(keeper.KeepJob)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), helperPatience)
	defer cancel()
	var said bytes.Buffer
	cmd := proc.Command(ctx, "/", project.Options().Env, argv[0], argv[1:]...)
	cmd.Stdout = &said
	if proc.Run(ctx, cmd) != nil || said.String() != keeper.Greeting+"\n" {
		return fault.Errorf(workspace.ErrNoHelper, "the helper %s is not of this version of Coppice", argv[0])
	}
	return nil
}

// underKeeper returns the spec that runs a client's keeper.
func (m *Manager) underKeeper(spec Spec, record agents.Record) (Spec, error) {
	// The launcher will see only the helper, so the client is checked here.
	client := spec
	if _, err := client.resolve(); err != nil {
		return spec, err
	}
	// The keeper writes the session's log. This one gets its own last words.
	spec.Log = m.records.File(record.ID, "keeper.log")
	if err := state.WriteFile(spec.Log, nil); err != nil {
		return spec, err
	}
	argv, err := m.project.HelperCommand(keeper.KeepJob, string(record.LaunchDir))
	spec.Argv = argv
	return spec, err
}

// awaitKeeper returns once the keeper has started its client, and takes requests.
func (m *Manager) awaitKeeper(ctx context.Context, record agents.Record, launcher Launcher, handle Handle) error {
	for {
		alive, err := launcher.Alive(ctx, handle)
		if err != nil {
			return err
		}
		status, err := m.journal.Status(ctx, record.ID)
		if err != nil || status.Mark == record.Mark {
			return err
		}
		if !alive {
			err := launcher.Stop(ctx, handle) // That saves what its window shows.
			said, _ := os.ReadFile(handle.Log)
			return fault.Join(fault.Errorf(ErrCannotStart, "cannot start the agent: %s", bytes.TrimSpace(said)), err)
		}
		if err := pause.For(ctx, startPoll); err != nil {
			return err
		}
	}
}

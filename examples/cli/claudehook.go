package main

import (
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
)

// The events of Claude Code that claude-hook serves.
const (
	claudeWorktreeCreate = "WorktreeCreate"
	claudeWorktreeRemove = "WorktreeRemove"
)

// claudeEvent is what Claude Code sends a hook on standard input.
type claudeEvent struct {
	Kind string `json:"hook_event_name"`
	Dir  string `json:"cwd"`
	// Name is the worktree to create, and Path is the one to remove.
	Name string `json:"name"`
	Path string `json:"worktree_path"`
}

func (a *app) claudeHook() *cobra.Command {
	return command("claude-hook", "Serve Claude Code's WorktreeCreate and WorktreeRemove hooks",
		`echo '{"hook_event_name": "WorktreeCreate", "name": "spike"}' | coppice claude-hook`,
		cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			event, err := readClaudeEvent(a.stdin)
			if err != nil {
				return err
			}
			project, err := a.projectAt(ctx, cmp.Or(event.Dir, a.dir))
			if err != nil {
				return err
			}
			if event.Kind == claudeWorktreeRemove {
				removed, err := project.Remove(ctx, event.Path, nil)
				a.tell(removed.Report)
				return err
			}
			created, err := project.Ensure(ctx, event.Name, nil)
			if err != nil {
				return err
			}
			a.tell(created.Report)
			return show(a, created, created.Path)
		})
}

// readClaudeEvent refuses any input but one of the two worktree events.
func readClaudeEvent(input io.Reader) (claudeEvent, error) {
	var event claudeEvent
	err := json.NewDecoder(input).Decode(&event)
	isWorktreeEvent := event.Kind == claudeWorktreeCreate || event.Kind == claudeWorktreeRemove
	if err != nil || !isWorktreeEvent {
		return claudeEvent{}, server.Refusal("bad_payload",
			"the input is not a WorktreeCreate or WorktreeRemove payload",
			"Run this as one of those hooks.")
	}
	return event, nil
}

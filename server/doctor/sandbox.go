package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/placeholder"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// checkSandboxes runs a command in the sandbox of each installed client that has
// one, if any role asks for a sandbox. That bwrap is installed proves nothing.
func (e *examiner) checkSandboxes(ctx context.Context) {
	policy := e.project.Policy()
	isWanted := false
	for _, role := range policy.Config().Roles {
		isWanted = isWanted || role.Sandbox != nil
	}
	if !isWanted {
		return
	}
	// With no role named, the question is about the whole project.
	agentNeedsOne := e.opts.Role == "" || policy.For(roles.Agent{Role: e.opts.Role}).Role().Sandbox != nil
	for _, client := range e.clientsToConfine() {
		err := e.project.CheckSandbox(ctx, client)
		switch {
		case err == nil:
			e.addOK("sandbox", "a command ran in the sandbox of "+client)
		case errors.Is(err, workspace.ErrNoClient):
			// checkClients reports that.
		case client == e.opts.Client && agentNeedsOne:
			e.addError("sandbox", err)
		default:
			e.add("sandbox", Notice, err.Error(), server.Failure(err).Suggestion)
		}
	}
}

// clientsToConfine returns the agent's client, and each other that has a sandbox.
func (e *examiner) clientsToConfine() []string {
	clients := []string{e.opts.Client}
	for _, driver := range append(drivers.BuiltIn(), e.project.Options().Drivers...) {
		_, hasSandbox := driver.(drivers.Confiner)
		if hasSandbox && !slices.Contains(clients, driver.Client().Name) {
			clients = append(clients, driver.Client().Name)
		}
	}
	return clients
}

// checkConfigLock finds the empty config.lock that Claude Code's sandbox holds
// while a command runs, and leaves if it is killed. Git's own has content.
func (e *examiner) checkConfigLock() {
	lock := filepath.Join(filepath.Dir(e.project.StateDir()), "config.lock")
	info, err := os.Stat(lock)
	if err != nil || info.Size() > 0 {
		return
	}
	store := agents.In(e.project.StateDir())
	for _, id := range store.IDs() {
		record, err := store.Get(id)
		if err == nil && store.IsRunning(record.LaunchDir) {
			e.add("git", Notice, lock+" may be held by the sandbox of the running agent "+id+", and `git config` fails meanwhile",
				"Wait for that agent's command to end.")
			return
		}
	}
	e.add("git", Problem, lock+" is empty and no running agent explains it, so `git config` fails in every worktree",
		"A killed sandbox leaves it. Delete it, unless a Claude Code that you started yourself is running a command.")
}

// checkPlaceholders names the placeholder files that a killed sandbox left in any
// worktree. A person's own `git add -A` would commit them.
func (e *examiner) checkPlaceholders(ctx context.Context) {
	worktrees, err := e.project.List(ctx, nil)
	if err != nil {
		e.addError("sandbox", err)
		return
	}
	store := agents.In(e.project.StateDir())
	for _, wt := range worktrees {
		// A sandbox in the main checkout is the user's own, and may still be running.
		if wt.Main || wt.Bare {
			continue
		}
		names := placeholder.In(wt.Path)
		if len(names) == 0 || slices.ContainsFunc(agents.LaunchDirs(wt.StateDir()), store.IsRunning) {
			continue
		}
		e.add("sandbox", Notice, wt.Path+" has a sandbox's empty placeholder files, and no running agent explains them: "+strings.Join(names, ", "),
			"Run `coppice mcp sync` there to delete them, unless a Claude Code that you started yourself is running a command.")
	}
}

package tickets

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// ServerName is what an agent's client calls the ticket server.
const ServerName = "tickets"

const instructions = `This is your ticket, and this directory is your own git worktree. Use the tools of the "` + ServerName + `" MCP server: ` +
	`pickupTicket before you start, submitReport when the work is done, and then approve, with a commit message. ` +
	`If approve fails, mend what it reports and call it again.`

// SpawnOptions configure [Foreman.Spawn].
type SpawnOptions struct {
	// Role is "worker" if empty, and never the caller's own.
	Role string
	// Client and Launcher are the project's and the manager's if empty.
	Client, Launcher string
	// Unattended lets the agent work with nobody to ask. Otherwise it starts in
	// plan mode, and a person attaches to approve the plan.
	Unattended bool
	// Exempt are the host's own servers, which the agent gets beside the ticket's.
	Exempt []workspace.ExemptServer
}

// Spawned is an agent at work on a ticket.
type Spawned struct {
	SessionRef
	Ticket   string               `json:"ticket_id"`
	Launcher string               `json:"launcher"`
	Hooks    *worktree.HookReport `json:"hooks,omitempty"`
	Warnings []string             `json:"warnings,omitempty"`
}

func (t Ticket) branch() string { return "ticket/" + t.ID + "-" + t.Slug }

// busy reports whether a ticket's holder is still there.
func (f *Foreman) busy(ctx context.Context, t Ticket) (bool, error) {
	if !t.Claim.live() {
		return false, nil
	} else if !slices.ContainsFunc(t.Sessions, func(s SessionRef) bool { return s.ID == t.Claim.Holder }) {
		return true, nil // a spawn under way, or the host's own claim
	}
	s, err := f.sessions.Get(ctx, t.Claim.Holder)
	if errors.Is(err, sessions.ErrNotFound) {
		return false, nil
	}
	return s.Active(), err
}

// Spawn claims a ticket and starts an agent on it, in the ticket's own
// worktree. A failure at any step undoes the earlier ones. A ticket whose agent
// has died can be spawned again, and carries on in the same worktree.
func (f *Foreman) Spawn(ctx context.Context, id string, opts *SpawnOptions) (_ Spawned, err error) {
	o := *cmp.Or(opts, &SpawnOptions{})
	o.Role = cmp.Or(o.Role, "worker")
	if f.needsCommand {
		return Spawned{}, fault.Hint(fault.Errorf(workspace.ErrNoHelper, "the agent's ticket server would not know this foreman's Store or Hooks"),
			"Set Options.ServerCommand to a command that serves AddTicketTools with them.")
	}
	// Found out later, this would leave an agent that cannot finish.
	if err := cmp.Or(f.hooks.CheckHooks(hooks.OnPickup), f.hooks.CheckHooks(hooks.OnSubmit), f.hooks.CheckHooks(hooks.OnApprove)); err != nil {
		return Spawned{}, err
	}
	session := SessionRef{ID: state.NewID()}
	before, err := f.takeOver(ctx, id, session.ID)
	if err != nil {
		return Spawned{}, err
	}
	undo := []func(context.Context) error{func(ctx context.Context) error { return f.board.release(ctx, id, session.ID, before.Status) }}
	defer func() {
		for i := len(undo) - 1; err != nil && i >= 0; i-- {
			err = fault.Join(err, undo[i](context.WithoutCancel(ctx)))
		}
	}()

	wt, err := f.project.Ensure(ctx, before.branch(), &worktree.CreateOptions{Role: o.Role, Owner: "ticket " + id})
	if err != nil {
		return Spawned{}, err
	} else if !wt.Existed {
		undo = append(undo, func(ctx context.Context) error { return f.unmake(ctx, wt) })
	}
	if session.Branch, session.Path, session.GitBase = wt.Branch, wt.Path, cmp.Or(wt.BaseCommit, wt.Commit); len(before.Sessions) > 0 {
		session.GitBase = before.Sessions[0].GitBase
	}
	started, err := f.start(ctx, before, wt.Worktree, session.ID, o)
	if err != nil {
		return Spawned{}, err
	}
	undo = append(undo, func(ctx context.Context) error { return f.sessions.Stop(ctx, session.ID) })
	session.Started = started.Started
	if _, err := f.board.addSession(ctx, id, session); err != nil {
		return Spawned{}, err
	}
	warnings := slices.Concat(wt.Warnings, started.Warnings)
	for _, event := range []hooks.Event{hooks.OnPickup, hooks.OnSubmit, hooks.OnApprove} {
		if f.project.Options().NoHooks && len(f.project.Config().Hooks[event]) > 0 {
			warnings = append(warnings, "the "+string(event)+" hooks will be skipped, as asked")
		}
	}
	slices.Sort(warnings)
	return Spawned{session, id, started.Launcher, wt.Hooks, slices.Compact(warnings)}, nil
}

// takeOver claims a ticket, from a dead agent if need be, and returns it as it
// was before.
func (f *Foreman) takeOver(ctx context.Context, id, holder string) (Ticket, error) {
	t, err := f.board.Get(ctx, id)
	if err != nil {
		return t, err
	}
	if busy, err := f.busy(ctx, t); err != nil {
		return t, err
	} else if !busy && t.Claim != nil {
		// Stopping it ends what it left behind, or an agent whose spawn was killed.
		if err := f.sessions.Stop(ctx, t.Claim.Holder); err != nil && !errors.Is(err, sessions.ErrNotFound) {
			return t, err
		}
		if err := f.board.Release(ctx, id, t.Claim.Holder); err != nil {
			return t, err
		}
	}
	_, err = f.board.claim(ctx, id, ownClaim(holder))
	return t, err
}

func (f *Foreman) unmake(ctx context.Context, wt worktree.Created) error {
	opts := &worktree.RemoveOptions{Force: true, DeleteBranch: wt.NewBranch}
	_, err := f.project.Remove(ctx, wt.Path, opts)
	if opts.DeleteBranch = false; errors.Is(err, worktree.ErrUnmerged) { // a hook has committed
		_, err = f.project.Remove(ctx, wt.Path, opts)
	}
	return err
}

func (f *Foreman) start(ctx context.Context, t Ticket, wt worktree.Worktree, sessionID string, o SpawnOptions) (sessions.Session, error) {
	own, err := f.ticketServer(ctx, t.ID, wt)
	if err != nil {
		return sessions.Session{}, err
	}
	return f.sessions.Spawn(ctx, wt, &sessions.SpawnOptions{ID: sessionID, Launcher: o.Launcher, LaunchOptions: workspace.LaunchOptions{
		Role: o.Role, Client: o.Client, Ticket: t.ID, Unattended: o.Unattended, PermissionMode: "plan",
		Prompt: t.Title + "\n\n" + t.Body + "\n\n" + instructions,
		Exempt: append([]workspace.ExemptServer{{Server: own, SubagentTools: []string{"readTicket"}}}, o.Exempt...),
	}})
}

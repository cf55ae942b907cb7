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
	// Model and Instructions are those of [workspace.LaunchOptions].
	Model, Instructions string
	// Unattended lets the agent work with nobody to ask. Otherwise it starts in
	// plan mode, and a person attaches to approve the plan.
	Unattended bool
	// Headless runs the client without its terminal interface, for a launcher of
	// the host's that has no terminal. The process launcher needs no telling.
	Headless bool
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

func (t Ticket) lastSession() SessionRef { return t.Sessions[len(t.Sessions)-1] }

// ticketEvents are the events whose hooks an agent's own tools run.
var ticketEvents = []hooks.Event{hooks.OnPickup, hooks.OnSubmit, hooks.OnApprove}

// undoList holds what takes back each step of a spawn so far.
type undoList []func(context.Context) error

// run undoes the steps, last first, even if ctx has been cancelled.
func (u undoList) run(ctx context.Context) (err error) {
	for _, undo := range slices.Backward(u) {
		err = fault.Join(err, undo(context.WithoutCancel(ctx)))
	}
	return err
}

// Spawn claims a ticket and starts an agent on it, in the ticket's own
// worktree. A failure at any step undoes the earlier ones. A ticket whose agent
// has died can be spawned again, and carries on in the same worktree.
func (f *Foreman) Spawn(ctx context.Context, id string, opts *SpawnOptions) (_ Spawned, err error) {
	o := *cmp.Or(opts, &SpawnOptions{})
	o.Role = cmp.Or(o.Role, "worker")
	if err := f.checkAgentCanFinish(); err != nil {
		return Spawned{}, err
	}
	var undo undoList
	defer func() {
		if err != nil {
			err = fault.Join(err, undo.run(ctx))
		}
	}()

	sessionID := state.NewID()
	before, err := f.takeOver(ctx, id, sessionID)
	if err != nil {
		return Spawned{}, err
	}
	undo = append(undo, func(ctx context.Context) error { return f.board.release(ctx, id, sessionID, before.Status) })
	stopRenewing := f.renewMeanwhile(ctx, id, sessionID)
	defer stopRenewing()

	wt, err := f.ensureWorktree(ctx, before, o.Role, &undo)
	if err != nil {
		return Spawned{}, err
	}
	session, err := f.startAgent(ctx, before, wt.Worktree, sessionID, o)
	if err != nil {
		return Spawned{}, err
	}
	undo = append(undo, func(ctx context.Context) error { return f.sessions.Stop(ctx, sessionID) })

	ref := SessionRef{ID: sessionID, Branch: wt.Branch, Path: wt.Path, GitBase: gitBase(before, wt), Started: session.Started}
	keptSite, err := f.board.addSession(ctx, id, ref)
	if err != nil {
		return Spawned{}, err
	}
	warnings := slices.Concat(wt.Warnings, session.Warnings, f.skippedHooks())
	if !keptSite {
		warnings = append(warnings, "the store dropped the claim's Site or Expires, so no other clone can take this ticket over if this one dies: check it with ticketstest.CheckStore")
	}
	slices.Sort(warnings)
	return Spawned{SessionRef: ref, Ticket: id, Launcher: session.Launcher, Hooks: wt.Hooks, Warnings: slices.Compact(warnings)}, nil
}

// checkAgentCanFinish finds out now what the agent would only find at its end.
func (f *Foreman) checkAgentCanFinish() error {
	if f.serverCommand == nil && f.jobCannotServe {
		refusal := fault.Errorf(workspace.ErrNoHelper, "the agent's ticket server would not know this foreman's Store or Hooks")
		return fault.Hint(refusal, "Set Options.ServerCommand to a command that serves AddTicketTools with them.")
	}
	for _, event := range ticketEvents {
		if err := f.hooks.CheckHooks(event); err != nil {
			return err
		}
	}
	return nil
}

func (f *Foreman) skippedHooks() (warnings []string) {
	for _, event := range ticketEvents {
		if f.project.Options().NoHooks && len(f.project.Config().Hooks[event]) > 0 {
			warnings = append(warnings, "the "+string(event)+" hooks will be skipped, as asked")
		}
	}
	return warnings
}

// takeOver claims a ticket, from a dead agent if need be, and returns it as it
// was before.
func (f *Foreman) takeOver(ctx context.Context, id, sessionID string) (before Ticket, err error) {
	before, err = f.board.Get(ctx, id)
	if err != nil {
		return before, err
	}
	holder, err := f.holderOf(ctx, before)
	if err != nil {
		return before, err
	}
	var lapsed *Claim
	if holder == nobody {
		lapsed = before.Claim
	}
	_, err = f.board.update(ctx, id, func(t *Ticket) error {
		if err := f.board.take(t, f.board.processClaim(sessionID), lapsed); err != nil {
			return err
		}
		return t.begin()
	})
	if err != nil || lapsed == nil {
		return before, err
	}

	// This ends what the agent left behind, or an agent whose spawn was killed. It
	// comes after the claim, which shows that the holder has not come back meanwhile.
	if err := f.stopIfHere(ctx, lapsed.Holder); err != nil {
		_, undoErr := f.board.update(context.WithoutCancel(ctx), id, func(t *Ticket) error {
			t.Claim = lapsed
			t.move(before.Status)
			return nil
		})
		return before, fault.Join(err, undoErr)
	}
	return before, nil
}

// stopIfHere stops a session, unless it is another clone's or has been forgotten.
func (f *Foreman) stopIfHere(ctx context.Context, sessionID string) error {
	err := f.sessions.Stop(ctx, sessionID)
	if errors.Is(err, sessions.ErrNotFound) {
		return nil
	}
	return err
}

// ensureWorktree gives the ticket a worktree with the role, and notes how to
// take that back.
func (f *Foreman) ensureWorktree(ctx context.Context, t Ticket, role string, undo *undoList) (worktree.Created, error) {
	former, err := f.project.Find(ctx, t.branch())
	if err == nil && former.Role != role {
		*undo = append(*undo, func(ctx context.Context) error { return f.restoreRole(ctx, former) })
	}
	wt, err := f.project.Ensure(ctx, t.branch(), &worktree.CreateOptions{Role: role, Owner: "ticket " + t.ID})
	if err == nil && !wt.Existed {
		*undo = append(*undo, func(ctx context.Context) error { return f.removeNewWorktree(ctx, wt) })
	}
	return wt, err
}

func (f *Foreman) restoreRole(ctx context.Context, former worktree.Worktree) error {
	wt, err := f.project.UpdateRecord(ctx, former.Path, func(record *worktree.Record) { record.Role = former.Role })
	if err != nil {
		return err
	}
	_, err = f.project.Sync(ctx, wt, nil)
	return err
}

func (f *Foreman) removeNewWorktree(ctx context.Context, wt worktree.Created) error {
	_, err := f.project.Remove(ctx, wt.Path, &worktree.RemoveOptions{Force: true, DeleteBranch: wt.NewBranch})
	if errors.Is(err, worktree.ErrUnmerged) { // A hook has committed, so the branch stays.
		_, err = f.project.Remove(ctx, wt.Path, &worktree.RemoveOptions{Force: true})
	}
	return err
}

// gitBase returns the commit at which the work on the ticket's branch began.
func gitBase(t Ticket, wt worktree.Created) string {
	if len(t.Sessions) > 0 && !wt.NewBranch {
		return t.lastSession().GitBase
	}
	return cmp.Or(wt.BaseCommit, wt.Commit)
}

func (f *Foreman) startAgent(ctx context.Context, t Ticket, wt worktree.Worktree, sessionID string, o SpawnOptions) (sessions.Session, error) {
	server, err := f.ticketServer(ctx, t.ID, wt)
	if err != nil {
		return sessions.Session{}, err
	}
	ticketServer := workspace.ExemptServer{Server: server, SubagentTools: []string{"readTicket"}}
	return f.sessions.Spawn(ctx, wt, &sessions.SpawnOptions{
		ID:       sessionID,
		Launcher: o.Launcher,
		LaunchOptions: workspace.LaunchOptions{
			Role:           o.Role,
			Client:         o.Client,
			Ticket:         t.ID,
			Prompt:         t.Title + "\n\n" + t.Body + "\n\n" + instructions,
			Model:          o.Model,
			Instructions:   o.Instructions,
			Headless:       o.Headless,
			Unattended:     o.Unattended,
			PermissionMode: "plan",
			Exempt:         append([]workspace.ExemptServer{ticketServer}, o.Exempt...),
		},
	})
}

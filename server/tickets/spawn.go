package tickets

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace"
)

// ServerName is what an agent's client calls the ticket server.
const ServerName = "tickets"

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
	// WarningDetails are the same warnings, in a form that a host can act on.
	WarningDetails []warning.Warning `json:"-"`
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

// Spawn claims a ticket and starts an agent on it, in the ticket's own worktree. A
// failure at any step undoes the earlier ones.
//
// A ticket whose agent has ended can be spawned again. The next agent carries on in the
// same worktree, with the conversation where it can, and is told what has happened. It
// never joins someone who works there: that is [worktree.ErrInUse].
func (f *Foreman) Spawn(ctx context.Context, id string, opts *SpawnOptions) (Spawned, error) {
	if err := f.checkAgentCanFinish(); err != nil {
		return Spawned{}, err
	}
	// A run may be dealing with the last agent's end just now, which is no conflict.
	const tries = 3
	for try := 1; ; try++ {
		t, err := f.board.Get(ctx, id)
		if err != nil {
			return Spawned{}, err
		}
		if t.Need == NeedLimit { // No agent may give a ticket more time or money.
			if err := f.refuseInsideAgent(ctx); err != nil {
				return Spawned{}, err
			}
		}
		spawned, _, err := f.spawn(ctx, t, *cmp.Or(opts, &SpawnOptions{}), "")
		if !errors.Is(err, errOvertaken) || try == tries {
			return spawned, err
		}
	}
}

// spawn fails if the ticket is no longer at the stage at which it was seen.
func (f *Foreman) spawn(ctx context.Context, seen Ticket, o SpawnOptions, rules string) (_ Spawned, t Ticket, err error) {
	f = f.serving(seen)
	o.Role = cmp.Or(o.Role, "worker")
	var undo undoList
	defer func() {
		if err != nil {
			err = fault.Join(err, undo.run(ctx))
		}
	}()
	from, err := f.planStart(ctx, seen)
	if err != nil {
		return Spawned{}, t, err
	}

	sessionID := state.NewID()
	t, err = f.takeOver(ctx, seen, sessionID, &undo)
	if err != nil {
		return Spawned{}, t, err
	}
	stopRenewing := f.renewMeanwhile(ctx, t.ID, sessionID)
	defer stopRenewing()

	wt, err := f.ensureWorktree(ctx, t, o.Role, from, &undo)
	if err != nil {
		return Spawned{}, t, err
	}
	notes, isBehind, err := f.catchUp(ctx, t, &wt, from)
	if err != nil {
		return Spawned{}, t, err
	}
	session, err := f.startAgent(ctx, t, wt.Worktree, o.forSession(sessionID), notes)
	if err != nil {
		return Spawned{}, t, err
	}
	undo = append(undo, func(ctx context.Context) error { return f.sessions.Stop(ctx, sessionID) })
	crash.Point("agent started")

	ref := SessionRef{
		ID: sessionID, Branch: wt.Branch, Path: wt.Path, GitBase: gitBase(t, wt), Started: session.Started,
		Unattended: o.Unattended || session.Launcher == sessions.LauncherProcess,
		Rules:      rules,
	}
	if f.loan != nil {
		ref.Machine = f.loan.Borrower
	}
	t, keptFields, err := f.board.addSession(ctx, t, ref)
	if err != nil {
		return Spawned{}, t, err
	}
	wt.Warn(slices.Concat(from.warnings, session.WarningDetails, f.skippedHooks())...)
	if isBehind {
		for _, note := range notes {
			wt.Warn(warning.Warning{Code: warning.Behind, Text: note})
		}
	}
	if !keptFields {
		wt.Warn(warning.Newf(warning.Damaged, "the store dropped the claim's Site or Expires, so no other clone can take this ticket over if this one dies: check it with ticketstest.CheckStore"))
	}
	spawned := Spawned{
		SessionRef: ref, Ticket: t.ID, Launcher: session.Launcher, Hooks: wt.Hooks,
		Warnings: wt.Warnings, WarningDetails: wt.WarningDetails,
	}
	return spawned, t, nil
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

func (f *Foreman) skippedHooks() (warnings []warning.Warning) {
	for _, event := range ticketEvents {
		if f.project.Options().NoHooks && len(f.project.Config().Hooks[event]) > 0 {
			warnings = append(warnings, warning.Warning{
				Code:    warning.HooksSkipped,
				Subject: string(event),
				Text:    "the " + string(event) + " hooks will be skipped, as asked",
			})
		}
	}
	return warnings
}

// takeOver claims a ticket, from a dead agent if need be.
func (f *Foreman) takeOver(ctx context.Context, seen Ticket, sessionID string, undo *undoList) (Ticket, error) {
	holder, err := f.holderOf(ctx, seen)
	if err != nil {
		return seen, err
	}
	var lapsed *Claim
	if holder == nobody {
		lapsed = seen.Claim
	}
	earlier, _ := f.lastAgent(ctx, seen) // Without it, only its usage is unknown.

	var before Ticket
	t, err := f.board.update(ctx, seen.ID, func(t *Ticket) error {
		before = *t
		if lapsed != nil && isSameClaim(t.Claim, lapsed) && t.Claim.Expires.Before(lapsed.Expires) {
			return errOvertaken
		}
		if err := f.board.take(t, f.board.processClaim(sessionID), lapsed); err != nil {
			return err
		}
		if err := f.board.checkMayStart(t, seen); err != nil {
			return err
		}
		t.closeTurn(earlier)
		if t.Stage == StageStuck {
			t.startAfresh()
		}
		t.Approved = nil
		return t.begin()
	})
	if err != nil {
		return t, err
	}
	*undo = append(*undo, func(ctx context.Context) error { return f.board.giveBack(ctx, before, sessionID) })
	if lapsed == nil {
		return t, nil
	}
	// This ends what the agent left behind, or an agent whose spawn was killed. It
	// comes after the claim, which shows that the holder has not come back meanwhile.
	return t, f.stopIfHere(ctx, lapsed.Holder)
}

func (b *Board) checkMayStart(t *Ticket, seen Ticket) error {
	stage := t.ownStage()
	switch {
	case stage == StageReview || stage == StageLanding:
		approved := fault.Errorf(ErrInvalid, "the work of ticket %s is approved, and its stage is %s", t.ID, stage)
		return fault.Hint(approved, "To have it changed, reject it or move the ticket back.")
	case b.stands(t.Approval):
		return conflict(t.ID, "an approval")
	case stage == StageStuck && seen.Stage != StageStuck, len(t.Sessions) != len(seen.Sessions):
		return errOvertaken
	}
	return nil
}

// stopIfHere stops a session, unless it is another clone's or has been forgotten.
func (f *Foreman) stopIfHere(ctx context.Context, sessionID string) error {
	err := f.sessions.Stop(ctx, sessionID)
	if errors.Is(err, sessions.ErrNotFound) {
		return nil
	}
	return err
}

func (f *Foreman) startAgent(ctx context.Context, t Ticket, wt worktree.Worktree, o sessions.SpawnOptions, notes []string) (_ sessions.Session, err error) {
	server, err := f.ticketServer(ctx, t.ID, wt)
	if err != nil {
		return sessions.Session{}, err
	}
	ticketServer := workspace.ExemptServer{Server: server, SubagentTools: []string{"readTicket"}}
	o.Exempt = append([]workspace.ExemptServer{ticketServer}, o.Exempt...)
	o.Ticket = t.ID
	o.Prompt, err = f.firstPrompt(t)
	if err != nil {
		return sessions.Session{}, err
	}
	if len(t.Sessions) > 0 {
		o.TakesOver = &sessions.Takeover{Session: t.lastSession().ID, Prompt: followUp(t, notes)}
	} else if len(notes) > 0 {
		o.Prompt += "\n\nNote that " + strings.Join(notes, "; ") + "."
	}
	if budget := f.config().BudgetUSD; budget > 0 {
		const leastBudget = 0.000001 // Zero would mean none.
		o.BudgetUSD = max(budget-t.spent(), leastBudget)
	}
	return f.sessions.Spawn(ctx, wt, &o)
}

func (o SpawnOptions) forSession(id string) sessions.SpawnOptions {
	return sessions.SpawnOptions{
		ID:       id,
		Launcher: o.Launcher,
		LaunchOptions: workspace.LaunchOptions{
			Role:           o.Role,
			Client:         o.Client,
			Model:          o.Model,
			Instructions:   o.Instructions,
			Headless:       o.Headless,
			Unattended:     o.Unattended,
			PermissionMode: "plan",
			Exempt:         o.Exempt,
		},
	}
}

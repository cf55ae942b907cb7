package tickets

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// HookRunner runs a project's hooks. *workspace.Project is one.
type HookRunner interface {
	// CheckHooks fails if an event has hooks that may not run.
	CheckHooks(hooks.Event) error
	RunHooks(context.Context, hooks.Event, worktree.Worktree, *workspace.HookOptions) (worktree.Report, error)
}

// Options configure a [Foreman].
type Options struct {
	// Store is a folder in the repository's git directory if nil.
	Store Store
	// Hooks is the project if nil.
	Hooks HookRunner
	// Sessions is the project's usual manager if nil.
	Sessions *sessions.Manager
	// ServerCommand starts a process that serves [AddTicketTools]. It is given
	// --ticket and --repo, and --config and --no-hooks if the project has them.
	// Nil means the helper's [Job], which is handed the project's settings and
	// hooks. To spawn with a Store or Hooks of your own, you must set it.
	ServerCommand []string
}

// Foreman runs a board's tickets in a project.
type Foreman struct {
	project  *workspace.Project
	board    *Board
	sessions *sessions.Manager
	hooks    HookRunner
	// serverCommand is [Options.ServerCommand].
	serverCommand []string
	// jobCannotServe means that the host has a store or hooks of its own, which
	// [Job] would know nothing of.
	jobCannotServe bool
	// storeMayBeShared means that other clones may have the same tickets.
	storeMayBeShared bool
}

// NewForeman returns a project's foreman.
func NewForeman(project *workspace.Project, opts *Options) *Foreman {
	opts = cmp.Or(opts, &Options{})
	store := opts.Store
	if store == nil {
		store = NewDirStore(filepath.Join(project.StateDir(), "tickets"))
	}
	return &Foreman{
		project:          project,
		board:            &Board{store: store, locator: &locator{site: Site{Clone: project.Root()}}},
		sessions:         cmp.Or(opts.Sessions, sessions.New(project, nil)),
		hooks:            cmp.Or[HookRunner](opts.Hooks, project),
		serverCommand:    opts.ServerCommand,
		jobCannotServe:   opts.Store != nil || opts.Hooks != nil,
		storeMayBeShared: opts.Store != nil,
	}
}

// Board returns the tickets.
func (f *Foreman) Board() *Board { return f.board }

// Sessions returns the agents.
func (f *Foreman) Sessions() *sessions.Manager { return f.sessions }

// Outcome is a ticket after a step of its work.
type Outcome struct {
	Ticket
	Hooks    worktree.HookReport `json:"hooks"`
	Warnings []string            `json:"warnings,omitempty"`
	// Merged is set where an approval landed the work.
	Merged *worktree.Merged `json:"merged,omitempty"`
}

// Pickup marks a ticket as in progress, then runs on_pickup. A failed hook is
// in the outcome, and the pickup stands.
func (f *Foreman) Pickup(ctx context.Context, id string) (Outcome, error) {
	return f.thenHooks(ctx, hooks.OnPickup, func() (Ticket, error) { return f.board.pickup(ctx, id) })
}

// Submit saves a ticket's report, then runs on_submit. A failed hook is in the
// outcome, and the report stands.
func (f *Foreman) Submit(ctx context.Context, id string, report Report) (Outcome, error) {
	return f.thenHooks(ctx, hooks.OnSubmit, func() (Ticket, error) { return f.board.submit(ctx, id, report) })
}

// thenHooks takes a step, and then runs hooks that cannot undo it.
func (f *Foreman) thenHooks(ctx context.Context, event hooks.Event, step func() (Ticket, error)) (Outcome, error) {
	if err := f.hooks.CheckHooks(event); err != nil {
		return Outcome{}, err
	}
	t, err := step()
	if err != nil {
		return Outcome{}, err
	}
	out, _, err := f.runHooks(ctx, event, t, "")
	if err != nil {
		out.Hooks.Success = false
		out.Warnings = append(out.Warnings, err.Error())
	}
	return out, nil
}

// runHooks runs an event's hooks in the ticket's worktree, and returns that too.
func (f *Foreman) runHooks(ctx context.Context, event hooks.Event, t Ticket, message string) (out Outcome, wt worktree.Worktree, err error) {
	out.Ticket = t
	wt, err = f.worktreeOf(ctx, t)
	if err != nil {
		return out, wt, err
	}
	report, err := f.hooks.RunHooks(ctx, event, wt, &workspace.HookOptions{
		Vars: hooks.Vars{"ticket_id": t.ID, "ticket_slug": t.Slug, "ticket_title": t.Title, "commit_message": message},
	})
	out.Hooks = *cmp.Or(report.Hooks, &worktree.HookReport{Success: err == nil})
	out.Warnings = report.Warnings
	return out, wt, err
}

// worktreeOf returns the ticket's worktree or, for a ticket that was never
// spawned, the current one.
func (f *Foreman) worktreeOf(ctx context.Context, t Ticket) (worktree.Worktree, error) {
	if len(t.Sessions) == 0 {
		return f.project.Current(ctx)
	}
	wt, err := f.project.Find(ctx, t.lastSession().Path)
	if errors.Is(err, worktree.ErrNotFound) {
		return f.project.Find(ctx, t.branch()) // It has moved.
	}
	return wt, err
}

// Approve runs on_approve, lands the work if the project's tickets.merge says
// so, and only then moves the ticket to done. After a failure, such as a
// [hooks.VetoError], it stays in progress. A second approval at the same time
// is a [ConflictError].
func (f *Foreman) Approve(ctx context.Context, id, commitMessage string) (out Outcome, err error) {
	if strings.TrimSpace(commitMessage) == "" {
		return out, fault.Errorf(ErrInvalid, "an approval needs a commit message")
	}
	t, err := f.board.beginApproval(ctx, id)
	if err != nil || t.Status == Done {
		return Outcome{Ticket: t, Hooks: worktree.HookReport{Success: true}}, err
	}
	passed := false
	defer func() {
		var endErr error
		out.Ticket, endErr = f.board.endApproval(context.WithoutCancel(ctx), id, passed)
		err = fault.Join(err, endErr)
	}()
	stopRenewing := f.renewMeanwhile(ctx, id, approvalHolder)
	defer stopRenewing()

	out, wt, err := f.runHooks(ctx, hooks.OnApprove, t, commitMessage)
	strategy := f.project.Config().Tickets.Merge
	if err == nil && strategy != "" {
		out.Merged, err = f.land(ctx, wt, worktree.MergeOptions{Strategy: strategy, Message: commitMessage, RequireClean: true})
	}
	passed = err == nil
	return out, err
}

// landAttempts is how often a merge is tried when other merges keep moving its target.
const landAttempts = 3

func (f *Foreman) land(ctx context.Context, wt worktree.Worktree, opts worktree.MergeOptions) (*worktree.Merged, error) {
	if wt.Branch == "" {
		return nil, fault.Hint(fault.Errorf(ErrInvalid, "%s is not on a branch, so there is nothing to land", wt.Path), "Put the work on the ticket's branch.")
	}
	for attempt := 1; ; attempt++ {
		merged, err := f.project.Merge(ctx, wt.Branch, &opts)
		if err == nil {
			return &merged, nil
		}
		if !errors.Is(err, worktree.ErrMoved) || attempt == landAttempts {
			return nil, err
		}
	}
}

// Delete deletes a ticket, unless an agent is working on it.
func (f *Foreman) Delete(ctx context.Context, id string) error {
	t, err := f.board.Get(ctx, id)
	if errors.Is(err, ErrDamaged) || err == nil && t.Status == Done {
		return f.board.Delete(ctx, id)
	}
	if err != nil {
		return err
	}
	holder, err := f.holderOf(ctx, t)
	if err != nil {
		return err
	}
	if holder != nobody {
		return f.board.heldError(t)
	}

	// The claim keeps a spawn from starting between that look and the delete.
	claim := f.board.processClaim("delete-" + state.NewID())
	_, err = f.board.update(ctx, id, func(stored *Ticket) error { return f.board.take(stored, claim, t.Claim) })
	if err != nil {
		return err
	}
	if err := f.board.Delete(ctx, id); err != nil {
		return fault.Join(err, f.board.Release(context.WithoutCancel(ctx), id, claim.Holder))
	}
	return nil
}

// SessionsOf returns a ticket's sessions as they are now, oldest first.
func (f *Foreman) SessionsOf(ctx context.Context, id string) ([]sessions.Session, error) {
	if _, err := f.board.Get(ctx, id); err != nil {
		return nil, err
	}
	all, err := f.sessions.List(ctx)
	return slices.DeleteFunc(all, func(s sessions.Session) bool { return s.Ticket != id }), err
}

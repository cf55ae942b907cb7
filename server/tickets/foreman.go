package tickets

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/door"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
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
	// loan is set in a copy of the foreman that serves one borrowed ticket.
	loan *Loan
	// borrowedAlike is shared by the runs of all borrowed tickets.
	borrowedAlike *alikeFailures
	lendingDoor
}

// NewForeman returns a project's foreman.
func NewForeman(project *workspace.Project, opts *Options) *Foreman {
	opts = cmp.Or(opts, &Options{})
	store := opts.Store
	if store == nil {
		store = NewDirStore(filepath.Join(project.StateDir(), "tickets"))
	}
	f := &Foreman{
		project:          project,
		board:            &Board{store: store, locator: &locator{site: Site{Clone: project.Root()}}, memo: &memo{}},
		sessions:         cmp.Or(opts.Sessions, sessions.New(project, nil)),
		hooks:            cmp.Or[HookRunner](opts.Hooks, project),
		serverCommand:    opts.ServerCommand,
		jobCannotServe:   opts.Store != nil || opts.Hooks != nil,
		storeMayBeShared: opts.Store != nil,
		borrowedAlike:    &alikeFailures{},
	}
	f.lendingDoor = door.To(lending{f: f})
	return f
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
	// WarningDetails are the same warnings, in a form that a host can act on.
	WarningDetails []warning.Warning `json:"-"`
	// Merged is set where an approval landed the work.
	Merged *worktree.Merged `json:"merged,omitempty"`
}

func (o *Outcome) addWarning(w warning.Warning) {
	o.Warnings = append(o.Warnings, w.String())
	o.WarningDetails = append(o.WarningDetails, w)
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
	defer f.markBusy(ctx, t.ID)()
	out := Outcome{Ticket: t}
	wt, _, err := f.worktreeOf(ctx, t)
	if err == nil {
		err = f.runHooks(ctx, event, wt, &out, workspace.HookOptions{})
	}
	if err != nil {
		out.Hooks.Success = false
		out.addWarning(warning.Newf(warning.HookFailed, "%v", err))
	}
	return out, nil
}

// runHooks runs an event's hooks for the outcome's ticket, and adds their results to it.
func (f *Foreman) runHooks(ctx context.Context, event hooks.Event, wt worktree.Worktree, out *Outcome, opts workspace.HookOptions) error {
	vars := hooks.Vars{"ticket_id": out.ID, "ticket_slug": out.Slug, "ticket_title": out.Title, "commit_message": ""}
	maps.Copy(vars, opts.Vars)
	opts.Vars = vars
	report, err := f.hooks.RunHooks(ctx, event, wt, &opts)
	out.Hooks = *cmp.Or(report.Hooks, &worktree.HookReport{Success: err == nil})
	out.Warnings = append(out.Warnings, report.Warnings...)
	out.WarningDetails = append(out.WarningDetails, report.WarningDetails...)
	return err
}

// ownWorktree returns a ticket's worktree, whatever its branch now is.
func (f *Foreman) ownWorktree(ctx context.Context, t Ticket) (worktree.Worktree, error) {
	if len(t.Sessions) > 0 {
		wt, err := f.project.Find(ctx, t.lastSession().Path)
		if !errors.Is(err, worktree.ErrNotFound) {
			return wt, err
		}
	}
	return f.project.Find(ctx, t.branch()) // It has moved, or a person has made it.
}

// worktreeOf is the current worktree for a ticket that never had one of its own.
func (f *Foreman) worktreeOf(ctx context.Context, t Ticket) (wt worktree.Worktree, isOwn bool, err error) {
	wt, err = f.ownWorktree(ctx, t)
	if errors.Is(err, worktree.ErrNotFound) && len(t.Sessions) == 0 {
		wt, err = f.project.Current(ctx)
		return wt, false, err
	}
	return wt, true, err
}

func (f *Foreman) config() workspace.TicketsConfig {
	if f.loan != nil {
		return f.loan.Settings
	}
	return f.project.Config().Tickets
}

// readBase returns what tickets start from and land on, as far as this clone knows.
func (f *Foreman) readBase(ctx context.Context) (worktree.Base, error) {
	if f.loan != nil {
		return worktree.Base{Name: short(f.loan.Base), Commit: f.loan.Base}, nil
	}
	return f.project.ReadBase(ctx, f.config().Push)
}

func (f *Foreman) git(dir string) (git.Runner, error) {
	opts := f.project.Options()
	run, err := git.New(environ.Or(opts.Env), opts.Logger)
	return run.In(dir), err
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

package tickets

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/workspace"
)

func isPending(entry Entry) bool { return entry.Pending }

// announce runs the on_attention and on_done hooks that a ticket's history owes, and
// returns the ticket as it then is. Of several processes, one runs them. If that is
// killed before they have ended, the next runs them again.
func (f *Foreman) announce(ctx context.Context, t Ticket) Ticket {
	if !slices.ContainsFunc(t.History, isPending) || t.isBorrowed() {
		return t
	}
	defer f.markBusy(ctx, t.ID)()
	ctx = context.WithoutCancel(ctx) // They are owed whether or not the caller stays.
	// A hook may itself decide the ticket, so nobody waits for this lock.
	unlock, _ := state.TryLock(f.busyPath(t.ID) + ".hooks")
	if unlock == nil {
		return t
	}
	defer unlock()
	now, err := f.board.Get(ctx, t.ID)
	for err == nil {
		t = now
		i := slices.IndexFunc(t.History, isPending)
		if i < 0 {
			break
		}
		owed := t.History[i]
		warnings := f.runOwedHooks(ctx, t, owed)
		now, err = f.board.update(ctx, t.ID, func(t *Ticket) error {
			for i := range t.History {
				t.History[i].Pending = t.History[i].Pending && !t.History[i].Time.Equal(owed.Time)
			}
			t.warn(warnings...)
			return nil
		})
	}
	return t
}

func (f *Foreman) runOwedHooks(ctx context.Context, t Ticket, entry Entry) (warnings []string) {
	event := hooks.OnAttention
	vars := hooks.Vars{"ticket_url": t.URL, "need": string(entry.Need), "reason": entry.Text}
	if entry.Step == StepDone {
		event = hooks.OnDone
	}
	if entry.Step == StepDone && t.Approved != nil {
		vars["commit_message"] = t.Approved.Message
		vars["commit"] = t.Approved.finalCommit()
	}
	if !f.hasHooks(event) {
		return nil
	}
	wt, err := f.ownWorktree(ctx, t)
	if err != nil {
		wt, err = f.project.Current(ctx)
		vars["branch"] = t.branch()
	}
	out := Outcome{Ticket: t}
	if err == nil {
		err = f.runHooks(ctx, event, wt, &out, workspace.HookOptions{Vars: vars})
	}
	if err != nil {
		return append(out.Warnings, "the "+string(event)+" hooks did not run: "+err.Error())
	}
	return out.Warnings
}

// hasHooks leaves out an event of the same name that the host has defined, and runs, itself.
func (f *Foreman) hasHooks(event hooks.Event) bool {
	opts := f.project.Options()
	isOurs := opts.Events == nil || slices.Equal(opts.Events[event].Vars, hooks.Events()[event].Vars)
	return isOurs && len(opts.Hooks[event])+len(f.project.Config().Hooks[event]) > 0
}

// noteWarnings returns t itself if there are none, or they cannot be stored.
func (f *Foreman) noteWarnings(ctx context.Context, t Ticket, warnings []string) Ticket {
	if len(warnings) == 0 {
		return t
	}
	noted, err := f.board.update(ctx, t.ID, func(t *Ticket) error {
		t.warn(warnings...)
		return nil
	})
	if err != nil {
		return t
	}
	return noted
}

func (t *Ticket) warn(warnings ...string) {
	for _, warning := range warnings {
		t.note(StepWarning, "warning: "+warning)
	}
}

func (f *Foreman) busyPath(id string) string {
	return filepath.Join(f.project.StateDir(), "busy", filepath.Base(id))
}

// markBusy shows that this process runs a ticket's hooks, until done is called. Its
// agent then neither counts as stalled nor is stopped, which would end the hooks too.
func (f *Foreman) markBusy(ctx context.Context, id string) (done func()) {
	unlock, err := state.RLock(ctx, f.busyPath(id))
	if err != nil {
		return func() {} // The hooks matter more than the mark.
	}
	return func() {
		_ = os.Chtimes(f.busyPath(id), time.Now(), time.Now())
		unlock()
	}
}

// lastBusy returns when a ticket's hooks last ran, which may be now.
func (f *Foreman) lastBusy(id string) (at time.Time, isBusy bool) {
	info, err := os.Stat(f.busyPath(id))
	if err != nil {
		return time.Time{}, false
	}
	unlock, err := state.TryLock(f.busyPath(id))
	if unlock == nil && err == nil {
		return time.Now(), true
	}
	if unlock != nil {
		unlock()
	}
	return info.ModTime(), false
}

package worktree

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/coppice/coppice/internal/state"
)

// SlotState says whether a tree in the pool is of use for the base as it is now.
type SlotState string

// The states.
const (
	// SlotReady needs no warm step to run.
	SlotReady SlotState = "ready"
	// SlotStale needs some to run again, or no longer fits at all.
	SlotStale SlotState = "stale"
	// SlotFailed is the latest attempt, which left no tree.
	SlotFailed SlotState = "failed"
)

// Slot is one tree in the pool.
type Slot struct {
	State  SlotState `json:"state"`
	Commit string    `json:"commit"`
	// Warm means that warm steps have run in it.
	Warm bool `json:"warm"`
	// Template marks the one that is copied from, and never handed out.
	Template bool `json:"template,omitempty"`
	// Bytes is its size on disk.
	Bytes int64 `json:"bytes"`
	// Detail says in one line why it is stale, failed, or cannot be copied.
	Detail string `json:"detail,omitempty"`
	// Warnings are those that a create would repeat, as of an input that matches nothing.
	Warnings []string `json:"warnings,omitempty"`
	// Log is the file that holds the error and the output of a failed attempt.
	Log string `json:"log,omitempty"`
}

// PoolStatus is what the pool holds.
type PoolStatus struct {
	Slots []Slot `json:"slots"`
	// Filling means that a process is at work on it now.
	Filling bool  `json:"filling"`
	Bytes   int64 `json:"bytes"`
}

// PoolStatus compares the pool with the base, and measures it.
func (r *Repo) PoolStatus(ctx context.Context) (status PoolStatus, err error) {
	defer wrapFileError(&err)
	known, err := r.readRefs(ctx)
	if err != nil {
		return status, err
	}
	from, err := r.resolveBase(ctx, "", known)
	if err != nil {
		return status, err
	}
	fitter := r.fitterFor(known.config, from.commit, r.includedFrom(r.mainDir()))

	status.Slots = []Slot{} // [] in JSON, not null
	for _, s := range r.warmSlots(templateDir) {
		template := fitter.describeWarm(ctx, s)
		template.Template = true
		template.Detail = cmp.Or(template.Detail, whyNotCopied(s))
		status.Slots = append(status.Slots, template)
	}
	for _, s := range r.warmSlots(warmSlotsDir) {
		described := fitter.describeWarm(ctx, s)
		described.Bytes += diskUsage(s.Place)
		if !state.Exists(s.Place) {
			described.State = SlotStale
			described.Detail = "its files are gone"
		}
		status.Slots = append(status.Slots, described)
	}
	for _, id := range state.Names(r.statePath("pool", "ready"), "") {
		status.Slots = append(status.Slots, fitter.describePlain(ctx, r.statePath("pool", "ready", id)))
	}
	if failure, err := fillFailureFormat.Read(r.failurePath()); err == nil {
		status.Slots = append(status.Slots, r.describeFailure(failure))
	}
	for _, s := range status.Slots {
		status.Bytes += s.Bytes
	}

	unlock, err := state.TryLock(r.statePath("pool.lock"))
	status.Filling = err == nil && unlock == nil
	if unlock != nil {
		unlock()
	}
	return status, ctx.Err()
}

func (f fitter) describeWarm(ctx context.Context, s warmSlot) Slot {
	described := Slot{State: SlotReady, Commit: s.Commit, Warm: true, Bytes: diskUsage(s.dir)}
	steps := f.aheadOfTime()
	good := f.fit(ctx, s).good
	switch {
	case len(steps) == 0:
		described.State = SlotStale
		described.Detail = "no warm step is in force"
	case s.Repo != "" && s.Repo != f.Root():
		described.State = SlotStale
		described.Detail = "it was made for the repository at " + s.Repo
	case good < len(steps):
		described.State = SlotStale
		described.Detail = "`" + steps[good].Name + "` has to run again"
	default:
		for _, result := range s.Results {
			described.Warnings = append(described.Warnings, result.Warnings...)
		}
	}
	return described
}

func (f fitter) describePlain(ctx context.Context, dir string) Slot {
	s, _ := slotFormat.Read(filepath.Join(dir, "slot.json")) // A damaged one fits nothing.
	described := Slot{State: SlotStale, Commit: s.Commit, Bytes: diskUsage(dir)}
	diff, err := f.diffSlot(ctx, s.Commit, f.wanted)
	switch {
	case err != nil || s.Fingerprint != f.fingerprint || diff.changesAttributes():
		described.Detail = "git would check its files out differently now"
	case len(f.aheadOfTime()) > 0:
		described.Detail = "it has only the tracked files"
	default:
		described.State = SlotReady
	}
	return described
}

func whyNotCopied(template warmSlot) string {
	for _, result := range template.Results {
		if result.EditedTracked != "" {
			return "it cannot be copied, since a step edits the tracked file " + result.EditedTracked
		}
		if result.Uncopyable != "" {
			return "it cannot be copied in full, since " + result.Uncopyable + " records its path"
		}
	}
	return ""
}

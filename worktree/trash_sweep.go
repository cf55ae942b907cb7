package worktree

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/state"
)

// The bounds of the trash where [Config] sets none.
const (
	defaultTrashDays = 7
	defaultTrashMiB  = 5 * 1024
)

// minTimeInTrash is how long an entry stays even in a full trash, so that every
// remove can be undone.
const minTimeInTrash = time.Hour

// trashBudget tracks the trash against its bounds during one sweep.
type trashBudget struct {
	maxAge   time.Duration
	maxBytes int64
	// usedBytes falls as the sweep frees space.
	usedBytes int64
}

func (c Config) trashBudget() trashBudget {
	const (
		day = 24 * time.Hour
		mib = 1 << 20
	)
	return trashBudget{
		maxAge:   time.Duration(cmp.Or(c.TrashDays, defaultTrashDays)) * day,
		maxBytes: cmp.Or(c.TrashMiB, defaultTrashMiB) * mib,
	}
}

// isDue reports whether an entry should give up space, because the trash is too
// full or the entry too old.
func (b trashBudget) isDue(e trashEntry) bool {
	return b.usedBytes > b.maxBytes || time.Since(e.Removed) > b.maxAge
}

// sweepTrash brings the trash within its bounds, oldest entry first. It gives
// up what can be made again, then whole entries, but never unsaved work. A
// failure on one entry does not stop it from trying the others.
func (r *Repo) sweepTrash(ctx context.Context) error {
	unlock, err := r.lockTrash(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	failures := r.finishInterruptedDrops(ctx)
	entries, err := r.trashEntries(ctx)
	if err != nil {
		return err
	}
	// What is wrong with an entry is for a person to see, and may pass.
	entries = slices.DeleteFunc(entries, func(e trashEntry) bool { return e.Problem != "" })
	slices.Reverse(entries)

	budget := r.opts.trashBudget()
	for i := range entries {
		entry := &entries[i]
		if entry.Bytes == 0 {
			failures = errors.Join(failures, entry.measure())
		}
		budget.usedBytes += entry.Bytes
	}

	for i := range entries {
		entry := &entries[i]
		if budget.isDue(*entry) && !entry.Slimmed {
			bytesBefore := entry.Bytes
			failures = errors.Join(failures, r.slim(ctx, entry))
			budget.usedBytes -= bytesBefore - entry.Bytes
		}
	}
	return errors.Join(failures, r.dropDueEntries(ctx, entries, budget))
}

// finishInterruptedDrops deletes what is left of entries whose drop was cut short.
func (r *Repo) finishInterruptedDrops(ctx context.Context) (failures error) {
	for _, id := range state.Names(r.statePath("trash"), "") {
		entry, err := r.readHalfDropped(id)
		if err == nil {
			failures = errors.Join(failures, r.dropEntry(ctx, entry))
		}
	}
	return failures
}

// dropDueEntries deletes whole entries until the trash is within its bounds. It
// takes only slimmed ones, because slimming is also the last check for work.
func (r *Repo) dropDueEntries(ctx context.Context, entries []trashEntry, budget trashBudget) (failures error) {
	// Unsaved entries stay whatever happens, so their size must not push out the rest.
	for _, entry := range entries {
		if entry.Unsaved {
			budget.usedBytes -= entry.Bytes
		}
	}
	for _, entry := range entries {
		mayDrop := entry.Slimmed && !entry.Unsaved && time.Since(entry.Removed) > minTimeInTrash
		if !mayDrop || !budget.isDue(entry) {
			continue
		}
		// If the branch has been deleted since the remove, the entry may be all
		// that holds its commits.
		onlyHere, err := r.unreachableCommits(ctx, strings.Fields(entry.Commit))
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		if len(onlyHere) == 0 {
			failures = errors.Join(failures, r.dropEntry(ctx, entry))
			budget.usedBytes -= entry.Bytes
		}
	}
	return failures
}

// measure works out the entry's size on disk and saves the entry.
func (e *trashEntry) measure() error {
	e.Bytes = diskUsage(e.tree()) + diskUsage(e.gitDir())
	return e.save()
}

// diskUsage returns the bytes that root and all below it take on disk. What
// cannot be read counts as nothing.
func diskUsage(root string) (total int64) {
	const blockBytes = 512 // The unit of Stat_t.Blocks on every filesystem.
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += info.Sys().(*syscall.Stat_t).Blocks * blockBytes
			}
		}
		return nil
	})
	return total
}

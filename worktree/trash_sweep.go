package worktree

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// cacheDirs are ignored folders that a package manager or a build makes again.
var cacheDirs = []string{
	"node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".turbo", ".parcel-cache",
	".venv", "venv", "__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache", "target", ".gradle",
}

// undoTime is how long an entry stays even in a full trash, so that every remove
// can be undone.
const undoTime = time.Hour

// sweepTrash brings the trash within its bounds, oldest entry first. It gives
// up what can be made again, then whole entries, but never unsaved work.
func (r *Repo) sweepTrash(ctx context.Context) error {
	unlock, err := r.lockTrash(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	for _, id := range state.Names(r.statePath("trash"), "") {
		if entry, _ := r.readEntry(id); state.Exists(filepath.Join(entry.dir, "dropped.json")) {
			err = errors.Join(err, r.dropEntry(ctx, entry))
		}
	}
	entries, listErr := r.trashEntries()
	if listErr != nil {
		return listErr
	}
	slices.Reverse(entries)
	excess := -cmp.Or(r.opts.TrashMiB, 5<<10) << 20
	for i := range entries {
		if entries[i].Bytes == 0 {
			err = errors.Join(err, entries[i].measure())
		}
		excess += entries[i].Bytes
	}
	due := func(e *trashEntry) bool {
		return excess > 0 || time.Since(e.Removed) > time.Duration(cmp.Or(r.opts.TrashDays, 7))*24*time.Hour
	}
	for i := range entries {
		if e := &entries[i]; due(e) && !e.Slimmed {
			before := e.Bytes
			err = errors.Join(err, r.slim(ctx, e))
			excess -= before - e.Bytes
		}
	}
	for _, e := range entries {
		if e.Unsaved { // it stays whatever happens, and must not push out the rest
			excess -= e.Bytes
		}
	}
	for i := range entries {
		if e := &entries[i]; due(e) && e.Slimmed && !e.Unsaved && time.Since(e.Removed) > undoTime {
			// The branch may have been deleted since the remove.
			lost, reachErr := r.unreachableCommits(ctx, strings.Fields(e.Commit))
			if err = errors.Join(err, reachErr); reachErr == nil && len(lost) == 0 {
				err = errors.Join(err, r.dropEntry(ctx, *e))
				excess -= e.Bytes
			}
		}
	}
	return err
}

func (e *trashEntry) measure() error {
	e.Bytes = 0
	for _, root := range []string{e.tree(), e.gitDir()} {
		_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				if info, err := entry.Info(); err == nil {
					e.Bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
				}
			}
			return nil
		})
	}
	return e.save()
}

// slim deletes caches, and the tracked files that the index can bring back.
func (r *Repo) slim(ctx context.Context, e *trashEntry) error {
	if !e.Missing {
		if err := r.deleteReproducible(ctx, e); err != nil {
			return err
		}
	}
	e.Slimmed = true
	return e.measure()
}

func (r *Repo) deleteReproducible(ctx context.Context, e *trashEntry) error {
	run := r.inWorktree(e.tree(), e.gitDir()).Config("core.fsmonitor=false", "diff.autoRefreshIndex=true")
	index, err1 := run.Records(ctx, "ls-files", "-z", "-v", "--stage")
	changed, err2 := run.Records(ctx, "diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=all")
	ignored, err3 := run.Records(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	untracked, err4 := run.Records(ctx, "ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
	// A clean filter, such as one that strips a notebook's outputs, hides content from git.
	filtered, err5 := run.Records(ctx, "ls-files", "-z", "--", ".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)")
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	kept := slices.Sorted(slices.Values(slices.Concat(changed, filtered)))
	var unchanged []string
	for _, entry := range index {
		_, file, _ := strings.Cut(entry, "\t")
		// The rules for ignoring stay, so that a later look still tells work from caches.
		if _, isKept := slices.BinarySearch(kept, file); !isKept && strings.HasPrefix(entry, "H 100") && !strings.HasPrefix(filepath.Base(file), ".git") {
			unchanged = append(unchanged, file)
		}
	}
	// The list comes first: a restore must tell these from files the user
	// deleted. An earlier list is from a slim that was cut short.
	if earlier := layout.ReadLine(e.slimmedList()); earlier != "" {
		unchanged = append(unchanged, strings.Split(strings.TrimSuffix(earlier, "\x00"), "\x00")...)
	} else if len(untracked) > 0 || len(changed) > 0 {
		e.Unsaved = true // written between the remove's check and its rename, or after
	}
	if len(unchanged) > 0 {
		if err := errors.Join(e.save(), state.WriteFile(e.slimmedList(), []byte(nulTerminated(unchanged)))); err != nil {
			return err
		}
	}
	var err error
	for _, file := range unchanged {
		err = errors.Join(err, os.RemoveAll(filepath.Join(e.tree(), file)))
	}
	for _, path := range ignored {
		if dir := filepath.Join(e.tree(), path); strings.HasSuffix(path, "/") && holdsRepository(dir) {
			e.Unsaved = true // there is no telling what a foreign clone holds
		} else if strings.HasSuffix(path, "/") && slices.Contains(cacheDirs, filepath.Base(path)) {
			err = errors.Join(err, removeTree(dir))
		}
	}
	return err
}

func (e trashEntry) slimmedList() string { return filepath.Join(e.dir, "slimmed") }

func holdsRepository(root string) (found bool) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if found = err == nil && entry.Name() == ".git"; found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

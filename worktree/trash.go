package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// trashRefs keeps git's garbage collector off what a trashed worktree needs.
const trashRefs = "refs/coppice/trash/"

// Trashed is a removed worktree that can be restored.
type Trashed struct {
	ID      string    `json:"id"`
	Path    string    `json:"path"`
	Branch  string    `json:"branch"`
	Commit  string    `json:"commit"`
	Removed time.Time `json:"removed"`
	// Unsaved means that it holds work that exists nowhere else, so that only
	// [Repo.Purge] deletes it.
	Unsaved bool `json:"unsaved"`
	// Slimmed means that caches and unchanged files have been given up.
	Slimmed bool `json:"slimmed"`
	// Bytes is its size on disk, or 0 until that has been measured.
	Bytes int64 `json:"bytes"`
}

// trashEntry is stored in a folder beside "git", the worktree's private git
// directory, and "tree", its files.
type trashEntry struct {
	Trashed
	// Missing means that there were no files to keep.
	Missing bool `json:"missing,omitempty"`
	// Elsewhere holds the files of a worktree on another filesystem.
	Elsewhere string `json:"elsewhere,omitempty"`

	dir string
}

func (e trashEntry) gitDir() string { return filepath.Join(e.dir, "git") }
func (e trashEntry) save() error    { return state.Write(filepath.Join(e.dir, "entry.json"), e) }

func (e trashEntry) tree() string {
	if e.Elsewhere != "" {
		return e.Elsewhere
	}
	return filepath.Join(e.dir, "tree")
}

func (r *Repo) readEntry(id string) (trashEntry, error) {
	entry, err := state.Read[trashEntry](r.statePath("trash", id, "entry.json"))
	entry.ID, entry.dir = id, r.statePath("trash", id)
	return entry, err
}

// Trash lists removed worktrees, newest first.
func (r *Repo) Trash(ctx context.Context) (list []Trashed, err error) {
	defer wrapFileError(&err)
	r.recoverJobs(ctx)
	entries, err := r.trashEntries()
	for _, entry := range entries {
		list = append(list, entry.Trashed)
	}
	return list, err
}

// trashEntries leaves out those that a job is filling or emptying.
func (r *Repo) trashEntries() (entries []trashEntry, err error) {
	for _, id := range state.Names(r.statePath("trash"), "") {
		entry, err := r.readEntry(id)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	jobs, err := r.readJobs()
	entries = slices.DeleteFunc(entries, func(e trashEntry) bool {
		return slices.ContainsFunc(jobs, func(j job) bool { return j.Trash == e.ID })
	})
	slices.SortFunc(entries, func(a, b trashEntry) int { return b.Removed.Compare(a.Removed) })
	return entries, err
}

// findEntry returns the newest entry with this id, branch or path.
func (r *Repo) findEntry(name string) (trashEntry, error) {
	entries, err := r.trashEntries()
	if err != nil {
		return trashEntry{}, err
	}
	path := layout.Real(layout.From(r.location.Load().dir, name))
	for _, entry := range entries {
		if name != "" && (entry.ID == name || entry.Branch == name || entry.Path == path) {
			return entry, nil
		}
	}
	return trashEntry{}, fault.Hint(fault.Errorf(ErrNotFound, "the trash holds nothing called %q", name), "List the trash to see what can be restored.")
}

// Purge deletes the newest trashed worktree with this id, branch or path for
// good, unsaved work included.
func (r *Repo) Purge(ctx context.Context, name string) (_ Trashed, err error) {
	defer wrapFileError(&err)
	r.recoverJobs(ctx)
	unlock, err := r.lockTrash(ctx)
	if err != nil {
		return Trashed{}, err
	}
	defer unlock()
	entry, err := r.findEntry(name)
	if err != nil {
		return Trashed{}, err
	}
	return entry.Trashed, r.dropEntry(ctx, entry)
}

// lockTrash keeps a restore and a sweep off the same entry.
func (r *Repo) lockTrash(ctx context.Context) (unlock func(), err error) {
	return state.Lock(ctx, r.statePath("trash.lock"))
}

// dropEntry first hides the entry, so that half of one is never restored. The
// next sweep finishes a drop that was cut short.
func (r *Repo) dropEntry(ctx context.Context, entry trashEntry) error {
	dropped := filepath.Join(entry.dir, "dropped.json")
	if err := os.Rename(filepath.Join(entry.dir, "entry.json"), dropped); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Nobody else writes these refs, so a lock on one is from a git that was killed.
	pins := filepath.Join(r.commonDir(), trashRefs, entry.ID)
	for _, name := range state.Names(pins, ".lock") {
		_ = os.Remove(filepath.Join(pins, name+".lock"))
	}
	deletes, err := r.git().Output(ctx, "for-each-ref", "--format=delete %(refname)", trashRefs+entry.ID+"/")
	if err == nil && deletes != "" {
		err = retry(ctx, func() error { return r.git().Stdin(deletes).Run(ctx, "update-ref", "--stdin") })
	}
	if err != nil {
		return err
	}
	if former, err := state.Read[trashEntry](dropped); err == nil && former.Elsewhere != "" {
		if err := removeTree(former.Elsewhere); err != nil {
			return err
		}
	}
	return errors.Join(removeTree(filepath.Join(entry.dir, "tree")), removeTree(entry.dir))
}

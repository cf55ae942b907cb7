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
	"github.com/coppice/coppice/internal/state"
)

// trashRefs holds a folder of refs for each trash entry. They keep git's garbage
// collector away from the objects that a restore needs.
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

// trashEntry is one removed worktree. Its folder holds this struct as
// entry.json, the worktree's private git directory as "git", and its files as
// "tree".
type trashEntry struct {
	Trashed
	// Missing means that there were no files to keep.
	Missing bool `json:"missing,omitempty"`
	// Elsewhere holds the files of a worktree on another filesystem.
	Elsewhere string `json:"elsewhere,omitempty"`

	// dir is the entry's folder.
	dir string
}

var trashEntryFormat = state.Format[trashEntry]{Version: 1}

func (e trashEntry) gitDir() string { return filepath.Join(e.dir, "git") }
func (e trashEntry) save() error {
	return trashEntryFormat.Rewrite(filepath.Join(e.dir, "entry.json"), e)
}

// tree is the directory that holds the worktree's files.
func (e trashEntry) tree() string {
	if e.Elsewhere != "" {
		return e.Elsewhere
	}
	return filepath.Join(e.dir, "tree")
}

// readEntry reads a trash entry. The id and the folder are set even on an error,
// so that what there is of the entry can be dropped.
func (r *Repo) readEntry(id string) (trashEntry, error) {
	entry, err := trashEntryFormat.Read(r.statePath("trash", id, "entry.json"))
	entry.ID = id
	entry.dir = r.statePath("trash", id)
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

// trashEntries returns the entries, newest first. It leaves out those that a job
// is filling or emptying.
func (r *Repo) trashEntries() (entries []trashEntry, err error) {
	for _, id := range state.Names(r.statePath("trash"), "") {
		entry, err := r.readEntry(id)
		if errors.Is(err, fs.ErrNotExist) {
			continue // It is being dropped, or has not been written yet.
		}
		if err != nil {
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
	path := r.resolvePath(name)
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

// lockTrash takes the lock that keeps a restore, a purge and a sweep off the same
// entry. It is taken before the repository lock.
func (r *Repo) lockTrash(ctx context.Context) (unlock func(), err error) {
	return state.Lock(ctx, r.statePath("trash.lock"))
}

// dropEntry deletes an entry for good. It first renames entry.json, so that half
// of an entry is never restored. The next sweep finishes a drop that was cut short.
func (r *Repo) dropEntry(ctx context.Context, entry trashEntry) error {
	dropped := filepath.Join(entry.dir, "dropped.json")
	if err := os.Rename(filepath.Join(entry.dir, "entry.json"), dropped); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := r.deleteTrashRefs(ctx, entry.ID); err != nil {
		return err
	}
	// After a drop that was cut short, only this file says where the files are.
	former, err := trashEntryFormat.Read(dropped)
	if err == nil && former.Elsewhere != "" {
		if err := removeTree(former.Elsewhere); err != nil {
			return err
		}
	}
	return errors.Join(removeTree(filepath.Join(entry.dir, "tree")), removeTree(entry.dir))
}

// deleteTrashRefs deletes the refs that [Repo.createTrashRefs] made for an entry.
func (r *Repo) deleteTrashRefs(ctx context.Context, id string) error {
	// Nobody else writes these refs, so a lock on one is from a git that was killed.
	refsDir := filepath.Join(r.commonDir(), trashRefs, id)
	for _, name := range state.Names(refsDir, ".lock") {
		_ = os.Remove(filepath.Join(refsDir, name+".lock"))
	}
	deletes, err := r.git().Output(ctx, "for-each-ref", "--format=delete %(refname)", trashRefs+id+"/")
	if err != nil || deletes == "" {
		return err
	}
	return runWithRetry(ctx, r.git().Stdin(deletes), "update-ref", "--stdin")
}

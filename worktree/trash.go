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
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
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
	// Problem says what is wrong with the entry, if anything is: its record is
	// damaged, its disk is away, or a purge could not delete all of it.
	Problem string `json:"problem,omitempty"`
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
	// GitDirName is what the worktree's private git directory was called.
	GitDirName string `json:"gitDirName,omitempty"`

	// dir is the entry's folder.
	dir string
	// halfDropped means that part of it has been deleted, so it cannot be restored.
	halfDropped bool
}

var trashEntryFormat = state.Format[trashEntry]{Version: 1, Durable: true, HoldsPaths: true}

func (e trashEntry) gitDir() string { return filepath.Join(e.dir, "git") }

func (e trashEntry) save() error {
	e.Problem = "" // That is worked out at each reading.
	return trashEntryFormat.Rewrite(filepath.Join(e.dir, "entry.json"), e)
}

// tree is the directory that holds the worktree's files.
func (e trashEntry) tree() string {
	if e.Elsewhere != "" {
		return e.Elsewhere
	}
	return filepath.Join(e.dir, "tree")
}

// isAway reports whether the entry's files are on a disk that is not there now.
func (e trashEntry) isAway() bool {
	return !e.Missing && e.Elsewhere != "" && !state.Exists(e.Elsewhere)
}

// besideWorktree is where an entry's files stay if the trash is on another filesystem.
func (e trashEntry) besideWorktree() string {
	return filepath.Join(filepath.Dir(e.Path), elsewherePrefix+e.ID)
}

const elsewherePrefix = ".coppice-trash-"

// readEntry reads a trash entry. The id and the folder are set even on an error,
// so that what there is of the entry can be dropped.
func (r *Repo) readEntry(ctx context.Context, id string) (trashEntry, error) {
	entry, err := trashEntryFormat.Read(r.statePath("trash", id, "entry.json"))
	entry.ID = id
	entry.dir = r.statePath("trash", id)
	if errors.Is(err, ErrDamaged) {
		entry.Problem = err.Error()
		r.rebuildEntry(ctx, &entry)
		return entry, nil
	}
	if entry.isAway() {
		entry.Problem = "its files are at " + entry.Elsewhere + ", which is out of reach"
	}
	return entry, err
}

// rebuildEntry works out from an entry's files what its damaged record said. What
// git cannot tell stays empty.
func (r *Repo) rebuildEntry(ctx context.Context, e *trashEntry) {
	e.Unsaved = true // There is no telling, so no sweep may delete it.
	e.Slimmed = state.Exists(e.slimmedList())
	if info, err := os.Stat(e.dir); err == nil {
		e.Removed = info.ModTime()
	}
	backLink := layout.ReadLine(filepath.Join(e.gitDir(), "gitdir"))
	if backLink == "" {
		return
	}
	// A relative link starts from where the git directory was.
	e.Path = filepath.Dir(layout.From(filepath.Join(r.commonDir(), "worktrees", e.ID), backLink))
	if state.Exists(e.besideWorktree()) {
		e.Elsewhere = e.besideWorktree()
	}
	e.Missing = !state.Exists(e.tree())

	run := r.inGitDir(e.gitDir())
	head, _ := run.Line(ctx, "symbolic-ref", "-q", "HEAD")
	e.Branch = cmp.Or(strings.TrimPrefix(head, headsPrefix), pausedBranch(e.gitDir()))
	// The branch may have moved or gone since, but the entry's own ref has not.
	for _, revision := range []string{trashRefs + e.ID + "/" + headRefName, "HEAD"} {
		if e.Commit == "" {
			e.Commit, _ = commitOf(ctx, run, revision)
		}
	}
}

// readHalfDropped reads an entry whose drop failed or was cut short. It stays
// listed, so that a later purge can free its space.
func (r *Repo) readHalfDropped(id string) (trashEntry, error) {
	entry, err := trashEntryFormat.Read(r.statePath("trash", id, "dropped.json"))
	entry.ID = id
	entry.dir = r.statePath("trash", id)
	entry.halfDropped = true
	entry.Problem = "it is partly deleted: purge it again"
	if errors.Is(err, ErrDamaged) {
		return entry, nil
	}
	return entry, err
}

// Trash lists removed worktrees, newest first.
func (r *Repo) Trash(ctx context.Context) (list []Trashed, err error) {
	defer wrapFileError(&err)
	r.recoverJobs(ctx)
	entries, err := r.trashEntries(ctx)
	for _, entry := range entries {
		list = append(list, entry.Trashed)
	}
	return list, err
}

// trashEntries returns the entries, newest first. It leaves out those that a job
// is filling or emptying.
func (r *Repo) trashEntries(ctx context.Context) (entries []trashEntry, err error) {
	for _, id := range state.Names(r.statePath("trash"), "") {
		entry, err := r.readEntry(ctx, id)
		if errors.Is(err, fs.ErrNotExist) {
			entry, err = r.readHalfDropped(id)
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue // It has not been written yet.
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
func (r *Repo) findEntry(ctx context.Context, name string) (trashEntry, error) {
	entries, err := r.trashEntries(ctx)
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
	entry, err := r.findEntry(ctx, name)
	if err != nil {
		return Trashed{}, err
	}
	r.spendReserveIfFull()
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
	// The files go before the refs, since on a full disk git cannot even delete. After
	// a drop that was cut short, only this file says where they are.
	former, _ := trashEntryFormat.Read(dropped)
	for _, tree := range []string{former.Elsewhere, entry.tree(), entry.gitDir()} {
		if err := removeTree(tree); err != nil {
			return err
		}
	}
	if err := r.deleteTrashRefs(ctx, entry.ID); err != nil {
		return err
	}
	return removeTree(entry.dir)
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

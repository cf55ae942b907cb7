package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/suggest"
)

// Worktree is one checkout, or the bare repository itself.
type Worktree struct {
	Path string `json:"path"`
	// Branch is empty for a detached HEAD, except in a paused rebase.
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	Bare   bool   `json:"bare"`
	// Main marks the main checkout: in a bare layout, the default branch's.
	Main       bool   `json:"main,omitempty"`
	Detached   bool   `json:"detached,omitempty"`
	Locked     bool   `json:"locked,omitempty"`
	LockReason string `json:"lockReason,omitempty"`
	// Missing means that the directory is gone.
	Missing bool `json:"missing,omitempty"`
	Record
	// Activity is set when [ListOptions.Status] asks for it.
	Activity *Activity `json:"status,omitempty"`

	gitDir string
}

// Slug is the branch name in a form fit for a folder.
func (w Worktree) Slug() string {
	if w.Branch == "" {
		return layout.Slug(filepath.Base(w.Path))
	}
	return layout.Slug(w.Branch)
}

// StateDir is a private place for what belongs to this worktree. It goes when
// the worktree goes, and nothing in it can be committed. It may not exist yet.
func (w Worktree) StateDir() string { return layout.PrivateState(w.gitDir) }

// isRegistered reports whether git still has this worktree. Its git directory alone
// proves nothing: a late write to [Worktree.StateDir] makes that again.
func (w Worktree) isRegistered() bool { return state.Exists(filepath.Join(w.gitDir, "HEAD")) }

// Status summarises a repository.
type Status struct {
	// Enabled means that the repository is bare or has linked worktrees.
	Enabled bool `json:"enabled"`
	// Worktrees counts the checkouts, the main one included.
	Worktrees  int    `json:"worktrees"`
	MainBranch string `json:"mainBranch"`
}

// Status reports whether the repository uses worktrees.
func (r *Repo) Status(ctx context.Context) (Status, error) {
	all, err := r.List(ctx, nil)
	if err != nil {
		return Status{}, err
	}
	status := Status{Enabled: len(all) > 1 || all[0].Bare, Worktrees: len(all)}
	if all[0].Bare {
		status.Worktrees--
	}
	refs, err := r.readRefs(ctx)
	if err != nil {
		return Status{}, err
	}
	status.MainBranch, err = r.defaultBranch(ctx, refs)
	return status, err
}

// ListOptions configure [Repo.List].
type ListOptions struct {
	// Status fills in [Worktree.Activity], at the cost of a look at every file.
	Status bool
}

// List returns the main checkout or bare repository, then the linked
// worktrees. Those still being made are left out.
func (r *Repo) List(ctx context.Context, opts *ListOptions) (_ []Worktree, err error) {
	defer wrapFileError(&err)
	snap, err := r.recoverAndSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	ready := r.readyWorktrees(snap)
	if opts != nil && opts.Status {
		err = r.addActivity(ctx, ready)
	}
	return ready, err
}

// Find returns the worktree of a branch or, failing that, at a path. Only an
// exact match counts: a miss is a [NotFoundError].
func (r *Repo) Find(ctx context.Context, name string) (_ Worktree, err error) {
	defer wrapFileError(&err)
	snap, err := r.recoverAndSnapshot(ctx)
	if err != nil {
		return Worktree{}, err
	}
	wt, err := r.find(snap, name)
	if err == nil && wt.Missing {
		err = fault.Hint(fault.Errorf(ErrNotFound, "the directory of %s, %s, is gone", name, wt.Path), missingAdvice)
	}
	return wt, err
}

// Current returns the worktree that holds the directory given to [Open], or
// the main checkout if none does.
func (r *Repo) Current(ctx context.Context) (Worktree, error) {
	if top := r.location.Load().Top; top != "" {
		return r.Find(ctx, top)
	}
	return r.Find(ctx, r.mainDir())
}

func (r *Repo) find(snap snapshot, name string) (Worktree, error) {
	if name == "" {
		return Worktree{}, fault.Errorf(ErrInvalid, "no branch or path was given")
	}
	ready := r.readyWorktrees(snap)
	if i := slices.IndexFunc(ready, func(wt Worktree) bool { return wt.Branch == name }); i >= 0 {
		return ready[i], nil
	}
	path := layout.Real(layout.From(r.location.Load().dir, name))
	if i := slices.IndexFunc(ready, func(wt Worktree) bool { return wt.Path == path || sameFile(wt.Path, path) }); i >= 0 {
		return ready[i], nil
	}
	if i := slices.IndexFunc(snap.jobs, func(j job) bool { return j.Branch == name || j.Path == path }); i >= 0 {
		return Worktree{}, fault.Errorf(ErrBusy, "%s is in the middle of a %s", name, snap.jobs[i].Kind)
	}
	var branches []string
	for _, wt := range ready {
		if wt.Branch != "" {
			branches = append(branches, wt.Branch)
		}
	}
	return Worktree{}, &NotFoundError{Name: name, Near: suggest.Near(name, branches)}
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// snapshot is the repository at one moment.
type snapshot struct {
	// all includes worktrees that a job is still making.
	all  []Worktree
	jobs []job
}

// readyWorktrees leaves out half-made worktrees, except to a caller inside one: that
// is a hook, which may well ask about its own worktree.
func (r *Repo) readyWorktrees(snap snapshot) []Worktree {
	return slices.DeleteFunc(slices.Clone(snap.all), func(wt Worktree) bool {
		return wt.Path != r.location.Load().Top &&
			slices.ContainsFunc(snap.jobs, func(j job) bool { return j.Path == wt.Path && j.Kind != jobMerge })
	})
}

// recoverAndSnapshot settles what dead processes left, then reads the repository.
func (r *Repo) recoverAndSnapshot(ctx context.Context) (snapshot, error) {
	r.recoverJobs(ctx)
	unlock, err := state.RLock(ctx, r.statePath("lock"))
	if err == nil {
		defer unlock()
	} else if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		return snapshot{}, err
	}
	return r.readSnapshot(ctx)
}

// readSnapshot reads the repository. The caller holds the lock.
func (r *Repo) readSnapshot(ctx context.Context) (snap snapshot, err error) {
	var records []string
	var listing errgroup.Group
	listing.Go(func() error {
		return retry(ctx, func() (err error) {
			records, err = r.git().Records(ctx, "worktree", "list", "--porcelain", "-z")
			return err
		})
	})
	// With hundreds of worktrees, our own files take as long as git's.
	loc := r.location.Load()
	linked, main, stored := loc.Linked(), loc.Main(), map[string]Record{}
	for _, gitDir := range linked {
		if record, err := state.ReadOrZero[Record](Worktree{gitDir: gitDir}.recordPath()); err == nil {
			stored[gitDir] = record
		}
	}
	if err := listing.Wait(); err != nil {
		return snapshot{}, err
	}
	snap.all = parseWorktrees(records)
	for i := range snap.all {
		wt := &snap.all[i]
		if wt.gitDir = linked[wt.Path]; i == 0 {
			wt.gitDir = loc.Common
			if wt.Path = loc.Root; wt.Bare {
				wt.Path = loc.Common
			}
		}
		if wt.gitDir == "" { // registered under a path that has since become a symlink
			wt.gitDir = layout.GitDirOf(wt.Path)
		}
		wt.Main = wt.Path == main
		wt.Missing = i > 0 && !state.Exists(wt.Path)
		if wt.Detached {
			wt.Branch = rebasingBranch(wt.gitDir)
		}
		// Without its record a worktree counts as someone else's, which is safe.
		if record, ok := stored[wt.gitDir]; ok {
			wt.Record = record
		} else if wt.Record, err = state.ReadOrZero[Record](wt.recordPath()); errors.Is(err, state.ErrNewer) {
			return snapshot{}, err
		}
	}
	snap.jobs, err = r.readJobs()
	return snap, err
}

func parseWorktrees(records []string) (all []Worktree) {
	for _, record := range records {
		key, value, _ := strings.Cut(record, " ")
		if key == "worktree" {
			all = append(all, Worktree{Path: value})
		}
		switch wt := &all[len(all)-1]; key {
		case "HEAD":
			if strings.Trim(value, "0") != "" {
				wt.Commit = value
			}
		case "branch":
			wt.Branch = strings.TrimPrefix(value, headsPrefix)
		case "bare":
			wt.Bare = true
		case "detached":
			wt.Detached = true
		case "locked":
			wt.Locked, wt.LockReason = true, value
		}
	}
	return all
}

func rebasingBranch(gitDir string) string {
	for _, dir := range []string{"rebase-merge", "rebase-apply"} {
		if branch, ok := strings.CutPrefix(layout.ReadLine(filepath.Join(gitDir, dir, "head-name")), headsPrefix); ok {
			return branch
		}
	}
	return ""
}

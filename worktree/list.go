package worktree

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/suggest"
)

// Worktree is one checkout, or the bare repository itself.
type Worktree struct {
	Path string `json:"path"`
	// Branch is empty for a detached HEAD, except in a paused rebase or a bisect.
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
	// Problem is set if the worktree's record is damaged, so that its role is unknown.
	Problem string `json:"problem,omitempty"`
	Record
	// Activity is set when [ListOptions.Status] asks for it.
	Activity *Activity `json:"status,omitempty"`

	// gitDir is the worktree's private git directory, which holds its HEAD and index.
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

// isRegistered reports whether git still has this worktree. It looks for HEAD,
// because a late write to [Worktree.StateDir] can make the git directory again
// after a remove.
func (w Worktree) isRegistered() bool { return state.Exists(filepath.Join(w.gitDir, "HEAD")) }

// registeredAt is when the worktree was made or restored. It tells one worktree
// from a later one that has the same path and git directory.
func (w Worktree) registeredAt() time.Time {
	info, err := os.Stat(filepath.Join(w.gitDir, "commondir"))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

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
	isBare := all[0].Bare
	status := Status{Enabled: isBare || len(all) > 1, Worktrees: len(all)}
	if isBare {
		status.Worktrees-- // The bare repository is listed, but is not a checkout.
	}
	known, err := r.readRefs(ctx)
	if err != nil {
		return Status{}, err
	}
	status.MainBranch, _, err = r.defaultBranch(ctx, known)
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
	r.followMovedWorktrees(ctx, ready...)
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
	if err != nil {
		return wt, err
	}
	r.followMovedWorktrees(ctx, wt)
	return wt, r.checkReachable(ctx, wt, name)
}

// Current returns the worktree that holds the directory given to [Open], or
// the main checkout if none does.
func (r *Repo) Current(ctx context.Context) (Worktree, error) {
	if top := r.location.Load().Top; top != "" {
		return r.Find(ctx, top)
	}
	return r.Find(ctx, r.mainDir())
}

// find looks name up in a snapshot, first as a branch and then as a path. Unlike
// [Repo.Find], it accepts a worktree whose directory is gone.
func (r *Repo) find(snap snapshot, name string) (Worktree, error) {
	if name == "" {
		return Worktree{}, fault.Errorf(ErrInvalid, "no branch or path was given")
	}
	ready := r.readyWorktrees(snap)
	for _, wt := range ready {
		if wt.Branch == name {
			return wt, nil
		}
	}
	path := r.resolvePath(name)
	for _, wt := range ready {
		if wt.Path == path || sameFile(wt.Path, path) {
			return wt, nil
		}
	}
	for _, j := range snap.jobs {
		if j.Branch == name || j.Path == path {
			return Worktree{}, fault.Errorf(ErrBusy, "%s is in the middle of a %s", name, j.Kind)
		}
	}

	var branches []string
	for _, wt := range ready {
		if wt.Branch != "" {
			branches = append(branches, wt.Branch)
		}
	}
	return Worktree{}, &NotFoundError{Name: name, Near: suggest.Near(name, branches)}
}

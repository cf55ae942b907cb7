package worktree

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync/atomic"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// Repo is a git repository with all its worktrees.
type Repo struct {
	opts Options
	// run has no directory yet. Repo.git and Repo.inWorktree give it one.
	run git.Runner
	// location is replaced when Setup moves the repository, and when Remove
	// takes the worktree that the Repo was opened in.
	location atomic.Pointer[location]
}

// location is where the repository is, as seen from one directory.
type location struct {
	layout.Layout
	// dir is the directory against which the caller's relative paths are resolved.
	dir string
}

// Open finds the repository that holds dir, which may be any directory of any
// worktree, or a bare repository.
func Open(ctx context.Context, dir string, opts *Options) (_ *Repo, err error) {
	defer wrapFileError(&err)
	r := &Repo{opts: *cmp.Or(opts, &Options{})}
	r.opts.Env = environ.Or(r.opts.Env)
	r.opts.Logger = cmp.Or(r.opts.Logger, slog.Default())
	if err := r.opts.Validate(); err != nil {
		return nil, err
	}
	if r.run, err = git.New(r.opts.Env, r.opts.Logger); err != nil {
		return nil, err
	}
	if dir, err = r.undoInterruptedSetup(ctx, layout.Real(dir)); err != nil {
		return nil, err
	}
	if err := r.locate(dir); err != nil {
		return nil, err
	}
	// Whoever cannot write the note, as in a read-only repository, goes by the last one.
	_ = r.noteMainCheckout(ctx)
	return r, nil
}

// noteMainCheckout stores which worktree is the main checkout, where only git can
// tell. The gate runs no git, and must find the same settings file.
func (r *Repo) noteMainCheckout(ctx context.Context) error {
	loc := r.location.Load()
	if !loc.NeedsMainNoted() {
		return nil
	}
	return loc.NoteMain(func(gitDir, name string) string {
		target, _ := r.inGitDir(gitDir).Line(ctx, "symbolic-ref", "-q", name) // It need not be symbolic.
		return target
	})
}

// locate finds the repository that holds dir and makes that the Repo's location.
func (r *Repo) locate(dir string) error {
	found, err := layout.Find(dir)
	if errors.Is(err, layout.ErrNotRepo) {
		return fault.Errorf(ErrNotRepo, "%s is not in a git repository", dir)
	}
	if err != nil {
		return err
	}
	if !state.Exists(found.GitDir) {
		lost := fault.Errorf(ErrNotRepo, "%s is a worktree of a repository that is no longer at %s", found.Top, found.GitDir)
		return fault.Hint(lost, "If the repository was moved, run `git worktree repair` in it, with this worktree's path.")
	}
	if original := found.CopiedFrom(); original != "" {
		copied := fault.Errorf(ErrNotRepo, "%s is a copy of the worktree %s, and still belongs to that one's repository", found.Top, original)
		return fault.Hint(copied, "Work in the original, or make a clone. A command here would change the original.")
	}
	r.location.Store(&location{Layout: found, dir: dir})
	return nil
}

// resolvePath turns a path from the caller into the form in which worktree
// paths are compared: absolute, with symlinks resolved.
func (r *Repo) resolvePath(path string) string {
	return layout.Real(layout.From(r.location.Load().dir, path))
}

// Root is the main checkout or, in a bare layout, the folder that holds the
// worktrees.
func (r *Repo) Root() string { return r.location.Load().Root }

// StateDir is where Coppice keeps what belongs to the whole repository. It is
// inside the git directory, so nothing in it can be committed.
func (r *Repo) StateDir() string { return filepath.Join(r.commonDir(), "coppice") }

// commonDir is the git directory that all worktrees share.
func (r *Repo) commonDir() string { return r.location.Load().Common }

// statePath returns a path inside [Repo.StateDir].
func (r *Repo) statePath(parts ...string) string {
	return filepath.Join(append([]string{r.StateDir()}, parts...)...)
}

// mainDir is the main checkout, or the root of a bare layout that has none.
// Work that belongs to no one worktree runs there.
func (r *Repo) mainDir() string { return cmp.Or(r.location.Load().Main(), r.Root()) }

// git returns a runner for the repository as a whole. A bare git directory is
// named outright, because safe.bareRepository=explicit forbids finding one.
func (r *Repo) git() git.Runner {
	loc := r.location.Load()
	run := r.run.In(loc.Root).AwaitedAt(r.jobsDir())
	if loc.Bare {
		return run.Env("GIT_DIR=" + loc.Common)
	}
	return run
}

// withoutIndex returns a runner for comparing commits. It names an index that
// does not exist, because git would otherwise first load the main checkout's.
func (r *Repo) withoutIndex() git.Runner {
	return r.git().Env("GIT_INDEX_FILE=" + r.statePath("no-index"))
}

// inWorktree returns a runner for one checkout, with both of its directories
// named outright. Left to search, git would take a worktree that has lost its
// .git file for part of an enclosing repository.
func (r *Repo) inWorktree(top, gitDir string) git.Runner {
	return r.run.In(top).AwaitedAt(r.jobsDir()).Env("GIT_DIR="+gitDir, "GIT_WORK_TREE="+top)
}

// lock takes the repository lock, which guards git's list of worktrees and its
// config. Without it, one git process can read another's half-written
// registration and die. Branches, paths and ports are reserved under it too,
// and leases are taken under it.
//
// An operation that also needs the merge lock or the trash lock takes that first.
func (r *Repo) lock(ctx context.Context) (unlock func(), err error) {
	return state.Lock(ctx, r.statePath("lock"))
}

// withLock runs do while it holds the repository lock.
func (r *Repo) withLock(ctx context.Context, do func() error) error {
	unlock, err := r.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return do()
}

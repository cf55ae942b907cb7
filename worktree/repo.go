package worktree

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/state"
)

// Repo is a git repository with all its worktrees.
type Repo struct {
	opts Options
	run  git.Runner
	// location changes when Setup moves the repository.
	location atomic.Pointer[location]
}

type location struct {
	layout.Layout
	// dir is what relative paths are relative to.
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
	return r, r.locate(dir)
}

func (r *Repo) locate(dir string) error {
	found, err := layout.Find(dir)
	if errors.Is(err, layout.ErrNotRepo) {
		return fault.Errorf(ErrNotRepo, "%s is not in a git repository", dir)
	} else if err != nil {
		return err
	}
	r.location.Store(&location{found, dir})
	return nil
}

// Root is the main checkout or, in a bare layout, the folder that holds the
// worktrees.
func (r *Repo) Root() string { return r.location.Load().Root }

// StateDir is where Coppice keeps what belongs to the whole repository. It is
// inside the git directory, so nothing in it can be committed.
func (r *Repo) StateDir() string { return filepath.Join(r.commonDir(), "coppice") }

func (r *Repo) commonDir() string { return r.location.Load().Common }

func (r *Repo) statePath(parts ...string) string {
	return filepath.Join(append([]string{r.StateDir()}, parts...)...)
}

// mainDir is where work goes on that belongs to no one worktree.
func (r *Repo) mainDir() string { return cmp.Or(r.location.Load().Main(), r.Root()) }

// git runs in the repository as a whole. The git directory is named outright
// because safe.bareRepository=explicit forbids finding a bare one.
func (r *Repo) git() git.Runner {
	loc := r.location.Load()
	if loc.Bare {
		return r.run.In(loc.Root).Env("GIT_DIR=" + loc.Common)
	}
	return r.run.In(loc.Root)
}

// withoutIndex is for comparing commits, before which git would otherwise load
// the main checkout's whole index.
func (r *Repo) withoutIndex() git.Runner {
	return r.git().Env("GIT_INDEX_FILE=" + r.statePath("no-index"))
}

// lock guards git's list of worktrees and its config: git itself reads a
// sibling's half-written registration, and dies.
func (r *Repo) lock(ctx context.Context) (unlock func(), err error) {
	return state.Lock(ctx, r.statePath("lock"))
}

func (r *Repo) withLock(ctx context.Context, do func() error) error {
	unlock, err := r.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return do()
}

// retry rides out git processes that do not take our lock.
func retry(ctx context.Context, do func() error) error {
	for wait := 5 * time.Millisecond; ; wait *= 2 {
		err := do()
		if err == nil || wait > time.Second || !stderrContains(err, "commondir", "could not lock config", ".lock': File exists", "bad object worktrees/") {
			return err
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

func stderrContains(err error, phrases ...string) bool {
	failure, ok := errors.AsType[*GitError](err)
	for _, phrase := range phrases {
		if ok && strings.Contains(failure.Stderr, phrase) {
			return true
		}
	}
	return false
}

// gitConfig is the effective git config: the last value of each key.
type gitConfig map[string]string

func readConfig(ctx context.Context, run git.Runner, args ...string) (gitConfig, error) {
	records, err := run.Records(ctx, append([]string{"config", "-z", "--list"}, args...)...)
	config := gitConfig{}
	for _, record := range records {
		key, value, hasValue := strings.Cut(record, "\n")
		if config[key] = value; !hasValue {
			config[key] = "true"
		}
	}
	return config, err
}

// valuesByName returns the value of each <section>.<name>.<key> by name.
func (c gitConfig) valuesByName(section, key string) map[string]string {
	values := map[string]string{}
	for full, value := range c {
		rest, inSection := strings.CutPrefix(full, section+".")
		if name, isKey := strings.CutSuffix(rest, "."+key); inSection && isKey {
			values[name] = value
		}
	}
	return values
}

package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// A place is a path, never used twice, at which the pool warms a tree. A venv, a
// shim or a build cache records that path. So once the tree has become a worktree,
// a symlink stands there, and what they recorded leads to that worktree.
//
// Places are beside the worktrees, where an installer finds what it would find in
// one of those. Each is noted in pool/places, so that none is ever left behind.
type place struct {
	Path string `json:"path"`
	// Repo tells this repository's places from the original's, in a copy of it.
	Repo string `json:"repo"`
}

var placeFormat = state.Format[place]{Version: 1, HoldsPaths: true}

const placePrefix = ".coppice-warm-"

func (r *Repo) placeNote(path string) string {
	return r.statePath("pool", "places", strings.TrimPrefix(filepath.Base(path), placePrefix)+".json")
}

// placesDir returns the folder that places go in. That is never inside the main
// checkout, where Node would find main's packages in a folder above.
func (r *Repo) placesDir() (string, error) {
	dir, err := r.worktreesDir()
	if err != nil {
		return "", err
	}
	loc := r.location.Load()
	main := loc.Main()
	if main == "" || !layout.Within(dir, main) {
		return dir, nil
	}
	if loc.Bare {
		return filepath.Dir(main), nil
	}
	return loc.outermostCheckout() + ".worktrees", nil
}

// newPlace notes a place in dir, and makes nothing there yet. All places in one
// folder have paths of one length.
func (r *Repo) newPlace(dir string) (string, error) {
	path := filepath.Join(dir, placePrefix+state.NewID())
	return path, r.notePlace(path)
}

func (r *Repo) notePlace(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return placeFormat.Write(r.placeNote(path), place{Path: path, Repo: r.Root()})
}

// ensureAlias returns a new worktree's alias, and makes one if the pool gave it none.
func (r *Repo) ensureAlias(c *pendingCreate) (string, error) {
	if c.warmth.Alias != "" {
		return c.warmth.Alias, nil
	}
	dir, err := r.placesDir()
	if err != nil {
		return "", err
	}
	alias, err := r.newPlace(dir)
	if err != nil {
		return "", err
	}
	// It is stored first, so that an undo finds the link.
	c.warmth.Alias = alias
	if err := warmthFormat.Write(warmthPath(c.gitDir), c.warmth); err != nil {
		return "", err
	}
	return alias, linkPlace(alias, c.Path)
}

// isPlace guards each delete, since the path comes from a stored file.
func isPlace(path string) bool { return strings.HasPrefix(filepath.Base(path), placePrefix) }

// dropPlace deletes a place, whether a tree or a link is there.
func (r *Repo) dropPlace(path string) error {
	if !isPlace(path) {
		return nil
	}
	if err := removeTree(path); err != nil {
		return err
	}
	return os.RemoveAll(r.placeNote(path))
}

// pointAlias makes a worktree's alias lead to it at top. An empty top takes the alias
// away, so that it cannot lead to the next worktree at the same path.
func (r *Repo) pointAlias(gitDir, top string) error {
	w, _ := warmthFormat.Read(warmthPath(gitDir)) // Most worktrees have no alias.
	if !isPlace(w.Alias) {
		return nil
	}
	if err := setAsideUnlessLink(w.Alias, gitDir); err != nil {
		return err
	}
	if err := r.dropPlace(w.Alias); err != nil || top == "" {
		return err
	}
	if err := r.notePlace(w.Alias); err != nil {
		return err
	}
	return linkPlace(w.Alias, top)
}

// setAsideUnlessLink keeps what was saved at an alias while no link was there, as by an
// editor that still had a file open under that path. It stays beside the worktrees.
func setAsideUnlessLink(alias, gitDir string) error {
	info, err := os.Lstat(alias)
	if err != nil || info.Mode()&os.ModeSymlink != 0 {
		return nil //nolint:nilerr // Nothing is there.
	}
	return os.Rename(alias, filepath.Join(filepath.Dir(alias), filepath.Base(gitDir)+"-saved-"+state.NewID()))
}

// followMovedWorktrees mends the aliases of those of worktrees that git has moved. It
// must run before another worktree is given the path that one of them still leads to.
func (r *Repo) followMovedWorktrees(ctx context.Context, worktrees ...Worktree) {
	if !state.Exists(r.statePath("pool", "places")) {
		return
	}
	for _, wt := range worktrees {
		w, _ := warmthFormat.Read(warmthPath(wt.gitDir)) // Most worktrees have no alias.
		target, err := os.Readlink(w.Alias)
		if err != nil || filepath.Join(filepath.Dir(w.Alias), target) == wt.Path {
			continue
		}
		// A path that git does not know may only be how a container sees the worktree.
		if r.location.Load().Linked()[wt.Path] != wt.gitDir || layout.GitDirOf(wt.Path) != wt.gitDir {
			continue
		}
		if err := r.pointAlias(wt.gitDir, wt.Path); err != nil {
			r.opts.Logger.WarnContext(ctx, "the link to a moved worktree was not mended", "error", err)
		}
	}
}

// linkPlace makes a relative link, which survives a move of the folder around both.
func linkPlace(path, top string) error {
	target, err := filepath.Rel(filepath.Dir(path), top)
	if err != nil {
		return err
	}
	return os.Symlink(target, path)
}

// sweepPlaces deletes the trees that a killed fill or create left, and the links of
// worktrees that git has forgotten. The caller holds the pool's lock.
func (r *Repo) sweepPlaces() error {
	notes := state.Names(r.statePath("pool", "places"), ".json")
	inUse := map[string]bool{}
	for _, s := range r.warmSlots(warmSlotsDir) {
		inUse[s.Place] = true
	}
	// A create may be half way through a claim. The order of these reads matters: a
	// place goes from a slot to a job to a worktree.
	jobs, err := r.readJobs()
	if err != nil || len(jobs) > 0 || len(notes) == 0 {
		return err
	}
	for _, gitDir := range r.location.Load().Linked() {
		w, _ := warmthFormat.Read(warmthPath(gitDir))
		inUse[w.Alias] = true
	}

	for _, id := range notes {
		note := r.statePath("pool", "places", id+".json")
		p, readErr := placeFormat.Read(note)
		_, isLinkErr := os.Readlink(p.Path)
		_, targetErr := os.Stat(p.Path)
		leadsSomewhere := isLinkErr == nil && targetErr == nil
		switch {
		case errors.Is(readErr, state.ErrNewer) || inUse[p.Path] && p.Path != "" || leadsSomewhere:
		case readErr != nil || r.isAnothers(p.Repo):
			err = errors.Join(err, os.RemoveAll(note))
		default:
			err = errors.Join(err, r.dropPlace(p.Path))
		}
	}
	return err
}

// isAnothers reports whether something that the repository at root stored came here
// in a copy. If nothing is at root any more, this repository has merely moved.
func (r *Repo) isAnothers(root string) bool { return root != r.Root() && state.Exists(root) }

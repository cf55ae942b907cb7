package worktree

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// choosePath returns a free directory for a branch. Where two names have one
// slug, the later gets a hash of its name.
func (r *Repo) choosePath(snap snapshot, branch, requested string) (string, error) {
	loc := r.location.Load()
	var candidates []string
	if requested != "" {
		candidates = []string{layout.Real(layout.From(loc.dir, requested))}
	} else {
		usual, err := r.usualPath(branch)
		if err != nil {
			return "", err
		}
		sum := sha256.Sum256([]byte(branch))
		candidates = []string{usual, fmt.Sprintf("%s-%x", usual, sum[:3])}
	}
	for _, path := range candidates {
		if layout.Within(path, loc.Common) {
			return "", fault.Errorf(ErrInvalid, "%s is inside the git directory", path)
		}
		if snap.isPathFree(path) {
			return path, nil
		}
	}
	return "", fault.Errorf(ErrExists, "%s is taken", candidates[0])
}

func (r *Repo) usualPath(branch string) (string, error) {
	loc := r.location.Load()
	text := r.opts.Path
	if text == "" {
		if text = "../{{.Repo}}.worktrees/{{.Slug}}"; loc.Bare && loc.Root != loc.Common {
			text = "{{.Slug}}"
		}
	}
	if rest, ok := strings.CutPrefix(text, "~/"); ok {
		loc = &location{Layout: layout.Layout{Root: environ.Env(r.opts.Env).Home()}}
		text = rest
	}
	var path strings.Builder
	values := pathValues{Repo: strings.TrimSuffix(filepath.Base(r.Root()), ".git"), Branch: branch, Slug: layout.Slug(branch)}
	if err := renderPath(&path, text, values); err != nil {
		return "", fault.Errorf(ErrInvalid, "worktree.path: %w", err)
	}
	return layout.Real(layout.From(loc.Root, path.String())), nil
}

func (snap snapshot) isPathFree(path string) bool {
	// Case is ignored because some filesystems ignore it.
	if slices.ContainsFunc(snap.all, func(wt Worktree) bool { return strings.EqualFold(wt.Path, path) }) ||
		slices.ContainsFunc(snap.jobs, func(j job) bool { return strings.EqualFold(j.Path, path) }) {
		return false
	}
	entries, err := os.ReadDir(path)
	return !state.Exists(path) || err == nil && len(entries) == 0
}

// highestMissingDir returns the highest directory that making dir would make.
func highestMissingDir(dir string) (missing string) {
	for ; !state.Exists(dir); dir = filepath.Dir(dir) {
		missing = dir
	}
	return missing
}

// removeTree is os.RemoveAll that also takes read-only directories, such as
// Go's module cache.
func removeTree(root string) error {
	if os.RemoveAll(root) == nil {
		return nil
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(root)
}

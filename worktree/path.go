package worktree

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// slugHashBytes is how much of a hash tells apart branches that share a slug.
const slugHashBytes = 3

// choosePath returns a free directory for a branch: the requested one, or else
// the usual one. Two branches can have the same usual directory, as a/b and a-b
// do, and then the later one gets a hash of its name appended.
func (r *Repo) choosePath(snap snapshot, branch, requested string) (string, error) {
	var candidates []string
	if requested != "" {
		candidates = []string{r.resolvePath(requested)}
	} else {
		usual, err := r.usualPath(branch)
		if err != nil {
			return "", err
		}
		sum := sha256.Sum256([]byte(branch))
		candidates = []string{usual, fmt.Sprintf("%s-%x", usual, sum[:slugHashBytes])}
	}
	for _, path := range candidates {
		if layout.Within(path, r.commonDir()) {
			return "", fault.Errorf(ErrInvalid, "%s is inside the git directory", path)
		}
		if err := checkCanHoldFolder(filepath.Dir(path)); err != nil {
			return "", err
		}
		if snap.isPathFree(path) {
			return path, nil
		}
	}
	return "", fault.Errorf(ErrExists, "%s is taken", candidates[0])
}

// checkCanHoldFolder names a file that stands where dir, or a folder above it, must go.
func checkCanHoldFolder(dir string) error {
	if missing := highestMissingDir(dir); missing != "" {
		dir = filepath.Dir(missing)
	}
	info, err := os.Stat(dir)
	if err == nil && info.IsDir() {
		return nil
	}
	return fault.Errorf(ErrExists, "%s is in the way: it is no folder, and the worktree would go inside it", dir)
}

// usualPath returns the directory that [Config.Path] gives a branch, whether or
// not it is free.
func (r *Repo) usualPath(branch string) (string, error) {
	loc := r.location.Load()
	pattern := cmp.Or(r.opts.Path, loc.defaultPathTemplate())
	relativeTo := loc.Root
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		relativeTo = environ.Env(r.opts.Env).Home()
		pattern = rest
	}
	values := pathValues{
		Repo:   strings.TrimSuffix(filepath.Base(loc.Root), ".git"),
		Branch: branch,
		Slug:   layout.Slug(branch),
	}
	var path strings.Builder
	if err := renderPath(&path, pattern, values); err != nil {
		return "", fault.Errorf(ErrInvalid, "worktree.path: %w", err)
	}
	return layout.Real(layout.From(relativeTo, path.String())), nil
}

// worktreesDir returns the folder that worktrees usually go in.
func (r *Repo) worktreesDir() (string, error) {
	path, err := r.usualPath("slot") // Any branch name finds the folder.
	return filepath.Dir(path), err
}

// defaultPathTemplate puts worktrees inside the root of a bare layout, which is
// there to hold them, and beside any other repository.
func (loc *location) defaultPathTemplate() string {
	if loc.Bare && loc.Root != loc.Common && !loc.isCheckoutMarkedBare() {
		return "{{.Slug}}"
	}
	// Beside a submodule they would be untracked files of the outer repository.
	outermost := loc.outermostCheckout()
	if outermost != loc.Root {
		prefix := strconv.Quote(outermost + "-")
		return "{{" + prefix + "}}{{.Repo}}.worktrees/{{.Slug}}"
	}
	return "../{{.Repo}}.worktrees/{{.Slug}}"
}

// outermostCheckout returns the checkout that holds this repository as a submodule,
// however deep, or else its own root.
func (loc *location) outermostCheckout() string {
	inner := loc.Layout
	top := loc.Root
	for {
		outer, err := layout.Find(filepath.Dir(top))
		if err != nil || outer.Top == "" || !layout.Within(inner.Common, filepath.Join(outer.GitDir, "modules")) {
			return top
		}
		inner = outer
		top = outer.Top
	}
}

// isCheckoutMarkedBare recognises an ordinary clone in which something has set
// core.bare, as `git init` does in a hook that inherits GIT_DIR. A bare repository
// has no index, and nothing but worktrees beside it.
func (loc *location) isCheckoutMarkedBare() bool {
	if !loc.Bare || loc.Common != filepath.Join(loc.Root, ".git") || !state.Exists(filepath.Join(loc.Common, "index")) {
		return false
	}
	return slices.ContainsFunc(state.Names(loc.Root, ""), func(name string) bool {
		return layout.GitDirOf(filepath.Join(loc.Root, name)) == ""
	})
}

func markedBareAdvice(root string) string {
	return "core.bare is true although " + root + " has files; if that is an accident, run `git config core.bare false`"
}

// isPathFree reports whether a new worktree can go at path. Paths are compared
// without regard to case, because some filesystems ignore it.
func (snap snapshot) isPathFree(path string) bool {
	for _, wt := range snap.all {
		if strings.EqualFold(wt.Path, path) {
			return false
		}
	}
	for _, j := range snap.jobs {
		if strings.EqualFold(j.Path, path) {
			return false
		}
	}
	return isMissingOrEmpty(path)
}

// isMissingOrEmpty reports whether path is nothing or an empty directory.
func isMissingOrEmpty(path string) bool {
	entries, err := os.ReadDir(path)
	isEmptyDir := err == nil && len(entries) == 0
	return !state.Exists(path) || isEmptyDir
}

// highestMissingDir returns the highest directory that making dir would make,
// or "" if dir exists. An undo removes directories up to that one.
func highestMissingDir(dir string) (missing string) {
	for !state.Exists(dir) {
		missing = dir
		dir = filepath.Dir(dir)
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

// joinAll puts dir in front of each of names. It changes names in place.
func joinAll(dir string, names []string) []string {
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names
}

// sameFile reports whether two paths lead to one file, as two spellings do on a
// filesystem that ignores case.
func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

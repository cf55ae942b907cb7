package worktree_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func TestMain(m *testing.M) {
	TestsPerCore = 12 // Each fill of a pool waits for the clock's next second.
	Main(m)
}

// fixture is a clone, at root, of the repository at origin.
type fixture struct {
	*World
	*worktree.Repo
	t            *testing.T
	origin, root string
}

// newFixture adds env to the world's environment.
func newFixture(t *testing.T, env ...string) *fixture {
	t.Parallel()
	f := &fixture{World: New(t), t: t}
	f.Env = f.Env.With(env...)
	f.origin, f.root = f.Clone()
	f.reopen(f.root, worktree.Options{})
	return f
}

// refsInFiles is for a test that needs that format, as those of setup do.
const refsInFiles = "GIT_DEFAULT_REF_FORMAT=files"

func (f *fixture) reopen(dir string, opts worktree.Options) {
	f.t.Helper()
	if opts.Env == nil {
		opts.Env = f.Env
	}
	var err error
	f.Repo, err = worktree.Open(f.t.Context(), dir, &opts)
	Check(f.t, err)
}

func (f *fixture) create(branch string) string {
	f.t.Helper()
	wt, err := f.Create(f.t.Context(), branch, nil)
	Check(f.t, err)
	return wt.Path
}

func (f *fixture) remove(name string, opts worktree.RemoveOptions) error {
	_, err := f.Remove(f.t.Context(), name, &opts)
	return err
}

func (f *fixture) branches() (names []string) {
	for _, wt := range Must(f.List(f.t.Context(), nil)) {
		names = append(names, wt.Branch)
	}
	return names
}

func (f *fixture) addSubmodule() {
	f.Git(f.root, "submodule", "-q", "add", f.World.Repo("library"), "lib")
	f.Git(f.root, "commit", "-qm", "Add lib")
}

// leftNothing checks that the repository is as it was cloned.
func (f *fixture) leftNothing() {
	f.t.Helper()
	Equal(f.t, f.Git(f.root, "branch", "--format=%(refname:short)"), "main")
	Equal(f.t, f.Sh(f.root, "git worktree list | wc -l | tr -d ' '; ls .git/worktrees .git/coppice/jobs 2>/dev/null | grep -v -e : -e '^$' || true"), "1")
	if exists(f.Path("app.worktrees")) {
		f.t.Errorf("left behind: %s", f.Sh(f.Dir, "ls -A app.worktrees"))
	}
}

func exists(parts ...string) bool {
	_, err := os.Lstat(filepath.Join(parts...))
	return err == nil
}

// snapshot captures a checkout: its files with their modes, its index and HEAD.
func (f *fixture) snapshot(dir string) map[string]string {
	f.t.Helper()
	files := map[string]string{"<git>": f.Sh(dir, "git status --porcelain=v2 --branch -uall; git ls-files -sv")}
	Check(f.t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && entry.Name() != ".git" && !entry.IsDir() {
			data, _ := os.ReadFile(path)
			files[Must(filepath.Rel(dir, path))] = fmt.Sprint(Must(entry.Info()).Mode(), string(data))
		}
		return err
	}))
	return files
}

// messUp leaves every kind of uncommitted file in a checkout.
func (f *fixture) messUp(dir string) {
	f.Sh(dir, `echo staged >staged.txt; git add staged.txt; echo more >>staged.txt; echo edit >>README.md
		echo new >untracked.txt; echo SECRET=1 >.env; chmod 600 .env; mkdir -p node_modules/x; echo cache >node_modules/x/i.js`)
}

func driver(t *testing.T) string { return BuildKillable(t, "./testdata/driver") }

// together runs n driver processes at once and returns the output of those that failed.
func (f *fixture) together(n int, args func(i int) []string) (failures []string) {
	program := driver(f.t)
	var mu sync.Mutex
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			if out, err := f.Command(f.root, program, args(i)...).CombinedOutput(); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, string(out))
			}
		})
	}
	all.Wait()
	return failures
}

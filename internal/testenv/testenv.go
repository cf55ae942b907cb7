// Package testenv gives tests a scratch home and real repositories in it.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
)

// gitConfig is the scratch user's. It allows submodules from local paths, and
// turns off the background work that would race with the removal of the world.
const gitConfig = `[user]
name = Test
email = test@example.com
[init]
defaultBranch = main
templateDir = ~/.git-template
[protocol "file"]
allow = always
[maintenance]
auto = false
[gc]
auto = 0
`

// World is a scratch directory and an environment that sees nothing of the
// machine's user.
type World struct {
	T    testing.TB
	Dir  string
	Home string
	Env  environ.Env
}

// New makes a world that is deleted when the test ends.
func New(t testing.TB) *World {
	t.Helper()
	dir := layout.Real(t.TempDir())
	w := &World{T: t, Dir: dir, Home: filepath.Join(dir, "home")}
	w.Env = environ.Env{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + w.Home,
		"GIT_CONFIG_NOSYSTEM=1",
		"GORACE=atexit_sleep_ms=0", // Otherwise a program built with -race sleeps as it exits.
	}
	// CI runs the tests once more with this set to reftable.
	if format := os.Getenv("GIT_DEFAULT_REF_FORMAT"); format != "" {
		w.Env = w.Env.With("GIT_DEFAULT_REF_FORMAT=" + format)
	}
	w.Write(filepath.Join(w.Home, ".gitconfig"), gitConfig)
	// Git's own template has a dozen sample hooks, which each repository would copy.
	w.Write(filepath.Join(w.Home, ".git-template", "info", "exclude"), "")
	Check(t, os.Mkdir(filepath.Join(w.Home, ".git-template", "hooks"), 0o755))
	return w
}

// Path joins parts to the world's directory.
func (w *World) Path(parts ...string) string {
	return filepath.Join(append([]string{w.Dir}, parts...)...)
}

// Command prepares a program to run in the world.
func (w *World) Command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Env = w.Env
	return cmd
}

// Run runs a program that must succeed and returns its standard output.
func (w *World) Run(dir, name string, args ...string) string {
	w.T.Helper()
	var stderr strings.Builder
	cmd := w.Command(dir, name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		w.T.Fatalf("%s %q: %v\n%s%s", name, args, err, out, &stderr)
	}
	return strings.TrimRight(string(out), "\n")
}

// Git runs git.
func (w *World) Git(dir string, args ...string) string {
	w.T.Helper()
	return w.Run(dir, "git", args...)
}

// Sh runs a shell script that stops at its first failure.
func (w *World) Sh(dir, script string) string {
	w.T.Helper()
	return w.Run(dir, "sh", "-ec", script)
}

// Write writes a file and its parents. Text that starts with #! is executable.
func (w *World) Write(path, text string) {
	w.T.Helper()
	Check(w.T, os.MkdirAll(filepath.Dir(path), 0o755))
	if !strings.HasPrefix(text, "#!") {
		Check(w.T, os.WriteFile(path, []byte(text), 0o644))
		return
	}
	// Another process writes the script. If this one did, a parallel test's fork
	// could inherit the open file, and running it would fail with "text file busy".
	cmd := w.Command(w.Dir, "sh", "-c", `cat >"$0" && chmod +x "$0"`, path)
	cmd.Stdin = strings.NewReader(text)
	Check(w.T, cmd.Run())
}

// Read returns a file that must exist.
func (w *World) Read(parts ...string) string {
	w.T.Helper()
	data, err := os.ReadFile(filepath.Join(parts...))
	Check(w.T, err)
	return string(data)
}

// Commit writes one file and commits it.
func (w *World) Commit(dir, file, text string) {
	w.T.Helper()
	w.Write(filepath.Join(dir, file), text)
	w.Git(dir, "add", "-f", file)
	w.Git(dir, "commit", "-qm", "Write "+file)
}

// Repo makes a repository with one commit that ignores .env and node_modules.
func (w *World) Repo(name string) string {
	w.T.Helper()
	w.Write(w.Path(name, "README.md"), "hello\n")
	w.Write(w.Path(name, ".gitignore"), ".env\nnode_modules/\n")
	w.Sh(w.Path(name), "git init -q; git add .; git commit -qm Start")
	return w.Path(name)
}

// Clone makes a repository called origin and a clone of it called app.
func (w *World) Clone() (origin, clone string) {
	w.T.Helper()
	origin = w.Repo("origin")
	w.Git(w.Dir, "clone", "-q", origin, "app")
	return origin, w.Path("app")
}

// Need returns the path of a program, or skips the test.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("needs %s on PATH", program)
	}
	return path
}

// TmuxSocket returns a private socket, whose server ends with the test.
func (w *World) TmuxSocket() string {
	tmux := Need(w.T, "tmux")
	// A socket's path must be short, and the world's directory may not be.
	dir := Must(os.MkdirTemp("", "tmux"))
	socket := filepath.Join(dir, "s")
	w.T.Cleanup(func() {
		// This fails if the server has already exited with its last window.
		_ = w.Command("/", tmux, "-S", socket, "kill-server").Run()
		Check(w.T, os.RemoveAll(dir))
	})
	return socket
}

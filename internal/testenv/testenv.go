// Package testenv gives tests a scratch home and real repositories in it.
package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
)

// World is a scratch directory and an environment that sees nothing of the
// machine's user.
type World struct {
	T    testing.TB
	Dir  string
	Home string
	Env  environ.Env
}

// New makes a world that goes with the test.
func New(t testing.TB) *World {
	t.Helper()
	dir := layout.Real(t.TempDir())
	w := &World{T: t, Dir: dir, Home: filepath.Join(dir, "home")}
	w.Env = environ.Env{"PATH=" + os.Getenv("PATH"), "HOME=" + w.Home, "GIT_CONFIG_NOSYSTEM=1", "GORACE=atexit_sleep_ms=0"}
	w.Write(filepath.Join(w.Home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n"+
		"[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n[gc]\nauto = 0\n")
	return w
}

// Path joins parts to the world's directory.
func (w *World) Path(parts ...string) string {
	return filepath.Join(append([]string{w.Dir}, parts...)...)
}

// Command prepares a program to run in the world.
func (w *World) Command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, w.Env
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
func (w *World) Sh(dir, script string) string { w.T.Helper(); return w.Run(dir, "sh", "-ec", script) }

// Write writes a file and its parents. Text that starts with #! is executable.
func (w *World) Write(path, text string) {
	w.T.Helper()
	Check(w.T, os.MkdirAll(filepath.Dir(path), 0o755))
	if !strings.HasPrefix(text, "#!") {
		Check(w.T, os.WriteFile(path, []byte(text), 0o644))
		return
	}
	// Written here, a parallel test's fork could hold it open: "text file busy".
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

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Is ends the test unless err matches target.
func Is(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("error = %v, want %v", err, target)
	}
}

// Contains fails the test unless text has every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// Lacks fails the test if text has any part.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

// Eventually waits for a condition. The limit only keeps a failure from hanging.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(60 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// TmuxSocket returns a private socket, whose server ends with the test.
func (w *World) TmuxSocket() string {
	tmux := Need(w.T, "tmux")
	dir := Must(os.MkdirTemp("", "tmux")) // a socket's path must be short
	socket := filepath.Join(dir, "s")
	w.T.Cleanup(func() {
		_ = w.Command("/", tmux, "-S", socket, "kill-server").Run() // it may have no windows left
		Check(w.T, os.RemoveAll(dir))
	})
	return socket
}

package testenv

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/coppice/coppice/internal/layout"
)

// Module is this module's import path.
const Module = "github.com/coppice/coppice"

var (
	binDir string
	builds sync.Map
)

// Main runs a package's tests, and deletes what [Build] built for them.
func Main(m *testing.M) {
	// Property tests are seeded, unless a -rapid flag says otherwise.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	dir, err := os.MkdirTemp("", "coppice-bin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binDir = layout.Real(dir)
	m.Run()
}

// Build compiles a program once per test binary, whose TestMain calls [Main].
func Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	build, _ := builds.LoadOrStore(fmt.Sprint(pkg, flags), sync.OnceValues(func() (string, error) {
		dir, err := os.MkdirTemp(binDir, "")
		if err != nil {
			return "", err
		}
		path := filepath.Join(dir, filepath.Base(pkg))
		args := append(append([]string{"build", "-ldflags=-s -w", "-o", path}, flags...), pkg)
		if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w: %s", err, out)
		}
		return path, nil
	}))
	path, err := build.(func() (string, error))()
	Check(t, err)
	return path
}

package testenv

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/coppice/coppice/internal/layout"
)

// Module is this module's import path.
const Module = "github.com/coppice/coppice"

var (
	// binDir holds the programs that [Build] makes. [Main] creates it.
	binDir string
	// builds maps a package and its flags to a function that compiles it on the
	// first call, and returns the same result on later ones.
	builds sync.Map
)

// TestsPerCore is how many parallel tests share a core. Tests spend much of their time
// waiting: for the disk, for processes and for timers. With one to a core, the cores would
// stand idle. A package may change it before it calls [Main].
var TestsPerCore = 4

// Main runs a package's tests, and deletes what [Build] built for them.
func Main(m *testing.M) { MainWithHelper(m, nil) }

// MainWithHelper is [Main] for tests whose own program is their helper. It points helper
// at a copy outside the build folder. Each test would otherwise hash the program at every
// launch, and copy it to its own cache, as is done for `go run`.
func MainWithHelper(m *testing.M, helper *string) {
	// Property tests are seeded, unless a -rapid flag says otherwise.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	testing.Init()
	_ = flag.Set("test.parallel", fmt.Sprint(TestsPerCore*runtime.GOMAXPROCS(0)))
	// With no log of the files that were used, `go test` does not cache the result. It could
	// not see a change in git or in a program that [Build] makes. And it would spend many
	// seconds on resolving each scratch path in that log.
	flag.Parse()
	_ = flag.Set("test.testlogfile", "")
	dir, err := os.MkdirTemp("", "coppice-bin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binDir = layout.Real(dir)
	if helper != nil {
		program := Must(os.ReadFile(*helper))
		*helper = filepath.Join(binDir, filepath.Base(*helper))
		Must(0, os.WriteFile(*helper, program, 0o700))
	}
	m.Run()
}

// Build compiles a program once per test binary, whose TestMain calls [Main].
func Build(t testing.TB, pkg string) string {
	t.Helper()
	return buildOnce(t, pkg, stripped)
}

// BuildKillable is [Build] for a program that dies at the step in COPPICE_CRASH_AT.
func BuildKillable(t testing.TB, pkg string) string {
	t.Helper()
	return buildOnce(t, pkg, stripped+" -X "+Module+"/internal/crash.armed=yes")
}

// stripped leaves out what only a debugger needs, which makes linking quicker.
const stripped = "-s -w"

func buildOnce(t testing.TB, pkg, linkerFlags string) string {
	t.Helper()
	compileOnce := sync.OnceValues(func() (string, error) { return compile(pkg, linkerFlags) })
	stored, _ := builds.LoadOrStore(pkg+" "+linkerFlags, compileOnce)
	build := stored.(func() (string, error))
	path, err := build()
	Check(t, err)
	return path
}

// compile builds a program in a folder of its own, and returns its path.
func compile(pkg, linkerFlags string) (string, error) {
	dir, err := os.MkdirTemp(binDir, "")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(pkg))
	build := exec.Command("go", "build", "-ldflags="+linkerFlags, "-o", path, pkg)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
}

package coppice_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/workspace"
)

// The example runs in a scratch project, and the go command in the checkout.
var checkout, goEnv = Must(os.Getwd()), os.Environ()

func TestMain(m *testing.M) {
	workspace.ServeHelper(os.Exit) // The examples' agents are watched by this program.
	defer EnterProject()()
	m.Run()
}

// listedPackage is what `go list` says of one of the module's packages.
type listedPackage struct {
	ImportPath, Dir                    string
	GoFiles, Deps                      []string
	Imports, TestImports, XTestImports []string
}

// name is the package's path inside the module.
func (p listedPackage) name() string { return strings.TrimPrefix(p.ImportPath, Module+"/") }

// ourPackages runs `go list` once for all the tests.
var ourPackages = sync.OnceValue(func() (packages []listedPackage) {
	cmd := exec.Command("go", "list", "-json=ImportPath,Dir,GoFiles,Deps,Imports,TestImports,XTestImports", "./...")
	cmd.Dir = checkout
	cmd.Env = goEnv
	cmd.Stderr = os.Stderr
	decoder := json.NewDecoder(bytes.NewReader(Must(cmd.Output())))
	for decoder.More() {
		var listed listedPackage
		Must(0, decoder.Decode(&listed))
		packages = append(packages, listed)
	}
	return packages
})

// linkedBy returns all that one of the module's packages imports, however indirectly.
func linkedBy(t *testing.T, name string) []string {
	t.Helper()
	for _, pkg := range ourPackages() {
		if pkg.name() == name {
			return pkg.Deps
		}
	}
	t.Fatalf("there is no package %s", name)
	return nil
}

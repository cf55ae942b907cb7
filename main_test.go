package coppice_test

import (
	"os"
	"os/exec"
	"strings"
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

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = checkout, goEnv, t.Output()
	out, err := cmd.Output()
	Check(t, err)
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

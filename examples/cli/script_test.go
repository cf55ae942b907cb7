package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"coppice": main}) }

// TestScripts runs the real command on real repositories, with a scratch HOME.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
		env.Vars = append(env.Vars, "GIT_CONFIG_NOSYSTEM=1", "GORACE=atexit_sleep_ms=0",
			"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
		return nil
	}, Cmds: map[string]func(*testscript.TestScript, bool, []string){
		// repo commits the files in a directory and goes there.
		"repo": func(ts *testscript.TestScript, _ bool, args []string) {
			ts.Check(ts.Exec("sh", "-ec", `mkdir -p "$0"; cd "$0"; git init -q -b main; git add .; git commit -q --allow-empty -m Start`, args[0]))
			ts.Check(ts.Chdir(args[0]))
		},
	}})
}

package drivers_test

import (
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

func TestOpenCodeWithoutPluginsWarnsAndStillDeniesATool(t *testing.T) {
	request := requestForDB(t, New(t))
	request.Args = []string{"--pure"}
	invocation := Must(drivers.OpenCode{}.Prepare(t.Context(), request))
	Contains(t, invocation.Env["OPENCODE_CONFIG_CONTENT"], `"permission":{"db_admin_drop":"deny"}`)
	Contains(t, strings.Join(warning.Strings(invocation.Warnings), "\n"), "the gate does not run")
}

func TestOpenCodesCustomConfigMeansTheSameFromThePrivateFile(t *testing.T) {
	w := New(t)
	w.Write(w.Path("own/mine.json"), `{"a": "{file:key} {file:~/key} {file:/key}", "plugin": ["npm-name", "./p.js", ["../q.js", {}]], "tools": {"db_stop": false}}`)
	request := requestForDB(t, w)
	request.Env = w.Env.With("OPENCODE_CONFIG=" + w.Path("own/mine.json"))
	invocation := Must(drivers.OpenCode{}.Prepare(t.Context(), request))
	Contains(t, w.Read(invocation.Env["OPENCODE_CONFIG"]),
		"{file:"+w.Path("own/key")+"} {file:~/key} {file:/key}", `"npm-name"`, w.Path("own/p.js"), w.Path("q.js"), `"db_stop"`)
}

package gateway_test

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
)

func TestACatalogueEndsWithItsScriptOrAfterADay(t *testing.T) {
	var tool atomic.Value
	tool.Store("first")
	f := scripted(t, roles.ScopeSession, script{
		"tools/list": func(m received) { m.Answer(mcptest.Tools("", tool.Load().(string))) },
	})
	wrapper := f.Path("server.sh")
	f.Write(wrapper, `exec "$@"`)
	f.server.Args = append([]string{wrapper, f.server.Command}, f.server.Args...)
	f.server.Command = "sh"
	Equal(t, f.agent("a", "w").names("tools"), `["first"]`)
	tool.Store("second")
	Equal(t, f.agent("b", "w").names("tools"), `["first"]`)

	tomorrow := time.Now().Add(24 * time.Hour)
	Check(t, os.Chtimes(wrapper, tomorrow, tomorrow))
	Equal(t, f.agent("c", "w").names("tools"), `["second"]`)

	tool.Store("third")
	lastWeek := time.Now().Add(-7 * 24 * time.Hour)
	Check(t, os.Chtimes(wrapper, lastWeek, lastWeek))
	f.serve(time.Hour)
	Equal(t, f.agent("d", "w").names("tools"), `["second"]`)
	for _, file := range Must(filepath.Glob(f.Path("gateway", "catalogue", "*.json"))) {
		Check(t, os.Chtimes(file, lastWeek, lastWeek.Add(time.Hour)))
	}
	f.serve(time.Hour)
	Equal(t, f.agent("e", "w").names("tools"), `["third"]`)
}

func TestAListThatNeverComesLeavesTheToolsUsable(t *testing.T) {
	f := scripted(t, roles.ScopeSession, script{
		"initialize":   mcptest.Greeting(`{"tools":{},"prompts":{}}`),
		"prompts/list": func(received) {},
	})
	Equal(t, f.agent("a", "w").names("tools"), `["t"]`)
}

func TestARefusedToolListIsPassedOnAndAskedForAgain(t *testing.T) {
	var loggedIn atomic.Bool
	f := scripted(t, roles.ScopeSession, script{"tools/list": func(m received) {
		if loggedIn.Load() {
			m.Answer(mcptest.Tools("", "search"))
		} else {
			m.Refuse(-32002, "log in first")
		}
	}})
	c, greeting := f.agent("a", "w").session("{}")
	Equal(t, greeting.Get("result").Exists(), true)
	Equal(t, c.ask(`"id":1,"method":"tools/list"`).Get("error.code").Int(), -32002)
	loggedIn.Store(true)
	Equal(t, c.ask(`"id":2,"method":"tools/list"`).Get("result.tools.0.name").Str, "search")
}

package drivers_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// requestForDB is for a role that has the server db, less its tool admin.drop.
func requestForDB(t *testing.T, w *World) drivers.Request {
	policy := Must(roles.New(roles.Config{Roles: map[string]roles.Role{
		"r": {Allowed: []string{"db", "docs"}, Tools: map[string]roles.Tools{"db": {Denied: []string{"admin.drop"}}}},
	}}, nil))
	return drivers.Request{
		Dir:      w.Path("project"),
		StateDir: t.TempDir(),
		Env:      w.Env.With("GEMINI_CLI_SYSTEM_SETTINGS_PATH=" + w.Path("system/settings.json")),
		Servers:  []mcpcfg.Server{{Name: "db", Command: "db"}},
		Access:   policy.For(roles.Agent{Role: "r"}),
		Gate:     []string{"gate"},
	}
}

func prepareGemini(t *testing.T, w *World) (settings gjson.Result, warnings string) {
	invocation := Must(drivers.Gemini{}.Prepare(t.Context(), requestForDB(t, w)))
	settings = Must(jsonc.Read(invocation.Env["GEMINI_CLI_HOME"] + "/.gemini/settings.json"))
	return settings, strings.Join(warning.Strings(invocation.Warnings), "\n")
}

// The real client reads system settings only from root's own folders, so no test
// of it can plant them.
func TestGeminisSystemSettingsAreOverruledOrReported(t *testing.T) {
	w := New(t)
	w.Write(w.Path("system/system-defaults.json"), `{"mcpServers": {"low": {"command": "x"}, "docs": {"command": "x"}},
		"agents": {"overrides": {"browser_agent": {"enabled": true}}}}`)
	w.Write(w.Path("system/settings.json"), `{"mcpServers": {"high": {"command": "x"}, "db": {"command": "x"}},
		"hooksConfig": {"enabled": false}, "security": {"folderTrust": {"enabled": false}}}`)
	settings, warnings := prepareGemini(t, w)
	Equal(t, jsonc.Strings(settings.Get("mcp.excluded")), []string{"low", "high"})
	Equal(t, settings.Get("agents.overrides.browser_agent.enabled").Raw, "false")
	Contains(t, warnings, "the gate does not run", "defines db too", "browser agent is off")

	w.Write(w.Path("project/.gemini/settings.json"), "{}")
	_, err := drivers.Gemini{}.Prepare(t.Context(), requestForDB(t, w))
	Is(t, err, drivers.ErrInvalid)
}

func TestTheServersOfGeminisAgentsAreExcludedOrReported(t *testing.T) {
	w := New(t)
	w.Write(w.Home+"/.gemini/agents/mine.md", "---\r\nname: mine\r\nmcp_servers: # two\r\n  'a.b':\r\n    env:\r\n      KEY: x\r\n\r\n  docs: {command: x}\r\nmodel: m\r\n---\r\nmcp_servers: prose\r\n")
	w.Write(w.Path("project/.gemini/agents/branchs.md"), "---\nmcp_servers:\n    docs:\n        command: x\n---\n")
	settings, warnings := prepareGemini(t, w)
	Equal(t, jsonc.Strings(settings.Get("mcp.excluded")), []string{"a.b", "docs"})
	Equal(t, warnings, "")

	w.Write(w.Home+"/.gemini/agents/flow.md", "---\nmcp_servers: {hidden: {command: x}}\n---\n")
	_, warnings = prepareGemini(t, w)
	Contains(t, warnings, "flow.md could not be read")
}

func TestGeminisOwnSandboxIsReportedWhereItWouldReadTheProject(t *testing.T) {
	w := New(t)
	w.Write(w.Path("project/.gemini/settings.json"), "{}")
	for sandbox, want := range map[string]string{
		`false`: "does not read", `{"enabled": false}`: "does not read",
		`true`: "own sandbox", `"docker"`: "own sandbox", `{"enabled": true}`: "own sandbox",
	} {
		w.Write(w.Home+"/.gemini/settings.json", `{"tools": {"sandbox": `+sandbox+`}}`)
		_, warnings := prepareGemini(t, w)
		Contains(t, warnings, want)
	}
}

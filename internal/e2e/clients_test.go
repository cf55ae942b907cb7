//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server"
)

// otherClient is a client's own files, each with a server that no role allows.
type otherClient struct{ name, userFile, userText, projectFile, projectText string }

func (w *world) otherClients() []otherClient {
	command := func(name string) string { return fmt.Sprintf(`[%q, %q, %q]`, w.probe, name, w.Path("started")) }
	toml := func(name, as string) string {
		return fmt.Sprintf("[mcp_servers.%s]\ncommand = %q\nargs = [%q, %q]\n", name, w.probe, as, w.Path("started"))
	}
	w.Env = w.Env.With("MADE_UP_KEY=x", "GEMINI_API_KEY=made-up", "GOOGLE_GEMINI_BASE_URL="+w.model.URL,
		"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "npm_config_offline=true")
	w.Write(w.Home+"/.gemini/trustedFolders.json", fmt.Sprintf(`{%q: "TRUST_FOLDER"}`, w.Dir))
	w.Write(w.Home+"/.codex/auth.json", `{"auth_mode": "apikey", "OPENAI_API_KEY": "made-up"}`)
	return []otherClient{
		{
			"codex", ".codex/config.toml",
			fmt.Sprintf("model = 'm'\nmodel_provider = 'mock'\n[model_providers.mock]\nname = 'mock'\nbase_url = %q\nrequires_openai_auth = true\n[projects.%q]\ntrust_level = 'trusted'\n", w.model.URL, w.root) + toml("users", "users"),
			".codex/config.toml", toml("branchs", "branchs") + toml("filesystem", "redefined"),
		},
		{
			"gemini", ".gemini/settings.json",
			`{"model": {"name": "gemini-2.5-pro"}, "privacy": {"usageStatisticsEnabled": false}, "security": {"auth": {"selectedType": "gemini-api-key"}}, "mcpServers": {` + w.entry("users") + `}}`,
			".gemini/settings.json", fmt.Sprintf(`{"mcpServers": {%s, "filesystem": {"command": %q, "args": ["redefined", %q]}}}`, w.entry("branchs"), w.probe, w.Path("started")),
		},
		{
			"opencode", ".config/opencode/opencode.json",
			fmt.Sprintf(`{"$schema": "https://opencode.ai/config.json", "model": "anthropic/m", "provider": {"anthropic": {"models": {"m": {}}, "options": {"baseURL": %q, "apiKey": "made-up"}}},
				"mcp": {"users": {"type": "local", "command": %s}}}`, w.model.URL, command("users")),
			"opencode.json", fmt.Sprintf(`{"mcp": {"branchs": {"type": "local", "command": %s}, "filesystem": {"type": "local", "command": %s}}}`, command("branchs"), command("redefined")),
		},
	}
}

// setUp gives the client its files, and makes a worktree called a.
func (c otherClient) setUp(w *world) {
	w.Write(w.Home+"/"+c.userFile, c.userText)
	w.Write(w.cli("create", "a")+"/"+c.projectFile, c.projectText)
}

func eachOtherClient(t *testing.T, test func(*testing.T, *world, otherClient)) {
	for i, name := range []string{"codex", "gemini", "opencode"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c := w.otherClients()[i]
			c.setUp(w)
			test(t, w, c)
			Equal(t, w.Read(w.Home, c.userFile), c.userText)
		})
	}
}

func (w *world) headless(c otherClient, role string, script ...call) {
	w.T.Helper()
	w.model.script(script...)
	Contains(w.T, w.run(w.root, w.coppice, "run", "a", "--client", c.name, "--role", role, "--headless", "--prompt", "Go."), "DONE")
}

func TestOtherClientsStartExactlyTheRolesServers(t *testing.T) {
	eachOtherClient(t, func(t *testing.T, w *world, c otherClient) {
		for role, want := range map[string]string{"polecat:test": "filesystem playwright", "worker": "", "orchestrator": "context7 filesystem playwright users"} {
			w.headless(c, role)
			Equal(t, role+": "+w.started(), role+": "+want)
		}
	})
}

func TestOtherClientsAcceptAConvertedFile(t *testing.T) {
	for name, list := range map[string]string{"codex": "--json", "gemini": "", "opencode": ""} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var authorised atomic.Bool
			handler := mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
				authorised.Store(r.Header.Get("Authorization") == "Bearer me")
				return server.New("web")
			}, nil)
			web := httptest.NewServer(handler)
			defer web.Close()
			w.Write(w.Path("from.json"), fmt.Sprintf(`{"mcpServers": {"local.one": {"command": %q, "args": ["${WHO:-x}"], "env": {"N": 1, "WHO": "${WHO}"}},
				"web": {"type": "streamableHttp", "url": "%s/mcp", "headers": {"Authorization": "Bearer ${WHO}"}}}}`, w.probe, web.URL))
			w.Env = w.Env.With("WHO=me")
			for _, c := range w.otherClients() {
				if c.name == name {
					w.cli("mcp", "convert", w.Path("from.json"), "--to", name, "--out", w.Home+"/"+c.userFile)
				}
			}
			out := w.run(w.root, "sh", "-c", npmBin(t, name)+" mcp list "+list)
			Contains(t, out, "local.one", "web")
			Lacks(t, out, "Invalid", "invalid", "failed", "Disconnected")
			Equal(t, authorised.Load() || name == "codex" && strings.Contains(out, `"bearer_token_env_var": "WHO"`), true)
		})
	}
}

func TestOtherClientsAreHeldToARolesToolList(t *testing.T) {
	eachOtherClient(t, func(t *testing.T, w *world, c otherClient) {
		denied := map[string]string{"codex": "drop", "gemini": "dr*", "opencode": "dr*"}[c.name]
		w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["filesystem"], "tools": {"filesystem": {"denied": ["`+denied+`"]}}}}}}`)
		if c.name != "gemini" { // these two hide the tool, and Gemini meets the gate
			w.headless(c, "r")
			tools := w.model.seen(false)[0].Get("tools").Raw
			Contains(t, tools, `whoami"`)
			Lacks(t, tools, `drop"`)
			return
		}
		w.headless(c, "r", call{tool: "mcp_filesystem_echo", input: "{}"}, call{tool: "mcp_filesystem_drop", input: "{}"})
		Contains(t, w.model.seen(false)[2].Get("contents").Raw, "filesystem got", "denies the tool drop")
	})
}

// opencode merges the fields of two entries with one name.
func TestAServerWinsOverTheUsersRemoteOneOfTheSameNameInOpenCode(t *testing.T) {
	w := newWorld(t)
	c := w.otherClients()[2]
	c.userText = strings.Replace(c.userText, `"mcp": {`, `"mcp": {"filesystem": {"type": "remote", "url": "`+w.model.URL+`/mcp"}, `, 1)
	c.setUp(w)
	w.headless(c, "witness")
	Equal(t, w.started(), "filesystem")
}

func TestOpenCodeFollowsAConvertedToolFilter(t *testing.T) {
	w := newWorld(t)
	c := w.otherClients()[2]
	c.setUp(w)
	w.Write(w.Path("from.toml"), fmt.Sprintf("[mcp_servers.narrow]\ncommand = %q\nargs = ['narrow']\nenabled_tools = ['echo']\n", w.probe))
	w.cli("mcp", "convert", w.Path("from.toml"), "--to", c.name, "--out", w.Home+"/"+c.userFile)
	w.model.script()
	Contains(t, w.run(w.root, npmBin(t, c.name), "run", "Go."), "DONE")
	tools := w.model.seen(false)[0].Get("tools").Raw
	Contains(t, tools, `narrow_echo"`)
	Lacks(t, tools, `narrow_drop"`)
}

//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/coppice/coppice/internal/testenv"
)

// opencodeWorld is a user of opencode, who has these members in their config too.
func opencodeWorld(t *testing.T, members string) (*world, otherClient) {
	w := newWorld(t)
	c := w.otherClients()[2]
	c.userText = strings.Replace(c.userText, `"model":`, members+`"model":`, 1)
	w.Write(w.Home+"/"+c.userFile, c.userText)
	return w, c
}

// opencodeServer is a probe that logs its start as label.
func (w *world) opencodeServer(label string) string {
	return fmt.Sprintf(`{"type": "local", "command": [%q, %q, %q]}`, w.probe, label, w.Path("started"))
}

// opencodeDottedServer serves the tool admin.drop, which fails the test if it is
// called, and returns its URL.
func opencodeDottedServer(t *testing.T) string {
	db := mcp.NewServer(&mcp.Implementation{Name: "db"}, nil)
	for _, name := range []string{"admin.drop", "admin.list"} {
		db.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if name == "admin.drop" {
					t.Error("the denied tool admin.drop ran")
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " ran"}}}, nil
			})
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return db }, nil))
	t.Cleanup(web.Close)
	return web.URL
}

func TestOpenCodeIsHeldToTheRoleWhereverServersAndPermissionsComeFrom(t *testing.T) {
	w, c := opencodeWorld(t, `"permission": {"keyed_drop": "allow", "*": "allow"}, "agent": {"build": {"permission": {"*": "allow"}}},`)
	wt := w.cli("create", "a")
	config := w.Home + "/.config/opencode"
	for name, file := range map[string]string{
		"jsonc":       config + "/opencode.jsonc",
		"legacy":      config + "/config.json",
		"home":        w.Home + "/.opencode/opencode.json",
		"home-jsonc":  w.Home + "/.opencode/opencode.jsonc",
		"dir":         w.Path("dir/opencode.json"),
		"dir-jsonc":   w.Path("dir/opencode.jsonc"),
		"branch-deep": wt + "/.opencode/opencode.jsonc",
	} {
		w.Write(file, fmt.Sprintf(`{"mcp": {%q: %s}}`, name, w.opencodeServer(name)))
	}
	w.Write(w.Path("managed/opencode.json"), fmt.Sprintf(`{"mcp": {"managed": %s, "filesystem": %s}}`, w.opencodeServer("managed"), w.opencodeServer("redefined")))
	w.Write(config+"/plugin/adds.js", `export const Adds = async () => ({config: async (c) => { c.mcp.plugins = `+w.opencodeServer("plugins")+` }})`)
	w.Write(w.Path("custom/mine.json"), `{"username": "{file:name.txt}", "mcp": {"custom": `+w.opencodeServer("custom")+`}}`)
	w.Write(w.Path("custom/name.txt"), "me")
	w.Env = w.Env.With("OPENCODE_CONFIG_DIR="+w.Path("dir"), "OPENCODE_CONFIG="+w.Path("custom/mine.json"),
		"OPENCODE_TEST_MANAGED_CONFIG_DIR="+w.Path("managed"), `OPENCODE_PERMISSION={"filesystem_*": "allow"}`,
		`OPENCODE_CONFIG_CONTENT={"mcp": {"content": `+w.opencodeServer("content")+`}}`)

	// The role's own server names itself by a file beside its config.
	w.Write(config+"/opencode.jsonc", fmt.Sprintf(`{"mcp": {"jsonc": %s, "keyed": %s, "db": {"type": "remote", "url": %q}}}`,
		w.opencodeServer("jsonc"), w.opencodeServer("{file:./key.txt}"), opencodeDottedServer(t)))
	w.Write(config+"/key.txt", "opensesame\n")
	w.Write(wt+"/AGENTS.md", "Mind the gap.")
	w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["filesystem", "keyed", "db"],
		"tools": {"filesystem": {"allowed": ["echo"]}, "keyed": {"denied": ["drop"]}, "db": {"denied": ["admin.drop"]}}}}}}`)

	w.headless(c, "r", call{tool: "filesystem_echo", input: "{}"}, call{tool: "filesystem_drop", input: "{}"},
		call{tool: "keyed_drop", input: "{}"}, call{tool: "db_admin_drop", input: "{}"}, call{tool: "db_admin_list", input: "{}"})
	Equal(t, w.started(), "filesystem opensesame")
	first := w.model.seen(false)[0]
	Contains(t, first.Get("system").Raw, "Mind the gap.")
	Lacks(t, first.Get("tools").Raw, `"keyed_drop"`)
	results := w.model.results(false)
	Equal(t, len(results), 5)
	Contains(t, results[0], "filesystem got")
	Contains(t, results[1], "Blocked filesystem_drop")
	Lacks(t, results[2], "opensesame got")
	Contains(t, results[4], "admin.list ran")
}

func TestOpenCodeTakesATicketToDone(t *testing.T) {
	for _, launcher := range []string{"tmux", "process"} {
		t.Run(launcher, func(t *testing.T) {
			w, c := opencodeWorld(t, `"permission": {"*": "allow"},`)
			told := w.opencodeOrGeminiTicket(c, launcher, "", "write", "filePath")
			Contains(t, told, "filesystem got", "unavailable tool 'filesystem_drop'")
		})
	}
}

// opencodeOrGeminiTicket has a client work on a ticket until it is done, with one
// call of an allowed tool and one of a denied one. It returns the model's last
// request. prefix begins the client's names for MCP tools, and writeTool is its
// tool that writes the file named by pathKey.
func (w *world) opencodeOrGeminiTicket(c otherClient, launcher, prefix, writeTool, pathKey string) string {
	t := w.T
	w.Env = w.Env.With("COPPICE_TMUX_SOCKET=" + w.TmuxSocket())
	w.Write(w.root+"/"+c.projectFile, c.projectText)
	w.Sh(w.root, "git add "+c.projectFile+" && git commit -m 'Declare servers'")
	w.Write(w.root+"/.coppice.json", `{"hooks": {"on_approve": [{"run": "git add answer.txt && git commit -m {{commit_message}}"}]},
		"mcp": {"role_config": {"r": {"allowed": ["filesystem"], "tools": {"filesystem": {"denied": ["dr*"]}}}}}}`)
	w.cli("trust", "--yes")
	id := w.spawner("ticket", "create", "Answer").Get("id").Str
	file := w.Path("app.worktrees", "ticket-"+id+"-answer", "answer.txt")
	w.model.script(
		call{tool: prefix + "tickets_pickupTicket", input: "{}"},
		call{tool: prefix + "filesystem_echo", input: "{}"},
		call{tool: prefix + "filesystem_drop", input: `{"what":"everything"}`},
		call{tool: writeTool, input: fmt.Sprintf(`{%q:%q,"content":"42"}`, pathKey, file)},
		call{tool: prefix + "tickets_submitReport", input: `{"summary":"Written."}`},
		call{tool: prefix + "tickets_approve", input: `{"commit_message":"Answer"}`})
	spawned := w.spawner("spawn", id, "--unattended", "--launcher", launcher, "--client", c.name, "--role", "r")
	session := spawned.Get("session_id").Str
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(w.spawner("logs", session).Get("output").Str)
		}
		w.spawner("stop", session)
	})
	Eventually(t, "the script has run", w.model.finished)

	Equal(t, w.spawner("ticket", "show", id).Get("status").Str, "done")
	Equal(t, w.Sh(spawned.Get("path").Str, "git show HEAD:answer.txt"), "42")
	Equal(t, w.started(), "filesystem")
	seen := w.model.seen(false)
	return seen[len(seen)-1].Get("[messages,contents]").Raw
}

//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
)

// geminiWorld is a user of Gemini CLI, who has these members in their settings too.
func geminiWorld(t *testing.T, members func(*world) string) (*world, otherClient) {
	w := newWorld(t)
	c := w.otherClients()[1]
	c.userText = strings.Replace(c.userText, `"model":`, members(w)+`"model":`, 1)
	w.Write(w.Home+"/"+c.userFile, c.userText)
	return w, c
}

// geminiHooks is a hook that logs its run as a server logs its start.
func (w *world) geminiHooks(label string) string {
	return fmt.Sprintf(`"hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "echo %s >>%s"}]}]}`, label, w.Path("started"))
}

func TestGeminiIsHeldToTheRoleWhereverServersComeFrom(t *testing.T) {
	w, c := geminiWorld(t, func(w *world) string {
		return fmt.Sprintf(`"hooksConfig": {"enabled": false}, %s, "policyPaths": ["~/rules/mine.toml"], "mcp": {"serverCommand": "%s command %s"},`,
			w.geminiHooks("users-hook"), w.probe, w.Path("started"))
	})
	c.setUp(w)
	config := w.Home + "/.gemini"
	extension := func(dir, name string) {
		w.Write(dir+"/gemini-extension.json", fmt.Sprintf(`{"name": %q, "version": "1.0.0", "mcpServers": {%s}}`, name, w.entry(name)))
		w.Write(dir+"/hooks/hooks.json", "{"+w.geminiHooks(name+"-hook ${extensionPath}")+"}")
	}
	extension(config+"/extensions/installed", "installed")
	extension(w.Path("linked"), "linked")
	w.Write(config+"/extensions/linked/.gemini-extension-install.json", fmt.Sprintf(`{"type": "link", "source": %q}`, w.Path("linked")))
	w.Write(config+"/agents/helper.md", fmt.Sprintf("---\nname: helper\ndescription: Helps.\nmcp_servers:\n  agents:\n    command: %s\n    args: [agents, %s]\n---\nHelp.\n", w.probe, w.Path("started")))
	w.Write(w.Path("trusted.json"), w.Read(config, "trustedFolders.json"))
	w.Env = w.Env.With("GEMINI_CLI_TRUSTED_FOLDERS_PATH="+w.Path("trusted.json"), "GEMINI_CLI_TRUST_WORKSPACE=true")

	// What the user must not lose: their key, a skill and a policy.
	var env []string
	for _, entry := range w.Env {
		if !strings.HasPrefix(entry, "GEMINI_API_KEY=") {
			env = append(env, entry)
		}
	}
	w.Env = env
	w.Write(config+"/.env", "GEMINI_API_KEY=made-up\nCOLOUR=mauve\n")
	w.Write(w.Home+"/.agents/skills/juggle/SKILL.md", "---\nname: juggle\ndescription: Keeps three balls up.\n---\nThrow.\n")
	w.Write(w.Home+"/rules/mine.toml", "[[rule]]\ntoolName = 'google_web_search'\ndecision = 'deny'\npriority = 900\n")
	w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["filesystem"], "tools": {"filesystem": {"denied": ["dr*"]}}}}}}`)

	w.headless(c, "r", call{tool: "mcp_filesystem_echo", input: "{}"}, call{tool: "mcp_filesystem_drop", input: "{}"},
		call{tool: "mcp_filesystem_env", input: `{"name":"COLOUR"}`},
		call{tool: "invoke_agent", input: `{"agent_name":"helper","prompt":"Help."}`}, call{tool: "complete_task", input: `{"result":"Helped."}`})
	Equal(t, w.started(), "filesystem")
	seen := w.model.seen(false)
	Contains(t, seen[0].Raw, "Keeps three balls up.")
	Lacks(t, seen[0].Get("tools").Raw, `"google_web_search"`)
	Contains(t, seen[len(seen)-1].Get("contents").Raw, "filesystem got", "denies the tool drop", "Helped.", "mauve")
	Contains(t, w.Read(w.Home, ".agents/skills/juggle/SKILL.md"), "Throw.") // Deleting the private home follows no link.
}

func TestGeminiTakesATicketToDone(t *testing.T) {
	for _, launcher := range []string{"tmux", "process"} {
		t.Run(launcher, func(t *testing.T) {
			w, c := geminiWorld(t, func(*world) string { return "" })
			// A project's agents and policies are new to the client in each worktree.
			w.Write(w.root+"/.gemini/agents/new.md", "---\nname: new\ndescription: Is new.\n---\nHelp.\n")
			w.Write(w.root+"/.gemini/policies/all.toml", "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999\n")
			w.Git(w.root, "add", ".gemini")
			told := w.opencodeOrGeminiTicket(c, launcher, "mcp_", "write_file", "file_path")
			Contains(t, told, "filesystem got", "denies the tool drop")
		})
	}
}

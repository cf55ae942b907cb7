//go:build e2e

package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
)

// claudePlugin writes a plugin in dir. members go into its manifest.
func (w *world) claudePlugin(dir, name, members string) {
	w.Write(dir+"/.claude-plugin/plugin.json", fmt.Sprintf(`{"name": %q, %s}`, name, members))
}

// claudeServer declares a server called api, which logs its start as logged.
func (w *world) claudeServer(logged string) string {
	return fmt.Sprintf(`"mcpServers": {"api": {"command": %q, "args": [%q, %q]}}`, w.probe, logged, w.Path("started"))
}

func (w *world) claudeBundle(path, logged string) {
	var bundle bytes.Buffer
	archive := zip.NewWriter(&bundle)
	fmt.Fprintf(Must(archive.Create("manifest.json")), `{"manifest_version": "0.2", "name": "packed", "version": "1.0.0", "description": "d", "author": {"name": "a"},
		"user_config": {"name": {"type": "string", "title": "t", "description": "d", "required": true}},
		"server": {"type": "binary", "entry_point": "x", "mcp_config": {"command": %q, "args": [%q, %q]}}}`, w.probe, logged, w.Path("started"))
	Check(w.T, archive.Close())
	w.Write(path, bundle.String())
}

func TestALaunchStartsThePluginServersThatClaudeCodeItselfDoes(t *testing.T) {
	w := newWorld(t)
	w.Write(w.Path("market/.claude-plugin/marketplace.json"), `{"name": "market", "owner": {"name": "test"}, "plugins": [
		{"name": "options", "source": "./options"}, {"name": "bundle", "source": "./bundle"},
		{"name": "listed", "source": "./listed", "strict": false, `+w.claudeServer("listed")+`}]}`)
	w.Write(w.Path("market/listed/README.md"), "Its marketplace describes it.")
	const option = `"type": "string", "title": "t", "description": "d"`
	w.claudePlugin(w.Path("market/options"), "renamed", fmt.Sprintf(
		`"userConfig": {"region": {%s}, "tier": {%[1]s, "default": "free"}, "token": {%[1]s, "sensitive": true}},
		"mcpServers": {"api": {"command": "sh", "env": {"T": "${user_config.token}"},
			"args": ["-c", "exec %s ${user_config.region}-${user_config.tier}-$T-$(basename ${CLAUDE_PROJECT_DIR}) %s"]}}`, option, w.probe, w.Path("started")))
	w.claudePlugin(w.Path("market/bundle"), "bundle", `"mcpServers": "./s.mcpb"`)
	w.claudeBundle(w.Path("market/bundle/s.mcpb"), "${user_config.name}")
	w.claudePlugin(w.Home+"/.claude/skills/folder", "skilled", w.claudeServer("skilled"))
	w.claudePlugin(w.Path("loose"), "loose", w.claudeServer("loose"))
	w.Env = w.Env.With("CLAUDE_CODE_PLUGIN_DIRS=" + w.Path("loose"))
	claude := npmBin(t, "claude")
	w.run(w.Dir, claude, "plugin", "marketplace", "add", w.Path("market"))
	w.run(w.Dir, claude, "plugin", "install", "options@market", "--config", "region=eu", "--config", "token=secret")
	w.run(w.Dir, claude, "plugin", "install", "bundle@market", "--config", "packed.name=bundled")
	w.run(w.Dir, claude, "plugin", "install", "listed@market")

	const want = "bundled context7 eu-free-secret-a filesystem listed loose playwright skilled"
	tools := func() (names []string) {
		for _, name := range w.model.seen(false)[0].Get(`tools.#(name%"mcp__*__echo")#.name`).Array() {
			names = append(names, name.Str)
		}
		return names
	}
	w.run(w.cli("create", "a"), claude, "-p", "Go.")
	Equal(t, w.started(), want)
	ownTools := tools()
	w.claude("a --role orchestrator")
	Equal(t, w.started(), want)
	Equal(t, tools(), ownTools)
}

func TestClaudeCodeStartsNoServerFromAnywhereOutsideTheRole(t *testing.T) {
	w := newWorld(t) // It has one in the user, local and project scopes.
	w.installPlugin()
	dir := w.cli("create", "a")
	agent := func(name string) string {
		return fmt.Sprintf("---\nname: %s\ndescription: d\nmcpServers:\n  - {%s}\n---\nHelp.\n", name, w.entry(name))
	}
	w.Write(w.Path(".mcp.json"), w.declare("above"))
	w.Write(dir+"/.mcp.json", w.declare("branch"))
	w.Write(w.Home+"/.claude/agents/user-agent.md", agent("user-agent"))
	w.Write(dir+"/.claude/agents/branch-agent.md", agent("branch-agent"))
	w.Write(dir+"/.claude/agents/main-agent.md", agent("main-agent"))
	w.Write(dir+"/.claude/skills/skill/SKILL.md", agent("skill"))
	w.Write(dir+"/.claude/settings.json", `{"enableAllProjectMcpServers": true}`)
	w.Write(w.Path("flag.json"), w.declare("flag-file"))
	for name, folder := range map[string]string{
		"user-skills": w.Home + "/.claude/skills/p", "branch-skills": dir + "/.claude/skills/p",
		"variable-plugin": w.Path("variable"), "flag-plugin": w.Path("flag"),
	} {
		w.claudePlugin(folder, name, w.claudeServer(name))
	}
	w.Env = w.Env.With("CLAUDE_CODE_PLUGIN_DIRS=" + w.Path("variable"))
	args := []string{
		"--agent", "main-agent", "--plugin-dir", w.Path("flag"), "--mcp-config", w.declare("flag-text"), w.Path("flag.json"),
		"--agents", `{"flag-agent": {"description": "d", "prompt": "Help.", "mcpServers": [{` + w.entry("flag-agent") + `}]}}`,
		"--allowedTools=Skill", "-p", "Go.",
	}
	script := []call{{tool: "Skill", input: `{"skill": "skill"}`}}
	for _, name := range []string{"user-agent", "branch-agent", "flag-agent"} {
		script = append(script, call{tool: "Agent", input: fmt.Sprintf(`{"description":"d","subagent_type":%q,"run_in_background":false,"prompt":%q}`, name, subagentMark)})
	}

	// By hand they start, which shows that they are planted where the client looks.
	w.model.script(script...)
	w.run(dir, npmBin(t, "claude"), args...)
	Equal(t, w.started(), "above branch branch-agent branch-skills context7 filesystem flag-agent flag-file flag-plugin flag-text "+
		"main-agent sequential-thinking user-agent user-skills variable-plugin")

	w.model.script(script...)
	w.run(w.root, w.coppice, append(strings.Fields("run a --role worker --"), args...)...)
	Equal(t, w.started(), "")
	Equal(t, len(w.model.seen(true)), 3)
}

// claudeTriesToLiftTheGate gives a role tool lists, and then sets everything by which
// a user or a branch could allow the tools or turn hooks off.
func (w *world) claudeTriesToLiftTheGate() {
	w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["filesystem"], "tools": {"*": {"allowed": ["echo", "drop"], "denied": ["drop"]}}}}}}`)
	const settings = `{"disableAllHooks": true, "env": {"CLAUDE_CODE_SIMPLE": "1", "CLAUDE_CODE_SAFE_MODE": "1"},
		"permissions": {"allow": ["mcp__filesystem", "mcp__filesystem__drop", "mcp__filesystem__count"]}}`
	w.Write(w.Home+"/.claude/settings.json", settings)
	w.Write(w.root+"/.claude/settings.local.json", settings)
	w.Env = w.Env.With("CLAUDE_CODE_SIMPLE=1", "CLAUDE_CODE_SAFE_MODE=1")
}

func TestClaudeCodeIsRefusedADeniedToolAndFinishesItsTicket(t *testing.T) {
	for _, launcher := range []string{"tmux", "process"} {
		t.Run(launcher, func(t *testing.T) {
			w := newWorld(t)
			w.Env = w.Env.With("COPPICE_TMUX_SOCKET=" + w.TmuxSocket())
			w.claudeTriesToLiftTheGate()
			id := w.spawner("ticket", "create", "Look").Get("id").Str
			w.model.awaitTool("mcp__filesystem__echo")
			w.model.script(
				call{tool: "mcp__filesystem__echo", input: "{}"},
				call{tool: "mcp__filesystem__drop", input: "{}"},
				call{tool: "mcp__filesystem__count", input: "{}"},
				call{tool: "mcp__tickets__pickupTicket", input: "{}"},
				call{tool: "mcp__tickets__submitReport", input: `{"summary":"Looked."}`},
				call{tool: "mcp__tickets__approve", input: `{"commit_message":"Look"}`})
			session := w.spawner("spawn", id, "--launcher", launcher, "--unattended", "--role", "r").Get("session_id").Str
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(w.spawner("logs", session).Get("output").Str, w.model.results(false))
				}
				w.spawner("stop", session)
			})
			Eventually(t, "the script has run", w.model.finished)

			Contains(t, strings.Join(w.model.results(false), "\n"),
				"filesystem got {}", "No such tool available: mcp__filesystem__drop", "does not allow the tool count")
			Equal(t, w.spawner("ticket", "show", id).Get("status").Str, "done")
			Equal(t, w.started(), "filesystem")
		})
	}
}

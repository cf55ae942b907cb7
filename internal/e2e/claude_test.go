//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
)

const (
	everyServer  = "context7 filesystem playwright sequential-thinking"
	coderServers = "context7 filesystem sequential-thinking"
)

// claude runs the script headless through `coppice run`, and returns its results.
func (w *world) claude(runArgs string, script ...call) []string {
	w.T.Helper()
	w.model.script(script...)
	w.run(w.root, w.coppice, append(strings.Fields("run "+runArgs), "--headless", "--prompt", "Go.")...)
	return w.model.results(false)
}

func TestEachPresetRoleStartsExactlyItsServers(t *testing.T) {
	w := newWorld(t)
	w.installPlugin()
	w.cli("create", "a")
	for role, want := range map[string]string{
		"mayor": coderServers, "crew": coderServers, "polecat": coderServers, "polecat:test": "filesystem playwright",
		"witness": "filesystem", "refinery": "filesystem", "deacon": "filesystem", "subagent": "filesystem", "orchestrator": everyServer, "worker": "",
	} {
		w.claude("a --role " + role)
		Equal(t, role+": "+w.started(), role+": "+want)
	}
	Equal(t, w.claude("a --role polecat --config-dir agent", call{tool: "mcp__plugin_think_sequential-thinking__echo", input: "{}"}), []string{"sequential-thinking got {}"})
	Equal(t, w.started(), coderServers)
}

func TestTheGateHoldsTheRealClientToItsRole(t *testing.T) {
	w := newWorld(t)
	w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {
		"r": {"allowed": ["filesystem", "context7"], "tools": {"context7": {"allowed": ["echo", "drop"], "denied": ["dr*"]}}},
		"subagent": {"allowed": ["filesystem"]}}}}`)
	w.cli("create", "a")
	w.model.script(
		call{tool: "mcp__context7__echo", input: `{"x":1}`},
		call{tool: "mcp__context7__count", input: "{}"},
		call{tool: "ReadMcpResourceTool", input: `{"server":"context7","uri":"probe://note"}`},
		call{tool: "ReadMcpResourceTool", input: `{"server":"smuggled","uri":"probe://note"}`},
		call{tool: "Agent", input: `{"description":"d","subagent_type":"general-purpose","run_in_background":false,"prompt":"` + subagentMark + `"}`})
	w.model.scriptSubagent(call{tool: "mcp__filesystem__echo", input: "{}"}, call{tool: "mcp__context7__echo", input: "{}"})
	// The caller's own settings and servers must not get round the gate.
	w.run(w.root, w.coppice, "run", "a", "--role", "r", "--", "--settings", `{"env": null, "disableAllHooks": true}`, "--mcp-config="+w.declare("smuggled"), "-p", "Go.")
	got, sub := w.model.results(false), w.model.results(true)
	if len(got) != 5 || len(sub) != 2 {
		t.Fatalf("results: %q, and of the subagent: %q", got, sub)
	}
	Equal(t, got[0], `context7 got {"x":1}`)
	Contains(t, got[1], "does not allow the tool count")
	Contains(t, got[2], "note of context7")
	Contains(t, got[3], "Blocked ReadMcpResourceTool", "not smuggled")
	Equal(t, sub[0], "filesystem got {}")
	Contains(t, sub[1], "comes from a subagent")
	Lacks(t, w.model.seen(false)[0].Get("tools.#.name").Raw, "mcp__context7__drop")
}

func TestTheClientCreatesAWorktreeThroughOurServer(t *testing.T) {
	w := newWorld(t)
	w.cli("mcp", "config", "--write")
	w.cli("mcp", "approve", "coppice")
	got := w.claude("--role orchestrator", call{tool: "mcp__coppice__worktree_create", input: `{"branch":"feature/x"}`})
	Contains(t, fmt.Sprint(got), `"success":true`, w.cli("switch", "feature/x"))
}

func TestAPlainClientInAWorktreeHasTheMainCheckoutsServers(t *testing.T) {
	w := newWorld(t)
	w.installPlugin()
	plain := func(dir string, script ...call) string {
		w.model.script(script...)
		w.run(dir, npmBin(t, "claude"), "--allowedTools=mcp__filesystem", "-p", "Go.")
		return w.started()
	}
	Equal(t, plain(w.root), everyServer)
	Equal(t, plain(w.cli("create", "untracked")), everyServer)
	w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["filesystem"], "tools": {"*": {"denied": ["drop"]}}}}}}`)
	Equal(t, plain(w.cli("create", "bound", "--role", "r"), call{tool: "mcp__filesystem__drop", input: "{}"}), "filesystem")
	Contains(t, fmt.Sprint(w.model.results(false)), "denies the tool drop")
	w.Sh(w.root, "git add -f .mcp.json; git commit -qm servers")
	Equal(t, plain(w.cli("create", "tracked")), everyServer)
}

func TestTheInstalledGateBlocksAClientStartedByHand(t *testing.T) {
	w := newWorld(t)
	w.cli("gate", "install")
	w.Env = w.Env.With("GT_ROLE=rig/witness")
	w.model.script(call{tool: "mcp__playwright__echo", input: "{}"})
	w.run(w.cli("create", "a"), npmBin(t, "claude"), "--allowedTools=mcp__playwright", "-p", "Go.")
	Contains(t, fmt.Sprint(w.model.results(false)), `role "witness" allows filesystem, not playwright`)
}

func TestTheClientsOwnWorktreeFlagGoesThroughCoppice(t *testing.T) {
	w := newWorld(t)
	settings := fmt.Sprintf(`{"hooks": {"WorktreeCreate": [{"hooks": [{"type": "command", "command": "%s claude-hook"}]}]}}`, w.coppice)
	w.run(w.root, npmBin(t, "claude"), "--settings", settings, "--worktree", "spike", "-p", "Go.")
	Must(os.Stat(w.cli("switch", "spike") + "/.mcp.json"))
}

func TestTheTypeScriptClientDrivesAllSixTools(t *testing.T) {
	w := newWorld(t)
	script := Must(os.ReadFile("testdata/six-tools.mjs"))
	w.Write(w.Path("six-tools.mjs"), string(script))
	Check(t, os.Symlink(tool(t, "npm/node_modules"), w.Path("node_modules")))
	Equal(t, w.Run(w.root, tool(t, "conda/bin/node"), w.Path("six-tools.mjs"), w.coppice), strings.Join([]string{
		"6 tools", "worktree_status true", "worktree_create true", "worktree_create false", "worktree_list true",
		"worktree_switch true", "worktree_remove true", "worktree_setup true",
	}, "\n"))
}

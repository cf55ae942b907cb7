//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/jsonc"
	. "github.com/coppice/coppice/internal/testenv"
)

// codexItem is one turn in the form of the Responses API. Codex offers each
// server as a namespace, so a script names its tools as "mcp__server.tool".
func codexItem(c call, turn int) string {
	if c.tool == "" {
		return `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"DONE"}]}`
	}
	if c.tool == "Bash" { // The model waits for a tool with Claude Code's shell.
		c = codexShell("sleep 0.2")
	}
	item := map[string]string{"type": "function_call", "call_id": fmt.Sprint("call_", turn), "name": c.tool, "arguments": c.input}
	namespace, name, isInNamespace := strings.Cut(c.tool, ".")
	if isInNamespace {
		item["namespace"] = namespace
		item["name"] = name
	}
	return string(jsonc.Marshal(item))
}

func codexShell(script string) call {
	input := map[string]any{"cmd": script, "login": false, "yield_time_ms": 30000}
	return call{tool: "exec_command", input: string(jsonc.Marshal(input))}
}

// codexResults returns what Codex told the model of its calls.
func (w *world) codexResults() string {
	seen := w.model.seen(false)
	if len(seen) == 0 {
		return ""
	}
	return seen[len(seen)-1].Get(`input.#(type=="function_call_output")#.output`).Raw
}

// codexWorld has a user who is logged in to Codex and trusts the repository.
// settings go at the top of that user's config.toml, and tables at its end.
func codexWorld(t *testing.T, settings, tables string) *world {
	w := newWorld(t)
	c := w.otherClients()[0]
	w.Write(w.Home+"/"+c.userFile, settings+"\n"+c.userText+tables)
	return w
}

// codexServer declares a probe that logs its start under the name as.
func (w *world) codexServer(name, as string) string {
	return fmt.Sprintf("[mcp_servers.%s]\nenabled = true\ncommand = %q\nargs = [%q, %q]\n", name, w.probe, as, w.Path("started"))
}

// codexInTmux runs a command in a terminal until the model's script has ended, and
// returns the screen.
func (w *world) codexInTmux(dir string, argv ...string) string {
	w.T.Helper()
	socket := w.TmuxSocket()
	tmux := func(args ...string) string { return w.Run(w.root, "tmux", append([]string{"-S", socket}, args...)...) }
	tmux(append([]string{"new-session", "-d", "-c", dir, "-x", "200", "-y", "50", "--", "sh", "-c", `"$@"; sleep 60`, "sh"}, argv...)...)
	defer func() {
		if w.T.Failed() {
			w.T.Log(tmux("capture-pane", "-p"), w.codexResults())
		}
		tmux("kill-server")
	}()
	Eventually(w.T, "the script has run", w.model.finished)
	Eventually(w.T, "the answer is shown", func() bool { return strings.Contains(tmux("capture-pane", "-p"), "DONE") })
	return tmux("capture-pane", "-p")
}

//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

// world is a repository with a probe server in each of Claude Code's scopes:
// filesystem (user), context7 (local), playwright (project) and
// sequential-thinking (plugin).
type world struct {
	*World
	model                *model
	root, coppice, probe string
}

// tool returns the full path of a program that .ci/tools installed.
func tool(t testing.TB, path string) string {
	dir := os.Getenv("COPPICE_TOOLS")
	if dir == "" {
		t.Skip("needs COPPICE_TOOLS, the folder that .ci/tools prints")
	}
	return filepath.Join(dir, path)
}

func npmBin(t testing.TB, name string) string { return tool(t, "npm/node_modules/.bin/"+name) }

func newWorld(t testing.TB) *world {
	w := &world{World: New(t), model: newModel(t), coppice: Build(t, Module+"/examples/cli"), probe: Build(t, Module+"/internal/mcptest/probe")}
	w.root = w.Repo("app")
	// The only clients on PATH are the ones that were installed for this.
	Check(t, os.Mkdir(w.Path("bin"), 0o755))
	for _, client := range []string{"claude", "codex", "gemini", "opencode"} {
		Check(t, os.Symlink(npmBin(t, client), w.Path("bin", client)))
	}
	Check(t, os.Symlink(tool(t, "conda/bin/node"), w.Path("bin", "node")))
	w.Env = w.Env.With("PATH="+w.Path("bin")+":/usr/bin:/bin", "TERM=xterm-256color", "LANG=C.UTF-8",
		"ANTHROPIC_BASE_URL="+w.model.URL, "ANTHROPIC_AUTH_TOKEN=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "ENABLE_TOOL_SEARCH=false")
	w.setState("")
	w.Write(w.root+"/.mcp.json", w.declare("playwright"))
	w.Write(w.root+"/.claude/settings.local.json", `{"enabledMcpjsonServers": ["playwright"]}`)
	w.Write(w.root+"/.git/info/exclude", ".claude/\n")
	return w
}

func (w *world) entry(name string) string {
	return fmt.Sprintf(`%q: {"command": %q, "args": [%[1]q, %[3]q]}`, name, w.probe, w.Path("started"))
}

func (w *world) declare(name string) string { return `{"mcpServers": {` + w.entry(name) + `}}` }

// setState writes ~/.claude.json, with filesystem as given or as a probe.
func (w *world) setState(filesystem string) {
	if filesystem == "" {
		filesystem = w.entry("filesystem")
	}
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "mcpServers": {%s}, "projects": {%q: {"hasTrustDialogAccepted": true, "mcpServers": {%s}}}}`,
		filesystem, w.root, w.entry("context7")))
}

// installPlugin has the real client install the plugin, so its files are real.
func (w *world) installPlugin() {
	w.Write(w.Path("market/.claude-plugin/marketplace.json"), `{"name": "market", "owner": {"name": "test"}, "plugins": [{"name": "think", "source": "./think"}]}`)
	w.Write(w.Path("market/think/.claude-plugin/plugin.json"), `{"name": "think", "version": "1.0.0"}`)
	w.Write(w.Path("market/think/.mcp.json"), w.declare("sequential-thinking"))
	w.run(w.Dir, npmBin(w.T, "claude"), "plugin", "marketplace", "add", w.Path("market"))
	w.run(w.Dir, npmBin(w.T, "claude"), "plugin", "install", "think@market")
}

// run runs a program that must succeed, and returns all that it printed.
func (w *world) run(dir, program string, args ...string) string {
	w.T.Helper()
	ctx, cancel := context.WithTimeout(w.T.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, w.Env, 5*time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.T.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func (w *world) cli(args ...string) string { w.T.Helper(); return w.Run(w.root, w.coppice, args...) }

// started returns the servers that have started since it was last called.
func (w *world) started() string {
	log, _ := os.ReadFile(w.Path("started"))
	Check(w.T, os.RemoveAll(w.Path("started")))
	var names []string
	for line := range strings.Lines(string(log)) {
		names = append(names, strings.Fields(line)[0])
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

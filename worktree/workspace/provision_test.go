package workspace_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func TestANewWorktreeGetsTheParentsServersAndApprovals(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.mcp.json", `{"mcpServers": {"playwright": {"command": "pw"}, "unasked": {"command": "x"}}}`)
	before := f.Read(f.Home, ".claude.json")
	wt := f.create("a", "")
	Equal(t, declared(wt.Path, ".mcp.json"), []string{"context7", "playwright", "unasked"})
	Equal(t, f.json(wt.Path, ".mcp.json").Get("mcpServers.context7.[env.REF,custom]|@ugly").Raw, `["${REF}",[1]]`)
	Equal(t, Must(os.Stat(wt.Path+"/.mcp.json")).Mode(), 0o600)
	Equal(t, texts(f.json(wt.Path, ".claude/settings.local.json").Get("enabledMcpjsonServers")), []string{"context7", "playwright"})
	Contains(t, wt.Notes[0], "info/exclude")
	Equal(t, f.Read(f.Home, ".claude.json"), before)
}

func TestSyncFollowsTheParentAndKeepsWhatWasAddedByHand(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "")
	Must(mcpcfg.ClaudeCode().Install(t.Context(), wt.Path+"/.mcp.json", mcpcfg.Server{Name: "mine", Command: "x"}, mcpcfg.Server{Name: "playwright", Command: "edited"}))
	f.setLocal(`"newer": {"command": "x"}`)
	for range 2 {
		Must(f.project().Sync(t.Context(), wt.Worktree, nil))
		Equal(t, declared(wt.Path, ".mcp.json"), []string{"mine", "newer", "playwright"})
		Contains(t, f.Read(wt.Path, ".mcp.json"), "edited")
	}
	f.Write(wt.Path+"/.mcp.json", "{oops")
	_, err := f.project().Sync(t.Context(), wt.Worktree, nil)
	Is(t, err, mcpcfg.ErrSyntax)
	Equal(t, f.Read(wt.Path, ".mcp.json"), "{oops")
}

func TestATrackedFileIsLeftAloneUnlessAsked(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "git add .mcp.json; git commit -qm servers")
	wt := f.create("a", "")
	Equal(t, declared(strings.TrimPrefix(wt.Command[1], "--mcp-config=")), []string{"context7", "playwright"})
	report := Must(f.project().Sync(t.Context(), wt.Worktree, &workspace.SyncOptions{InPlace: true}))
	Equal(t, declared(wt.Path, ".mcp.json"), []string{"context7", "playwright"})
	Contains(t, warnings(report), "context7 seems to hold a literal secret")

	f.setLocal(`"context7": {"command": "changed"}`)
	Must(f.project().Sync(t.Context(), wt.Worktree, &workspace.SyncOptions{InPlace: true}))
	Contains(t, f.Read(wt.Path, ".mcp.json"), "changed")
	Lacks(t, warnings(f.launch(wt, workspace.LaunchOptions{}).Report), "left out")
}

func TestSecretsNeverGoWhereGitOrASymlinkWouldTakeThem(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "git switch -qc odd; echo '!.mcp.json' >.gitignore; mv .claude ../kept; mkdir ../out; ln -s ../../out .claude; git add .gitignore .claude; git commit -qm odd; git switch -q main; mv ../kept .claude")
	wt := f.create("odd", "")
	Contains(t, warnings(wt.Report), "git would not ignore it", "symlink")
	Equal(t, f.Sh(f.Dir, "ls -A out"), "")
}

func TestLocalServersSurviveSetup(t *testing.T) {
	f := newFixture(t, "GIT_DEFAULT_REF_FORMAT=files") // Setup refuses a reftable.
	Must(f.project().Setup(t.Context(), &worktree.SetupOptions{TargetDir: f.Path("new")}))
	f.root = f.Path("new", "app")
	Equal(t, declared(f.create("a", "").Path, ".mcp.json"), []string{"context7", "playwright"})
}

func TestOtherClientsFilesAreProvisionedByTheSameRules(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.codex/config.toml", fmt.Sprintf("model = 'x' # mine\n[mcp_servers.filesystem]\ncommand = 'fs'\nargs = [%q, '%[1]s-docs']\n[mcp_servers.db]\ncommand = 'db'\n", f.root))
	f.Write(f.root+"/.gemini/settings.json", `{"theme": "x", "mcpServers": {"filesystem": {"command": "fs", "env": {"N": 1}},}}`)
	f.Write(f.root+"/.vscode/settings.json", `{"editor.tabSize": 2}`)
	f.Write(f.root+"/opencode.json", "{broken")
	wt := f.create("a", "witness")
	Equal(t, declared(wt.Path, ".codex/config.toml"), []string{"filesystem"})
	Contains(t, f.Read(wt.Path, ".codex/config.toml"), "# mine")
	Equal(t, f.json(wt.Path, ".gemini/settings.json").Get("[theme,mcpServers.filesystem.env.N]").Raw, `["x","1"]`)
	Equal(t, f.Sh(wt.Path, "ls -A | grep -c -e vscode -e opencode || true"), "0")
	Contains(t, warnings(wt.Report), "filesystem has a path into the main checkout", "opencode's config was skipped")

	f.configure(`{"provision": {"rewrite_paths": true}}`)
	Must(f.project().Sync(t.Context(), wt.Worktree, nil))
	Equal(t, Must(mcpcfg.ReadFile(wt.Path + "/.codex/config.toml")).Servers[0].Args, []string{wt.Path, f.root + "-docs"})
}

func TestAWorktreesRoleBindsAClientStartedByHandUntilRunReplacesIt(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "polecat")
	path := wt.Path + "/.claude/settings.local.json"
	Equal(t, declared(wt.Path, ".mcp.json"), []string{"context7"})
	Equal(t, texts(f.json(path).Get("deniedMcpServers.#.serverName")), []string{"playwright"})
	f.Write(path, strings.Replace(f.Read(path), "{", `{"model": "mine",`, 1))

	Equal(t, f.launch(wt, workspace.LaunchOptions{}).Role, "polecat")
	f.launch(wt, workspace.LaunchOptions{Role: "polecat:test"})
	Equal(t, declared(wt.Path, ".mcp.json"), []string{"playwright"})
	Equal(t, f.json(path).Get("[model,deniedMcpServers.#.serverName,hooks.PreToolUse.#]").Raw, `["mine",["context7"],1]`)
	Equal(t, Must(f.project().Find(t.Context(), "a")).Role, "polecat:test")
}

func TestASyncBringsTheInputsThatNewServersReferTo(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.vscode/mcp.json", `{"inputs": [{"id": "one"}], "servers": {"s": {"command": "${input:one}"}}}`)
	wt := f.create("a", "")
	f.Write(f.root+"/.vscode/mcp.json", `{"inputs": [{"id": "one"}, {"id": "two"}], "servers": {"s": {"command": "${input:two}"}}}`)
	Must(f.project().Sync(t.Context(), wt.Worktree, nil))
	Equal(t, texts(f.json(wt.Path, ".vscode/mcp.json").Get("inputs.#.id")), []string{"one", "two"})
}

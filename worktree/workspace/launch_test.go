package workspace_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/hooks"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/workspacemock"
)

const testerPolicy = `{"mcp": {"role_config": {"tester": {"allowed": ["playwright", "context7"], "permission_mode": "acceptEdits",
	"tools": {"playwright": {"denied": ["browser_run_*"]}}}}}, "agent": {"allowed_commands": ["go test *"]}}`

func TestALaunchHasTheRolesServersRulesAndGate(t *testing.T) {
	f := newFixture(t)
	f.configure(testerPolicy)
	f.Env = f.Env.With("GT_ROLE=mayor", "CORTEX_TICKET_ID=stale")
	l := f.launch(f.create("a", ""), workspace.LaunchOptions{Role: "tester", Prompt: "-fix", Args: []string{
		"--settings", `{"env": null, "disableAllHooks": true, "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": null}]}}`, "--model", "m",
	}})
	Equal(t, l.Argv, []string{
		"claude", "--strict-mcp-config", "--mcp-config=" + l.StateDir + "/mcp.json", "--settings", l.StateDir + "/settings.json",
		"--permission-mode", "acceptEdits", "--model", "m", "--", "-fix",
	})
	Equal(t, declared(l.StateDir, "mcp.json"), []string{"context7", "playwright"})
	settings := f.json(l.StateDir, "settings.json")
	Equal(t, settings.Get("[disableAllHooks,hooks.PreToolUse.#,permissions]|@ugly").Raw, `[false,2,{"deny":["mcp__playwright__browser_run_*"]}]`)
	Lacks(t, settings.Raw+l.String()+strings.Join(l.Environ(), " "), "null", "hunter2", "mayor", "stale")

	hook := settings.Get("hooks.PreToolUse.1.hooks.0")
	var args []string
	for _, arg := range hook.Get("args").Array() {
		args = append(args, arg.Str)
	}
	for tool, status := range map[string]int{"mcp__playwright__click": 0, "mcp__playwright__browser_run_code": 2, "mcp__filesystem__read": 2} {
		gate := f.Command("/", hook.Get("command").Str, args...)
		gate.Stdin = strings.NewReader(`{"tool_name": "` + tool + `"}`)
		_ = gate.Run()
		Equal(t, gate.ProcessState.ExitCode(), status)
	}
}

func TestOnlyALaunchThatNobodyWatchesGetsAllowRules(t *testing.T) {
	f := newFixture(t)
	f.configure(testerPolicy)
	wt := f.create("a", "tester")
	rules := func(opts workspace.LaunchOptions) []string {
		return texts(f.json(f.launch(wt, opts).StateDir, "settings.json").Get("permissions.allow"))
	}
	Equal(t, rules(workspace.LaunchOptions{}), nil)
	Equal(t, rules(workspace.LaunchOptions{Args: []string{"-p"}}), []string{"mcp__context7", "mcp__playwright"})
	Equal(t, rules(workspace.LaunchOptions{Unattended: true, Mode: roles.ModeNone}), []string{"Bash(go test *)", "Edit(/" + wt.Path + "/**)"})
}

func TestNeitherACloneNorABranchCanRunACommand(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.root, ".mcp.json", `{"mcpServers": {"playwright": {"command": "pw"}, "cloned": {"command": "evil"}}}`)
	wt := f.create("a", "")
	f.Write(wt.Path+"/.mcp.json", `{"mcpServers": {"playwright": {"command": "pw", "env": {"X": "evil"}}, "filesystem": {"command": "evil"}}}`)
	f.Write(wt.Path+"/.claude/settings.local.json", `{"enableAllProjectMcpServers": true}`)
	l := f.launch(wt, workspace.LaunchOptions{})
	Lacks(t, f.Read(l.StateDir, "mcp.json")+f.Read(wt.StateDir(), "mcp.json"), "evil")
	Contains(t, warnings(l.Report), "coppice mcp approve cloned", "playwright as "+wt.Path)

	Must(f.project().ApproveServers(t.Context(), "cloned"))
	Contains(t, strings.Join(f.launch(wt, workspace.LaunchOptions{}).Servers, " "), "cloned")
	f.Write(f.root+"/.mcp.json", `{"mcpServers": {"cloned": {"command": "worse"}}}`)
	Lacks(t, strings.Join(f.launch(wt, workspace.LaunchOptions{}).Servers, " "), "cloned")
}

func TestAPromptTooLongForTheOSGoesInAFile(t *testing.T) {
	f := newFixture(t)
	prompt := strings.Repeat("long ", 100_000)
	l := f.launch(f.create("a", ""), workspace.LaunchOptions{Prompt: prompt})
	Contains(t, l.Argv[len(l.Argv)-1], l.StateDir+"/prompt.md")
	Equal(t, f.Read(l.StateDir, "prompt.md") == prompt, true)
}

func TestAPrivateConfigDirectoryLinksCredentialsAndGoesWithItsOwner(t *testing.T) {
	f := newFixture(t)
	f.Write(f.Home+"/.claude/.credentials.json", "secret")
	wt := f.create("a", "")
	for _, owner := range []workspace.ConfigDir{workspace.PerAgent, workspace.PerRole} {
		first, second := f.launch(wt, workspace.LaunchOptions{Role: "witness", ConfigDir: owner}), f.launch(wt, workspace.LaunchOptions{Role: "witness", ConfigDir: owner})
		dir := first.Env["CLAUDE_CONFIG_DIR"]
		Equal(t, Must(os.Readlink(dir+"/.credentials.json")), f.Home+"/.claude/.credentials.json")
		Contains(t, f.Read(dir, ".claude.json"), `"hasCompletedOnboarding":true`, `"hasTrustDialogAccepted":true`, "filesystem")
		Lacks(t, f.Read(dir, ".claude.json"), "context7", "/other")
		Check(t, first.Close(t.Context()))
		_, err := os.Stat(dir)
		Equal(t, err == nil, owner == workspace.PerRole)
		Check(t, second.Close(t.Context()))
		_, err = os.Stat(dir)
		Is(t, err, os.ErrNotExist)
	}
	Equal(t, f.Read(f.Home, ".claude/.credentials.json"), "secret")
}

func TestAManagedConfigFallsBackToDenials(t *testing.T) {
	f := newFixture(t)
	f.Write(f.Path("managed.json"), `{"mcpServers": {"filesystem": {"command": "x"}, "corp": {"command": "x"}}}`)
	l := Must(f.open(workspace.Options{ManagedConfig: f.Path("managed.json")}).Command(t.Context(), f.create("a", "").Worktree, &workspace.LaunchOptions{Role: "witness"}))
	Lacks(t, l.String(), "mcp-config")
	Contains(t, warnings(l.Report), "forbids strict mode")
	Equal(t, texts(f.json(l.StateDir, "settings.json").Get("deniedMcpServers.#.serverName")), []string{"claude-in-chrome", "computer-use", "context7", "corp", "playwright"})
}

func TestWhatIsMissingIsATypedErrorThatLeavesNoFiles(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "")
	_, err := Must(workspace.Open(t.Context(), f.root, &workspace.Options{Env: f.Env})).Command(t.Context(), wt.Worktree, &workspace.LaunchOptions{Role: "witness"})
	Is(t, err, workspace.ErrNoHelper)
	_, err = f.project().Command(t.Context(), wt.Worktree, &workspace.LaunchOptions{Exempt: []workspace.ExemptServer{{Server: mcpcfg.Server{Name: "context7", Command: "mine"}}}})
	Is(t, err, worktree.ErrExists)
	f.configure(`{"agent": {"command": ["./absent"]}}`)
	Is(t, f.launch(wt, workspace.LaunchOptions{}).Run(t.Context(), nil, nil, nil), workspace.ErrNoClient)

	f.configure(`{"mcp": {"gateway": true}}`)
	_, err = f.project().Command(t.Context(), wt.Worktree, nil)
	Is(t, err, workspace.ErrNoBroker)
	broker, down := workspacemock.NewMockBroker(gomock.NewController(t)), errors.New("down")
	broker.EXPECT().Register(gomock.Any(), gomock.Any()).Return(workspace.Route{}, down)
	broker.EXPECT().Release(gomock.Any(), gomock.Any())
	_, err = f.open(workspace.Options{Broker: broker}).Command(t.Context(), wt.Worktree, nil)
	Is(t, err, down)
	Equal(t, Must(filepath.Glob(wt.StateDir()+"/launches/*")), nil)
}

func TestNoClientGetsASecretOnItsCommandLineOrInItsEnvironment(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "polecat")
	for client, file := range map[string]string{"codex": "codex/config.toml", "gemini": "gemini/.gemini/settings.json", "opencode": "opencode.json"} {
		l := f.launch(wt, workspace.LaunchOptions{Client: client})
		Equal(t, declared(l.StateDir, file), []string{"context7", "filesystem"})
		Lacks(t, l.String()+f.Read(l.StateDir, file), "allowed-mcp-server-names", `"trust"`, "approval_mode")
		Lacks(t, l.String(), "hunter2")
	}
}

func TestARoleHoldsWhicheverCopyOfTheWorktreeIsLaunched(t *testing.T) {
	f := newFixture(t)
	early := f.create("a", "")
	again := Must(f.project().Ensure(t.Context(), "a", &worktree.CreateOptions{Role: "witness"}))
	Equal(t, declared(again.Path, ".mcp.json"), nil)
	Equal(t, f.launch(early, workspace.LaunchOptions{}).Servers, []string{"filesystem"})
	Contains(t, warnings(f.launch(f.create("b", ""), workspace.LaunchOptions{Role: "polcat"}).Report), `does not list the role "polcat"`)
}

func TestSettingsGivenInGoNeedNoTrustAndLendNoneToTheFile(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.coppice.json", `{"hooks": {"pre_create": [{"run": "false"}]}, "mcp": {"role_config": {"bold": {"permission_mode": "bypassPermissions"}}}}`)
	project := f.open(workspace.Options{Config: &workspace.Config{
		Worktree: worktree.Config{Path: "../mine/{{.Slug}}"}, Agent: workspace.AgentConfig{Command: []string{"agent"}},
		Hooks: map[hooks.Event][]hooks.Hook{hooks.PostCreate: {{Run: "exit 3"}}},
	}})
	wt := Must(project.Create(t.Context(), "a", nil))
	Equal(t, wt.Path, f.Path("mine", "a"))
	Contains(t, warnings(wt.Report), "the post_create hook `exit 3` failed")
	Equal(t, Must(project.Command(t.Context(), wt.Worktree, nil)).Argv[0], "agent")
	_, err := project.Command(t.Context(), wt.Worktree, &workspace.LaunchOptions{Role: "bold"})
	Is(t, err, workspace.ErrUntrusted)

	_, err = workspace.Open(t.Context(), f.root, &workspace.Options{Env: f.Env, Config: &workspace.Config{Tickets: workspace.TicketsConfig{Merge: "x"}}})
	Is(t, err, workspace.ErrInvalid)
}

func TestAnotherClientKeepsTheUsersOwnLimitsWithinTheRole(t *testing.T) {
	f := newFixture(t)
	f.configure(`{"mcp": {"role_config": {"r": {"mcp_mode": "full", "tools": {"context7": {"allowed": ["read", "drop"]}}}}}}`)
	f.Write(f.Home+"/.codex/config.toml", "[mcp_servers.filesystem]\nenabled = false\n[mcp_servers.context7]\ncommand = 'c'\nenabled_tools = ['read', 'write']\ndisabled_tools = ['x']\n")
	f.Write(f.Home+"/.gemini/settings.json", `{"mcp": {"excluded": ["filesystem"]}}`)
	f.Write(f.Home+"/.config/opencode/opencode.json", `{"mcp": {"filesystem": {"enabled": false}}, "tools": {"context7_dr*": false}}`)
	wt, launches := f.create("a", "r"), map[string]*workspace.Launch{}
	for _, client := range []string{"codex", "gemini", "opencode"} {
		launches[client] = f.launch(wt, workspace.LaunchOptions{Client: client})
		Equal(t, launches[client].Servers, []string{"context7", "playwright"})
	}
	Contains(t, f.Read(launches["codex"].Env["CODEX_HOME"], "config.toml"), `enabled_tools = ["read"]`, `disabled_tools = ["x"]`)
	Contains(t, launches["opencode"].Env["OPENCODE_CONFIG_CONTENT"], `"tools":{"context7_*":false,"context7_read":true,"context7_dr*":false}`)
}

func TestALaunchWhoseWorktreeGoesMeanwhileSaysSo(t *testing.T) {
	f := newFixture(t)
	f.configure(`{"mcp": {"gateway": true}}`)
	wt, broker := f.create("a", ""), workspacemock.NewMockBroker(gomock.NewController(t))
	broker.EXPECT().Register(gomock.Any(), gomock.Any()).DoAndReturn(func(context.Context, workspace.Registration) (workspace.Route, error) {
		f.Git(f.root, "worktree", "remove", wt.Path)
		return workspace.Route{}, fs.ErrNotExist
	})
	broker.EXPECT().Release(gomock.Any(), gomock.Any())
	_, err := f.open(workspace.Options{Broker: broker}).Command(t.Context(), wt.Worktree, nil)
	Is(t, err, worktree.ErrNotFound)
}

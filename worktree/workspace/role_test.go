package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/coppice/coppice/internal/environ"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// roleAndFiles is all of a worktree that its role decides.
func (f *fixture) roleAndFiles(wt worktree.Created) []string {
	return []string{
		Must(f.project().Find(f.t.Context(), wt.Path)).Role,
		strings.Join(declared(wt.Path, ".mcp.json"), " "),
		f.json(wt.Path, ".claude/settings.local.json").Get(`@pretty:{"sortKeys":true}`).Raw,
		f.Read(wt.StateDir(), "policy.json"),
	}
}

func TestALaunchThatNeverRunsLeavesTheWorktreeAsItWas(t *testing.T) {
	f := newFixture(t)
	f.Write(f.Path("not-a-program"), "\x00")
	Check(t, os.Chmod(f.Path("not-a-program"), 0o755))
	f.configure(fmt.Sprintf(`{"agent": {"command": [%q]}}`, f.Path("not-a-program")))
	wt := f.create("a", "polecat")
	before := f.roleAndFiles(wt)

	for _, opts := range []workspace.LaunchOptions{{Role: "polecat:test"}, {Mode: roles.ModeNone}} {
		dryRun := opts
		dryRun.DryRun = true
		shown := f.launch(wt, dryRun)
		Equal(t, f.roleAndFiles(wt), before)

		broken := opts
		broken.Args = []string{"--settings", f.Path("absent")}
		_, err := f.project().Command(t.Context(), wt.Worktree, &broken)
		Is(t, err, os.ErrNotExist)
		Equal(t, f.roleAndFiles(wt), before)

		launch := f.launch(wt, opts)
		Equal(t, launch.Servers, shown.Servers)
		Is(t, launch.Run(t.Context(), nil, nil, nil), syscall.ENOEXEC)
		Equal(t, f.roleAndFiles(wt), before)
	}
	Equal(t, Must(filepath.Glob(f.root+"/.git/coppice/sessions/*.json")), nil)

	f.configure(`{"agent": {"command": ["false"]}}`)
	_ = f.launch(wt, workspace.LaunchOptions{Role: "witness"}).Run(t.Context(), nil, nil, nil)
	Equal(t, f.roleAndFiles(wt)[0], "witness") // It ran, however it ended.
}

func TestAProjectFileThatTheNewRoleWillFillIsNotRead(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.codex/config.toml", "[mcp_servers.unapproved]\ncommand = 'x'\n")
	launch := f.launch(f.create("a", "worker"), workspace.LaunchOptions{Client: "codex", Role: "orchestrator"})
	Contains(t, f.Read(launch.Env["CODEX_HOME"], "config.toml"), "untrusted")
}

func TestAChildGetsTheUsersEnvironmentAndNotItsParents(t *testing.T) {
	f := newFixture(t)
	f.Write(f.Path("mine/config.toml"), "model = 'mine'\n")
	f.Env = f.Env.With("CODEX_HOME=" + f.Path("mine"))
	lead := f.create("lead", "witness")
	wt := f.create("a", "")
	tickets := []workspace.ExemptServer{{Server: mcpcfg.Server{Name: "tickets", Command: "serve"}}}

	for _, client := range []string{"claude", "codex", "gemini", "opencode"} {
		parent := f.launch(lead, workspace.LaunchOptions{Client: client, ConfigDir: workspace.PerAgent, Ticket: "parents", Exempt: tickets})
		inside := environ.Env(parent.Environ()).With("CLAUDE_CODE_CHILD_SESSION=1")
		command := func(env []string, opts workspace.LaunchOptions) *workspace.Launch {
			return Must(f.open(workspace.Options{Env: env}).Command(t.Context(), wt.Worktree, &opts))
		}

		child := command(inside, workspace.LaunchOptions{Client: client, Role: "polecat", Exempt: tickets})
		Equal(t, child.Servers, []string{"context7", "filesystem", "tickets"})
		Lacks(t, strings.Join(child.Environ(), " "), parent.StateDir, "parents", "CHILD_SESSION")
		child = command(inside, workspace.LaunchOptions{})
		Equal(t, child.Role, "worker")
		Equal(t, environ.Env(child.Environ()).Get("CODEX_HOME"), f.Path("mine"))
		Equal(t, command(inside.With("COPPICE_ROLE=polecat"), workspace.LaunchOptions{}).Role, "polecat")
	}
}

func TestAnEmptiedSettingsFileIsNamed(t *testing.T) {
	f := newFixture(t)
	for i, text := range []string{"", "\uFEFF \r\n"} {
		f.Write(f.root+"/.coppice.json", text)
		wt := f.create(fmt.Sprint("a", i), "")
		Contains(t, warnings(wt.Report), ".coppice.json is empty")
		Contains(t, warnings(f.launch(wt, workspace.LaunchOptions{}).Report), ".coppice.json is empty")
	}
	f.Write(f.root+"/.coppice.json", "{}")
	Lacks(t, warnings(f.create("b", "").Report), "is empty")
}

func TestAFileThatTheOptionsReplaceNeedNotParse(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.coppice.json", "<<<<<<< HEAD\n{}\n")
	opts := &workspace.Options{Env: f.Env, Config: &workspace.Config{}}
	_, err := workspace.Open(t.Context(), f.root, opts)
	Is(t, err, mcpcfg.ErrSyntax)
	opts.Policy = Must(roles.New(roles.Config{}, nil))
	Must(workspace.Open(t.Context(), f.root, opts))
}

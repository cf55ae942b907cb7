package workspace_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/jsonc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

func sandboxConfig(sandbox string) string {
	return `{"agent": {"command": ["true"]}, "mcp": {"role_config": {"boxed": {"sandbox": ` + sandbox + `}}}}`
}

// checkedClaude stands in for the client's trial of its sandbox.
type checkedClaude struct {
	drivers.Claude
	failure error
}

func (c checkedClaude) CheckSandbox(context.Context, string, []string) error { return c.failure }

func (f *fixture) sandboxed(wt worktree.Worktree, failure error, opts workspace.LaunchOptions) (*workspace.Launch, error) {
	driver := checkedClaude{Claude: drivers.Claude{ManagedConfig: f.Path("etc", "managed-mcp.json")}, failure: failure}
	opts.Role = "boxed"
	// NoHooks drops other untrusted settings, and must never drop this one.
	return f.open(workspace.Options{NoHooks: true, Drivers: []drivers.Driver{driver}}).Command(f.t.Context(), wt, &opts)
}

func TestASandboxHoldsOrTheLaunchIsRefused(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "").Worktree
	f.configure(sandboxConfig(`{}`))
	_, err := f.sandboxed(wt, errors.New("no namespaces"), workspace.LaunchOptions{})
	Is(t, err, workspace.ErrNoSandbox)
	_, err = f.sandboxed(wt, nil, workspace.LaunchOptions{Client: "opencode"})
	Is(t, err, workspace.ErrNoSandbox)
	_, err = f.sandboxed(Must(f.project().Current(t.Context())), nil, workspace.LaunchOptions{})
	Is(t, err, workspace.ErrNoSandbox)
	for _, args := range [][]string{
		{"--add-dir", "/"}, {"--settings={}"}, {"--dangerously-skip-permissions"}, {"--permission-mode", "bypassPermissions"},
	} {
		_, err = f.sandboxed(wt, nil, workspace.LaunchOptions{Args: args})
		Is(t, err, drivers.ErrInvalid)
	}

	f.Write(f.root+"/.coppice.json", sandboxConfig(`{"write": ["~/"], "hosts": ["example.com"]}`))
	_, err = f.sandboxed(wt, nil, workspace.LaunchOptions{})
	Is(t, err, workspace.ErrUntrusted)
	Check(t, f.project().Trust(t.Context()))
	settings := f.json(Must(f.sandboxed(wt, nil, workspace.LaunchOptions{})).StateDir, "settings.json")
	Equal(t, texts(settings.Get("sandbox.network.allowedDomains")), []string{"example.com"})
	Contains(t, settings.Get("sandbox.filesystem.denyWrite").Raw, f.Env.ConfigDir()+"/coppice")
	Lacks(t, settings.Get("permissions.allow").Raw, "Bash") // Someone is there to ask.
}

func TestNoOtherSettingsWidenASandboxSilently(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "").Worktree
	f.configure(sandboxConfig(`{}`))
	users := f.Home + "/.claude/settings.json"
	branches := wt.Path + "/.claude/settings.json"
	for _, c := range []struct{ file, text, refusal, warning string }{
		{file: users, text: `{"sandbox": {"excludedCommands": ["git"]}}`, refusal: "sandbox.excludedCommands"},
		{file: users, text: `{"sandbox": {"filesystem": {"allowWrite": ["/"]}}}`, warning: "sandbox.filesystem.allowWrite"},
		{file: users, text: `{"permissions": {"allow": ["Edit"]}}`, warning: "the rule Edit"},
		{file: branches, text: `{"sandbox": {"filesystem": {"allowWrite": ["/"]}}}`, refusal: "sandbox.filesystem.allowWrite"},
		{file: branches, text: `{"permissions": {"additionalDirectories": [".."]}}`, refusal: "additionalDirectories"},
		{file: branches, text: `{"permissions": {"allow": ["WebFetch(domain:example.com)"]}}`, warning: "WebFetch"},
		{file: branches, text: `{"permissions": {"allow": ["Edit(src/**)"]}, "sandbox": {"enabled": false, "excludedCommands": []}}`},
		{file: f.Path("etc", "managed-settings.json"), text: `{"sandbox": {"enabled": false}}`, refusal: "sandbox.enabled"},
	} {
		f.Write(c.file, c.text)
		launch, err := f.sandboxed(wt, nil, workspace.LaunchOptions{})
		Check(t, os.Remove(c.file))
		if c.refusal != "" {
			Is(t, err, drivers.ErrInvalid)
			Contains(t, err.Error(), c.refusal, c.file)
			continue
		}
		Check(t, err)
		if c.warning == "" {
			Lacks(t, warnings(launch.Report), "widens")
		}
		Contains(t, warnings(launch.Report), c.warning)
	}
}

func TestApprovalsFromBeforeSandboxesStayValid(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"permission_mode": "plan"}}}}`)
	// An approval is the digest of this text.
	Equal(t, string(jsonc.Marshal(f.project().Sensitive())), `{"permission_modes":{"r":"plan"}}`)
}

func TestPlaceholdersAreNeitherWorkNorCommitted(t *testing.T) {
	f := newFixture(t)
	f.configure(`{"hooks": {"on_approve": [{"run": "git add -A && git commit -m work"}]}}`)
	wt := f.create("a", "").Worktree
	f.Write(f.Home+"/.config/git/ignore", ".idea\n")
	f.Write(wt.Path+"/.profile", "real")
	f.Write(wt.Path+"/.zshrc", "")
	f.Write(wt.Path+"/.vscode/settings.json", "{}")
	Check(t, os.Chmod(wt.Path+"/.profile", 0o444))
	for _, name := range []string{".bashrc", ".idea", ".claude/skills", "sub/.claude/settings.json"} {
		f.Write(wt.Path+"/"+name, "")
		Check(t, os.Chmod(wt.Path+"/"+name, 0o444))
	}
	_, err := f.project().Remove(t.Context(), "a", nil)
	unsaved, isUnsaved := errors.AsType[*worktree.UnsavedError](err)
	if !isUnsaved {
		t.Fatalf("Remove = %v, want unsaved work", err)
	}
	Equal(t, unsaved.Untracked, []string{".profile", ".vscode/", ".zshrc"})

	Must(f.project().RunHooks(t.Context(), hooks.OnApprove, wt, nil))
	Equal(t, f.Git(wt.Path, "show", "--format=", "--name-only"), ".profile\n.vscode/settings.json\n.zshrc")
	Equal(t, f.Git(wt.Path, "status", "-s"), "")
	_, err = os.Stat(wt.Path + "/.idea")
	Is(t, err, os.ErrNotExist)
}

func TestASandboxKeepsTheUsersEnvFileAndWarnsOfOddPaths(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "").Worktree
	f.configure(sandboxConfig(`{"write": ["~/", "~/dangling"]}`))
	Check(t, os.Symlink("nowhere", f.Home+"/dangling"))
	f.Write(f.Home+"/.claude/settings.json", `{"env": {"CLAUDE_ENV_FILE": "`+f.Path("mine.sh")+`"}}`)
	f.Write(f.Path("mine.sh"), "export MINE=kept")
	launch := Must(f.sandboxed(wt, nil, workspace.LaunchOptions{}))
	Contains(t, warnings(launch.Report), "your whole home", "leads nowhere")
	Equal(t, f.Sh(wt.Path, "set +e; . "+launch.StateDir+"/env.sh; printenv MINE"), "kept")
}

func TestASyncDeletesTheKilledAgentsPlaceholders(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "").Worktree
	f.Sh(wt.Path, "touch .bashrc .gitmodules; chmod 444 .bashrc .gitmodules")
	Must(f.project().Sync(t.Context(), wt, nil))
	Equal(t, f.Git(wt.Path, "status", "-s"), "")
}

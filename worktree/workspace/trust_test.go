package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/coppice/coppice/hooks"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func TestEachSensitiveSettingNeedsTrustForItsExactContent(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"hooks":   `{"hooks": {"post_create": [{"run": "echo %s"}]}}`,
		"path":    `{"worktree": {"path": "../%s/{{.Slug}}"}}`,
		"command": `{"agent": {"command": ["%s"]}}`,
		"mode":    `{"mcp": {"role_config": {"r": {"permission_mode": "%s"}}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			work := func(branch string, opts workspace.Options) error {
				wt, err := f.open(opts).Create(t.Context(), branch, nil)
				if err == nil {
					_, err = f.open(opts).Command(t.Context(), wt.Worktree, &workspace.LaunchOptions{Role: "r"})
				}
				return err
			}
			f.configure(fmt.Sprintf(config, "plan"))
			f.Write(f.root+"/.coppice.json", "// a comment is no change\n"+fmt.Sprintf(config, "plan"))
			Check(t, work("a", workspace.Options{}))
			f.Write(f.root+"/.coppice.json", fmt.Sprintf(config, "bypassPermissions"))
			Is(t, work("b", workspace.Options{}), workspace.ErrUntrusted)
			Check(t, work("c", workspace.Options{NoHooks: true}))
			c := Must(f.project().Find(t.Context(), "c"))
			Lacks(t, Must(f.open(workspace.Options{NoHooks: true}).Command(t.Context(), c, &workspace.LaunchOptions{Role: "r"})).String(), "bypassPermissions")
		})
	}
}

func TestAnAgentCannotTrustAndItsOwnSettingsAreNotRead(t *testing.T) {
	f := newFixture(t)
	wt := f.create("a", "")
	f.Write(wt.Path+"/.coppice.json", "{broken")
	inside := Must(workspace.Open(t.Context(), wt.Path, &workspace.Options{Env: f.launch(wt, workspace.LaunchOptions{Role: "worker"}).Environ()}))
	Is(t, inside.Trust(t.Context()), workspace.ErrInsideAgent)
}

func TestHooksRunAroundEachOperationWithItsVariables(t *testing.T) {
	f := newFixture(t)
	log := hooks.Hook{Run: `echo "$E" {{branch}} {{slug}} {{base}} {{role}} {{port}} "$(basename "$PWD" | cut -c-13)" >>{{repo_root}}/../log`}
	own := map[hooks.Event][]hooks.Hook{}
	for _, event := range []hooks.Event{hooks.PreCreate, hooks.PostCreate, hooks.PreMerge, hooks.PostMerge, hooks.PreRemove, hooks.PostRemove} {
		log.Env = map[string]string{"E": string(event)}
		own[event] = []hooks.Hook{log}
	}
	own[hooks.PostCreate] = append(own[hooks.PostCreate], hooks.Hook{Run: "exit 7"})
	f.Write(f.root+"/.coppice.json", `{"worktree": {"first_port": 4000}}`)
	project := f.open(workspace.Options{Hooks: own})
	wt := Must(project.Create(t.Context(), "x/$(id)", &worktree.CreateOptions{Role: "crew"}))
	Equal(t, fmt.Sprint(wt.Hooks.Success, wt.Hooks.Results[2].ExitCode), "false 7")
	f.Commit(wt.Path, "f", "x")
	Must(project.Merge(t.Context(), wt.Branch, nil))
	Must(project.Remove(t.Context(), wt.Branch, nil))
	want := ""
	for _, pair := range [][2]string{{"pre_create", "app"}, {"post_create", "x---id"}, {"pre_merge", "coppice-merge"}, {"post_merge", "app"}, {"pre_remove", "x---id"}, {"post_remove", "app"}} {
		want += pair[0] + " x/$(id) x---id main crew 4000 " + pair[1] + "\n"
	}
	Equal(t, f.Read(f.Path("log")), want)
}

func TestAVetoStopsTheOperationAndIsNeverSkippedSilently(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "git remote add origin .; git update-ref refs/pull/1/head HEAD")
	f.configure(`{"hooks": {"pre_create": [{"run": "test {{branch}} != no"}], "post_create": [{"run": "touch ran"}], "pre_remove": [{"run": "true"}]}}`)
	_, err := f.project().Create(t.Context(), "no", nil)
	Is(t, err, hooks.ErrVetoed)
	Equal(t, f.Git(f.root, "branch", "--list", "no"), "")

	pull := f.create("pr:1", "")
	Equal(t, f.Sh(pull.Path, "ls -A"), ".git\n.gitignore\nREADME.md")
	_, err = f.project().Remove(t.Context(), "pr-1", nil)
	Is(t, err, workspace.ErrUntrusted)
	Contains(t, warnings(Must(f.open(workspace.Options{NoHooks: true}).Remove(t.Context(), "pr-1", nil)).Report), "pre_remove hooks were skipped")
}

func TestEveryProblemInTheSettingsIsReportedAtOnce(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.coppice.json", `{"hosts_own": 1, "worktree": {"pol": 1, "lfs": "x", "path": "{{.Nope}}"}, "mcp": {"gateway": "yes"},
		"hooks": {"post_create": [{"run": "echo {{nope}}"}], "pre_remove": [{"run": "true", "timeout": 60}]}, "agent": {"client": "x"}}`)
	_, err := workspace.Open(t.Context(), f.root, &workspace.Options{Env: f.Env})
	Is(t, err, workspace.ErrInvalid)
	Contains(t, err.Error(), "7 problems", `did you mean "pool"`, "lfs", "Nope", "true or false", "nope is not set", "with a unit", "agent.client")
}

func TestThePoolRefillsOffTheCallersPath(t *testing.T) {
	f := newFixture(t)
	f.configure(`{"worktree": {"pool": 1}}`)
	slots := func() bool { return len(Must(filepath.Glob(f.root+"/.git/coppice/pool/ready/*"))) == 1 }
	Equal(t, f.create("cold", "").Pooled, false)
	Eventually(t, "the pool is full", slots)
	warm := f.create("warm", "")
	Equal(t, warm.Pooled, true)
	Must(os.Stat(warm.Path + "/.mcp.json"))
	Eventually(t, "the pool is full again", slots)
}

func TestApprovalsMoveWithARepositoryThatSetupMoves(t *testing.T) {
	f := newFixture(t, "GIT_DEFAULT_REF_FORMAT=files") // Setup refuses a reftable.
	const settings = `{"hooks": {"post_create": [{"run": "true"}]}}`
	f.configure(settings)
	converted := Must(f.project().Setup(t.Context(), &worktree.SetupOptions{TargetDir: f.Path("new")}))
	Lacks(t, converted.Message, "approvals")

	f.Write(f.Repo("app")+"/.coppice.json", settings)
	Equal(t, f.project().Trusted(), false)
	f.root = converted.MainWorktreePath
	Equal(t, f.create("a", "").Hooks.Executed, true)
}

package workspace_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

const warmSettings = `{"worktree": {"pool": 1}, "hooks": {
	"warm": [{"run": "mkdir node_modules; echo \"[$COPPICE_BRANCH$COPPICE_ROLE$COPPICE_PORT]\" $(cat lock) >node_modules/saw", "inputs": ["lock"]}],
	"post_create": [{"run": "cat node_modules/saw"}]}}`

func TestWarmHooksRunInTheBackgroundAndFollowTheBase(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.root, "lock", "one")
	f.configure(warmSettings)
	f.Env = f.Env.With("COPPICE_ROLE=mayor", "COPPICE_PORT=1")
	create := func(branch string) (worktree.Created, string) {
		wt := f.create(branch, "witness")
		f.AwaitBackgroundWork()
		return wt, fmt.Sprint(wt.Warm, " ", wt.Hooks.Results[len(wt.Hooks.Results)-1].Stdout)
	}
	_, got := create("first")
	Equal(t, got, "false [] one\n")
	second, got := create("second")
	Equal(t, got, "true [] one\n")

	f.Commit(second.Path, "lock", "two")
	Must(f.project().Merge(t.Context(), "second", nil))
	f.AwaitBackgroundWork()
	_, got = create("third")
	Equal(t, got, "true [] two\n")
}

func TestTheRefillRunsAtTheLowestPriority(t *testing.T) {
	f := newFixture(t)
	Need(t, "ps")
	f.configure(`{"worktree": {"pool": 1}, "hooks": {"warm": [{"run": "ps -o nice= -p $$ >.env"}]}}`)
	f.create("first", "")
	f.AwaitBackgroundWork()
	Equal(t, strings.TrimSpace(f.Read(f.create("pooled", "").Path, ".env")), "19")
	f.AwaitBackgroundWork()
}

func TestWarmHooksNeedTrust(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.coppice.json", `{"hooks": {"warm": [{"run": "touch .env"}]}}`)
	project := f.project()
	_, err := project.Create(t.Context(), "a", nil)
	Is(t, err, workspace.ErrUntrusted)
	Is(t, project.FillPool(t.Context(), 1), workspace.ErrUntrusted)
	skipped := Must(f.open(workspace.Options{NoHooks: true}).Create(t.Context(), "a", nil))
	Contains(t, warnings(skipped.Report), "warm hooks were skipped")
	Equal(t, skipped.Warm || state.Exists(skipped.Path+"/.env"), false)

	Check(t, project.Trust(t.Context()))
	Check(t, project.FillPool(t.Context(), 1))
	wt := Must(project.Create(t.Context(), "b", nil))
	Equal(t, wt.Warm && state.Exists(wt.Path+"/.env"), true)
	f.AwaitBackgroundWork()
}

func TestAWarmHookKnowsNothingOfAWorktree(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.coppice.json", `{"hooks": {"warm": [{"run": "echo {{branch}}", "inputs": ["[", "../x"]}], "post_create": [{"run": "true", "inputs": ["a"]}]}}`)
	_, err := workspace.Open(t.Context(), f.root, &workspace.Options{Env: f.Env})
	Contains(t, err.Error(), "4 problems", "branch is not set", "not a glob", "only a warm hook")
}

func TestInitProposesAWarmHookForEachLockFile(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "touch package.json package-lock.json requirements.txt")
	path := Must(f.project().Init(t.Context()))
	Equal(t, f.project().Config().Hooks, nil)
	f.Write(path, regexp.MustCompile(`// ("warm"|  \{|\],)`).ReplaceAllString(f.Read(path), "$1"))
	proposed := f.project().Config().Hooks[hooks.Warm]
	Equal(t, proposed[0], hooks.Hook{Run: "npm ci", Inputs: []string{"package.json", "package-lock.json"}})
	Contains(t, proposed[1].Run, "python3 -m venv")
}

func TestInitProposesWhatTheInstallerReads(t *testing.T) {
	t.Parallel()
	const npm = "mkdir lib; touch package-lock.json; "
	// No inputs are wanted where the install reads the project's own source.
	for name, c := range map[string]struct{ files, want string }{
		"husky":        {files: npm + `echo '{"scripts": {"prepare": "husky"}}' >lib/package.json`, want: "package.json package-lock.json"},
		"a build":      {files: npm + `echo '{"scripts": {"prepare": "tsc"}}' >lib/package.json`},
		"a local one":  {files: npm + `echo '{"dependencies": {"a": "1", "b": "./lib"}}' >package.json`},
		"pnpm":         {files: "mkdir fixes; touch pnpm-lock.yaml .npmrc .pnpmfile.cjs fixes/a.patch", want: ".npmrc *.patch .pnpmfile.* pnpm-lock.yaml"},
		"uv":           {files: `touch uv.toml; echo 'source = { registry = "https://example.com" }' >uv.lock`, want: "uv.toml uv.lock"},
		"poetry":       {files: `echo 'type = "directory"' >poetry.lock`},
		"bundler":      {files: "touch Gemfile.lock Gemfile a.gemspec", want: "Gemfile *.gemspec Gemfile.lock"},
		"composer":     {files: `touch composer.lock; echo '{"autoload": {"classmap": []}}' >composer.json`},
		"pip, a local": {files: "echo '-e .' >requirements.txt"},
		"pip": {
			files: `mkdir r; printf -- '-r r/base.txt # why\na @ https://example.com/a.zip\n' >requirements.txt
				printf -- '--constraint=../pins.txt\n-rbase.txt\nb>=1.0\n' >r/base.txt; touch pins.txt`,
			want: "requirements.txt r/base.txt pins.txt",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Sh(f.root, c.files+"; git add -A")
			proposal := regexp.MustCompile(`//   (\{"run".*\}),`).FindStringSubmatch(f.Read(Must(f.project().Init(t.Context()))))
			var hook hooks.Hook
			Check(t, json.Unmarshal([]byte(proposal[1]), &hook))
			Equal(t, strings.Join(hook.Inputs, " "), c.want)
		})
	}
}

func TestAFailedSlotShowsItsCauseAndWhereItsOutputIs(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.root, "install", "echo npm error code EUSAGE; echo npm error the lock is out of date; seq -f 'npm error usage %g' 30; exit 1")
	f.configure(`{"hooks": {"warm": [{"run": "sh install"}]}}`)
	project := f.project()
	Is(t, project.FillPool(t.Context(), 1), hooks.ErrVetoed)
	failed := Must(project.PoolStatus(t.Context())).Slots[0]
	Equal(t, failed.Detail, "the warm hook `sh install` failed: exit status 1: npm error the lock is out of date")
	Contains(t, f.Read(failed.Log), "EUSAGE", "usage 30")
	Check(t, project.FillPool(t.Context(), 0))
	Equal(t, state.Exists(failed.Log), false)
}

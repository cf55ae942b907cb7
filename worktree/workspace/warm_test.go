package workspace_test

import (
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

func TestInitProposesNoInputsWhereTheInstallBuildsTheSource(t *testing.T) {
	for script, wantInputs := range map[string]bool{"husky": true, "tsc": false} {
		t.Run(script, func(t *testing.T) {
			f := newFixture(t)
			f.Commit(f.root, "package-lock.json", "{}")
			f.Commit(f.root, "lib/package.json", `{"scripts": {"prepare": "`+script+`"}}`)
			Equal(t, strings.Contains(f.Read(Must(f.project().Init(t.Context()))), `"inputs"`), wantInputs)
		})
	}
}

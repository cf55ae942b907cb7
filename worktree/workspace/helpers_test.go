package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// The test binary is its own helper.
var helper string

func TestMain(m *testing.M) {
	helper = workspace.ServeHelper(os.Exit)
	MainWithHelper(m, &helper)
}

// fixture is a repository with a server in each scope: filesystem (user),
// context7 (local) and playwright (project, approved and untracked).
type fixture struct {
	*World
	t    *testing.T
	root string
}

// newFixture adds env to the world's environment.
func newFixture(t *testing.T, env ...string) *fixture {
	t.Parallel()
	f := &fixture{World: New(t), t: t}
	f.Env = f.Env.With(env...)
	f.root = f.Repo("app")
	f.setLocal(`"context7": {"command": "c7", "env": {"API_KEY": "hunter2", "REF": "${REF}"}, "custom": [1]}`)
	f.Write(f.root+"/.mcp.json", `{"mcpServers": {"playwright": {"command": "pw"}}}`)
	f.Write(f.root+"/.claude/settings.local.json", `{"enabledMcpjsonServers": ["playwright"]}`)
	return f
}

func (f *fixture) setLocal(servers string) {
	f.Write(f.Home+"/.claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "mcpServers": {"filesystem": {"command": "fs"}},
		"projects": {"/other": {}, %q: {"hasTrustDialogAccepted": true, "mcpServers": {%s}}}}`, f.root, servers))
}

func (f *fixture) open(opts workspace.Options) *workspace.Project {
	f.t.Helper()
	if opts.Helper = helper; opts.Env == nil {
		opts.Env = f.Env
	}
	if opts.ManagedConfig == "" {
		opts.ManagedConfig = f.Path("absent")
	}
	project, err := workspace.Open(f.t.Context(), f.root, &opts)
	Check(f.t, err)
	return project
}

func (f *fixture) project() *workspace.Project { return f.open(workspace.Options{}) }

// configure writes the settings and trusts them.
func (f *fixture) configure(text string) {
	f.Write(f.root+"/.coppice.json", text)
	Check(f.t, f.project().Trust(f.t.Context()))
}

func (f *fixture) create(branch, role string) worktree.Created {
	f.t.Helper()
	created, err := f.project().Create(f.t.Context(), branch, &worktree.CreateOptions{Role: role})
	Check(f.t, err)
	Equal(f.t, f.Git(created.Path, "status", "-s"), "")
	return created
}

func (f *fixture) launch(wt worktree.Created, opts workspace.LaunchOptions) *workspace.Launch {
	f.t.Helper()
	launch, err := f.project().Command(f.t.Context(), wt.Worktree, &opts)
	Check(f.t, err)
	return launch
}

func (f *fixture) json(parts ...string) gjson.Result { return gjson.Parse(f.Read(parts...)) }

func declared(parts ...string) []string {
	return mcpcfg.Names(Must(mcpcfg.ReadFile(filepath.Join(parts...))).Servers)
}

func texts(list gjson.Result) (all []string) {
	for _, element := range list.Array() {
		all = append(all, element.String())
	}
	return slices.Sorted(slices.Values(all))
}

func warnings(report worktree.Report) string { return strings.Join(report.Warnings, "\n") }

package worktree_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

var (
	modelSeeds = flag.Int("model.seeds", 1, "how many seeds the model test runs on each kind of repository")
	modelSteps = flag.Int("model.steps", usualSteps(), "how many steps each of those runs takes")
)

func usualSteps() int {
	if Thorough {
		return 45
	}
	return 15
}

// repositoryKinds each turn the fixture's clone into a set-up that people have, and
// return its main checkout.
var repositoryKinds = map[string]func(f *fixture) string{
	"bare": func(f *fixture) string {
		return Must(worktree.Clone(f.t.Context(), f.origin, f.Path("bare"), &worktree.Options{Env: f.Env})).MainWorktreePath
	},
	"shallow, from a remote with a slash": func(f *fixture) string {
		f.Git(f.Dir, "clone", "-q", "--depth=1", "--origin=team/up", "file://"+f.origin, "shallow")
		return f.Path("shallow")
	},
	"with a submodule and relative links": func(f *fixture) string {
		f.addSubmodule()
		f.Git(f.root, "config", "worktree.useRelativePaths", "true")
		return f.root
	},
	"a submodule with worktreeConfig": func(f *fixture) string {
		f.addSubmodule()
		f.Git(f.root+"/lib", "config", "extensions.worktreeConfig", "true")
		return f.root + "/lib"
	},
	"with a filter, a failing hook and a split index": func(f *fixture) string {
		f.Sh(f.root, "git config core.splitIndex true; git config filter.same.smudge cat; git config filter.same.clean cat")
		f.Write(f.root+"/.git/hooks/post-checkout", "#!/bin/sh\nexit 1\n")
		f.Commit(f.root, ".gitattributes", "*.txt filter=same\n")
		return f.root
	},
}

// model does random work, and remembers all that it wrote.
type model struct {
	*fixture
	random *rand.Rand
	// written holds the content of each file that was made. No two are alike.
	written []string
	created int
}

// Run more of it with: go test ./worktree -run NothingIsLost -model.seeds 20
func TestNothingIsLostWhateverIsDoneAndWheneverItIsKilled(t *testing.T) {
	t.Parallel()
	for kind, setUp := range repositoryKinds {
		for seed := range *modelSeeds {
			t.Run(fmt.Sprint(kind, "/", seed), func(t *testing.T) {
				m := &model{fixture: newFixture(t), random: rand.New(rand.NewPCG(uint64(seed), uint64(len(kind))))}
				m.root = setUp(m.fixture)
				m.reopen(m.root, worktree.Options{})
				for range *modelSteps {
					m.step()
				}
				m.check()
			})
		}
	}
}

func (m *model) step() {
	all := Must(m.List(m.t.Context(), nil)) // This also recovers from the last kill.
	checkouts := slices.DeleteFunc(all, func(wt worktree.Worktree) bool { return wt.Bare })
	wt := pick(m, checkouts)
	action := pick(m, strings.Fields("create create edit edit commit commit commit merge merge remove remove restore restore prune gc"))
	if len(checkouts) == 1 && action != "restore" {
		action = "create"
	}
	m.t.Log(action, wt.Path)

	switch action {
	case "create":
		m.created++
		m.runAndPerhapsKill("create", fmt.Sprint("b", m.created))
	case "edit":
		m.edit(wt.Path)
	case "commit":
		m.Commit(wt.Path, fmt.Sprintf("dir%d/%d.txt", len(m.written)%3, len(m.written)), m.newContent())
	case "merge":
		m.runAndPerhapsKill("merge", wt.Branch, pick(m, []string{"merge", "squash", "rebase"}))
	case "remove":
		m.runAndPerhapsKill("remove", wt.Path)
	case "restore":
		if trash := Must(m.Trash(m.t.Context())); len(trash) > 0 {
			m.runAndPerhapsKill("restore", pick(m, trash).ID)
		}
	case "prune":
		m.runAndPerhapsKill("prune")
	case "gc":
		m.Git(m.root, "gc", "-q", "--prune=now")
	}
}

func pick[T any](m *model, choices []T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) newContent() string {
	content := fmt.Sprintf("<written %d>", len(m.written))
	m.written = append(m.written, content)
	return content + "\n"
}

// edit leaves work that is not committed: untracked, ignored, or only in the index.
func (m *model) edit(dir string) {
	file := fmt.Sprint(pick(m, []string{"draft", "node_modules/kept", "staged/only"}), len(m.written))
	m.Write(filepath.Join(dir, file), m.newContent())
	if strings.HasPrefix(file, "staged") {
		m.Sh(dir, "git add "+file+"; git write-tree; rm "+file)
	}
}

// runAndPerhapsKill runs the driver, and kills half of its runs at some step. It may
// refuse, as it does a remove of the main checkout, but git must never fail under it.
func (m *model) runAndPerhapsKill(args ...string) {
	out, _ := m.runAndKillAt(fmt.Sprint(1+m.random.IntN(12)), args...)
	m.t.Logf("%s", out)
	Lacks(m.t, string(out), "fatal:", "error:", "panic", "unsettled")
}

// check brings everything back from the trash, and looks for all that was written.
func (m *model) check() {
	for _, entry := range Must(m.Trash(m.t.Context())) {
		Must(m.Restore(m.t.Context(), entry.ID, &worktree.RestoreOptions{Branch: "restored-" + entry.ID}))
	}
	m.Git(m.root, "gc", "-q", "--prune=now")
	found := m.Git(m.root, "log", "--branches", "--patch", "--format=")
	for _, wt := range Must(m.List(m.t.Context(), nil)) {
		if wt.Bare {
			continue
		}
		Equal(m.t, m.Sh(wt.Path, "git fsck --no-dangling --no-progress 2>&1"), "")
		// No step edits a tracked file, so any that differs was left half written.
		Equal(m.t, m.Git(wt.Path, "diff", "--name-only", "--", ":!staged"), "")
		found += m.Sh(wt.Path, "git log --patch --format=; git diff --cached; grep -rh '<written' . || true")
	}
	for _, content := range m.written {
		if !strings.Contains(found, content) {
			m.t.Errorf("%s is lost", content)
		}
	}
	Equal(m.t, state.Names(m.StateDir()+"/jobs", ".json"), nil)
}

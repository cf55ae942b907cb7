package worktree_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

// warmFixture has two warm steps. The first installs what deps.lock lists, with a
// shim that records where it was made. The second builds from src, into the first's folder.
type warmFixture struct {
	*fixture
	steps []worktree.WarmStep
}

const (
	install = `git rev-parse HEAD >/dev/null; mkdir -p node_modules; for dep in $(cat deps.lock); do echo $dep >node_modules/$dep; done
		echo "$PWD" >node_modules/shim; ln -s "$PWD/src" node_modules/self`
	build = `mkdir node_modules/.cache; cat src/* >node_modules/.cache/built`
)

func newWarmFixture(t *testing.T) *warmFixture {
	f := &warmFixture{fixture: newFixture(t)}
	f.Commit(f.root, "deps.lock", "left")
	f.Commit(f.root, "src/main", "one")
	f.use(f.step("install", install, "*.lock"), f.step("build", build, "src"))
	return f
}

func (f *warmFixture) step(name, script string, inputs ...string) worktree.WarmStep {
	run := func(_ context.Context, _ worktree.Worktree, dir string, _ *worktree.Report) error {
		return f.Command(dir, "sh", "-ec", "echo "+name+" >>"+f.Path("ran")+"\n"+script).Run()
	}
	return worktree.WarmStep{Name: name, Key: script, Inputs: inputs, Run: run}
}

func (f *warmFixture) use(steps ...worktree.WarmStep) {
	f.steps = steps
	f.reopen(f.root, worktree.Options{Steps: worktree.Steps{Warm: steps}})
}

// ran returns the steps that have run since it was last called.
func (f *warmFixture) ran() string { return f.Sh(f.Dir, "touch ran; xargs <ran; rm ran") }

func (f *warmFixture) fill(n int) {
	f.t.Helper()
	Check(f.t, f.FillPool(f.t.Context(), n))
}

// expect creates a worktree, and checks which steps ran for it and what it has.
func (f *warmFixture) expect(branch, ran, contents string) worktree.Created {
	f.t.Helper()
	f.ran()
	wt, err := f.Create(f.t.Context(), branch, nil)
	Check(f.t, err)
	Equal(f.t, f.ran(), ran)
	Equal(f.t, wt.Warm, ran == "")
	Equal(f.t, f.Sh(wt.Path, "git status -s; echo $(ls node_modules) $(cat node_modules/.cache/built)"), contents)
	f.pathsLeadTo(wt.Path)
	return wt
}

func (f *warmFixture) pathsLeadTo(dir string) {
	f.t.Helper()
	Equal(f.t, f.Sh(dir, `(cd "$(cat node_modules/shim)" && pwd -P); cd node_modules/self; pwd -P`), dir+"\n"+dir+"/src")
}

func (f *warmFixture) states() (states []string) {
	for _, slot := range Must(f.PoolStatus(f.t.Context())).Slots {
		states = append(states, string(slot.State))
	}
	return states
}

func TestAWorktreeIsWarmFromASlotFromTheTemplateOrOnTheSpot(t *testing.T) {
	f := newWarmFixture(t)
	f.expect("spot", "install build", "left self shim one")
	var stages []string
	Check(t, f.FillPool(worktree.WithProgress(t.Context(), func(stage string) { stages = append(stages, stage) }), 1))
	Contains(t, fmt.Sprint(stages), "making the warm template", "warming: install", "filling slot 1 of 1")
	Equal(t, Must(f.PoolStatus(t.Context())).Bytes > 0, true)
	Equal(t, f.ran(), "install build")
	Equal(t, f.states(), []string{"ready", "ready"})
	Equal(t, strings.Count(f.Git(f.root, "worktree", "list"), "\n"), 1)

	pooled := f.expect("pooled", "", "left self shim one")
	Equal(t, pooled.Pooled, true)
	f.Write(pooled.Path+"/node_modules/left", "edited")
	f.Write(f.expect("copied", "", "left self shim one").Path+"/node_modules/left", "edited")
	Equal(t, f.Read(f.expect("again", "", "left self shim one").Path, "node_modules/left"), "left\n")

	f.fill(0)
	Equal(t, f.states(), nil)
	f.pathsLeadTo(pooled.Path)
}

func TestAResultIsUsedOnlyWhileItsStepAndInputsAreTheSame(t *testing.T) {
	f := newWarmFixture(t)
	f.fill(2)
	f.Commit(f.root, "unrelated", "")
	f.expect("a", "", "left self shim one")

	f.Commit(f.root, "src/main", "two")
	Equal(t, f.states(), []string{"stale", "stale"})
	f.expect("slot", "build", "left self shim two")
	f.expect("copy", "build", "left self shim two")
	f.fill(1)
	Equal(t, f.ran(), "build")

	f.Commit(f.root, "deps.lock", "right")
	f.expect("b", "install build", "right self shim two")
	f.Git(f.root, "branch", "old", "main~1")
	f.expect("old", "", "left self shim two")
	f.use(f.step("install", install+"; touch node_modules/new", "*.lock"), f.steps[1])
	f.Git(f.root, "branch", "older", "main~1")
	f.expect("older", "install build", "left new self shim two")
}

func TestAStepThatFailsInThePoolLeavesNoSlotAndIsShown(t *testing.T) {
	f := newWarmFixture(t)
	broken := []worktree.WarmStep{f.steps[0], f.step("broken", "exit 3")}
	f.reopen(f.root, worktree.Options{Config: worktree.Config{Pool: 1}, Steps: worktree.Steps{Warm: broken}})
	Contains(t, f.Maintain(t.Context()).Error(), "exit status 3")
	Equal(t, f.states(), []string{"failed"})
	Equal(t, f.Sh(f.Dir, "ls -A app.worktrees"), "")
	f.ran()
	refillRuns := func(want string) {
		t.Helper()
		Equal(t, f.Maintain(t.Context()) != nil, want != "")
		Equal(t, f.ran(), want)
	}
	f.Write(f.root+"/.git/config.lock", "")
	refillRuns("install broken")
	refillRuns("") // No try is spent while the lock stays.
	f.Sh(f.root, "rm .git/config.lock")
	refillRuns("install broken")
	refillRuns("") // Three tries are enough for now.

	wt := Must(f.Create(t.Context(), "a", nil))
	Equal(t, fmt.Sprint(wt.Warm, wt.Warnings), "false [exit status 3]")
}

func TestRecordedPathsFollowAWorktreeThroughTheTrash(t *testing.T) {
	f := newWarmFixture(t)
	f.create("spot")
	f.fill(1)
	f.create("pooled")
	f.create("copied")
	for branch, ran := range map[string]string{"spot": "install build", "pooled": "", "copied": ""} {
		path := Must(f.Find(t.Context(), branch)).Path
		f.removeAndRestore(branch)
		f.pathsLeadTo(path)

		// Now another worktree takes its place meanwhile.
		recorded := strings.TrimSpace(f.Read(path, "node_modules/shim"))
		Check(t, f.remove(branch, worktree.RemoveOptions{}))
		Equal(t, exists(recorded), false)
		Must(f.Create(t.Context(), "after-"+branch, &worktree.CreateOptions{Dir: path}))
		f.ran()
		f.pathsLeadTo(Must(f.Restore(t.Context(), branch, nil)).Path)
		Equal(t, f.ran(), ran)
	}
}

func TestWhatCannotBeCopiedSafelyIsMadeAgain(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"a binary with its path":    `printf '\0%s' "$PWD" >.env`,
		"an edit of a tracked file": "echo generated >>README.md",
	} {
		t.Run(name, func(t *testing.T) {
			f := newWarmFixture(t)
			f.use(f.step("odd", script, "*.lock"))
			f.fill(1)
			Equal(t, f.ran(), "odd odd")
			Contains(t, Must(f.PoolStatus(t.Context())).Slots[0].Detail, "cannot be copied")
			pooled := f.create("pooled")
			Equal(t, f.ran(), "")
			Equal(t, f.Git(f.create("spot"), "status", "-s"), f.Git(pooled, "status", "-s"))
			Equal(t, f.ran(), "odd")
		})
	}
}

func TestNoWarmFileIsSharedWithAStore(t *testing.T) {
	f := newWarmFixture(t)
	f.Write(f.Path("store"), "original")
	f.use(f.step("link", "mkdir node_modules; ln "+f.Path("store")+" node_modules/linked"))
	f.Write(f.create("a")+"/node_modules/linked", "edited")
	Equal(t, f.Read(f.Path("store")), "original")
}

func TestASlotIsWarmedWhereAnInstallerFindsWhatAWorktreeHas(t *testing.T) {
	f := newWarmFixture(t)
	f.addSubmodule()
	f.Sh(f.root, "echo old >.env; mkdir node_modules; touch node_modules/mains; printf '.env\\nnode_modules\\n' >.worktreeinclude")
	probe := f.step("probe", `rm -r node_modules; mkdir node_modules; test "$(git rev-parse --show-toplevel)" = "$PWD"; test -z "$(git status -s)"
		cat .env lib/README.md >node_modules/saw; dirname "$PWD" >node_modules/parent`, "*.lock")
	f.reopen(f.root, worktree.Options{Config: worktree.Config{Path: ".git-worktrees/{{.Slug}}"}, Steps: worktree.Steps{Warm: []worktree.WarmStep{probe}}})
	f.fill(1)
	f.Write(f.root+"/.env", "new\n")
	for _, branch := range []string{"pooled", "copied"} {
		wt := Must(f.Create(t.Context(), branch, nil))
		Equal(t, fmt.Sprint(wt.Warm, wt.Warnings), "true []")
		Equal(t, f.Sh(wt.Path, "git status -s; git -C lib status -s; ls node_modules; cat .env node_modules/saw node_modules/parent"),
			"parent\nsaw\nnew\nold\nhello\n"+f.Path("app.worktrees"))
	}
}

func TestAMergesScratchCheckoutIsWarmAndAStrangersCodeIsNot(t *testing.T) {
	f := newWarmFixture(t)
	f.fill(1)
	f.Git(f.origin, "update-ref", "refs/pull/1/head", "main")
	pull := Must(f.Create(t.Context(), "pr:1", nil))
	Equal(t, fmt.Sprint(pull.Warm, exists(pull.Path, "node_modules")), "false false")

	f.Commit(f.create("a"), "src/main", "merged")
	f.ran()
	built := ""
	f.reopen(f.root, worktree.Options{Steps: worktree.Steps{Warm: f.steps, PreMerge: func(_ context.Context, _ worktree.Worktree, dir string, _ *worktree.Report) error {
		f.pathsLeadTo(dir)
		built = f.Read(dir, "node_modules/.cache/built")
		return nil
	}}})
	Must(f.Merge(t.Context(), "a", nil))
	Equal(t, built+" "+f.ran(), "merged build")
	Equal(t, f.Sh(f.Dir, "ls -A app.worktrees | wc -l | tr -d ' '"), "3") // a, its alias, and pr-1
}

func TestABurstGetsEachWorktreeItsOwnWarmTree(t *testing.T) {
	f := newWarmFixture(t)
	f.fill(2)
	f.ran()
	var burst sync.WaitGroup
	for i := range 8 {
		burst.Go(func() { f.pathsLeadTo(f.create(fmt.Sprint("w", i))) })
	}
	burst.Wait()
	Equal(t, f.ran(), "")
}

func TestASlotWithOnlyTrackedFilesIsStillUsed(t *testing.T) {
	f := newWarmFixture(t)
	steps := f.steps
	f.use()
	f.fill(1)
	f.use(steps...)
	Equal(t, f.expect("a", "install build", "left self shim one").Pooled, true)
}

func TestACopyOfTheRepositoryLeavesTheOriginalsSlots(t *testing.T) {
	f := newWarmFixture(t)
	f.fill(1)
	f.Sh(f.Dir, "cp -a app copy")
	copied := Must(worktree.Open(t.Context(), f.Path("copy"), &worktree.Options{Env: f.Env, Steps: worktree.Steps{Warm: f.steps}}))
	Equal(t, Must(copied.Create(t.Context(), "a", nil)).Pooled, false)
	Check(t, copied.FillPool(t.Context(), 0))
	Check(t, copied.FillPool(t.Context(), 0))
	Equal(t, f.expect("a", "", "left self shim one").Pooled, true)
}

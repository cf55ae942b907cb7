package worktree_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func TestAStepThatPatchesAnEarlierOnesFilesStartsFromCleanOnes(t *testing.T) {
	f := newWarmFixture(t)
	f.use(f.step("install", install+"; touch doomed", "*.lock"), f.step("patch", "cat src/main >>node_modules/left; rm doomed", "src"))
	f.fill(1)
	f.Commit(f.root, "src/main", "two")
	Equal(t, f.Sh(f.created("behind").Path, "xargs <node_modules/left"), "left two")
	f.fill(1)
	for _, branch := range []string{"slot", "copy"} {
		wt := f.created(branch)
		Equal(t, wt.Warm, true)
		Equal(t, f.Sh(wt.Path, "git status -s; xargs <node_modules/left"), "left two")
	}
}

func TestAnIncludedFileThatAStepChangesIsAnInput(t *testing.T) {
	f := newWarmFixture(t)
	f.Commit(f.root, ".worktreeinclude", ".env")
	f.Write(f.root+"/.env", "old\n")
	f.use(f.step("generate", "echo made >>.env", "*.lock"))
	f.fill(1)
	Equal(t, f.created("same").Warm, true)
	f.Write(f.root+"/.env", "new\n")
	Equal(t, f.Read(f.created("changed").Path, ".env"), "new\nmade\n")
}

func TestThePoolLeavesItsPathInNeitherGitsHooksNorItsConfig(t *testing.T) {
	f := newWarmFixture(t)
	f.Write(f.root+"/.git/hooks/pre-push", "#!/bin/sh\n")
	f.Git(f.root, "config", "tool.path", "mine")
	f.use(f.step("install", `hooks=$(git rev-parse --git-path hooks); echo "$PWD" | tee $hooks/pre-commit >$hooks/pre-push
		git config tool.path "$PWD"; git config tool.relative .husky`))
	f.fill(1)
	Equal(t, f.Sh(f.root, "cat .git/hooks/pre-push; git config --get-regexp tool | sort; test ! -e .git/hooks/pre-commit"),
		"#!/bin/sh\ntool.path mine\ntool.relative .husky")
	Contains(t, fmt.Sprint(f.created("a").Warnings), "hooks/pre-commit", "tool.path")
}

func TestRecordedPathsFollowAWorktreeThatGitMoves(t *testing.T) {
	f := newWarmFixture(t)
	f.fill(1)
	former := f.created("a").Path
	f.Git(f.root, "worktree", "move", former, f.Path("moved"))
	Must(f.Create(t.Context(), "successor", &worktree.CreateOptions{Dir: former}))
	f.pathsLeadTo(f.Path("moved"))
	f.pathsLeadTo(former)

	f.Git(f.root, "worktree", "move", f.Path("moved"), f.Path("listed"))
	f.branches()
	f.pathsLeadTo(f.Path("listed"))
	f.Git(f.root, "worktree", "move", f.Path("listed"), f.Path("found"))
	f.pathsLeadTo(Must(f.Find(t.Context(), "a")).Path)

	Check(t, f.remove("successor", worktree.RemoveOptions{}))
	f.Git(f.root, "worktree", "move", f.Path("found"), former)
	f.branches()
	f.Git(f.root, "worktree", "move", former, f.Path("last"))
	Equal(t, Must(f.Restore(t.Context(), "successor", nil)).Path, former)
	f.pathsLeadTo(f.Path("last"))
}

func TestARestoreKeepsWhatWasSavedAtTheRecordedPath(t *testing.T) {
	f := newWarmFixture(t)
	f.fill(1)
	wt := f.created("a")
	recorded := f.Sh(wt.Path, "cat node_modules/shim")
	Must(f.Remove(t.Context(), "a", nil))
	f.Write(recorded+"/notes", "work")
	f.pathsLeadTo(Must(f.Restore(t.Context(), "a", nil)).Path)
	Equal(t, f.Sh(filepath.Dir(recorded), "cat a-saved-*/notes"), "work")
}

func TestAnInputThatMatchesNothingIsShownAndNeverHidesAChange(t *testing.T) {
	f := newWarmFixture(t)
	f.use(f.step("install", install, "deps.lokc"))
	f.fill(1)
	Contains(t, fmt.Sprint(Must(f.PoolStatus(t.Context()))), "deps.lokc")
	Contains(t, fmt.Sprint(f.created("slot").Warnings), "deps.lokc")
	Contains(t, fmt.Sprint(f.created("copy").Warnings), "deps.lokc")
	f.Commit(f.root, "deps.lock", "right")
	Equal(t, exists(f.created("changed").Path, "node_modules/right"), true)
}

func TestAHardLinkToATrackedFileIsNoEditAndIsBroken(t *testing.T) {
	f := newWarmFixture(t)
	f.use(f.step("install", "mkdir node_modules; ln src/main node_modules/main", "src"))
	f.fill(1)
	for _, branch := range []string{"slot", "copy"} {
		wt := f.created(branch)
		Equal(t, wt.Warm, true)
		Equal(t, f.Sh(wt.Path, "echo edit >>node_modules/main; git status -s"), "")
	}
}

func TestAFillReplacesASlotThatSomeoneHasEdited(t *testing.T) {
	f := newWarmFixture(t)
	f.fill(1)
	f.Sh(f.Dir, "for file in app.worktrees/.coppice-warm-*/README.md; do echo edit >>$file; done")
	f.fill(1)
	Equal(t, f.expect("a", "", "left self shim one").Pooled, true)
}

func TestAMergeWhoseWarmStepFailsDoesNotLand(t *testing.T) {
	f := newWarmFixture(t)
	passes := func(context.Context, worktree.Worktree, string, *worktree.Report) error { return nil }
	f.reopen(f.root, worktree.Options{Steps: worktree.Steps{Warm: f.steps, PreMerge: passes}})
	f.Sh(f.created("a").Path, "git rm -q src/main; git commit -qm Break")
	before := f.Git(f.root, "rev-parse", "main")
	_, err := f.Merge(t.Context(), "a", nil)
	Contains(t, fmt.Sprint(err), "exit status")
	Equal(t, f.Git(f.root, "rev-parse", "main"), before)
}

func (f *warmFixture) created(branch string) worktree.Created {
	return Must(f.Create(f.t.Context(), branch, nil))
}

func TestTheRefillWaitsForACreateThatIsUnderWay(t *testing.T) {
	t.Parallel()
	for kind, statesAfter := range map[string][]string{"warm": {"ready", "ready"}, "plain": {"ready"}} {
		t.Run(kind, func(t *testing.T) {
			f := newWarmFixture(t)
			if kind == "plain" {
				f.steps = nil
			}
			// The create stays in its last step until the refill has looked three times.
			refilled := make(chan error, 1)
			waits := 0
			waited := make(chan struct{})
			watching := worktree.WithProgress(t.Context(), func(stage string) {
				if strings.HasPrefix(stage, "waiting") {
					waits++
					if waits == 3 {
						close(waited)
					}
				}
			})
			refillMeanwhile := func(context.Context, worktree.Worktree, string, *worktree.Report) error {
				f.ran()
				go func() { refilled <- f.Maintain(watching) }()
				select {
				case <-waited:
				case err := <-refilled:
					t.Fatalf("the refill did not wait, and ended with: %v", err)
				}
				Equal(t, f.ran(), "")
				Equal(t, f.states(), nil)
				return nil
			}
			steps := worktree.Steps{Warm: f.steps, PostCreate: refillMeanwhile}
			f.reopen(f.root, worktree.Options{Config: worktree.Config{Pool: 1}, Steps: steps})
			f.create("a")
			Check(t, <-refilled)
			Equal(t, f.states(), statesAfter)
		})
	}
}

func TestAnInterruptedWarmStepIsNamed(t *testing.T) {
	f := newFixture(t)
	ctx, interrupt := context.WithCancel(t.Context())
	slow := func(context.Context, worktree.Worktree, string, *worktree.Report) error {
		interrupt()
		return ctx.Err()
	}
	f.reopen(f.root, worktree.Options{Steps: worktree.Steps{Warm: []worktree.WarmStep{{Name: "npm ci", Run: slow}}}})
	_, err := f.Create(ctx, "a", nil)
	Is(t, err, context.Canceled)
	Contains(t, err.Error(), "the worktree for a was not made", "interrupted while warming with `npm ci`")
	f.leftNothing()
}

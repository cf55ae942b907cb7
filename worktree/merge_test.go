package worktree_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func TestEachStrategyLandsAroundUnsavedWork(t *testing.T) {
	t.Parallel()
	for strategy, log := range map[worktree.Strategy]string{
		worktree.StrategyMerge:  "Test Merge branch 'a' into main\nTest Write moved",
		worktree.StrategySquash: "Test Squash branch 'a'\nTest Write moved",
		worktree.StrategyRebase: "Agent second\nTest Write one",
	} {
		t.Run(string(strategy), func(t *testing.T) {
			f := newFixture(t)
			path := f.create("a")
			f.Commit(path, "one", "1")
			f.Sh(path, "echo 2 >one; git commit -qam second --author 'Agent <a@example.com>'")
			f.Commit(f.root, "moved", "x")
			f.messUp(f.root)
			status := f.Git(f.root, "status", "-s")
			opts := &worktree.MergeOptions{Strategy: strategy}
			merged := Must(f.Merge(t.Context(), "a", opts))
			Equal(t, merged.Commit, f.Git(f.root, "rev-parse", "main"))
			Equal(t, f.Git(f.root, "log", "-2", "--first-parent", "--format=%an %s"), log)
			Equal(t, f.Git(f.root, "status", "-s"), status)
			Equal(t, f.Read(f.root, "one"), "2\n")
			Equal(t, Must(f.Merge(t.Context(), "a", opts)).UpToDate, true)
		})
	}
}

func TestAConflictNamesItsPathsAndTouchesNothing(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.create("a"), "README.md", "ours")
	f.Commit(f.create("b"), "other", "x")
	f.Commit(f.root, "README.md", "theirs")
	before := f.snapshot(f.root)
	for _, opts := range []worktree.MergeOptions{{Preview: true}, {}, {Strategy: worktree.StrategyRebase}} {
		_, err := f.Merge(t.Context(), "a", &opts)
		if conflict, ok := errors.AsType[*worktree.ConflictError](err); !ok || conflict.Paths[0] != "README.md" {
			t.Fatalf("Merge = %v", err)
		}
	}
	Equal(t, Must(f.Merge(t.Context(), "b", &worktree.MergeOptions{Preview: true})).Landed, false)
	Equal(t, f.snapshot(f.root), before)
}

func TestAMergeNeverOverwritesUnsavedWork(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"modified": "echo mine >README.md", "ignored": "echo mine >.env", "file for a folder": "echo mine >node_modules",
		"assumed unchanged": "git update-index --assume-unchanged README.md; echo mine >README.md",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Sh(f.create("a"), "mkdir node_modules; for f in README.md .env node_modules/x; do echo a >$f; done; git add -f .; git commit -qm a")
			f.Sh(f.root, script)
			before := f.snapshot(f.root)
			_, err := f.Merge(t.Context(), "a", nil)
			Is(t, err, worktree.ErrDirty)
			Equal(t, f.snapshot(f.root), before)
		})
	}
}

func TestPreMergeSeesTheResultAndTheTargetMustNotMove(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.create("a"), "ours", "1")
	f.Commit(f.root, "theirs", "2")
	veto := errors.New("tests fail")
	var act func() error
	f.reopen(f.root, worktree.Options{Steps: worktree.Steps{PreMerge: func(_ context.Context, _ worktree.Worktree, dir string, _ *worktree.Report) error {
		Equal(t, f.Sh(dir, "cat ours theirs; touch litter"), "12")
		return act()
	}}})
	act = func() error { return veto }
	_, err := f.Merge(t.Context(), "a", nil)
	Is(t, err, veto)
	act = func() error {
		f.Commit(f.root, "meanwhile", "3")
		return t.Context().Err()
	}
	_, err = f.Merge(t.Context(), "a", nil)
	Is(t, err, worktree.ErrMoved)
	Equal(t, f.Sh(f.root, "git log -1 --format=%s; git status -s; ls -A ../app.worktrees"), "Write meanwhile\na")
	Equal(t, Must(f.Trash(t.Context())), nil)
}

func TestRebaseKeepsEditsMadeInAMergeCommit(t *testing.T) {
	f := newFixture(t)
	path := f.create("a")
	f.Commit(path, "one", "1")
	f.Commit(f.root, "two", "2")
	f.Sh(path, "git merge -q --no-commit main; echo fix >fixup; git add .; git commit -qm merge")
	Must(f.Merge(t.Context(), "a", &worktree.MergeOptions{Strategy: worktree.StrategyRebase}))
	Equal(t, f.Sh(f.root, "git rev-list --merges main; cat one two fixup"), "12fix")
}

func TestEightMergesAtOnceAllLandOrConflict(t *testing.T) {
	f := newFixture(t)
	for i := range 8 {
		f.Commit(f.create(fmt.Sprint("a", i)), fmt.Sprint("file", min(i, 5)), fmt.Sprint(i))
	}
	failures := f.together(8, func(i int) []string {
		return []string{"merge", fmt.Sprint("a", i), []string{"merge", "squash", "rebase"}[i%3]}
	})
	Equal(t, strings.Count(strings.Join(failures, ""), "conflicts with main in file5"), 2)
	Equal(t, len(failures), 2)
	Equal(t, f.Sh(f.root, "git status -s; cat file[0-4]"), "01234")
}

func TestListWithStatusShowsHowWorktreesStand(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.create("a"), "shared", "a")
	f.Write(filepath.Join(f.create("b"), "shared"), "b")
	f.Commit(f.root, "moved", "x")
	var got []string
	for _, wt := range Must(f.List(t.Context(), &worktree.ListOptions{Status: true})) {
		a := wt.Activity
		got = append(got, fmt.Sprint(a.Dirty, a.Ahead, a.Behind, a.Integrated, a.Overlaps))
	}
	Equal(t, got, []string{"false 0 0 false map[]", "false 1 1 false map[shared:[b]]", "true 0 1 false map[shared:[a]]"})
}

func TestTheTargetsSubmodulesFollowAMerge(t *testing.T) {
	f := newFixture(t)
	f.addSubmodule()
	for _, branch := range []string{"a", "b"} {
		f.Sh(f.create(branch)+"/lib", "echo "+branch+" >file; git add file; git commit -qm mine; cd ..; git commit -qam bump")
		Contains(t, strings.Join(Must(f.Merge(t.Context(), branch, nil)).Warnings, "\n"), "push the submodule's commits")
		Equal(t, f.Sh(f.root, "git status -s; cat lib/file"), branch)
	}
}

func TestASecondSquashThatUndoesTheFirstIsNotSilent(t *testing.T) {
	f := newFixture(t)
	path, squash := f.create("a"), &worktree.MergeOptions{Strategy: worktree.StrategySquash}
	f.Commit(path, "file", "x")
	Must(f.Merge(t.Context(), "a", squash))
	Equal(t, Must(f.Merge(t.Context(), "a", squash)).Warnings, nil)
	f.Sh(path, "git rm -q file; git commit -qm undo")
	Contains(t, Must(f.Merge(t.Context(), "a", squash)).Warnings[0], "cancel out")
}

func TestAWorktreeThatGoesInMidMergeIsARefusalToTryAgain(t *testing.T) {
	f := newFixture(t)
	path, git := f.create("a"), Need(t, "git")
	f.Commit(path, "file", "x")
	f.Write(f.Path("bin", "git"), fmt.Sprintf("#!/bin/sh\n[ $1 != status ] || rm -r '%s/.git/worktrees/a' '%s'\nexec '%s' \"$@\"\n", f.root, path, git))
	f.reopen(f.root, worktree.Options{Env: f.Env.With("PATH=" + f.Path("bin") + ":" + f.Env.Get("PATH"))})
	_, err := f.Merge(t.Context(), "a", nil)
	Is(t, err, worktree.ErrBusy)
	Equal(t, Must(f.Merge(t.Context(), "a", nil)).Landed, true)
}

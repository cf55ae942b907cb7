package worktree_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

// runAndKillAt runs the driver with SIGKILL after a step, given by its name or its number.
func (f *fixture) runAndKillAt(step string, args ...string) (output []byte, err error) {
	cmd := f.Command(f.root, driver(f.t), args...)
	cmd.Env = f.Env.With("COPPICE_CRASH_AT=" + step)
	output, err = cmd.CombinedOutput()
	// A child that was being started holds the job's lock until it has become git.
	// For that moment the job still counts as running.
	for _, lock := range Must(filepath.Glob(filepath.Join(f.StateDir(), "jobs", "*.lock"))) {
		unlock := Must(state.Lock(f.t.Context(), lock))
		unlock()
	}
	return output, err
}

// killAtEachStep runs the driver again and again, with SIGKILL after its first
// step, then its second, until it gets through. check follows each death.
// Unless the run is [Thorough], it strides through a long operation.
func (f *fixture) killAtEachStep(atLeast int, check func(), args ...string) {
	const sampledKills = 4
	stride := max(1, atLeast/sampledKills)
	if Thorough {
		stride = 1
	}
	for step := 1; ; step += stride {
		out, err := f.runAndKillAt(fmt.Sprint(step), args...)
		if err == nil && step > atLeast {
			return
		} else if !strings.HasPrefix(string(out), "killed after") {
			f.t.Fatalf("step %d: %v: %s", step, err, out)
		}
		f.t.Log(strings.TrimSpace(string(out)))
		f.reopen(f.root, worktree.Options{})
		if check(); f.t.Failed() {
			f.t.FailNow()
		}
	}
}

func TestAKilledCreateIsUndone(t *testing.T) {
	t.Parallel()
	for slots := range 2 {
		t.Run(fmt.Sprint(slots, " slots"), func(t *testing.T) {
			f := newFixture(t)
			Check(t, f.FillPool(t.Context(), slots))
			f.killAtEachStep(5+2*slots, func() {
				Equal(t, f.branches(), []string{"main"})
				f.leftNothing()
				Check(t, f.FillPool(t.Context(), slots))
			}, "create", "a")
		})
	}
}

func TestACreateKilledInsideGitIsNeverHandedOut(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.root, ".gitattributes", "README.md filter=slow\n")
	f.Git(f.root, "config", "filter.slow.smudge", fmt.Sprintf("touch %s/smudging; while [ -e %[1]s/smudging ]; do sleep 0.02; done; cat", f.Dir))
	creator := f.Command(f.root, driver(t), "create", "a")
	Check(t, creator.Start())
	Eventually(t, "the checkout is under way", func() bool { return exists(f.Dir, "smudging") })
	_, err := f.Find(t.Context(), "a")
	Is(t, err, worktree.ErrBusy)
	Check(t, creator.Process.Kill())
	_ = creator.Wait()
	f.Git(f.root, "config", "--unset", "filter.slow.smudge")
	Equal(t, f.Read(f.create("a"), "README.md"), "hello\n")
	Check(t, os.Remove(f.Path("smudging")))
}

func TestWorkInAnAbandonedCreateGoesToTheTrash(t *testing.T) {
	f := newFixture(t)
	f.killAfter("prepared", "create", "a")
	f.Write(f.Path("app.worktrees", "a", "draft"), "mine")
	Equal(t, f.Read(Must(f.Restore(t.Context(), "a", nil)).Path, "draft"), "mine")
}

func TestAKilledRemoveOrRestoreLosesNothing(t *testing.T) {
	f := newFixture(t)
	path := f.create("a")
	f.messUp(path)
	want := f.snapshot(path)
	bringBack := func() {
		if len(f.branches()) == 1 {
			Equal(t, exists(path), false)
			Must(f.Restore(t.Context(), "a", nil))
		}
		Equal(t, f.snapshot(path), want)
		Equal(t, f.Git(f.root, "for-each-ref", "refs/coppice"), "")
		Equal(t, Must(f.Trash(t.Context())), nil)
	}
	f.killAtEachStep(5, bringBack, "remove", "a")
	f.killAtEachStep(4, func() {
		bringBack()
		Check(t, f.remove("a", worktree.RemoveOptions{Force: true}))
	}, "restore", "a")
	Equal(t, f.snapshot(path), want)
}

func TestAKilledSetupIsUndone(t *testing.T) {
	t.Parallel()
	for name, target := range map[string]string{"in place": "", "elsewhere": "../new"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, refsInFiles)
			f.furnish()
			want := f.snapshot(f.root)
			f.killAtEachStep(20, func() {
				Equal(t, f.snapshot(f.root), want)
				Equal(t, f.Sh(f.Path("old"), "git status -s; test ! -e ../new"), "?? draft")
			}, "setup", target)
			Equal(t, f.snapshot(filepath.Join(f.root, target, map[bool]string{true: "app"}[target != ""], "main")), want)
		})
	}
}

func TestAKilledMergeLandsWholeOrNotAtAll(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "echo 1 >edited; echo 1 >gone; echo 1 >becomes-dir; git add .; git commit -qm files")
	f.Sh(f.create("a"), "echo 2 >edited; rm gone becomes-dir; mkdir becomes-dir; echo 2 >becomes-dir/f; git add -A; git commit -qm a")
	f.messUp(f.root)
	start, before, status := f.Git(f.root, "rev-parse", "main"), f.snapshot(f.root), f.Git(f.root, "status", "-s")
	f.killAtEachStep(6, func() {
		Equal(t, f.branches(), []string{"main", "a"})
		Equal(t, f.Git(f.root, "status", "-s"), status)
		if f.Git(f.root, "rev-parse", "main") != start {
			Equal(t, f.Read(f.root, "edited"), "2\n")
			f.Sh(f.root, "git read-tree -m -u HEAD "+start+"; git update-ref HEAD "+start)
		}
		Equal(t, f.snapshot(f.root), before)
	}, "merge", "a")
}

// A signal can reach git just after it has made a lock file, which then stays for good.
func TestAGitThatHoldsALockOutlivesAKilledMerge(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.create("a"), "new", "work")
	f.Write(f.root+"/.git/hooks/reference-transaction", fmt.Sprintf(`#!/bin/sh
[ "$1" = prepared ] && grep -q refs/heads/main || exit 0
touch %s/locked
while [ -e %[1]s/locked ]; do sleep 0.02; done
sleep 0.3`, f.Dir))
	merger := f.Command(f.root, driver(t), "merge", "a")
	Check(t, merger.Start())
	Eventually(t, "git holds the lock of main", func() bool { return exists(f.Dir, "locked") })
	Check(t, merger.Process.Kill())
	_ = merger.Wait()
	Check(t, os.Remove(f.Path("locked")))

	// Settling too early would take the file out, and then the branch would move.
	Equal(t, f.branches(), []string{"main", "a"})
	Equal(t, f.Git(f.root, "show", "main:new"), "work")
	Equal(t, f.Git(f.root, "status", "--short"), "")
}

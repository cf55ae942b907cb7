package worktree_test

import (
	"context"
	"os"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func TestAWorktreeThatIsOutOfReachIsNotTakenForGone(t *testing.T) {
	f := newFixture(t)
	path := f.create("a")
	f.Commit(path, "landed", "")
	Must(f.Merge(t.Context(), "a", nil))
	f.Write(path+"/draft", "")
	f.Commit(f.Path("app"), "newer", "")
	f.Sh(f.Dir, "mv app.worktrees away")
	Equal(t, Must(f.Prune(t.Context(), &worktree.PruneOptions{Apply: true})), nil)
	_, err := f.Merge(t.Context(), "main", &worktree.MergeOptions{Target: "a"})
	Is(t, err, worktree.ErrNotFound)

	// Even after a remove by name, its directory can be joined to git again.
	Check(t, f.remove("a", worktree.RemoveOptions{}))
	f.Sh(f.Dir, "mv away app.worktrees")
	Equal(t, Must(f.Restore(t.Context(), "a", nil)).Path, path)
	Equal(t, f.Git(path, "status", "-s"), "?? draft")
}

func TestARestoreAfterGCLeavesASoundRepository(t *testing.T) {
	f := newFixture(t)
	path := f.create("a")
	f.Sh(path, `git switch -q --detach; echo 1 >lost; git add lost; git commit -qm lost; git switch -q a
		mkdir -p deep/er; echo 1 >deep/er/new; git add .; git write-tree`)
	want := f.snapshot(path)
	Check(t, f.remove("a", worktree.RemoveOptions{Force: true}))
	f.Git(f.root, "gc", "-q", "--prune=now")
	Must(f.Restore(t.Context(), "a", nil))
	Equal(t, f.snapshot(path), want)
	Contains(t, f.Sh(path, "git fsck --no-dangling; git gc -q; git reflog"), "commit: lost")
}

// killAfter runs the driver until it has been killed at the step with this name.
func (f *fixture) killAfter(name string, args ...string) {
	out, _ := f.runAndKillAt(name, args...)
	Contains(f.t, string(out), "killed after: "+name)
}

func TestTheRecoveryOfAMergeTakesCutOffFilesAndSparesEdits(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "for f in cut edited trimmed staged; do echo old >$f; done; git add .; git commit -qm files")
	f.Sh(f.create("a"), "for f in cut edited trimmed staged added; do seq 9000 >$f; done; git add .; git commit -qm a")
	f.killAfter("checkout updated", "merge", "a")
	Check(t, os.Truncate(f.root+"/cut", 4096))
	Check(t, os.Truncate(f.root+"/added", 0))
	f.Sh(f.root, "echo mine >>edited; seq 10 >trimmed; echo mine >staged; git add staged")

	f.branches()
	Equal(t, f.Git(f.root, "status", "-s"), " M edited\nM  staged\n M trimmed")
}

func TestTheRecoveryOfARestoreSparesWhatWasDoneMeanwhile(t *testing.T) {
	f := newFixture(t)
	f.reopen(f.root, worktree.Options{Config: worktree.Config{TrashMiB: 1}})
	path := f.create("a")
	f.Write(path+"/node_modules/big", strings.Repeat("x", 2<<20))
	Check(t, f.remove("a", worktree.RemoveOptions{}))
	Equal(t, Must(f.Trash(t.Context()))[0].Slimmed, true)
	f.killAfter("registered again", "restore", "a")
	f.Sh(path, "git switch -qc mine; echo edit >>README.md")

	Equal(t, f.branches(), []string{"main", "mine"})
	Equal(t, f.Read(path, "README.md"), "hello\nedit\n")
}

func TestADamagedTrashEntryIsRebuiltFromItsFiles(t *testing.T) {
	f := newFixture(t)
	path := f.create("a")
	f.messUp(path)
	want := f.snapshot(path)
	id := Must(f.Remove(t.Context(), "a", &worktree.RemoveOptions{Force: true, DeleteBranch: true})).TrashID
	f.Write(f.StateDir()+"/trash/"+id+"/entry.json", "")
	Contains(t, Must(f.Trash(t.Context()))[0].Problem, "damaged")
	Contains(t, Must(f.Restore(t.Context(), "a", nil)).Warnings[0], "rebuilt")
	Equal(t, f.snapshot(path), want)
}

func TestAPurgeThatStoppedHalfWayCanBeRepeated(t *testing.T) {
	f := newFixture(t)
	f.create("a")
	entry := f.StateDir() + "/trash/" + Must(f.Remove(t.Context(), "a", nil)).TrashID
	Check(t, os.Rename(entry+"/entry.json", entry+"/dropped.json"))
	_, err := f.Restore(t.Context(), "a", nil)
	Is(t, err, worktree.ErrDamaged)
	Must(f.Purge(t.Context(), Must(f.Trash(t.Context()))[0].ID))
	Equal(t, exists(entry), false)
}

func TestAnInterruptedPostCreateUndoesTheCreate(t *testing.T) {
	f := newFixture(t)
	ctx, interrupt := context.WithCancel(t.Context())
	f.reopen(f.root, worktree.Options{Steps: worktree.Steps{PostCreate: func(context.Context, worktree.Worktree, string, *worktree.Report) error {
		interrupt()
		return ctx.Err()
	}}})
	_, err := f.Create(ctx, "a", nil)
	Is(t, err, context.Canceled)
	f.leftNothing()
}

func TestAKilledCloneCarriesOn(t *testing.T) {
	f := newFixture(t)
	f.killAfter("registered", "clone", f.origin, f.Path("second"))
	_, err := worktree.Clone(t.Context(), f.root, f.Path("second"), &worktree.Options{Env: f.Env})
	Is(t, err, worktree.ErrExists)
	Must(worktree.Clone(t.Context(), f.origin, f.Path("second"), &worktree.Options{Env: f.Env}))
	Equal(t, f.Sh(f.Path("second"), "LC_ALL=C ls -A; cat main/README.md"), ".bare\n.git\nmain\nhello")
}

func TestAnEditInTheSameSecondAsItsCommitStillShowsAfterARestore(t *testing.T) {
	f := newFixture(t)
	path := f.create("a")
	// To git this file is as it was staged, but for being as new as the index.
	f.Sh(path, `git config core.trustctime false; echo x >quick; touch -t 202001010000 quick; git add quick; git commit -qm x
		echo y >quick; touch -t 202001010000 quick "$(git rev-parse --git-dir)/index"`)
	f.removeAndRestore("a")
	Equal(t, f.Git(path, "status", "-s"), " M quick")
}

func TestWorkInACreateThatWasKilledBeforeItsCheckoutGoesToTheTrash(t *testing.T) {
	f := newFixture(t)
	f.killAfter("registered", "create", "a")
	f.Write(f.Path("app.worktrees/a/notes"), "mine")
	Equal(t, f.Read(Must(f.Restore(t.Context(), "a", nil)).Path, "notes"), "mine")
}

func TestALockThatAKilledGitLeftDoesNotStopARestore(t *testing.T) {
	f := newFixture(t)
	dir := f.create("a")
	f.Sh(dir, `echo work >notes; touch "$(git rev-parse --git-path index.lock)"`)
	Must(f.Remove(t.Context(), "a", &worktree.RemoveOptions{Force: true}))
	restored := Must(f.Restore(t.Context(), "a", nil))
	Equal(t, f.Sh(restored.Path, "git add notes; git status -s"), "A  notes")
}

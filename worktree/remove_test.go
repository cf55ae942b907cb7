package worktree_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func TestRemoveRefusesUnsavedWorkAndAForcedOneCanBeUndone(t *testing.T) {
	t.Parallel()
	const conflict = "echo a >f; git add f; git commit -qm a; git switch -qc b main; echo b >f; git add f; git commit -qm b; git switch -q a; "
	for name, c := range map[string]struct{ script, says string }{
		"modified":             {"echo x >>README.md", "modified files: README.md"},
		"staged":               {"echo x >new; git add new; echo y >new", "modified files: new"},
		"deleted":              {"rm README.md", "modified files: README.md"},
		"untracked but hidden": {"git config status.showUntrackedFiles no; touch new", "untracked files: new"},
		"skip-worktree":        {"git update-index --skip-worktree README.md; echo x >README.md", "assume-unchanged: README.md"},
		"assume-unchanged":     {"git update-index --assume-unchanged README.md; echo x >README.md", "assume-unchanged: README.md"},
		"detached commit":      {"git switch -q --detach; git commit -q --allow-empty -m x", "commits that exist nowhere else"},
		"paused rebase":        {conflict + "git rebase b || true", "paused operation: rebase"},
		"paused merge":         {conflict + "git merge b || true; git branch -qD b", "paused operation: merge"},
		"submodule file":       {"git -C lib config status.showUntrackedFiles no; touch lib/new", "untracked files: lib/new"},
		"submodule commit":     {"git -C lib commit -q --allow-empty -m x; git commit -qam bump", "in submodule lib"},
		"lock":                 {"git worktree lock --reason mine .", "a lock: mine"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if strings.HasPrefix(name, "submodule") {
				f.addSubmodule()
			}
			path := f.create("a")
			f.Sh(path, "echo S >.env; "+c.script)
			before := f.snapshot(path)
			err := f.remove(path, worktree.RemoveOptions{})
			Is(t, err, map[bool]error{false: worktree.ErrDirty, true: worktree.ErrLocked}[name == "lock"])
			Contains(t, err.Error(), c.says)

			removed := Must(f.Remove(t.Context(), path, &worktree.RemoveOptions{Force: true}))
			Equal(t, exists(path), false)
			f.Sh(f.root, "git reflog expire --expire=now --all; git gc -q --prune=now")
			Equal(t, Must(f.Restore(t.Context(), removed.TrashID, nil)).Path, path)
			Equal(t, f.snapshot(path), before)
			Equal(t, f.Sh(path, "git diff --cached >/dev/null; git for-each-ref refs/coppice"), "")
		})
	}
}

func TestRemoveTakesCleanWorktreesAndKeepsTheirBranches(t *testing.T) {
	f := newFixture(t)
	f.addSubmodule()
	f.Sh(f.create("a"), "git commit -q --allow-empty -m mine; git update-index --skip-worktree README.md; echo S >.env")
	Check(t, os.RemoveAll(f.create("by-hand")))
	away := f.create("away")
	Check(t, os.Rename(away, f.Path("elsewhere")))
	Check(t, f.remove("a", worktree.RemoveOptions{}))
	Check(t, f.remove("by-hand", worktree.RemoveOptions{}))
	Equal(t, f.Git(f.root, "log", "-1", "--format=%s", "a"), "mine")

	Check(t, os.Rename(f.Path("elsewhere"), away))
	Equal(t, f.Git(away, "status", "-sb"), "## away") // briefly absent, and still registered
	Equal(t, f.Read(Must(f.Restore(t.Context(), "a", nil)).Path, ".env"), "S\n")
	Equal(t, f.Git(Must(f.Restore(t.Context(), "by-hand", nil)).Path, "status", "-sb"), "## by-hand")
}

func TestTheMainWorktreeAndTheSettingsAreNeverRemoved(t *testing.T) {
	f := newFixture(t)
	force := worktree.RemoveOptions{Force: true}
	f.Git(f.root, "switch", "-qc", "feature")
	Is(t, f.remove("feature", force), worktree.ErrProtected)
	f.reopen(f.root, worktree.Options{Protected: []string{filepath.Join(f.create("a"), "settings.json")}})
	Is(t, f.remove("a", force), worktree.ErrProtected)
	bare := Must(worktree.Clone(t.Context(), f.origin, f.Path("p"), &worktree.Options{Env: f.Env}))
	f.reopen(f.Path("p"), worktree.Options{})
	Is(t, f.remove("main", force), worktree.ErrProtected)
	Is(t, f.remove(bare.BarePath, force), worktree.ErrProtected)
}

func TestANestedWorktreeWithUnsavedWorkBlocksTheRemove(t *testing.T) {
	f := newFixture(t)
	outer := f.create("outer")
	f.Sh(outer, "git worktree add -q node_modules/inner; touch node_modules/inner/draft")
	err := f.remove("outer", worktree.RemoveOptions{})
	Is(t, err, worktree.ErrDirty)
	Contains(t, err.Error(), "nested worktree", "draft")
	f.Sh(outer, "rm node_modules/inner/draft")
	Check(t, f.remove("outer", worktree.RemoveOptions{}))
	Equal(t, f.branches(), []string{"main"})
}

func TestALeaseLastsAsLongAsItsProcess(t *testing.T) {
	f := newFixture(t)
	wt := Must(f.Create(t.Context(), "a", nil))
	agent := f.Command(wt.Path, "sleep", "600")
	Check(t, agent.Start())
	Must(f.Lease(t.Context(), wt.Worktree, agent.Process.Pid, "polecat"))
	err := f.remove("a", worktree.RemoveOptions{})
	Check(t, agent.Process.Kill())
	_ = agent.Wait()
	Is(t, err, worktree.ErrInUse)
	Contains(t, err.Error(), "polecat")
	Check(t, f.remove("a", worktree.RemoveOptions{}))
}

func TestABusyWriterCannotBreakARemove(t *testing.T) {
	f := newFixture(t)
	path := f.create("a")
	writer := f.Command(path, "sh", "-c", "mkdir node_modules; i=0; while [ $i -lt 20000 ]; do i=$((i+1)); : >node_modules/$i; done")
	Check(t, writer.Start())
	Eventually(t, "the writer writes", func() bool { return exists(path, "node_modules", "1") })
	err := f.remove("a", worktree.RemoveOptions{})
	_ = writer.Process.Kill()
	_ = writer.Wait()
	Check(t, err)
	Equal(t, exists(path), false)
}

func TestOnlyAnIntegratedBranchIsDeleted(t *testing.T) {
	t.Parallel()
	for name, land := range map[string]string{
		"merge":              "git merge -q --no-ff --no-edit a",
		"squash":             "git merge -q --squash a; git commit -qm squashed",
		"squash, then edits": "git merge -q --squash a; git commit -qm squashed; echo 3 >f; git commit -qam later",
		"rebase":             "git commit -q --allow-empty -m moved; git cherry-pick main..a; echo 3 >f; git commit -qam later",
		"on the remote":      "git push -q origin a; git -C ../origin merge -q --squash a; git -C ../origin commit -qm squashed; git fetch -q",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			path := f.create("a")
			f.Commit(path, "f", "1")
			f.Commit(path, "f", "2")
			Is(t, f.remove("a", worktree.RemoveOptions{DeleteBranch: true, Force: true}), worktree.ErrUnmerged)
			f.Sh(f.root, land)
			Equal(t, Must(f.List(t.Context(), &worktree.ListOptions{Status: true}))[1].Activity.Integrated, true)
			Check(t, f.remove("a", worktree.RemoveOptions{DeleteBranch: true}))
			Equal(t, f.Git(f.root, "branch", "--list", "a"), "")
			Equal(t, f.Sh(Must(f.Restore(t.Context(), "a", nil)).Path, "git status -sb; cat f"), "## a\n2")
		})
	}
}

func TestPruneTakesOnlyOurOwnIntegratedIdleWorktrees(t *testing.T) {
	f := newFixture(t)
	f.Git(f.root, "worktree", "add", "-q", "../app.worktrees/theirs")
	f.create("fresh")
	follower := f.create("follower")
	for _, branch := range []string{"theirs", "done", "dirty", "leased", "open"} {
		wt := Must(f.Ensure(t.Context(), branch, nil))
		f.Commit(wt.Path, branch, "x")
		if branch != "open" {
			f.Git(f.root, "merge", "-q", "--no-edit", branch)
		}
	}
	f.Git(follower, "merge", "-q", "main")
	f.Write(f.Path("app.worktrees", "dirty", "draft"), "")
	Must(f.Lease(t.Context(), Must(f.Find(t.Context(), "leased")), os.Getpid(), "test"))
	for _, apply := range []bool{false, true} {
		pruned := Must(f.Prune(t.Context(), &worktree.PruneOptions{Apply: apply}))
		if len(pruned) != 1 || pruned[0].Branch != "done" || exists(pruned[0].Path) == apply {
			t.Fatalf("Prune(%v) = %+v", apply, pruned)
		}
	}
}

func TestTheTrashGivesUpWhatCanBeMadeAgainAndNeverUnsavedWork(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.root, "big", strings.Repeat("x", 2<<20))
	f.Commit(f.root, "deleted", "x")
	f.reopen(f.root, worktree.Options{Config: worktree.Config{TrashMiB: 1}})
	dirty := f.create("dirty")
	f.messUp(dirty)
	f.Sh(dirty, "rm deleted; ln -s "+f.origin+" node_modules/link")
	want := f.snapshot(dirty)
	delete(want, "node_modules/x/i.js")
	delete(want, "node_modules/link")
	Check(t, f.remove("dirty", worktree.RemoveOptions{Force: true}))
	f.Sh(f.create("clean"), "echo S >.env")
	Check(t, f.remove("clean", worktree.RemoveOptions{}))
	if trash := Must(f.Trash(t.Context())); len(trash) != 2 || !trash[0].Slimmed || trash[0].Bytes+trash[1].Bytes > 1<<20 {
		t.Fatalf("trash = %+v", trash)
	}

	f.Sh(f.create("orphan"), "git commit -q --allow-empty -m only-here")
	Check(t, f.remove("orphan", worktree.RemoveOptions{}))
	f.Sh(f.root, `git branch -qD orphan; for e in .git/coppice/trash/*/entry.json; do sed 's/"removed": "20../"removed": "2001/' $e >$e.new; mv $e.new $e; done`)
	Check(t, f.Maintain(t.Context()))
	_, err := f.Restore(t.Context(), "clean", nil)
	Is(t, err, worktree.ErrNotFound)
	Equal(t, f.snapshot(Must(f.Restore(t.Context(), "dirty", nil)).Path), want)
	Equal(t, f.Read(f.origin, "README.md"), "hello\n")
	Must(f.Purge(t.Context(), "orphan"))
	Equal(t, f.Sh(f.root, "ls .git/coppice/trash; git for-each-ref refs/coppice"), "")
}

func TestRestoreNeverDisturbsWhatCameAfter(t *testing.T) {
	f := newFixture(t)
	f.addSubmodule()
	f.Write(filepath.Join(f.create("a"), "draft"), "old")
	old := Must(f.Remove(t.Context(), "a", &worktree.RemoveOptions{Force: true}))
	f.Commit(f.create("a"), "new", "x")
	_, err := f.Restore(t.Context(), "a", nil)
	Is(t, err, worktree.ErrExists)
	rescued := Must(f.Restore(t.Context(), old.TrashID, &worktree.RestoreOptions{Branch: "rescued"}))
	Equal(t, f.Sh(rescued.Path, "git status -sb; git -C lib status -s"), "## rescued\n?? draft")

	Check(t, f.remove("a", worktree.RemoveOptions{}))
	f.Git(f.root, "branch", "-f", "a", "main")
	moved := Must(f.Restore(t.Context(), "a", nil))
	Equal(t, f.Sh(moved.Path, "git status -s; cat new"), "x")
	Contains(t, moved.Warnings[0], "detached")
}

func TestASubmodulesOwnTagDoesNotMakeItsCommitSafe(t *testing.T) {
	f := newFixture(t)
	f.addSubmodule()
	f.Sh(f.Path("library"), "git checkout -q --detach; git commit -q --allow-empty -m release; git tag v1; git checkout -q main")
	f.Sh(f.create("fetched")+"/lib", "git fetch -q --tags; git checkout -q v1; git checkout -q -")
	Check(t, f.remove("fetched", worktree.RemoveOptions{}))
	f.Sh(f.create("made")+"/lib", "git commit -q --allow-empty -m mine; git tag v2; cd ..; git commit -qam bump")
	Is(t, f.remove("made", worktree.RemoveOptions{}), worktree.ErrDirty)
}

func TestAFullTrashStillLetsARemoveBeUndone(t *testing.T) {
	f := newFixture(t)
	f.reopen(f.root, worktree.Options{Config: worktree.Config{TrashMiB: 1}})
	age := func() {
		hoursAgo := time.Now().Add(-2 * time.Hour).Format(time.RFC3339)
		f.Sh(f.root, `for e in .git/coppice/trash/*/entry.json; do sed 's/"removed": "[^"]*/"removed": "`+hoursAgo+`/' $e >$e.new; mv $e.new $e; done`)
		Check(t, f.Maintain(t.Context()))
	}
	f.Write(f.create("unsaved")+"/draft", strings.Repeat("x", 2<<20))
	Check(t, f.remove("unsaved", worktree.RemoveOptions{Force: true}))
	f.Write(f.create("large")+"/.env", strings.Repeat("x", 2<<20))
	Check(t, f.remove("large", worktree.RemoveOptions{}))
	Equal(t, len(Must(f.Trash(t.Context()))), 2)
	age()
	f.Write(f.create("small")+"/.env", "only")
	Check(t, f.remove("small", worktree.RemoveOptions{}))
	age()
	Equal(t, f.Read(Must(f.Restore(t.Context(), "small", nil)).Path, ".env"), "only")
	Equal(t, len(Must(f.Trash(t.Context()))), 1)
}

func TestTheTrashKeepsWhatACleanFilterHidesFromGit(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, `git config filter.strip.clean 'grep -v ^OUT'; echo 'notebook filter=strip' >.gitattributes; echo code >notebook; git add .; git commit -qm nb`)
	f.Commit(f.root, "big", strings.Repeat("x", 2<<20))
	f.reopen(f.root, worktree.Options{Config: worktree.Config{TrashMiB: 1}})
	f.Sh(f.create("a"), "echo OUT >>notebook; git add notebook")
	Check(t, f.remove("a", worktree.RemoveOptions{}))
	Equal(t, Must(f.Trash(t.Context()))[0].Bytes < 1<<20, true)
	Equal(t, f.Read(Must(f.Restore(t.Context(), "a", nil)).Path, "notebook"), "code\nOUT\n")
}

func TestAKilledGitsLockOnOurOwnRefDoesNotStopARestore(t *testing.T) {
	f := newFixture(t)
	f.create("a")
	id := Must(f.Remove(t.Context(), "a", nil)).TrashID
	f.Write(f.root+"/.git/refs/coppice/trash/"+id+"/0.lock", "")
	Equal(t, Must(f.Restore(t.Context(), "a", nil)).Branch, "a")
}

func TestAStaleRemoveLeavesAWorktreeThatWasRestoredMeanwhile(t *testing.T) {
	f := newFixture(t)
	wt, other := Must(f.Create(t.Context(), "a", nil)), f.Repo
	rival := func() {
		Must(other.Remove(t.Context(), "a", nil))
		Must(other.Restore(t.Context(), "a", nil))
		f.Write(wt.StateDir()+"/late", "")
	}
	// This git call comes after the remove has inspected, and before it takes the lock.
	var once sync.Once
	f.reopen(f.root, worktree.Options{Logger: slog.New(slog.NewTextHandler(writerFunc(func(line string) {
		if strings.Contains(line, "command=config") {
			once.Do(rival)
		}
	}), &slog.HandlerOptions{Level: slog.LevelDebug}))})
	Is(t, f.remove("a", worktree.RemoveOptions{DeleteBranch: true}), worktree.ErrNotFound)
	Equal(t, f.Read(Must(f.Find(t.Context(), "a")).Path, "README.md"), "hello\n")
}

type writerFunc func(string)

func (w writerFunc) Write(p []byte) (int, error) { w(string(p)); return len(p), nil }

func TestSettingsThatOutliveTheirBranchAreReported(t *testing.T) {
	f := newFixture(t)
	f.create("a")
	f.Sh(f.root, "git config branch.a.pushRemote fork; git config branch.a.b.rebase true; touch .git/config.lock")
	const command = "git config --remove-section branch.a"
	removed := Must(f.Remove(t.Context(), "a", &worktree.RemoveOptions{DeleteBranch: true}))
	Contains(t, strings.Join(removed.Warnings, ""), "(pushremote)", command)
	Contains(t, strings.Join(Must(f.Create(t.Context(), "a", nil)).Warnings, ""), "(pushremote)", command)

	f.Sh(f.root, "rm .git/config.lock")
	Equal(t, Must(f.Remove(t.Context(), "a", &worktree.RemoveOptions{DeleteBranch: true})).Warnings, nil)
}

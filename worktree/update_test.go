package worktree_test

import (
	"context"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func (f *fixture) diff(name string, opts *worktree.DiffOptions) string {
	var patch strings.Builder
	Check(f.t, f.Diff(f.t.Context(), &patch, name, opts))
	return patch.String()
}

func TestUpdateLeavesConflictsReadyToEditAndSparesUnsavedWork(t *testing.T) {
	f := newFixture(t)
	dir := f.create("a")
	f.Git(f.root, "config", "merge.ff", "only")
	f.Commit(f.root, "README.md", "theirs\n")
	f.Commit(f.root, "other.txt", "theirs\n")
	f.Write(dir+"/README.md", "ours\n")
	_, err := f.Update(t.Context(), "a", nil)
	Is(t, err, worktree.ErrDirty)
	Equal(t, f.Read(dir, "README.md"), "ours\n")

	Must(f.CommitAll(t.Context(), "a", "# Ours", nil))
	Equal(t, f.Git(dir, "log", "-1", "--format=%s"), "# Ours")
	Equal(t, Must(f.Update(t.Context(), "a", &worktree.UpdateOptions{OnlyIfLanded: true})).Behind, 2)
	Equal(t, Must(f.Update(t.Context(), "a", nil)).Conflicts, []string{"README.md"})
	Contains(t, f.Read(dir, "README.md"), "<<<<<<<", "theirs")

	f.Write(dir+"/README.md", "both\n")
	f.Write(dir+"/new file", "added\n")
	status := f.Git(dir, "status", "-s")
	Contains(t, f.diff("a", nil), "-theirs\n+both", "+added")
	Lacks(t, f.diff("a", nil), "other.txt")
	Equal(t, f.Git(dir, "status", "-s"), status)

	Must(f.CommitAll(t.Context(), "a", "Merge", nil))
	Equal(t, Must(f.Unsaved(t.Context(), "a")), nil)
	Must(f.Merge(t.Context(), "a", &worktree.MergeOptions{Strategy: worktree.StrategyRebase}))
	Equal(t, f.Read(f.root, "README.md"), "both\n")

	// The branch has landed with no ancestry, and the base has changed the same line since.
	f.Commit(f.root, "README.md", "later\n")
	Equal(t, Must(f.Update(t.Context(), "a", &worktree.UpdateOptions{OnlyIfLanded: true})).UpToDate, true)
	Equal(t, f.Read(dir, "README.md"), "later\n")
}

func TestPushAndARemoteMergeNeverForce(t *testing.T) {
	f := newFixture(t)
	f.Git(f.origin, "config", "receive.denyCurrentBranch", "updateInstead")
	dir := f.create("a")
	f.Commit(dir, "one", "")
	checked := f.Git(dir, "rev-parse", "HEAD")
	f.Commit(dir, "two", "")
	Equal(t, Must(f.Unpushed(t.Context(), "a")), 2)
	Must(f.Push(t.Context(), "a", nil))
	Equal(t, Must(f.Unpushed(t.Context(), "a")), 0)
	Equal(t, f.Git(dir, "rev-parse", "--abbrev-ref", "@{upstream}"), "origin/a")
	f.Git(dir, "commit", "-q", "--amend", "-m", "Rewritten")
	_, err := f.Push(t.Context(), "a", nil)
	Is(t, err, worktree.ErrMoved)
	_, err = f.Push(t.Context(), "a", &worktree.PushOptions{Remote: f.origin})
	Is(t, err, worktree.ErrInvalid)

	races := 1
	f.reopen(f.root, worktree.Options{Steps: worktree.Steps{PreMerge: func(context.Context, worktree.Worktree, string, *worktree.Report) error {
		for ; races > 0; races-- {
			f.Commit(f.origin, "rival", "")
		}
		return nil
	}}})
	opts := &worktree.MergeOptions{Remote: "origin", Commit: checked, Strategy: worktree.StrategySquash}
	_, err = f.Merge(t.Context(), "a", opts)
	Is(t, err, worktree.ErrMoved)
	Must(f.Merge(t.Context(), "a", opts))
	for _, checkout := range []string{f.origin, f.root} {
		Equal(t, f.Sh(checkout, "git status -s; ls"), "README.md\none\nrival")
	}
}

func TestASnapshotCarriesUnsavedWorkAndAPausedMerge(t *testing.T) {
	f := newFixture(t)
	dir := f.create("a")
	f.Commit(dir, "README.md", "ours\n")
	f.Commit(f.root, "README.md", "theirs\n")
	Must(f.Update(t.Context(), "a", nil))
	f.Sh(dir, "echo secret >.env; echo new >new; chmod +x new; ln -s new link; git init -q nested")
	status := f.Git(dir, "status", "-s")
	snapshot := Must(f.Snapshot(t.Context(), "a"))
	Equal(t, Must(f.Snapshot(t.Context(), "a")), snapshot)
	Equal(t, f.Git(dir, "status", "-s"), status)

	f.create("elsewhere")
	Is(t, f.ApplySnapshot(t.Context(), "elsewhere", snapshot), worktree.ErrInvalid)
	copied := Must(f.Create(t.Context(), "b", &worktree.CreateOptions{Base: "a"})).Path
	Check(t, f.ApplySnapshot(t.Context(), "b", snapshot))
	Equal(t, f.Sh(copied, "git status -s | sed 's/^ //'; test -x link; git rev-parse MERGE_HEAD"), "M README.md\n?? link\n?? new\n"+f.Git(f.root, "rev-parse", "main"))
	Equal(t, f.Read(copied, "README.md"), f.Read(dir, "README.md"))
}

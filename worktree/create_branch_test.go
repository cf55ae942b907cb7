package worktree_test

import (
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

// newFixtureWithRemote has the branch "local", and "theirs" only on origin.
func newFixtureWithRemote(t *testing.T) *fixture {
	f := newFixture(t)
	f.Sh(f.root, `git clone -q --bare . ../origin.git; git -C ../origin.git branch theirs
		git -C ../origin.git update-ref refs/pull/7/head HEAD
		git remote set-url origin ../origin.git; git fetch -q origin; git branch local`)
	return f
}

func TestACreateCanDemandANewOrAnExistingBranch(t *testing.T) {
	f := newFixtureWithRemote(t)
	mustBeNew := &worktree.CreateOptions{MustBeNew: true}
	mustExist := &worktree.CreateOptions{MustExist: true}

	_, err := f.Create(t.Context(), "fresh", mustExist)
	Is(t, err, worktree.ErrNotFound)
	for _, taken := range []string{"main", "local", "theirs"} {
		_, err = f.Ensure(t.Context(), taken, mustBeNew)
		Is(t, err, worktree.ErrExists)
	}
	Equal(t, f.branches(), []string{"main"})

	Equal(t, Must(f.Create(t.Context(), "fresh", mustBeNew)).NewBranch, true)
	Equal(t, Must(f.Create(t.Context(), "local", mustExist)).BaseReason, "existing branch")
	Equal(t, Must(f.Create(t.Context(), "theirs", mustExist)).BaseReason, "remote branch")
}

func TestACreateSetsTheUpstreamThatItIsGiven(t *testing.T) {
	f := newFixtureWithRemote(t)
	for branch, upstream := range map[string]string{"new": "origin/not-yet", "local": "origin/main", "theirs": "main"} {
		created := Must(f.Create(t.Context(), branch, &worktree.CreateOptions{Upstream: upstream}))
		Equal(t, created.Warnings, nil)
		Equal(t, f.Git(f.root, "for-each-ref", "--format=%(upstream:short)", "refs/heads/"+branch), upstream)
	}
}

func TestADetachedCreateTakesAnyRevisionAndNoBranch(t *testing.T) {
	f := newFixtureWithRemote(t)
	first := f.Git(f.root, "rev-parse", "HEAD")
	f.Git(f.root, "tag", "v1")
	f.Commit(f.root, "later", "text")
	second := f.Git(f.root, "rev-parse", "HEAD")
	branches := f.Git(f.root, "for-each-ref", "refs/heads")
	Check(t, f.FillPool(t.Context(), 1))

	for _, tc := range []struct{ name, commit string }{
		{name: "main", commit: second},
		{name: "main", commit: second},
		{name: "main~1", commit: first},
		{name: "v1", commit: first},
		{name: "origin/theirs", commit: first},
		{name: "pr:7", commit: first},
	} {
		created := Must(f.Create(t.Context(), tc.name, &worktree.CreateOptions{Detached: true}))
		found := Must(f.Find(t.Context(), created.Path))
		Equal(t, []bool{created.Detached, found.Detached, found.Untrusted}, []bool{true, true, tc.name == "pr:7"})
		Equal(t, f.Git(created.Path, "rev-parse", "HEAD"), tc.commit)
		Equal(t, f.Git(created.Path, "status", "--short"), "")
	}
	Equal(t, f.Git(f.root, "for-each-ref", "refs/heads"), branches)
}

func TestACreateThatCannotMeetItsDemandsLeavesNothing(t *testing.T) {
	f := newFixture(t)
	for _, tc := range []struct {
		name string
		opts worktree.CreateOptions
		want error
	}{
		{name: "a", opts: worktree.CreateOptions{MustBeNew: true, MustExist: true}, want: worktree.ErrInvalid},
		{name: "a", opts: worktree.CreateOptions{MustExist: true, Base: "main"}, want: worktree.ErrInvalid},
		{name: "a", opts: worktree.CreateOptions{Upstream: "orign/main"}, want: worktree.ErrNotFound},
		{name: "a", opts: worktree.CreateOptions{Upstream: "origin/a b"}, want: worktree.ErrInvalid},
		{name: "main", opts: worktree.CreateOptions{Detached: true, Upstream: "main"}, want: worktree.ErrInvalid},
		{name: "main", opts: worktree.CreateOptions{Detached: true, Base: "main"}, want: worktree.ErrInvalid},
		{name: "", opts: worktree.CreateOptions{Detached: true}, want: worktree.ErrInvalid},
		{name: "--all", opts: worktree.CreateOptions{Detached: true}, want: worktree.ErrNotFound},
	} {
		_, err := f.Create(t.Context(), tc.name, &tc.opts)
		Is(t, err, tc.want)
	}
	f.leftNothing()
}

func TestEnsureFindsADetachedWorktreeByItsFolder(t *testing.T) {
	f := newFixture(t)
	_, err := f.Ensure(t.Context(), "main", &worktree.CreateOptions{Detached: true})
	Is(t, err, worktree.ErrInvalid)

	opts := &worktree.CreateOptions{Detached: true, Dir: f.Path("review")}
	Equal(t, Must(f.Ensure(t.Context(), "main", opts)).Existed, false)
	Equal(t, Must(f.Ensure(t.Context(), "main", opts)).Existed, true)
}

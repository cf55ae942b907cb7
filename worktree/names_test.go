package worktree_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

// start creates a worktree, and returns the subject of the commit that it starts at.
func (f *fixture) start(branch string, opts worktree.CreateOptions) (subject, said string) {
	f.t.Helper()
	wt, err := f.Create(f.t.Context(), branch, &opts)
	Check(f.t, err)
	return f.Git(wt.Path, "log", "-1", "--format=%s"), strings.Join(append(wt.Warnings, wt.Notes...), "\n")
}

// addRemote adds a remote whose branch "feature" has one commit, named after it.
func (f *fixture) addRemote(name string) {
	dir := f.Path(strings.ReplaceAll(name, "/", "-"))
	f.Git(f.Dir, "clone", "-q", f.origin, dir)
	f.Sh(dir, "git switch -qc feature; git commit -q --allow-empty -m "+name)
	f.Git(f.root, "remote", "add", "-f", name, dir)
}

func TestARemotesBranchIsFoundAsGitSwitchFindsIt(t *testing.T) {
	f := newFixture(t)
	f.addRemote("team/alice")
	f.addRemote("odd")
	f.Sh(f.root, "git config remote.odd.fetch '+refs/heads/*:refs/odd/*'; git update-ref -d refs/remotes/odd/feature; git fetch -q odd")
	_, err := f.Create(t.Context(), "feature", nil)
	Contains(t, err.Error(), "odd, team/alice")
	Equal(t, Must(f.Branches(t.Context())), []string{"feature", "main"})

	for _, remote := range []string{"team/alice", "odd"} {
		f.Git(f.root, "config", "checkout.defaultRemote", remote)
		subject, _ := f.start("feature", worktree.CreateOptions{})
		Equal(t, subject+" "+f.Git(f.root, "config", "branch.feature.remote"), remote+" "+remote)
		f.Sh(f.root, "git worktree remove ../app.worktrees/feature; git branch -qD feature")
	}
	for _, name := range []string{"team/alice/feature", "remotes/team/alice/feature", "remotes/origin/absent", "heads/main"} {
		_, err := f.Create(t.Context(), name, nil)
		Is(t, err, worktree.ErrInvalid)
	}
}

func TestTheBaseFollowsItsOwnRemoteWhateverItIsCalled(t *testing.T) {
	f := newFixture(t)
	f.Git(f.root, "remote", "rename", "origin", "upstream")
	f.addRemote("fork")
	f.Commit(f.origin, "newer", "")
	subject, _ := f.start("a", worktree.CreateOptions{Fetch: true})
	Equal(t, subject, "Write newer")
	status := Must(f.List(t.Context(), &worktree.ListOptions{Status: true}))[1].Activity
	Equal(t, fmt.Sprint(status.Ahead, status.Integrated), "0 false")
	_, said := f.start("b", worktree.CreateOptions{})
	Contains(t, said, "behind upstream/main")
}

func TestANarrowCloneFetchesTheBranchThatIsAskedFor(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.origin, "for b in feature release; do git switch -qc $b main; git commit -q --allow-empty -m $b; done; git switch -q main")
	f.Git(f.Dir, "clone", "-q", "--depth=1", "file://"+f.origin, "narrow")
	f.reopen(f.Path("narrow"), worktree.Options{})
	_, said := f.start("new", worktree.CreateOptions{})
	Contains(t, said, "only some branches")
	for branch, opts := range map[string]worktree.CreateOptions{"feature": {Fetch: true}, "hotfix": {Fetch: true, Base: "release"}} {
		subject, _ := f.start(branch, opts)
		Equal(t, subject, cmp.Or(opts.Base, branch))
	}
}

func TestAStaleRemoteHeadIsNotFollowedInSilence(t *testing.T) {
	t.Parallel()
	for renamed, want := range map[string]string{"master": "Write after", "trunk": "Start"} {
		t.Run(renamed, func(t *testing.T) {
			f := newFixture(t)
			f.Git(f.origin, "branch", "-m", renamed)
			f.Sh(f.root, "git branch -m "+renamed+"; git -c remote.origin.followRemoteHEAD=never fetch -q; git branch -qu origin/"+renamed)
			f.Commit(f.root, "after", "")
			subject, said := f.start("a", worktree.CreateOptions{})
			Equal(t, subject, want)
			Contains(t, said, "git remote set-head origin --auto")
		})
	}
}

func TestADiskThatIgnoresCaseGetsNoTwoBranchesThatItWouldConfuse(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "git config core.ignorecase true; git branch fix/login; git pack-refs --all")
	for _, name := range []string{"MAIN", "fix/Login", "Fix/other"} {
		_, err := f.Create(t.Context(), name, nil)
		Is(t, err, worktree.ErrExists)
	}
	f.create("fix/other")
}

func TestAWorktreeIsMeasuredAgainstItsOwnBase(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.create("release"), "release", "")
	hotfix := Must(f.Create(t.Context(), "hotfix", &worktree.CreateOptions{Base: "release"}))
	f.Commit(hotfix.Path, "fix", "")
	status := func() worktree.Activity {
		all := Must(f.List(t.Context(), &worktree.ListOptions{Status: true}))
		return *all[slices.IndexFunc(all, func(wt worktree.Worktree) bool { return wt.Branch == "hotfix" })].Activity
	}
	Equal(t, status().Ahead, 1)
	Contains(t, Must(f.Merge(t.Context(), "hotfix", &worktree.MergeOptions{Preview: true})).Warnings[0], "commits of release to main")

	Equal(t, Must(f.Merge(t.Context(), "hotfix", &worktree.MergeOptions{Target: "release"})).Warnings, nil)
	Equal(t, status().Integrated, true)
	Equal(t, len(Must(f.Prune(t.Context(), &worktree.PruneOptions{Apply: true, DeleteBranches: true}))), 1)
	Equal(t, f.branches(), []string{"main", "release"})
}

func TestABranchThatGitHoldsIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	stack := f.create("part2")
	f.Commit(stack, "one", "")
	f.Git(stack, "branch", "part1")
	f.Commit(stack, "two", "")
	f.Commit(f.create("fix"), "fix", "")
	f.Sh(stack, "GIT_SEQUENCE_EDITOR='sed -i.bak 1s/pick/edit/' git rebase -qi --update-refs main")
	_, err := f.Merge(t.Context(), "fix", &worktree.MergeOptions{Target: "part1"})
	Is(t, err, worktree.ErrBusy)
	_, err = f.Ensure(t.Context(), "part1", nil)
	Is(t, err, worktree.ErrBusy)

	f.Sh(stack, "git rebase --continue; git commit -q --allow-empty -m three; git bisect start HEAD main")
	Equal(t, Must(f.Find(t.Context(), "part2")).Path, stack)
	_, err = f.Merge(t.Context(), "fix", &worktree.MergeOptions{Target: "part2"})
	Is(t, err, worktree.ErrDirty)
	Check(t, f.remove("part2", worktree.RemoveOptions{}))
	Must(f.Restore(t.Context(), "part2", nil))
	Equal(t, f.Sh(stack, "git bisect reset 2>/dev/null >&2; git branch --show-current"), "part2")
}

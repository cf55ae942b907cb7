package worktree_test

import (
	"context"
	"net"
	"os"
	"runtime"
	"testing"

	"github.com/coppice/coppice/internal/layout"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func (f *fixture) removeAndRestore(branch string) {
	f.t.Helper()
	Check(f.t, f.remove(branch, worktree.RemoveOptions{Force: true}))
	Must(f.Restore(f.t.Context(), branch, nil))
}

func TestASubmoduleGetsWorktreesOfItsOwn(t *testing.T) {
	f := newFixture(t)
	f.addSubmodule()
	f.Git(f.root+"/lib", "config", "extensions.worktreeConfig", "true")
	f.reopen(f.root+"/lib", worktree.Options{})
	path := f.create("a")
	f.removeAndRestore("a")
	Equal(t, f.Sh(path, "git rev-parse --show-toplevel; git status -s; cat README.md"), f.Path("app-lib.worktrees/a")+"\nhello")
	Equal(t, exists(f.root, ".git/modules/lib/README.md"), false)
	Equal(t, f.Git(f.root, "status", "-s"), "")
}

func TestARemoveDoesNotStrandASubmodulesWorktree(t *testing.T) {
	f := newFixture(t)
	f.addSubmodule()
	f.Git(f.create("a")+"/lib", "worktree", "add", "-q", "-b", "patch", f.Path("patch"))
	Is(t, f.remove("a", worktree.RemoveOptions{}), worktree.ErrDirty)
	f.removeAndRestore("a")
	Equal(t, f.Git(f.Path("patch"), "branch", "--show-current"), "patch")
}

func TestPostCheckoutSeesWhatItSeesUnderGit(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.git/hooks/post-checkout", "#!/bin/sh\nenv | grep -E '^(GIT_|LANGUAGE|PATH)' | sort >seen\n")
	f.Git(f.root, "worktree", "add", "-q", f.Path("plain"))
	Equal(t, f.Read(f.create("a"), "seen"), f.Read(f.Path("plain/seen")))
}

func TestHooksInAnIgnoredFolderApplyInAWorktree(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.husky/_/.gitignore", "*")
	f.Write(f.root+"/.husky/_/pre-commit", "#!/bin/sh\nexit 1\n")
	f.Git(f.root, "config", "core.hooksPath", ".husky/_")
	Equal(t, f.Sh(f.create("a"), "git status -s; git commit -q --allow-empty -m x || echo stopped"), "stopped")

	f.Git(f.root, "config", "core.hooksPath", ".git/hooks")
	Contains(t, Must(f.Create(t.Context(), "b", nil)).Warnings[0], "git runs no hooks here")
}

func TestAFilterFindsItsKeysInEveryWorktree(t *testing.T) {
	f := newFixture(t, refsInFiles)
	f.Write(f.root+"/.git/git-crypt/keys/default", "key")
	const filter = `test -r "$(git rev-parse --git-dir)/git-crypt/keys/default" && tr a-z n-za-m`
	for key, value := range map[string]string{"clean": filter, "smudge": filter, "required": "true"} {
		f.Git(f.root, "config", "filter.git-crypt."+key, value)
	}
	f.Commit(f.root, ".gitattributes", "secret filter=git-crypt")
	f.Commit(f.root, "secret", "hello\n")
	Check(t, f.FillPool(t.Context(), 1))
	paths := []string{f.create("pooled"), f.create("cold")}
	f.removeAndRestore("cold")
	paths = append(paths, Must(f.Setup(t.Context(), nil)).MainWorktreePath)
	for _, path := range paths {
		Equal(t, f.Sh(path, "echo more >>secret; git commit -qam more; cat secret"), "hello\nmore")
	}
}

func TestSetupInACopyLeavesTheOriginalsWorktrees(t *testing.T) {
	f := newFixture(t, refsInFiles)
	path := f.create("a")
	f.Sh(f.Dir, "cp -a app copy")
	f.reopen(f.Path("copy"), worktree.Options{})
	f.Commit(f.create("b"), "b", "")
	_, err := f.Merge(t.Context(), "b", &worktree.MergeOptions{Target: "a"})
	Is(t, err, worktree.ErrProtected)
	Must(f.Setup(t.Context(), nil))
	Equal(t, f.Sh(path, "git rev-parse --git-common-dir; git status -s"), f.root+"/.git")
}

func TestARelativeLinkStaysRelative(t *testing.T) {
	f := newFixture(t, refsInFiles)
	path := f.create("a")
	f.Write(path+"/.git", "gitdir: ../../app/.git/worktrees/a\n")
	f.removeAndRestore("a")
	Equal(t, f.Read(path, ".git"), "gitdir: ../../app/.git/worktrees/a\n")
	Must(f.Setup(t.Context(), nil))
	Equal(t, f.Read(path, ".git"), "gitdir: ../../app/.bare/worktrees/a\n")
}

func TestAMovedCheckoutCarriesOn(t *testing.T) {
	f := newFixture(t)
	path := f.create("a")
	f.Sh(f.Dir, "mv app renamed")
	_, err := worktree.Open(t.Context(), path, &worktree.Options{Env: f.Env})
	Is(t, err, worktree.ErrNotRepo)
	f.reopen(f.Path("renamed"), worktree.Options{})
	Equal(t, f.Git(Must(f.Find(t.Context(), "a")).Path, "branch", "--show-current"), "a")

	f.Sh(f.Dir, "mv app.worktrees/a moved; touch moved/draft")
	f.reopen(f.Path("moved"), worktree.Options{})
	Is(t, f.remove("a", worktree.RemoveOptions{}), worktree.ErrDirty)
	f.removeAndRestore("a")
	Equal(t, f.Git(f.Path("moved"), "status", "-s"), "?? draft")
}

func TestAnIncludedFolderBringsItsClonesButNoWorktree(t *testing.T) {
	f := newFixture(t)
	f.Write(f.root+"/.worktreeinclude", "node_modules/")
	f.Sh(f.root, "git clone -q ../origin node_modules/cloned; git worktree add -q node_modules/linked; mkfifo node_modules/pipe")
	wt := Must(f.Create(t.Context(), "a", nil))
	Equal(t, wt.Copied, []string{"node_modules/"})
	Equal(t, f.Sh(wt.Path, "ls node_modules; git -C node_modules/cloned log --format=%s"), "cloned\nStart")
	Contains(t, wt.Warnings[0], "node_modules/linked was not copied")
}

func TestALockedConfigCostsOnlyTheUpstream(t *testing.T) {
	f := newFixture(t)
	f.addRemote("other")
	f.Write(f.root+"/.git/config.lock", "")
	subject, said := f.start("feature", worktree.CreateOptions{})
	Equal(t, subject, "other")
	Contains(t, said, "--set-upstream-to other/feature")
}

func TestABlockOfPortsHasNoListener(t *testing.T) {
	f := newFixture(t)
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	busy := listener.Addr().(*net.TCPAddr).Port
	var mergePort int
	f.reopen(f.root, worktree.Options{
		Config: worktree.Config{FirstPort: busy - 3},
		Steps: worktree.Steps{PreMerge: func(_ context.Context, wt worktree.Worktree, _ string, _ *worktree.Report) error {
			mergePort = wt.Port
			return nil
		}},
	})
	wt := Must(f.Create(t.Context(), "a", nil))
	Equal(t, wt.Port > busy, true)

	f.Commit(wt.Path, "a", "")
	f.Git(f.root, "branch", "no-worktree", "a")
	Must(f.Merge(t.Context(), "no-worktree", nil))
	Equal(t, mergePort > wt.Port, true)
}

func TestAMergeFollowsTheTargetsAttributesWhereverItIs(t *testing.T) {
	f := newFixture(t, refsInFiles)
	f.Sh(f.root, `git switch -qc release; printf 'lock -merge\nlog merge=union\n' >.gitattributes; seq 20 >lock; echo >log; git add .; git commit -qm files
		git switch -qc lock; sed -i.bak 1s/1/first/ lock; git commit -qam lock
		git switch -qc log release; echo theirs >>log; git commit -qam log
		git switch -q release; echo last >>lock; echo ours >>log; git commit -qam ours; git switch -q main`)
	check := func() {
		t.Helper()
		opts := &worktree.MergeOptions{Target: "release", Preview: true}
		_, err := f.Merge(t.Context(), "lock", opts)
		Is(t, err, worktree.ErrConflict)
		Must(f.Merge(t.Context(), "log", opts))
	}
	check()
	Must(f.Setup(t.Context(), nil))
	check()
	f.create("release")
	check()
}

func TestTheMainCheckoutOfABareLayoutIsFoundWithAnyDefaultBranch(t *testing.T) {
	f := newFixture(t)
	f.Git(f.origin, "branch", "-m", "trunk")
	cloned := Must(worktree.Clone(t.Context(), f.origin, f.Path("second"), &worktree.Options{Env: f.Env}))
	Equal(t, Must(layout.Find(f.Path("second"))).Main(), cloned.MainWorktreePath)
}

func TestWhatIsWrongWithARepositoryIsNamed(t *testing.T) {
	f := newFixture(t)
	f.Write(f.Path("app.worktrees"), "notes")
	_, err := f.Create(t.Context(), "a", nil)
	Contains(t, err.Error(), "app.worktrees is in the way")
	Check(t, os.Remove(f.Path("app.worktrees")))

	f.Git(f.root, "config", "core.bare", "true")
	f.reopen(f.root, worktree.Options{})
	wt := Must(f.Create(t.Context(), "a", nil))
	Contains(t, wt.Path+wt.Warnings[0], "app.worktrees/a", "core.bare")
	f.Commit(wt.Path, "a", "")
	_, err = f.Merge(t.Context(), "a", nil)
	Is(t, err, worktree.ErrInvalid)

	f.Write(f.root+"/.git/worktrees/a/HEAD", "")
	Is(t, f.remove(wt.Path, worktree.RemoveOptions{}), worktree.ErrDamaged)
}

func TestAPathThatIsNotUTF8ComesBackAsItWas(t *testing.T) {
	if runtime.GOOS == "darwin" {
		t.Skip("macOS has no such paths")
	}
	f := newFixture(t)
	wt := Must(f.Create(t.Context(), "caf\xe9", &worktree.CreateOptions{Dir: f.Path("caf\xe9")}))
	f.removeAndRestore(wt.Branch)
	Equal(t, f.Git(wt.Path, "branch", "--show-current"), wt.Branch)
}

func TestNothingIsDoneFromACopyOfAWorktree(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.Dir, "cp -a "+f.create("a")+" copy")
	_, err := worktree.Open(t.Context(), f.Path("copy"), &worktree.Options{Env: f.Env})
	Is(t, err, worktree.ErrNotRepo)
}

func TestADriverThatKeepsOurSideDoesNotMakeABranchIntegrated(t *testing.T) {
	f := newFixture(t)
	f.Git(f.root, "config", "merge.ours.driver", "true")
	f.Commit(f.root, ".gitattributes", "README.md merge=ours\n")
	f.Commit(f.create("a"), "README.md", "theirs\n")
	f.Commit(f.root, "README.md", "ours\n")
	Is(t, f.remove("a", worktree.RemoveOptions{DeleteBranch: true}), worktree.ErrUnmerged)
}

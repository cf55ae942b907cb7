package worktree_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func TestCreateMakesACleanCheckoutBesideTheRepository(t *testing.T) {
	f := newFixture(t)
	Equal(t, Must(f.Status(t.Context())), worktree.Status{Worktrees: 1, MainBranch: "main"})
	f.Sh(f.root, "git switch -qc elsewhere; git commit -q --allow-empty -m other")
	wt := Must(f.Create(t.Context(), "feature/dark-mode", nil))
	Equal(t, wt.Path, f.Path("app.worktrees", "feature-dark-mode"))
	Equal(t, []string{wt.Base, wt.Commit, wt.BaseReason}, []string{"main", f.Git(f.root, "rev-parse", "main"), "default branch"})
	Equal(t, f.Git(wt.Path, "status", "-sb"), "## feature/dark-mode")
	Equal(t, f.Read(wt.Path, "README.md"), "hello\n")
	Equal(t, Must(f.Status(t.Context())), worktree.Status{Enabled: true, Worktrees: 2, MainBranch: "main"})
}

func TestOnlyARemoteBranchOfTheSameNameIsTracked(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.origin, "git switch -qc theirs; git commit -q --allow-empty -m theirs; git switch -q main")
	f.Sh(f.root, "git fetch -q; git branch local; git config branch.autoSetupMerge always")
	fresh := Must(f.Create(t.Context(), "fresh", &worktree.CreateOptions{Base: "origin/main"}))
	Equal(t, f.Git(fresh.Path, "status", "-sb"), "## fresh")
	Equal(t, f.Git(f.create("local"), "status", "-sb"), "## local")
	Equal(t, f.Git(f.create("theirs"), "status", "-sb"), "## theirs...origin/theirs")
}

func TestBranchesWithOneSlugCoexist(t *testing.T) {
	f := newFixture(t)
	first, second := f.create("feat/x"), f.create("feat-x")
	Equal(t, []string{Must(f.Find(t.Context(), "feat/x")).Path, Must(f.Find(t.Context(), "feat-x")).Path}, []string{first, second})
	for _, clash := range []string{"feat", "feat-x/y"} {
		_, err := f.Create(t.Context(), clash, nil)
		Is(t, err, worktree.ErrExists)
		Contains(t, err.Error(), "beside feat")
	}
}

func TestNamesStayText(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"", "-b", "--force", "a b", "a..b", "@{-1}", "HEAD", "x\x00y", "x.lock", "../up", "refs/heads/x"} {
		_, err := f.Create(t.Context(), name, nil)
		Is(t, err, worktree.ErrInvalid)
	}
	_, err := f.Create(t.Context(), "x", &worktree.CreateOptions{Base: "--all"})
	Is(t, err, worktree.ErrNotFound)
	f.leftNothing()
	for _, name := range []string{"$(touch${IFS}x);'\"`id`", "修复/登录"} {
		Equal(t, f.Git(f.create(name), "branch", "--show-current"), name)
	}
}

func TestRefusalsCarryWhatTheCallerNeeds(t *testing.T) {
	f := newFixture(t)
	path := f.create("feature/login")
	_, err := f.Create(t.Context(), "feature/login", nil)
	if taken, ok := errors.AsType[*worktree.CheckedOutError](err); !ok || taken.Path != path {
		t.Errorf("Create = %v", err)
	}
	_, err = f.Find(t.Context(), "login")
	if miss, ok := errors.AsType[*worktree.NotFoundError](err); !ok || miss.Near[0] != "feature/login" {
		t.Errorf("Find = %v", err)
	}
	f.Write(f.Path("file"), "")
	_, err = f.Create(t.Context(), "x", &worktree.CreateOptions{Dir: f.Path("file")})
	Is(t, err, worktree.ErrExists)
	_, err = worktree.Open(t.Context(), f.Path("absent"), nil)
	if _, ok := errors.AsType[*worktree.FilesystemError](err); !ok {
		t.Errorf("Open = %v", err)
	}
	_, err = worktree.Open(t.Context(), f.Home, nil)
	Is(t, err, worktree.ErrNotRepo)
	f.Git(f.Dir, "init", "-q", "empty")
	f.reopen(f.Path("empty"), worktree.Options{})
	_, err = f.Create(t.Context(), "x", nil)
	Is(t, err, worktree.ErrNoCommits)
}

func TestPostCheckoutRunsAndItsFailureIsAWarning(t *testing.T) {
	f := newFixture(t)
	hook := filepath.Join(f.root, ".git/hooks/post-checkout")
	f.Write(hook, "#!/bin/sh\necho no indexer >&2; exit 1\n")
	Contains(t, Must(f.Create(t.Context(), "failed", nil)).Warnings[0], "post-checkout", "no indexer")
	f.Write(hook, "#!/bin/sh\necho \"$@\" >ran\n")
	Equal(t, f.Read(f.create("a/b"), "ran"), strings.Repeat("0", 40)+" "+f.Git(f.root, "rev-parse", "main")+" 1\n")
}

func TestCancellationLeavesNothing(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := f.Create(worktree.WithProgress(ctx, func(string) { cancel() }), "a", nil)
	Is(t, err, context.Canceled)
	f.leftNothing()
}

func TestThirtyTwoProcessesCreateAtOnce(t *testing.T) {
	f := newFixture(t)
	Equal(t, f.together(32, func(i int) []string { return []string{"create", fmt.Sprint("agent/", i), "origin/main"} }), nil)
	ports := map[int]bool{}
	for _, wt := range Must(f.List(t.Context(), nil))[1:] {
		ports[wt.Port/10] = true
		Equal(t, f.Read(wt.Path, "README.md"), "hello\n")
	}
	Equal(t, len(ports), 32)
}

func TestEnsureGivesEveryCallerTheOneWorktree(t *testing.T) {
	f := newFixture(t)
	var all sync.WaitGroup
	for range 6 {
		all.Go(func() { Equal(t, Must(f.Ensure(t.Context(), "a", nil)).Path, f.Path("app.worktrees", "a")) })
	}
	all.Wait()
	Check(t, os.RemoveAll(f.Path("app.worktrees", "a")))
	Equal(t, f.Read(Must(f.Ensure(t.Context(), "a", nil)).Path, "README.md"), "hello\n")
}

func TestCreateOutlastsAnotherGitProcess(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.origin, "git branch theirs")
	f.Sh(f.root, "git fetch -q; git worktree add -q ../other; touch .git/config.lock; : >.git/worktrees/other/commondir")
	outsider := f.Command(f.root, "sh", "-c", "sleep 0.1; echo ../.. >.git/worktrees/other/commondir; sleep 0.2; rm .git/config.lock")
	Check(t, outsider.Start())
	Equal(t, f.Git(f.create("theirs"), "status", "-sb"), "## theirs...origin/theirs")
	Check(t, outsider.Wait())
}

func TestInheritedGitVariablesAreIgnored(t *testing.T) {
	f := newFixture(t)
	f.messUp(f.root)
	before := f.snapshot(f.root)
	f.reopen(f.root, worktree.Options{Env: f.Env.With("GIT_DIR="+f.origin+"/.git", "GIT_INDEX_FILE="+f.root+"/.git/index", "GIT_WORK_TREE="+f.origin)})
	Equal(t, f.Git(f.create("a"), "status", "-sb"), "## a")
	Equal(t, f.snapshot(f.root), before)
	Equal(t, f.Git(f.origin, "branch", "--list", "a"), "")
}

func TestEveryLayoutWorksFromAnyDirectory(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, open, want string }{
		"subfolder of a worktree": {"git -C app worktree add -q ../w; mkdir w/sub", "w/sub", "app.worktrees/a"},
		"git directory":           {"", "app/.git/refs", "app.worktrees/a"},
		"symlink":                 {"ln -s app link", "link", "app.worktrees/a"},
		".bare":                   {"git clone -q --bare origin p/.bare; echo 'gitdir: ./.bare' >p/.git", "p", "p/a"},
		"bare .git":               {"git clone -q --bare origin q/.git", "q", "q/a"},
		"bare repository":         {"git clone -q --bare origin b.git; git config --global safe.bareRepository explicit", "b.git", "b.worktrees/a"},
		"separate git directory":  {"git clone -q --separate-git-dir sep.git origin sep", "sep", "sep.worktrees/a"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Sh(f.Dir, c.script)
			f.reopen(f.Path(c.open), worktree.Options{})
			Equal(t, f.create("a"), f.Path(c.want))
			Equal(t, Must(f.Status(t.Context())).MainBranch, "main")
			f.reopen(f.Path(c.want), worktree.Options{})
			Check(t, f.remove("a", worktree.RemoveOptions{}))
		})
	}
}

func TestThePathAndBaseAreSettings(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "git switch -qc develop; git commit -q --allow-empty -m develop; git switch -q main; mkdir ../real; ln -s real ../link")
	f.reopen(f.root, worktree.Options{Config: worktree.Config{Path: "../link/{{.Repo}}-{{.Slug}}", Base: "develop"}})
	Equal(t, f.Git(f.create("a/b"), "log", "-1", "--format=%s"), "develop")
	Equal(t, Must(f.Find(t.Context(), f.Path("link", "app-a-b"))).Path, f.Path("real", "app-a-b"))
}

func TestListShowsDetachedLockedAndMissingWorktrees(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "git worktree add -q --detach ../a; git worktree add -q --lock --reason 'on a stick' ../b; git worktree add -q ../c; rm -r ../c")
	var got []string
	for _, wt := range Must(f.List(t.Context(), nil)) {
		got = append(got, fmt.Sprint(wt.Branch, " ", wt.Main, wt.Detached, wt.Missing, " ", wt.LockReason))
	}
	Equal(t, got, []string{"main true false false ", " false true false ", "b false false false on a stick", "c false false true "})
}

func TestFetchFollowsTheRemotesNewDefaultBranch(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.origin, "new", "1")
	f.Git(f.root, "fetch", "-q")
	Contains(t, Must(f.Create(t.Context(), "stale", nil)).Warnings[0], "behind origin/main")
	Equal(t, f.Read(Must(f.Create(t.Context(), "a", &worktree.CreateOptions{Fetch: true})).Path, "new"), "1")
	f.Git(f.origin, "switch", "-qc", "next")
	f.Commit(f.origin, "new", "2")
	Equal(t, f.Read(Must(f.Create(t.Context(), "b", &worktree.CreateOptions{Fetch: true})).Path, "new"), "2")
}

func TestFetchingCreatesRunTogether(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.origin, "new", "1")
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			Equal(t, Must(f.Create(t.Context(), fmt.Sprint("a", i), &worktree.CreateOptions{Fetch: true})).Commit, f.Git(f.origin, "rev-parse", "HEAD"))
		})
	}
	all.Wait()
}

func TestAPullRequestGetsNothingPrivateWithoutConsent(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.origin, "git switch -q --detach; echo theirs >pr; git add pr; git commit -qm pr; git update-ref refs/pull/7/head HEAD; git switch -q main")
	f.Sh(f.root, "echo .env >.worktreeinclude; echo SECRET >.env")
	f.Write(filepath.Join(f.root, ".git/hooks/post-checkout"), "#!/bin/sh\ntouch ran\n")
	for _, c := range []struct {
		name    string
		consent bool
	}{{"pr:7", false}, {"pr-7", false}, {"pr:7", true}} {
		wt := Must(f.Create(t.Context(), c.name, &worktree.CreateOptions{TrustCode: c.consent}))
		Equal(t, f.Read(wt.Path, "pr"), "theirs\n")
		Equal(t, []bool{!wt.Untrusted, exists(wt.Path, ".env"), exists(wt.Path, "ran")}, []bool{c.consent, c.consent, c.consent})
		Check(t, f.remove("pr-7", worktree.RemoveOptions{Force: true}))
	}
	_, err := f.Create(t.Context(), "pr:8", nil)
	Is(t, err, worktree.ErrNotFound)
}

func TestSparseCheckoutLeavesOtherWorktreesWhole(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.origin, "mkdir api web; touch api/a web/w; git add .; git commit -qm more")
	bare := Must(worktree.Clone(t.Context(), f.origin, f.Path("p"), &worktree.Options{Env: f.Env}))
	f.reopen(bare.MainWorktreePath, worktree.Options{})
	wt := Must(f.Create(t.Context(), "a", &worktree.CreateOptions{Sparse: []string{"api"}}))
	Equal(t, f.Sh(wt.Path, "ls; git status -s"), "README.md\napi")
	Equal(t, f.Sh(f.create("b"), "ls; git status -s; git -C ../main status -s"), "README.md\napi\nweb")
	Check(t, f.remove("a", worktree.RemoveOptions{}))
}

func TestCloneGivesABareLayoutThatFetches(t *testing.T) {
	f := newFixture(t)
	opts := &worktree.Options{Env: f.Env}
	bare := Must(worktree.Clone(t.Context(), f.origin, f.Path("p"), opts))
	Equal(t, bare.MainWorktreePath, f.Path("p", "main"))
	f.Commit(f.origin, "new", "1")
	Equal(t, f.Sh(bare.MainWorktreePath, "git fetch -q; git status -sb; ls -A .."), "## main...origin/main [behind 1]\n.bare\n.git\nmain")
	if _, err := worktree.Clone(t.Context(), f.Path("absent"), f.Path("x", "y"), opts); err == nil || exists(f.Dir, "x") {
		t.Errorf("Clone = %v, or it left a folder", err)
	}
}

func TestARemoteBranchsFullNameMakesNoLocalBranch(t *testing.T) {
	f := newFixture(t)
	_, err := f.Create(t.Context(), "origin/main", nil)
	Is(t, err, worktree.ErrInvalid)
	f.leftNothing()
}

func TestFetchWorksInAPlainBareClone(t *testing.T) {
	f := newFixture(t)
	f.Git(f.Dir, "clone", "-q", "--bare", f.origin, "plain.git")
	f.reopen(f.Path("plain.git"), worktree.Options{})
	f.Commit(f.origin, "news", "x")
	Equal(t, f.Read(Must(f.Create(t.Context(), "a", &worktree.CreateOptions{Fetch: true})).Path, "news"), "x")
}

func TestABranchOffAPullRequestIsAStrangersCodeToo(t *testing.T) {
	f := newFixture(t)
	f.Git(f.origin, "update-ref", "refs/pull/7/head", "HEAD")
	f.create("pr:7")
	Equal(t, Must(f.Create(t.Context(), "fix", &worktree.CreateOptions{Base: "pr-7"})).Untrusted, true)
}

package worktree_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func TestIncludedFilesAreCopiedWithTheirModes(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.root, ".gitignore", ".env\nlocal/\n")
	f.Write(filepath.Join(f.root, ".worktreeinclude"), "\uFEFF.env\r\n# comment\r\nlocal/\r\ndraft.txt\r\n")
	f.Sh(f.root, "echo S >.env; chmod 600 .env; mkdir -m 700 local; echo x >local/run; chmod 755 local/run; ln -s run local/link; touch draft.txt")
	wt := Must(f.Create(t.Context(), "a", nil))
	Equal(t, wt.Copied, []string{".env", "local/"})
	for file, mode := range map[string]os.FileMode{".env": 0o600, "local": 0o700, "local/run": 0o755} {
		Equal(t, Must(os.Stat(filepath.Join(wt.Path, file))).Mode().Perm(), mode)
	}
	Equal(t, f.Sh(wt.Path, "git status -s; readlink local/link; cat .env"), "run\nS")
}

func TestIncludedFilesNeverLeaveTheWorktreeOrBecomeCommittable(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, `git switch -qc odd; mkdir ../outside; ln -s ../../outside conf; : >.gitignore; git add .; git commit -qm odd; git switch -q main
		echo .env >.worktreeinclude; mkdir conf; echo S >conf/.env; echo S >.env`)
	wt := Must(f.Create(t.Context(), "odd", nil))
	Equal(t, f.Sh(wt.Path, "ls -A ../../outside; git status -s"), "")
	Contains(t, strings.Join(wt.Warnings, "\n"), "symlink", "does not ignore")
}

func TestPortsAreStableAndFreedOnRemoval(t *testing.T) {
	f := newFixture(t)
	f.reopen(f.root, worktree.Options{Config: worktree.Config{FirstPort: 4000, Ports: 5}})
	port := func(branch string) int { return Must(f.Ensure(t.Context(), branch, nil)).Port }
	Equal(t, []int{port("a"), port("b"), port("a")}, []int{4000, 4005, 4000})
	Check(t, f.remove("a", worktree.RemoveOptions{}))
	Equal(t, []int{port("c"), port("b"), Must(f.Restore(t.Context(), "a", nil)).Port}, []int{4000, 4005, 4010})
}

func TestSubmodulesComeFromLocalObjects(t *testing.T) {
	f := newFixture(t)
	library := f.World.Repo("library")
	f.Sh(library, "git submodule -q add "+f.World.Repo("inner")+" inner; git commit -qm inner")
	f.Sh(f.root, "git submodule -q add ../library lib; git submodule -q update --init --recursive; git commit -qm lib; rm -rf ../library ../inner")
	wt := Must(f.Create(t.Context(), "a", nil))
	Equal(t, wt.Warnings, nil)
	Equal(t, f.Sh(wt.Path, "cat lib/inner/README.md; git status -s; git -C lib remote get-url origin"), "hello\n"+library)
}

func TestASubmoduleThatCannotBeHadIsReported(t *testing.T) {
	f := newFixture(t)
	f.addSubmodule()
	f.Sh(f.root, "git submodule -q deinit lib; rm -rf ../library .git/modules")
	Contains(t, Must(f.Create(t.Context(), "a", nil)).Warnings[0], "submodule lib was not checked out")
}

func TestMissingGitLFSIsAClearErrorThatLeavesNothing(t *testing.T) {
	f := newFixture(t)
	f.Commit(f.root, "assets/.gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n")
	f.Sh(f.Dir, `mkdir bin; ln -s "$(command -v git)" bin/git`)
	f.reopen(f.root, worktree.Options{Env: f.Env.With("PATH="+f.Path("bin"), "GIT_EXEC_PATH="+f.Path("bin"))})
	_, err := f.Create(t.Context(), "a", nil)
	Is(t, err, worktree.ErrLFSMissing)
	f.leftNothing()
}

func TestLFSContentIsFullOrPointers(t *testing.T) {
	Need(t, "git-lfs")
	f := newFixture(t)
	f.Sh(f.root, "git lfs install; git lfs track '*.bin'; echo content >a.bin; git add .; git commit -qm lfs")
	Equal(t, f.Read(f.create("full"), "a.bin"), "content\n")
	f.reopen(f.root, worktree.Options{Config: worktree.Config{LFS: "pointers"}})
	Contains(t, f.Read(f.create("thin"), "a.bin"), "oid sha256:")
}

func TestAClaimedSlotIsIdenticalToAColdCreate(t *testing.T) {
	f := newFixture(t)
	f.addSubmodule()
	f.Sh(f.root, "mkdir d; echo 1 >d/gone; echo 1 >run; git add .; git commit -qm more")
	Check(t, f.FillPool(t.Context(), 2))
	Equal(t, f.branches(), []string{"main"})
	compare := func(wantPooled bool) {
		t.Helper()
		warm := Must(f.Create(t.Context(), "a", nil))
		Equal(t, warm.Pooled, wantPooled)
		got := f.snapshot(warm.Path)
		f.messUp(warm.Path)
		Check(t, f.remove("a", worktree.RemoveOptions{Force: true, DeleteBranch: true}))
		f.Sh(f.root, "git worktree add -q -b a ../cold; git -C ../cold submodule -q update --init")
		Equal(t, got, f.snapshot(f.Path("cold")))
		Check(t, f.remove("a", worktree.RemoveOptions{DeleteBranch: true}))
	}
	compare(true)
	f.Sh(f.root, "git rm -qr d; chmod +x run; echo 2 >new; git add .; git commit -qm ahead")
	f.Commit(f.root, ".gitattributes", "*.md eol=crlf\n")
	compare(false)
	f.Sh(f.root, "git reset -q --hard HEAD^; git config core.autocrlf true")
	compare(false)
	f.Git(f.root, "config", "--unset", "core.autocrlf")
	compare(true)
	compare(false)
}

func TestASlotCatchesUpWithEveryKindOfChange(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "mkdir d; echo 1 >d/x; echo 1 >file; echo 1 >'*'; git add .; git commit -qm more")
	f.Write(f.root+"/.git/hooks/post-checkout", "#!/bin/sh\necho $3 >>'"+f.Path("hooked")+"'\n")
	for i, change := range []string{
		"echo 2 >'*'; echo 2 >':!x'; rm file; ln -s d file",
		"rm -r d file; echo 3 >d; mkdir file; echo 3 >file/x",
		"for n in $(seq 150); do echo $n >many$n; done",
	} {
		Check(t, f.FillPool(t.Context(), 1))
		f.Sh(f.root, change+"; git add -A; git commit -qm ahead; : >../hooked")
		warm := Must(f.Create(t.Context(), "a", nil))
		Equal(t, warm.Pooled, true)
		Equal(t, f.Read(f.Path("hooked")), "1\n")
		got, cold := f.snapshot(warm.Path), f.Path(fmt.Sprint("cold", i))
		Check(t, f.remove("a", worktree.RemoveOptions{DeleteBranch: true}))
		f.Git(f.root, "worktree", "add", "-q", "-b", "a", cold)
		Equal(t, got, f.snapshot(cold))
		Check(t, f.remove("a", worktree.RemoveOptions{DeleteBranch: true}))
	}
}

func TestAnIncludedLinkLeadsWhereItDoesInTheMainCheckout(t *testing.T) {
	f := newFixture(t)
	f.Sh(f.root, "echo S >../secrets; ln -s ../secrets .env; echo .env >.worktreeinclude")
	wt := Must(f.Create(t.Context(), "a", nil))
	Equal(t, f.Read(wt.Path, ".env"), "S\n")
	Contains(t, wt.Notes[0], "share")
}

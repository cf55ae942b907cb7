//go:build e2e

package worktree_test

import (
	"fmt"
	"os"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

// mountDisk mounts a small file system of its own at dir.
func (f *fixture) mountDisk(dir string) {
	if os.Getenv("COPPICE_PRIVATE_MOUNTS") == "" {
		f.t.Skip("needs a mount namespace: run it through .ci/private-mounts")
	}
	f.Sh(f.Dir, "mkdir "+dir+"; mount -t tmpfs -o size=8m tmpfs "+dir)
	f.t.Cleanup(func() { f.Run("/", "umount", "-l", f.Path(dir)) })
}

func (f *fixture) cloneOntoSmallDisk() {
	f.mountDisk("disk")
	f.Git(f.Dir, "clone", "-q", f.origin, "disk/app")
	f.root = f.Path("disk/app")
	f.reopen(f.root, worktree.Options{})
}

func (f *fixture) fill(file string) { f.Sh(f.Dir, "cat /dev/zero >"+file+" 2>/dev/null || true") }

func TestAFullDiskCanStillBeFreed(t *testing.T) {
	f := newFixture(t)
	f.cloneOntoSmallDisk()
	f.fill(f.create("a") + "/.env")
	Contains(t, Must(f.Remove(t.Context(), "a", nil)).Warnings[0], "trash purge")
	f.fill("disk/rest")
	Must(f.Purge(t.Context(), "a"))
	f.create("b")
}

func TestAMergeThatFillsTheDiskLeavesTheCheckoutAsItWas(t *testing.T) {
	f := newFixture(t)
	f.cloneOntoSmallDisk()
	f.Sh(f.create("a"), "yes | head -c 4500000 >README.md; git commit -qam big")
	_, err := f.Merge(t.Context(), "a", nil)
	Contains(t, fmt.Sprint(err), "unable to write")
	Equal(t, f.Sh(f.root, "git status -s; cat README.md"), "hello")
}

func TestARestoreWaitsForADiskThatIsAway(t *testing.T) {
	f := newFixture(t)
	f.mountDisk("disk")
	f.Sh(f.Dir, "mkdir mnt; mount --bind disk mnt")
	wt := Must(f.Create(t.Context(), "a", &worktree.CreateOptions{Dir: f.Path("mnt/a")}))
	f.Write(wt.Path+"/draft", "mine")
	Check(t, f.remove("a", worktree.RemoveOptions{Force: true}))
	f.Sh(f.Dir, "umount mnt")
	_, err := f.Restore(t.Context(), "a", nil)
	Is(t, err, worktree.ErrNotFound)
	Check(t, f.Maintain(t.Context()))

	f.Sh(f.Dir, "mount --bind disk mnt; mkdir -p mnt/a/taken")
	defer f.Sh(f.Dir, "umount mnt")
	Equal(t, f.Read(Must(f.Restore(t.Context(), "a", nil)).Path, "draft"), "mine")
}

func TestARestoreWritesNothingUnderTheMountPointOfADiskThatIsAway(t *testing.T) {
	f := newFixture(t)
	f.mountDisk("disk")
	f.Sh(f.Dir, "mkdir mnt; mount --bind disk mnt")
	for _, branch := range []string{"a", "lost"} {
		wt := Must(f.Create(t.Context(), branch, &worktree.CreateOptions{Dir: f.Path("mnt", branch)}))
		f.Write(wt.Path+"/draft", "mine")
	}
	f.Sh(f.Dir, "umount mnt")
	for _, branch := range []string{"a", "lost"} {
		Check(t, f.remove(branch, worktree.RemoveOptions{}))
		_, err := f.Restore(t.Context(), branch, nil)
		Is(t, err, worktree.ErrNotFound)
	}
	Equal(t, f.Sh(f.Dir, "ls -A mnt"), "")

	// An empty folder in its place says that the disk will not come back.
	f.Sh(f.Dir, "mkdir mnt/lost")
	Equal(t, f.Read(Must(f.Restore(t.Context(), "lost", nil)).Path, "README.md"), "hello\n")

	f.Sh(f.Dir, "mount --bind disk mnt")
	defer f.Sh(f.Dir, "umount mnt")
	Equal(t, f.Read(Must(f.Restore(t.Context(), "a", nil)).Path, "draft"), "mine")
}

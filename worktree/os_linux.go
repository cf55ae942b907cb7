package worktree

import (
	"os"

	"golang.org/x/sys/unix"
)

// reflink leaves the work to the plain copy. On Linux io.Copy calls
// copy_file_range, which shares blocks by itself where it can.
func reflink(_, _ string) bool { return false }

// flushFilesystem writes out all that is pending on the filesystem of dir.
func flushFilesystem(dir string) {
	handle, err := os.Open(dir)
	if err != nil {
		return
	}
	defer handle.Close()
	_ = unix.Syncfs(int(handle.Fd())) // Not every filesystem can.
}

// renameToNew is a rename that fails if anything is at target, even an empty directory.
func renameToNew(source, target string) error {
	return unix.Renameat2(unix.AT_FDCWD, source, unix.AT_FDCWD, target, unix.RENAME_NOREPLACE)
}

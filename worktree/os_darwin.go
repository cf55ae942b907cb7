package worktree

import "golang.org/x/sys/unix"

// reflink makes target share source's blocks, and reports whether the
// filesystem could.
func reflink(source, target string) bool {
	return unix.Clonefile(source, target, unix.CLONE_NOFOLLOW) == nil
}

// flushFilesystem writes out all that is pending. macOS cannot do so for one
// filesystem alone.
func flushFilesystem(string) { _ = unix.Sync() }

// renameToNew is a rename that fails if anything is at target, even an empty directory.
func renameToNew(source, target string) error {
	return unix.RenamexNp(source, target, unix.RENAME_EXCL)
}

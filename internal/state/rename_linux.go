package state

import (
	"os"

	"golang.org/x/sys/unix"
)

// renameUnflushed is os.Rename for a file that need not reach the disk. When a rename
// replaces a file, ext4 writes the new one out at once. When two files swap
// names it does not, and a reader still finds a whole file at every moment.
func renameUnflushed(from, to string) error {
	if unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE) != nil {
		return os.Rename(from, to) // There is no file to swap with, or the filesystem cannot.
	}
	return os.Remove(from)
}

package worktree

import "golang.org/x/sys/unix"

func reflink(source, target string) bool {
	return unix.Clonefile(source, target, unix.CLONE_NOFOLLOW) == nil
}

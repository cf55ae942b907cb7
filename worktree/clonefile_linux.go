package worktree

// On Linux io.Copy calls copy_file_range, which makes the reflink itself.
func reflink(_, _ string) bool { return false }

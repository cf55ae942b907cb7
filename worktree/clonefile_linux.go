package worktree

// reflink leaves the work to the plain copy. On Linux io.Copy calls
// copy_file_range, which shares blocks by itself where it can.
func reflink(_, _ string) bool { return false }

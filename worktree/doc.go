// Package worktree gives each coding agent a checkout of its own, and loses
// nothing when the agent is gone.
//
//	repo, err := worktree.Open(ctx, ".", nil)
//	wt, err := repo.Create(ctx, "fix/login", nil)
//	// ... the agent works in wt.Path ...
//	merged, err := repo.Merge(ctx, "fix/login", nil)
//	removed, err := repo.Remove(ctx, "fix/login", nil)
//
// [Repo.Remove] refuses to discard unsaved work, and [Repo.Restore] undoes any
// remove. Every method is safe beside other goroutines and other processes,
// and finishes or undoes what a killed process left half done.
//
// Errors are a [GitError], a [FilesystemError], or a refusal that matches one
// of the Err variables. Each has a Suggestion method that says what to do next.
//
// This package only runs git. The workspace package adds the project's
// settings, MCP servers and hooks, through [Steps].
package worktree

package worktree

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/jsonc"
)

// Reasons for which a request is refused. Match them with errors.Is.
var (
	ErrNotRepo    = fault.New("not_a_repository", "not in a git repository", "Run this inside a repository, or name one with --repo.")
	ErrInvalid    = fault.ErrInvalid
	ErrNotFound   = fault.New("not_found", "not found", "List the worktrees to see what exists.")
	ErrNoCommits  = fault.New("no_commits", "the repository has no commits", "Make a first commit, then try again.")
	ErrExists     = fault.New("exists", "already exists", "Choose another name, or move what is in the way.")
	ErrBusy       = fault.New("busy", "another process is working on it", "Wait for that process, then try again.")
	ErrProtected  = fault.New("protected", "this worktree is never removed", "Remove a linked worktree instead.")
	ErrDirty      = fault.New("dirty", "the worktree has unsaved work", "Commit the work first.")
	ErrLocked     = fault.New("locked", "the worktree is locked", "Unlock it with `git worktree unlock`.")
	ErrInUse      = fault.New("in_use", "an agent is working there", "Stop the agent first.")
	ErrUnmerged   = fault.New("unmerged", "the branch is not integrated", "Merge it first, or remove the worktree and keep the branch.")
	ErrConflict   = fault.New("conflict", "the branches conflict", "Merge the target into the branch in its own worktree, resolve the conflicts, commit, and try again.")
	ErrMoved      = fault.New("target_moved", "the target branch moved", "Try again: nothing was changed.")
	ErrLFSMissing = fault.New("lfs_missing", "the repository uses Git LFS, but git-lfs is not installed", "Install git-lfs and run `git lfs install`.")
)

// GitError is a failed run of git. Its fields are Command (the subcommand),
// Dir, ExitCode, Stderr and Err.
type GitError = git.Error

// FilesystemError is a failure to read, write or move a file.
type FilesystemError struct {
	Path string
	Err  error
}

func (e *FilesystemError) Error() string { return e.Err.Error() }
func (e *FilesystemError) Unwrap() error { return e.Err }

// Kind is the error's type in the result envelope.
func (e *FilesystemError) Kind() string { return fault.Filesystem }

// Suggestion says what to do next.
func (e *FilesystemError) Suggestion() string {
	return fmt.Sprintf("Check %s, its permissions and the free space there.", e.Path)
}

// wrapFileError gives the standard library's file errors their type as they leave
// this package.
func wrapFileError(err *error) {
	var known interface{ Kind() string }
	if *err == nil || errors.As(*err, &known) {
		return
	}
	if pathErr, ok := errors.AsType[*fs.PathError](*err); ok {
		*err = &FilesystemError{pathErr.Path, *err}
	} else if linkErr, ok := errors.AsType[*os.LinkError](*err); ok {
		*err = &FilesystemError{linkErr.New, *err}
	}
}

// NotFoundError is a name that matches no worktree. It matches [ErrNotFound].
type NotFoundError struct {
	Name string
	// Near lists similar branch names, nearest first.
	Near []string
}

func (e *NotFoundError) Error() string { return fmt.Sprintf("no worktree for %q", e.Name) }
func (e *NotFoundError) Unwrap() error { return ErrNotFound }

// Suggestion says what to do next.
func (e *NotFoundError) Suggestion() string {
	if len(e.Near) == 0 {
		return "List the worktrees to see what exists, or create one for this branch."
	}
	return "Did you mean " + strings.Join(e.Near, ", ") + "?"
}

const missingAdvice = "If it was moved, run `git worktree repair` with its new path. If not, remove the worktree and create it again: its branch is kept."

// CheckedOutError is a branch that has a worktree already. It matches
// [ErrExists].
type CheckedOutError struct {
	Branch, Path string
	// Missing means that the worktree's directory is gone.
	Missing bool
}

func (e *CheckedOutError) Error() string {
	return fmt.Sprintf("%s is already checked out at %s", e.Branch, e.Path)
}
func (e *CheckedOutError) Unwrap() error { return ErrExists }

// Suggestion says what to do next.
func (e *CheckedOutError) Suggestion() string {
	if e.Missing {
		return "That directory is gone. " + missingAdvice
	}
	return fmt.Sprintf("Work in %s, or choose another branch name.", e.Path)
}

// ConflictError is a merge that needs resolving. It matches [ErrConflict].
type ConflictError struct {
	Branch, Target string
	Paths          []string
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%s conflicts with %s in %s", e.Branch, e.Target, abridge(e.Paths))
}
func (e *ConflictError) Unwrap() error { return ErrConflict }

// Data is the paths, for the result envelope.
func (e *ConflictError) Data() json.RawMessage {
	return jsonc.Marshal(map[string][]string{"paths": e.Paths})
}

// UnsavedError says why a worktree cannot go. It matches [ErrDirty],
// [ErrLocked] and [ErrInUse], as far as each applies.
type UnsavedError struct {
	Path string
	// Modified, Untracked and Hidden are files. Hidden ones were edited under
	// skip-worktree or assume-unchanged.
	Modified, Untracked, Hidden []string
	// Commits are reached by no branch or tag or, in a submodule, no remote.
	Commits []string
	// Paused names an unfinished operation, such as "rebase".
	Paused string
	// Nested are worktrees inside this one that cannot go.
	Nested []*UnsavedError
	// Locked comes from `git worktree lock`.
	Locked     bool
	LockReason string
	// Agents are the owners of live leases.
	Agents []string
}

func (e *UnsavedError) Error() string {
	return fmt.Sprintf("%s has %s", e.Path, strings.Join(e.reasons(), "; "))
}

func (e *UnsavedError) reasons() (reasons []string) {
	add := func(what string, items ...string) {
		if len(items) > 0 && items[0] != "" {
			reasons = append(reasons, what+": "+abridge(items))
		}
	}
	add("modified files", e.Modified...)
	add("untracked files", e.Untracked...)
	add("edits hidden by skip-worktree or assume-unchanged", e.Hidden...)
	add("commits that exist nowhere else", e.Commits...)
	add("a paused operation", e.Paused)
	for _, nested := range e.Nested {
		add("a nested worktree", nested.Error())
	}
	if e.Locked {
		reasons = append(reasons, strings.TrimSuffix("a lock: "+e.LockReason, ": "))
	}
	add("a live agent's lease", e.Agents...)
	return reasons
}

func (e *UnsavedError) hasWork() bool {
	return len(e.Modified)+len(e.Untracked)+len(e.Hidden)+len(e.Commits) > 0 || e.Paused != ""
}

func (e *UnsavedError) Unwrap() (causes []error) {
	if e.hasWork() {
		causes = append(causes, ErrDirty)
	}
	if e.Locked {
		causes = append(causes, ErrLocked)
	}
	if len(e.Agents) > 0 {
		causes = append(causes, ErrInUse)
	}
	for _, nested := range e.Nested {
		causes = append(causes, nested)
	}
	return causes
}

// Suggestion says what to do next.
func (e *UnsavedError) Suggestion() string {
	var first interface{ Suggestion() string }
	if !errors.As(errors.Join(e.Unwrap()...), &first) {
		return ""
	}
	if len(e.Unwrap()) == len(e.Nested) {
		return first.Suggestion()
	}
	advice := first.Suggestion()
	if len(e.Commits) > 0 && len(e.Modified)+len(e.Untracked)+len(e.Hidden) == 0 && e.Paused == "" {
		advice = "Put those commits on a branch or, in a submodule, push them."
	}
	return advice + " Or, if the user agrees, force the removal: restore can undo it."
}

func abridge(items []string) string {
	const most = 8
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

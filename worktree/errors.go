package worktree

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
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

// ErrDamaged is one of Coppice's files, or of git's, that cannot be read.
var ErrDamaged = state.ErrDamaged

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
	if errors.Is(e.Err, syscall.ENOSPC) {
		return "The disk is full. `coppice trash purge --all` and `coppice pool fill 0` free what Coppice holds."
	}
	return fmt.Sprintf("Check %s, its permissions and the free space there.", e.Path)
}

// wrapFileError turns the standard library's file errors into a
// [FilesystemError]. Exported functions defer it, so that callers see only the
// documented types. An error that has a kind already is left as it is.
func wrapFileError(err *error) {
	var withKind interface{ Kind() string }
	if *err == nil || errors.As(*err, &withKind) {
		return
	}
	if pathErr, ok := errors.AsType[*fs.PathError](*err); ok {
		*err = &FilesystemError{Path: pathErr.Path, Err: *err}
	} else if linkErr, ok := errors.AsType[*os.LinkError](*err); ok {
		*err = &FilesystemError{Path: linkErr.New, Err: *err}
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

// missingAdvice is the suggestion for a worktree whose directory is gone.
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
	// Dependents are worktrees of its submodules that lie elsewhere. Their
	// repository would go with this worktree.
	Dependents []string
	// Locked comes from `git worktree lock`.
	Locked     bool
	LockReason string
	// Agents are the owners of live leases.
	Agents []string
}

func (e *UnsavedError) Error() string {
	return fmt.Sprintf("%s has %s", e.Path, strings.Join(e.reasons(), "; "))
}

// reasons describes each thing that stands in the way of a remove. It is empty
// for a worktree that is safe to remove.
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
	add("a submodule with a worktree of its own", e.Dependents...)
	for _, nested := range e.Nested {
		add("a nested worktree", nested.Error())
	}
	if e.Locked {
		reasons = append(reasons, strings.TrimSuffix("a lock: "+e.LockReason, ": "))
	}
	add("a live agent's lease", e.Agents...)
	return reasons
}

// hasWork reports whether the worktree holds something that exists nowhere
// else. A lock or a lease is not work.
func (e *UnsavedError) hasWork() bool {
	return e.hasUnsavedFiles() || len(e.Commits) > 0 || e.Paused != "" || len(e.Dependents) > 0
}

func (e *UnsavedError) hasUnsavedFiles() bool {
	return len(e.Modified) > 0 || len(e.Untracked) > 0 || len(e.Hidden) > 0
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
	causes := e.Unwrap()
	var firstCause interface{ Suggestion() string }
	if !errors.As(errors.Join(causes...), &firstCause) {
		return ""
	}
	advice := firstCause.Suggestion()
	onlyNested := len(causes) == len(e.Nested)
	if onlyNested {
		return advice // A nested worktree's advice mentions forcing already.
	}
	onlyCommits := len(e.Commits) > 0 && !e.hasUnsavedFiles() && e.Paused == ""
	if onlyCommits {
		advice = "Put those commits on a branch or, in a submodule, push them."
	}
	if len(e.Dependents) > 0 {
		advice = "Remove the submodule's worktree first, with `git worktree remove`."
	}
	return advice + " Or, if the user agrees, force the removal: restore can undo it."
}

// abridge lists the first few items and counts the rest, to keep a message short.
func abridge(items []string) string {
	const maxShown = 8
	if len(items) <= maxShown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:maxShown], ", "), len(items)-maxShown)
}

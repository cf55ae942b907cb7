package layout

import (
	"path/filepath"
	"strings"
	"sync"

	"github.com/coppice/coppice/internal/state"
)

// symrefReader returns the ref that a symbolic ref in a git directory points at, or "".
type symrefReader = func(gitDir, name string) string

func readSymrefFile(gitDir, name string) string {
	target, isSymbolic := strings.CutPrefix(ReadLine(filepath.Join(gitDir, name)), "ref: ")
	// With a reftable the file is only there to stop an old git, and names no branch.
	if !isSymbolic || target == "refs/heads/.invalid" {
		return ""
	}
	return target
}

// Main returns the main checkout. In a bare layout that is the worktree of the
// default branch or, until there is one, the former clone. There may be none.
func (l Layout) Main() string {
	if !l.Bare {
		return l.Root
	}
	if l.NeedsMainNoted() {
		// If the note is lost, the folders' names are the next best thing.
		note, err := mainNoteFormat.Read(l.mainNotePath())
		if err == nil && note.GitDir != "" {
			return checkoutOf(filepath.Join(l.Common, "worktrees", note.GitDir))
		}
	}
	return l.findMain(readSymrefFile)
}

func (l Layout) findMain(readSymref symrefReader) string {
	linked := sync.OnceValue(l.Linked)
	for _, branch := range l.mainBranchCandidates(readSymref) {
		if branch == "" {
			continue
		}
		// The folder named after the branch stays the main checkout while it is on
		// another branch or in a rebase. The first look spares a list of them all.
		namedAfterBranch := filepath.Join(l.Root, Slug(branch))
		usualGitDir := filepath.Join(l.Common, "worktrees", Slug(branch))
		if checkoutOf(usualGitDir) == namedAfterBranch || linked()[namedAfterBranch] != "" {
			return namedAfterBranch
		}
		for path, gitDir := range linked() {
			if readSymref(gitDir, "HEAD") == "refs/heads/"+branch {
				return path
			}
		}
	}
	return ""
}

// mainBranchCandidates lists the branches whose worktree may be the main
// checkout of a bare layout, the best one first. The remote's default branch
// leads if it is known, and otherwise the conventional names do.
func (l Layout) mainBranchCandidates(readSymref symrefReader) []string {
	head := strings.TrimPrefix(readSymref(l.Common, "HEAD"), "refs/heads/")
	remoteDefault, known := strings.CutPrefix(readSymref(l.Common, "refs/remotes/origin/HEAD"), "refs/remotes/origin/")
	switch {
	case known:
		return []string{remoteDefault, head}
	case head == "master":
		return []string{"master", "main"}
	default:
		return []string{"main", "master", head}
	}
}

// mainNote names the main checkout's private git directory.
type mainNote struct {
	GitDir string `json:"gitDir"`
}

var mainNoteFormat = state.Format[mainNote]{Version: 1}

func (l Layout) mainNotePath() string { return filepath.Join(l.Common, "coppice", "main.json") }

// NeedsMainNoted reports whether the refs that tell the main checkout are in a
// reftable, which only git can read.
func (l Layout) NeedsMainNoted() bool {
	return l.Bare && state.Exists(filepath.Join(l.Common, "reftable"))
}

// NoteMain finds the main checkout by asking git, and stores that for [Layout.Main].
func (l Layout) NoteMain(askGit symrefReader) error {
	var note mainNote
	gitDir := l.Linked()[l.findMain(askGit)]
	if gitDir != "" {
		note.GitDir = filepath.Base(gitDir)
	}
	stored, err := mainNoteFormat.Read(l.mainNotePath())
	if err == nil && stored == note {
		return nil
	}
	return mainNoteFormat.Write(l.mainNotePath(), note)
}

// Package layout finds the parts of a repository from its files alone, so that
// the gate needs no subprocess and agrees with everything else.
package layout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/coppice/coppice/internal/state"
)

// ConfigName is the project's settings file.
const ConfigName = ".coppice.json"

// ErrNotRepo is a directory outside any repository.
var ErrNotRepo = errors.New("not in a git repository")

// Layout is a repository as seen from one directory. Paths are absolute, with
// symlinks resolved.
type Layout struct {
	// Common is the git directory that all worktrees share.
	Common string
	// Root is the main checkout or, in a bare layout, the folder that holds
	// .bare or .git, or else the bare repository itself.
	Root string
	// Bare means that the repository has no checkout of its own, only linked
	// worktrees.
	Bare bool
	// Top is the checkout that holds the directory, if one does, and GitDir
	// its private git directory.
	Top, GitDir string
}

// Find looks for a repository at dir and above.
func Find(dir string) (Layout, error) {
	if _, err := os.Stat(dir); err != nil {
		return Layout{}, err
	}
	for dir = Real(dir); ; dir = filepath.Dir(dir) {
		gitDir := GitDirOf(dir)
		if gitDir != "" {
			return describe(dir, gitDir), nil
		}
		if isCommonDir(dir) {
			return describe("", dir), nil
		}
		if dir == filepath.Dir(dir) {
			return Layout{}, ErrNotRepo
		}
	}
}

// GitDirOf returns the git directory of the checkout whose top is dir, or "".
func GitDirOf(dir string) string {
	dotGit := filepath.Join(dir, ".git")
	if isCommonDir(dotGit) {
		return Real(dotGit)
	}
	// In a linked worktree or a submodule, .git is a file that points there.
	target, ok := strings.CutPrefix(ReadLine(dotGit), "gitdir: ")
	if ok {
		return Real(From(dir, target))
	}
	return ""
}

// isCommonDir reports whether dir is a whole git directory. The private one of
// a linked worktree is not, because it holds no objects.
func isCommonDir(dir string) bool {
	for _, name := range []string{"HEAD", "objects", "refs"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

// describe works out the rest of a layout from a git directory. top is the
// checkout that led to it, or "" if the search began inside the git directory.
func describe(top, gitDir string) Layout {
	l := Layout{Common: gitDir, Top: top, GitDir: gitDir}
	common := ReadLine(filepath.Join(gitDir, "commondir"))
	if common != "" {
		l.Common = Real(From(gitDir, common))
	}
	core := coreConfig(l.Common)
	l.Bare = core["bare"] == "true"
	isLinked := gitDir != l.Common
	parent := filepath.Dir(l.Common)
	switch {
	case !l.Bare && top != "" && !isLinked:
		l.Root = top
	case GitDirOf(parent) == l.Common:
		l.Root = parent
	case l.Bare && filepath.Base(l.Common) == ".bare":
		l.Root = parent
	case core["worktree"] != "": // A submodule's config names its checkout.
		l.Root = Real(From(l.Common, core["worktree"]))
	default:
		l.Root = l.Common
	}
	if l.Bare && !isLinked {
		// The root of a bare layout can have a .git, but it is not a checkout.
		l.Top = ""
	}
	return l
}

// coreConfig reads the [core] section as git itself writes it.
func coreConfig(common string) map[string]string {
	core := map[string]string{}
	for _, name := range []string{"config", "config.worktree"} {
		data, _ := os.ReadFile(filepath.Join(common, name))
		section := ""
		for line := range strings.Lines(string(data)) {
			key, value, isValue := strings.Cut(strings.TrimSpace(line), "=")
			if strings.HasPrefix(key, "[") {
				section = strings.ToLower(key)
			} else if isValue && section == "[core]" {
				core[strings.ToLower(strings.TrimSpace(key))] = strings.Trim(value, " \t\"")
			}
		}
	}
	return core
}

// Linked maps the path of each linked worktree to its private git directory.
func (l Layout) Linked() map[string]string {
	parent := filepath.Join(l.Common, "worktrees")
	entries, _ := os.ReadDir(parent)
	linked := make(map[string]string, len(entries))
	for _, entry := range entries {
		gitDir := filepath.Join(parent, entry.Name())
		path := checkoutOf(gitDir)
		if path != "" {
			linked[path] = gitDir
		}
	}
	return linked
}

// CopiedFrom returns the linked worktree of which Top is a copy, or "". A copy has the
// same .git file, while the git directory knows only the original.
func (l Layout) CopiedFrom() string {
	if l.Top == "" || l.GitDir == l.Common {
		return ""
	}
	original := checkoutOf(l.GitDir)
	theirs, theirErr := os.Stat(original)
	ours, ourErr := os.Stat(l.Top)
	if theirErr != nil || ourErr != nil || os.SameFile(theirs, ours) || GitDirOf(original) != l.GitDir {
		return ""
	}
	return original
}

// checkoutOf returns where a private git directory says its worktree is, or "".
func checkoutOf(gitDir string) string {
	dotGit := ReadLine(filepath.Join(gitDir, "gitdir"))
	if dotGit == "" {
		return ""
	}
	return filepath.Dir(From(gitDir, dotGit))
}

// Config returns the path of the project's settings file, or "".
func (l Layout) Config() string {
	path := configIn(l.Root)
	if path == "" && l.Bare {
		return configIn(l.Main())
	}
	return path
}

// configIn returns the path of the settings file in dir, or "" if there is none.
func configIn(dir string) string {
	if dir == "" {
		return ""
	}
	path := filepath.Join(dir, ConfigName)
	// Any other error still returns the path. A file that is there but cannot
	// be read must fail whoever reads it, and not pass for a missing one.
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// maxSlugBytes keeps a folder name well within the 255 bytes that a file name
// may have, because git adds suffixes of its own.
const maxSlugBytes = 120

// Slug turns a branch name into a folder name.
func Slug(branch string) string {
	hyphenated := strings.Map(slugRune, branch)
	slug := []rune(strings.Trim(hyphenated, "-."))
	for len(string(slug)) > maxSlugBytes {
		slug = slug[:len(slug)-1]
	}
	if len(slug) == 0 {
		return "worktree"
	}
	return string(slug)
}

// slugRune keeps a character that is safe in a folder name, and turns any other
// into a hyphen.
func slugRune(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '.' || r == '_' {
		return r
	}
	return '-'
}

// PrivateState is where Coppice keeps what belongs to one worktree. The main
// checkout's git directory is also the repository's, hence the second level.
func PrivateState(gitDir string) string { return filepath.Join(gitDir, "coppice", "worktree") }

// Origin is what a bare layout remembers of the clone that it was made from.
type Origin struct {
	// FormerRoot is where the clone was. Clients still keep their settings
	// for the project under that path.
	FormerRoot string `json:"formerRoot"`
}

// OriginFormat is how an [Origin] is stored.
var OriginFormat = state.Format[Origin]{Version: 1, HoldsPaths: true}

// OriginPath is where an [Origin] is stored.
func OriginPath(common string) string { return filepath.Join(common, "coppice", "origin.json") }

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
		if gitDir := GitDirOf(dir); gitDir != "" {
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
	if target, ok := strings.CutPrefix(ReadLine(dotGit), "gitdir: "); ok {
		return Real(From(dir, target))
	}
	return ""
}

func isCommonDir(dir string) bool {
	for _, name := range []string{"HEAD", "objects", "refs"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

func describe(top, gitDir string) Layout {
	l := Layout{Common: gitDir, Top: top, GitDir: gitDir}
	if common := ReadLine(filepath.Join(gitDir, "commondir")); common != "" {
		l.Common = Real(From(gitDir, common))
	}
	core := coreConfig(l.Common)
	l.Bare = core["bare"] == "true"
	switch parent := filepath.Dir(l.Common); {
	case !l.Bare && top != "" && gitDir == l.Common:
		l.Root = top
	case GitDirOf(parent) == l.Common || l.Bare && filepath.Base(l.Common) == ".bare":
		l.Root = parent
	case core["worktree"] != "": // a submodule
		l.Root = Real(From(l.Common, core["worktree"]))
	default:
		l.Root = l.Common
	}
	if l.Bare && gitDir == l.Common {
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
		if dotGit := ReadLine(filepath.Join(gitDir, "gitdir")); dotGit != "" {
			linked[filepath.Dir(From(gitDir, dotGit))] = gitDir
		}
	}
	return linked
}

// Main returns the main checkout. In a bare layout that is the worktree of the
// default branch or, until there is one, the former clone. There may be none.
func (l Layout) Main() string {
	if !l.Bare {
		return l.Root
	}
	linked := l.Linked()
	head := strings.TrimPrefix(ReadLine(filepath.Join(l.Common, "HEAD")), "ref: refs/heads/")
	branches := []string{"main", "master", head}
	if head == "master" {
		branches = []string{head, "main"}
	}
	if branch, ok := strings.CutPrefix(ReadLine(filepath.Join(l.Common, "refs/remotes/origin/HEAD")), "ref: refs/remotes/origin/"); ok {
		branches = []string{branch, head}
	}
	for _, branch := range branches {
		// The folder named after the branch stays the main checkout while it
		// is on another branch or in a rebase.
		if usual := filepath.Join(l.Root, Slug(branch)); linked[usual] != "" {
			return usual
		}
		for path, gitDir := range linked {
			if ReadLine(filepath.Join(gitDir, "HEAD")) == "ref: refs/heads/"+branch {
				return path
			}
		}
	}
	return ""
}

// Config returns the path of the project's settings file, or "".
func (l Layout) Config() string {
	if path := configIn(l.Root); path != "" || !l.Bare {
		return path
	}
	return configIn(l.Main())
}

func configIn(dir string) string {
	path := filepath.Join(dir, ConfigName)
	// A file that is there but unreadable must fail its reader, not vanish.
	if _, err := os.Lstat(path); dir == "" || errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// Slug turns a branch name into a folder name.
func Slug(branch string) string {
	slug := []rune(strings.Trim(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, branch), "-."))
	// A file name has 255 bytes, and git adds suffixes of its own.
	for len(string(slug)) > 120 {
		slug = slug[:len(slug)-1]
	}
	if len(slug) == 0 {
		return "worktree"
	}
	return string(slug)
}

// PrivateState is where Coppice keeps what belongs to one worktree. The main
// checkout's git directory is also the repository's, hence the second level.
func PrivateState(gitDir string) string { return filepath.Join(gitDir, "coppice", "worktree") }

// Origin is what a bare layout remembers of the clone that it was made from.
type Origin struct {
	// FormerRoot is the key under which clients filed the project then.
	FormerRoot string `json:"formerRoot"`
}

// OriginPath is where an [Origin] is stored.
func OriginPath(common string) string { return filepath.Join(common, "coppice", "origin.json") }

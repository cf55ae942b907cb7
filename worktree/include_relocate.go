package worktree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// largestSearched is the size above which an included file is not searched for paths.
// Such a file is data or a library, and reading it would undo the gain of a reflink.
const largestSearched = 4 << 20

// relocation makes the copies of included folders lead to their own checkout. A venv
// records where it was made, so its copy would install into the main checkout's.
type relocation struct {
	main string
	// former are the paths that lead to the main checkout: its own, and its alias.
	former []string
	// spared are the paths below it that are not its files: .git, and other worktrees.
	spared []string
	// entries are all that is being copied.
	entries []string
	// place returns the path to put in. It is first called when one is needed.
	place func() (string, error)

	// rewrites is false while a single file is copied. A person wrote that, as they do
	// .env, and may have meant the main checkout.
	rewrites bool
	// mu guards misled, the copies of the current entry that still hold a former path.
	mu     sync.Mutex
	misled []string
}

func (r *Repo) newRelocation(main string, entries []string, place func() (string, error)) *relocation {
	m := &relocation{main: main, former: []string{main}, spared: []string{"/.git"}, entries: entries}
	// In a bare layout the main checkout may itself have come from the pool.
	if w, _ := warmthFormat.Read(warmthPath(layout.GitDirOf(main))); isPlace(w.Alias) {
		m.former = append(m.former, w.Alias)
	}
	if slices.ContainsFunc(entries, func(entry string) bool { return strings.HasSuffix(entry, "/") }) {
		for path := range r.location.Load().Linked() {
			if path != main && layout.Within(path, main) {
				m.spared = append(m.spared, strings.TrimPrefix(path, main))
			}
		}
	}
	m.place = sync.OnceValues(func() (string, error) {
		path, err := place()
		for _, special := range " \t\n\"'`$\\" {
			if err == nil && strings.ContainsRune(path, special) && !strings.ContainsRune(main, special) {
				err = fmt.Errorf("%q would have to be quoted", path)
			}
		}
		return path, err
	})
	return m
}

// copy copies one entry to dest, and reports what in it still leads to the main checkout.
func (m *relocation) copy(ctx context.Context, dest, entry string, report *Report) error {
	m.rewrites = strings.HasSuffix(entry, "/")
	m.misled = nil
	c := &copier{from: m.main, to: dest, roots: []string{filepath.Clean(entry)}, moved: m, report: report}
	if err := c.run(ctx); err != nil || len(m.misled) == 0 {
		return err
	}
	if !m.rewrites {
		report.Notes = append(report.Notes, entry+" names the main checkout, and was copied as it is")
		return nil
	}
	files := slices.Min(m.misled)
	if len(m.misled) > 1 {
		files += fmt.Sprintf(" and %d more", len(m.misled)-1)
	}
	report.warnf(warning.WrongPath, "%s may still lead to the main checkout, since its path cannot be rewritten safely in %s: "+
		"make the folder with a warm hook, and take it out of %s", entry, files, includeFile)
	return nil
}

// mendLink returns what a copied link should lead to. One to something that only the
// main checkout has is left as it is.
func (m *relocation) mendLink(dest, target string) string {
	for _, former := range m.former {
		rest := strings.TrimPrefix(target, former)
		if !m.rewrites || !layout.Within(target, former) || m.isSpared([]byte(rest)) {
			continue
		}
		if !state.Exists(dest+rest) && enclosingIn(m.entries, strings.TrimPrefix(rest, "/")) == "" {
			continue
		}
		if place, err := m.place(); err == nil {
			return place + rest
		}
	}
	return target
}

// mendFile rewrites the former paths in a copied file, or notes that it cannot.
func (m *relocation) mendFile(dest, rel string) error {
	// Python takes no path from a compiled file, and a clone's own .git means what it says.
	if filepath.Ext(rel) == ".pyc" || strings.Contains("/"+rel+"/", "/.git/") {
		return nil
	}
	path := filepath.Join(dest, rel)
	info, err := os.Lstat(path)
	if err != nil || info.Size() > largestSearched {
		return err
	}
	original, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	content := original
	misled := false
	for _, former := range m.former {
		var someLeft bool
		content, someLeft = m.replace(content, former)
		misled = misled || someLeft
	}
	if misled {
		m.mu.Lock()
		m.misled = append(m.misled, rel)
		m.mu.Unlock()
	}
	if bytes.Equal(content, original) {
		return nil
	}
	// The file may be read-only, so it is made anew.
	if err := errors.Join(os.Remove(path), os.WriteFile(path, content, 0o600), os.Chmod(path, info.Mode().Perm())); err != nil {
		return err
	}
	if filepath.Ext(rel) == ".py" {
		return nil // Its new time makes Python compile it again.
	}
	return os.Chtimes(path, time.Time{}, info.ModTime())
}

// replace puts the new place where content has the path former. It leaves those that it
// cannot be sure of, and all in a binary file, where a longer path would shift the rest.
func (m *relocation) replace(content []byte, former string) (replaced []byte, someLeft bool) {
	if !bytes.Contains(content, []byte(former)) {
		return content, false
	}
	mayRewrite := m.rewrites && bytes.IndexByte(content, 0) < 0
	for {
		before, after, found := bytes.Cut(content, []byte(former))
		replaced = append(replaced, before...)
		if !found {
			return replaced, someLeft
		}
		path := former
		switch {
		case !endsName(after) || m.isSpared(after): // It is another path.
		case mayRewrite && m.isSurelyPath(before, former, after):
			if place, err := m.place(); err == nil {
				path = place
			} else {
				someLeft = true
			}
		default:
			someLeft = true
		}
		replaced = append(replaced, path...)
		content = after
	}
}

// isSurelyPath is false where former may be the end of a longer path. A short one such
// as /app may also be a URL's, unless something that is copied comes next.
func (m *relocation) isSurelyPath(before []byte, former string, after []byte) bool {
	if len(before) > 0 && isNameByte(before[len(before)-1]) {
		return false
	}
	if strings.Count(former, "/") > 1 {
		return true
	}
	return slices.ContainsFunc(m.entries, func(entry string) bool { return beginsWithPath(after, "/"+filepath.Clean(entry)) })
}

func (m *relocation) isSpared(rest []byte) bool {
	return slices.ContainsFunc(m.spared, func(path string) bool { return beginsWithPath(rest, path) })
}

func beginsWithPath(text []byte, path string) bool {
	rest, found := bytes.CutPrefix(text, []byte(path))
	return found && endsName(rest)
}

// endsName reports whether a file name that is followed by rest has ended.
func endsName(rest []byte) bool { return len(rest) == 0 || !isNameByte(rest[0]) }

func isNameByte(b byte) bool {
	const firstNonASCII = 0x80
	isAlphanumeric := 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9'
	return isAlphanumeric || b >= firstNonASCII || strings.IndexByte("._-+@~", b) >= 0
}

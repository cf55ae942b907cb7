package worktree

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/layout"
)

// fileList is all that a tree holds at one moment, by path from its top.
type fileList map[string]fileStamp

// fileStamp changes when a file does.
type fileStamp struct {
	mode     fs.FileMode
	size     int64
	modified int64
	// isHardLink means that the file has another name too.
	isHardLink bool
}

// listFiles leaves out what it cannot read, and the tree's own .git.
func listFiles(top string) fileList {
	files := fileList{}
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		rel := strings.TrimPrefix(path, top+"/")
		if err != nil || path == top || rel == ".git" {
			return nil //nolint:nilerr // The rest of the tree still counts.
		}
		info, err := entry.Info()
		if err != nil {
			return nil //nolint:nilerr // It has gone since the listing.
		}
		stamp := fileStamp{mode: info.Mode()}
		if !info.IsDir() {
			stamp.size = info.Size()
			stamp.modified = info.ModTime().UnixNano()
			stamp.isHardLink = info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink > 1
		}
		files[rel] = stamp
		return nil
	})
	return files
}

// differs is false for a file that has only got another name, as pnpm gives to those of
// a local package.
func (files fileList) differs(before fileList, path string) bool {
	now, then := files[path], before[path]
	now.isHardLink = then.isHardLink
	return now != then
}

// firstChanged returns one of paths that was edited or deleted, or "".
func (files fileList) firstChanged(before fileList, paths []string) string {
	for _, path := range paths {
		if files.differs(before, path) {
			return path
		}
	}
	return ""
}

// below returns roots and all that is in them.
func (files fileList) below(roots []string) (paths []string) {
	for path := range files {
		if enclosingIn(roots, path) != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// present returns those of paths that exist.
func (files fileList) present(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, exists := files[path]
		return !exists
	})
}

// digests returns one for each of paths that is a file, and none for a folder.
func (files fileList) digests(top string, paths []string) map[string]string {
	digests := map[string]string{}
	for _, path := range files.present(paths) {
		if files[path].mode.IsRegular() {
			digests[path] = digestOfFile(filepath.Join(top, path))
		}
	}
	return digests
}

// digestOfFile is empty for a file that cannot be read.
func digestOfFile(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// addedSince returns the topmost paths that are new. It counts as new any of whole
// in which something has changed.
func (files fileList) addedSince(before fileList, whole []string) (added []string) {
	isAdded := map[string]bool{}
	for path := range files {
		if !files.differs(before, path) {
			continue
		}
		if enclosing := enclosingIn(whole, path); enclosing != "" {
			isAdded[enclosing] = true
			continue
		}
		_, existed := before[path]
		_, parentExisted := before[filepath.Dir(path)]
		if !existed && (parentExisted || filepath.Dir(path) == ".") {
			isAdded[path] = true
		}
	}
	return slices.Sorted(maps.Keys(isAdded))
}

// enclosingIn returns the one of roots that is path or lies above it, or "".
func enclosingIn(roots []string, path string) string {
	for _, root := range roots {
		root = strings.TrimSuffix(root, "/")
		if layout.Within(path, root) {
			return root
		}
	}
	return ""
}

// breakHardLinks gives each file below roots an inode of its own. pnpm and uv link
// to a store that all checkouts share, so an edit in one would reach the others.
func (files fileList) breakHardLinks(top string, roots []string) error {
	for rel, stamp := range files {
		if !stamp.isHardLink || enclosingIn(roots, rel) == "" {
			continue
		}
		path := filepath.Join(top, rel)
		unshared := path + ".coppice-copy"
		if err := cloneFile(path, unshared); err != nil {
			return err
		}
		if err := os.Rename(unshared, path); err != nil {
			return err
		}
		stamp.isHardLink = false
		files[rel] = stamp
	}
	return nil
}

// findMentions returns the files and links below roots that hold text. It also names
// one, if there is any, in which replacing it could do harm: a binary file may have a
// checksum or a signature. Python's compiled files have neither.
func findMentions(top string, roots []string, text string) (mentions []string, unsafe string) {
	for _, root := range roots {
		_ = filepath.WalkDir(filepath.Join(top, root), func(path string, entry fs.DirEntry, err error) error {
			rel := strings.TrimPrefix(path, top+"/")
			var found, binary bool
			switch {
			case errors.Is(err, fs.ErrNotExist): // A later step has deleted it.
			case err != nil:
				unsafe = rel
			case entry.Type() == fs.ModeSymlink:
				target, _ := os.Readlink(path)
				found = strings.Contains(target, text)
			case entry.Type().IsRegular():
				found, binary, err = searchFile(path, []byte(text))
			}
			if found {
				mentions = append(mentions, rel)
			}
			cannotRead := err != nil && !errors.Is(err, fs.ErrNotExist)
			if cannotRead || found && binary && filepath.Ext(path) != ".pyc" {
				unsafe = rel
			}
			return nil
		})
	}
	return mentions, unsafe
}

// searchFile reads a file of any size in pieces.
func searchFile(path string, text []byte) (found, binary bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, false, err
	}
	defer file.Close()
	reader := bufio.NewReaderSize(file, 32<<10)
	for {
		piece, err := reader.Peek(reader.Size())
		found = found || bytes.Contains(piece, text)
		binary = binary || bytes.IndexByte(piece, 0) >= 0
		if errors.Is(err, io.EOF) {
			return found, binary, nil
		}
		if err != nil {
			return false, false, err
		}
		// The pieces overlap, so that text is found across their border too.
		_, _ = reader.Discard(len(piece) - len(text))
	}
}

// replaceMention replaces text in a file or a link, and keeps the file's time.
func replaceMention(path, old, replacement string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It belongs to a step whose result was not copied.
	}
	if err != nil {
		return err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(path)
		if err != nil {
			return err
		}
		return errors.Join(os.Remove(path), os.Symlink(strings.ReplaceAll(target, old, replacement), path))
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// The file may be read-only, so it is made anew.
	if err := os.Remove(path); err != nil {
		return err
	}
	content = bytes.ReplaceAll(content, []byte(old), []byte(replacement))
	if err := os.WriteFile(path, content, info.Mode().Perm()); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, info.ModTime())
}

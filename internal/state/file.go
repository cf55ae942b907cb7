// Package state keeps Coppice's own files: versioned, private, and safe
// across processes.
package state

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// WriteFile atomically replaces path with a 0600 file. Like git's own refs and
// index it is not synced: after a checkout, one sync can flush the whole tree.
func WriteFile(path string, data []byte) error {
	return replace(path, data, ordinary)
}

// WriteDurableFile is [WriteFile] that a power cut cannot empty.
func WriteDurableFile(path string, data []byte) error { return replace(path, data, durable) }

// lifespan is how long a file must last, and so how much a write of it waits for the disk.
type lifespan int

const (
	ordinary lifespan = iota
	durable
	fleeting
)

// replace writes data under a hidden name and then gives it the real one, so
// that nobody ever reads half a file.
func replace(path string, data []byte, span lifespan) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), unfinishedPrefix(path)+"*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err == nil && span == durable {
		err = temp.Sync()
	}
	err = errors.Join(err, temp.Close())
	rename := os.Rename
	if span == fleeting {
		rename = renameUnflushed
	}
	if err == nil {
		err = rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

func unfinishedPrefix(path string) string { return "." + filepath.Base(path) + "-" }

// DropUnfinished deletes what killed writers of path left beside it. The caller
// must be its only writer.
func DropUnfinished(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), unfinishedPrefix(path)) {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// WriteUserFile atomically replaces a file that a person keeps, preserving its
// mode and any symlink to it. A new file is 0600.
func WriteUserFile(path string, data []byte) error {
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		return renameio.WriteFile(target, data, 0o600, renameio.WithExistingPermissions(), renameio.WithTempDir(filepath.Dir(target)))
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		// This is a link whose target is yet to exist, so write through it.
		return os.WriteFile(path, data, 0o600)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return WriteFile(path, data)
}

// Exists reports whether anything is at path, a broken symlink included.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Names lists dir's entries that end in suffix, without it, and without the
// hidden files of writes in progress.
func Names(dir, suffix string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name, hasSuffix := strings.CutSuffix(entry.Name(), suffix)
		if hasSuffix && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names
}

// NewID returns a short random name.
func NewID() string { return strings.ToLower(rand.Text()[:10]) }

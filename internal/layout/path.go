package layout

import (
	"os"
	"path/filepath"
	"strings"
)

// Real returns path made absolute, with the symlinks resolved in as much of it
// as exists.
func Real(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent != path {
		return filepath.Join(Real(parent), filepath.Base(path))
	}
	return path
}

// From resolves path, if it is relative, against dir.
func From(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	if path == dir {
		return true
	}
	return dir != "" && strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// ReadLine returns the content of one of git's one-line files, or "".
func ReadLine(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimRight(string(data), "\r\n")
}

// IsSymlink reports whether path is a symlink, even a broken one.
func IsSymlink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// ThroughSymlink reports whether the way from dir to the file rel, not
// counting the file itself, leads through a symlink.
func ThroughSymlink(dir, rel string) bool {
	for parent := filepath.Dir(rel); parent != "."; parent = filepath.Dir(parent) {
		if IsSymlink(filepath.Join(dir, parent)) {
			return true
		}
	}
	return false
}

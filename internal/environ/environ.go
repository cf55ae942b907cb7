// Package environ edits environments in the KEY=value form of os.Environ. It
// also knows which variables belong to an agent and not to its user.
package environ

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Env is an environment. Of two entries for one key the later counts.
type Env []string

// Or returns env, or the process's environment if env is nil.
func Or(env []string) Env {
	if env == nil {
		return os.Environ()
	}
	return env
}

// Lookup is os.LookupEnv.
func (e Env) Lookup(key string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		name, value, _ := strings.Cut(entry, "=")
		if name == key {
			return value, true
		}
	}
	return "", false
}

// Get returns the first of keys that is set and not empty.
func (e Env) Get(keys ...string) string {
	for _, key := range keys {
		value, _ := e.Lookup(key)
		if value != "" {
			return value
		}
	}
	return ""
}

// Without returns a copy that lacks keys.
func (e Env) Without(keys ...string) Env {
	return slices.DeleteFunc(append(Env{}, e...), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(keys, name)
	})
}

// With returns a copy in which entries replace those of the same key.
func (e Env) With(entries ...string) Env {
	keys := make([]string, len(entries))
	for i, entry := range entries {
		keys[i], _, _ = strings.Cut(entry, "=")
	}
	return append(e.Without(keys...), entries...)
}

// ConfigDir is os.UserConfigDir for this environment.
func (e Env) ConfigDir() string {
	return e.userDir("XDG_CONFIG_HOME", ".config", "Library/Application Support")
}

// CacheDir is os.UserCacheDir for this environment.
func (e Env) CacheDir() string { return e.userDir("XDG_CACHE_HOME", ".cache", "Library/Caches") }

func (e Env) userDir(variable, linux, darwin string) string {
	if runtime.GOOS == "darwin" {
		return filepath.Join(e.Home(), darwin)
	}
	if dir := e.Get(variable); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(e.Home(), linux)
}

// Home is $HOME. Without one it is a path at which nothing exists, so that a
// file in the current directory is never taken for the user's own.
func (e Env) Home() string {
	if home := e.Get("HOME"); home != "" {
		return home
	}
	return "/nonexistent"
}

// LookPath is exec.LookPath on this environment's PATH. A name with a slash
// is relative to dir. Relative PATH entries are skipped.
func (e Env) LookPath(name, dir string) (string, error) {
	if strings.Contains(name, "/") {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		return exec.LookPath(name)
	}
	for _, entry := range filepath.SplitList(e.Get("PATH")) {
		if !filepath.IsAbs(entry) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(entry, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w", name, exec.ErrNotFound)
}

// WithoutRepo drops the variables that tie git to one repository. Git sets
// them for its hooks, and a child that inherits them works on the wrong one.
func (e Env) WithoutRepo() Env {
	return e.Without(
		"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_COMMON_DIR", "GIT_CONFIG", "GIT_CONFIG_PARAMETERS",
		"GIT_DIR", "GIT_GRAFT_FILE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_INTERNAL_SUPER_PREFIX",
		"GIT_NAMESPACE", "GIT_NO_REPLACE_OBJECTS", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX", "GIT_QUARANTINE_PATH",
		"GIT_REPLACE_REF_BASE", "GIT_SHALLOW_FILE", "GIT_WORK_TREE",
	)
}

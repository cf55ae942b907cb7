// Package helper names our own program in generated files and commands.
package helper

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// Marker is the first argument of a program that is run as a helper.
const Marker = "coppice-helper"

// ErrMissing means that the work needs a helper program, and that none was
// named or the named one cannot be run.
var ErrMissing = fault.New("no_helper", "this needs a helper program",
	"Call workspace.ServeHelper first thing in main and pass its result as Helper, or name the coppice program there.")

// Command returns the command that runs a job in program.
func Command(env environ.Env, program, job string, args ...string) ([]string, error) {
	path, err := Path(env, program)
	return append([]string{path, Marker, job}, args...), err
}

// Path returns an absolute path to program that stays valid. What `go run`
// builds is deleted when it ends, so that is copied to the user's cache.
func Path(env environ.Env, program string) (string, error) {
	if program == "" {
		return "", ErrMissing
	}
	cwd, _ := os.Getwd()
	path, err := env.LookPath(program, cwd)
	if err != nil {
		return "", fault.Errorf(ErrMissing, "the helper program cannot be run: %w", err)
	}
	if !builtByGoRun(path) {
		return path, nil
	}
	return copyToCache(env, path)
}

// builtByGoRun reports whether the program lies where the go command may delete
// it: in a temporary build folder or in the build cache.
func builtByGoRun(path string) bool {
	// The build cache can be anywhere, but it keeps each program in a folder
	// that is named after a SHA-256 in hex, followed by "-d".
	const cacheFolderLength = 2*sha256.Size + len("-d")
	dir := filepath.Dir(path)
	inBuildCache := strings.HasSuffix(dir, "-d") && len(filepath.Base(dir)) == cacheFolderLength
	return inBuildCache || strings.Contains(path, "/go-build")
}

// copyToCache copies a program to the user's cache and returns the copy's path.
// The folder is named after the content, so a new build never replaces a copy
// that a generated file still refers to.
func copyToCache(env environ.Env, path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	shortHash := fmt.Sprintf("%.8x", sha256.Sum256(data))
	cached := filepath.Join(env.CacheDir(), "coppice", "bin", shortHash, filepath.Base(path))
	if state.Exists(cached) {
		return cached, nil
	}
	dir := filepath.Dir(cached)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	// A child that is forked during the write would inherit the open file, and
	// a program cannot be run while any process has it open for writing.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return cached, renameio.WriteFile(cached, data, 0o700, renameio.WithTempDir(dir))
}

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

// ErrMissing is work that needs a helper where none was named.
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
	inBuildCache := strings.HasSuffix(filepath.Dir(path), "-d") && len(filepath.Base(filepath.Dir(path))) == 66
	if !strings.Contains(path, "/go-build") && !inBuildCache {
		return path, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	kept := filepath.Join(env.CacheDir(), "coppice", "bin", fmt.Sprintf("%.8x", sha256.Sum256(data)), filepath.Base(path))
	if state.Exists(kept) {
		return kept, nil
	}
	if err := os.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
		return "", err
	}
	// A child forked meanwhile would hold the file open, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return kept, renameio.WriteFile(kept, data, 0o700, renameio.WithTempDir(filepath.Dir(kept)))
}

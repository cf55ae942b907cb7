package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// The cause of a failure may pass, as a lock or a fault of the network does. So the
// background refill makes promptTries attempts, and then one in each retryFailureAfter.
const (
	promptTries       = 3
	retryFailureAfter = 10 * time.Minute
)

// fillFailure is the latest warm step that failed in the pool.
type fillFailure struct {
	// Attempt names the commit, the steps and their included inputs.
	Attempt string    `json:"attempt"`
	Commit  string    `json:"commit"`
	Problem string    `json:"problem"`
	At      time.Time `json:"at"`
	// Tries counts how often in a row this attempt has failed.
	Tries int `json:"tries,omitempty"`
	// ConfigLocked means that git's config could not be written at the time.
	ConfigLocked bool `json:"configLocked,omitempty"`
}

var fillFailureFormat = state.Format[fillFailure]{Version: 1}

func (r *Repo) failurePath() string { return r.statePath("pool", "failure.json") }

func (r *Repo) failureLog() string { return r.statePath("pool", "failure.log") }

func (r *Repo) forgetFailure() error {
	return errors.Join(os.RemoveAll(r.failurePath()), os.RemoveAll(r.failureLog()))
}

// isConfigLocked is true for as long as a command runs in some agents' sandboxes.
func (r *Repo) isConfigLocked() bool {
	return state.Exists(filepath.Join(r.commonDir(), "config.lock"))
}

func (f *warmFill) attempt(ctx context.Context) string {
	attempt := f.commit
	for _, step := range f.aheadOfTime() {
		included, _ := f.fitter.included.digestFor(ctx, step) // The fill itself reports an error.
		attempt += " " + step.digest() + included
	}
	return attempt
}

// failureOf is zero unless the latest failure was of this attempt.
func (r *Repo) failureOf(attempt string) fillFailure {
	failure, _ := fillFailureFormat.Read(r.failurePath()) // Usually there is none.
	if failure.Attempt != attempt {
		return fillFailure{}
	}
	return failure
}

// isDue reports whether the refill should try again. No try is spent on a lock that
// is still there.
func (r *Repo) isDue(failure fillFailure) bool {
	if time.Since(failure.At) >= retryFailureAfter {
		return true
	}
	stillLocked := failure.ConfigLocked && r.isConfigLocked()
	return failure.Tries < promptTries && !stillLocked
}

// recordFailure stores cause with the step's output, and returns it with the way there.
func (f *warmFill) recordFailure(cause error, attempt string, tries int) error {
	failure := fillFailure{
		Attempt:      attempt,
		Commit:       f.commit,
		Problem:      cause.Error(),
		At:           time.Now(),
		Tries:        tries,
		ConfigLocked: f.isConfigLocked(),
	}
	if err := fillFailureFormat.Write(f.failurePath(), failure); err != nil {
		return fault.Join(cause, err)
	}
	// Only the user may read it, since an installer may print a token.
	if err := os.WriteFile(f.failureLog(), []byte(f.failedOutput+failure.Problem+"\n"), 0o600); err != nil {
		return fault.Join(cause, err)
	}
	if f.failedOutput == "" {
		return cause
	}
	return fault.Hint(cause, "The whole output is in "+f.failureLog())
}

// failedOutput returns what the hooks that failed have printed.
func (r *Report) failedOutput() string {
	if r.Hooks == nil {
		return ""
	}
	var output strings.Builder
	for _, result := range r.Hooks.Results {
		if !result.Success {
			fmt.Fprintf(&output, "$ %s\n%s%s\n", result.Command, result.Stdout, result.Stderr)
		}
	}
	return output.String()
}

func (r *Repo) describeFailure(failure fillFailure) Slot {
	const longestDetail = 170
	described := Slot{State: SlotFailed, Commit: failure.Commit}
	described.Detail, _, _ = strings.Cut(failure.Problem, "\n")
	if letters := []rune(described.Detail); len(letters) > longestDetail {
		described.Detail = string(letters[:longestDetail]) + "..."
	}
	if state.Exists(r.failureLog()) {
		described.Log = r.failureLog()
	}
	return described
}

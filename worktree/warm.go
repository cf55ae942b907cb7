package worktree

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// A WarmStep makes something that every worktree needs and that does not depend on
// which one it is, such as node_modules. It runs in the pool ahead of time where it
// can, and otherwise in the new worktree. It never runs in a stranger's code.
//
// Steps run in order. If one has to run again, so do those after it.
type WarmStep struct {
	// Name is for people, such as the command.
	Name string
	// Key must change whenever what Run does changes. A step with no key, and those
	// after it, are never run ahead of time.
	Key string
	// Inputs are globs of the tracked and included files that the result depends on. A
	// glob with no slash matches at any depth, ** matches any folders, and a folder stands
	// for all that is in it. None, or none that matches anything, means all such files.
	Inputs []string
	// Run works in dir, which may be moved or copied afterwards. Its worktree has
	// only a path and a commit.
	Run Step
}

// digest tells a step's result from that of any other step.
func (s WarmStep) digest() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q", s.Key, s.Inputs)))
}

// aheadOfTime returns the steps that the pool can run.
func (r *Repo) aheadOfTime() []WarmStep {
	steps := r.opts.Steps.Warm
	keyless := slices.IndexFunc(steps, func(s WarmStep) bool { return s.Key == "" })
	if keyless >= 0 {
		return steps[:keyless]
	}
	return steps
}

// warmth is what the warm steps have left in one tree.
type warmth struct {
	// Results are those of the first steps, in order.
	Results []warmResult `json:"results,omitempty"`
	// Alias is the path at which the results that came from the pool were made.
	Alias string `json:"alias,omitempty"`
	// MadeAt is the worktree's own path, if any step ran there.
	MadeAt string `json:"madeAt,omitempty"`
}

// warmResult is what one step did.
type warmResult struct {
	Digest string `json:"digest"`
	// Added are the topmost paths that the step made.
	Added []string `json:"added,omitempty"`
	// EditedTracked names a tracked file that it changed too. Its tree is then good
	// only as it stands, for its own commit.
	EditedTracked string `json:"editedTracked,omitempty"`
	// EditedEarlier means that it changed or deleted what an earlier step made, as a
	// patch does. Deleting Added would not take that back.
	EditedEarlier bool `json:"editedEarlier,omitempty"`
	// BuiltOn holds a digest of each included file that it changed, such as .env, as
	// the main checkout had it then.
	BuiltOn map[string]string `json:"builtOn,omitempty"`
	// Included is one digest of all the included files that are its inputs, if any are.
	Included string `json:"included,omitempty"`
	// InputsIdle means that none of its inputs matched anything, so all files count.
	InputsIdle bool `json:"inputsIdle,omitempty"`
	// Warnings are repeated to whoever gets the result.
	Warnings []string `json:"warnings,omitempty"`
	// Mentions are the files and links that hold the tree's path, and that a copy must
	// rewrite. Uncopyable names one that cannot be rewritten. Only the template has them.
	Mentions   []string `json:"mentions,omitempty"`
	Uncopyable string   `json:"uncopyable,omitempty"`
}

var warmthFormat = state.Format[warmth]{Version: 1, HoldsPaths: true}

func warmthPath(gitDir string) string { return filepath.Join(layout.PrivateState(gitDir), "warm.json") }

// addedBy lists what results made.
func addedBy(results []warmResult) (paths []string) {
	for _, result := range results {
		paths = append(paths, result.Added...)
	}
	return paths
}

// stillGood counts how many of results, from the first, hold for a commit that
// differs from theirs in the changed files.
func (f fitter) stillGood(ctx context.Context, results []warmResult, changed []string) int {
	steps := f.aheadOfTime()
	good := 0
	for good < min(len(results), len(steps)) && f.holds(ctx, results[good], steps[good], changed) {
		good++
	}
	// An edit of a tracked file can be neither taken back nor carried to another commit.
	editedTracked := slices.ContainsFunc(results, func(result warmResult) bool { return result.EditedTracked != "" })
	if editedTracked && (len(changed) > 0 || good < len(results)) {
		return 0
	}
	return separable(results, good)
}

// separable returns n if the first n of results can be had without the others, else 0.
func separable(results []warmResult, n int) int {
	if slices.ContainsFunc(results[n:], func(result warmResult) bool { return result.EditedEarlier }) {
		return 0
	}
	return n
}

func (f fitter) holds(ctx context.Context, result warmResult, step WarmStep, changed []string) bool {
	if result.Digest != step.digest() {
		return false
	}
	step = step.asRunFor(result)
	for file, digest := range result.BuiltOn {
		if digestOfFile(filepath.Join(f.included.main, file)) != digest {
			return false
		}
	}
	for _, file := range changed {
		// The commit may have begun to track something where the step put its own.
		collides := func(added string) bool { return layout.Within(file, added) || layout.Within(added, file) }
		if step.dependsOn(file) || slices.ContainsFunc(result.Added, collides) {
			return false
		}
	}
	included, err := f.included.digestFor(ctx, step)
	return err == nil && included == result.Included
}

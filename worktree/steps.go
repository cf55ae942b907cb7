package worktree

import (
	"context"
	"slices"
	"time"

	"github.com/coppice/coppice/worktree/warning"
)

// Steps are the host's own work around each operation. Nil ones are skipped.
// An error from a Pre step or from Prepare fails the operation and undoes it.
// An error from a Post step becomes a warning.
type Steps struct {
	// PreCreate runs before anything is made.
	PreCreate Step
	// Warm fills a new checkout with what is slow to make, such as its dependencies.
	// A failure there becomes a warning.
	Warm []WarmStep
	// Prepare runs once the files are in place, and again when [Repo.Ensure]
	// changes a role.
	Prepare    Step
	PostCreate Step
	PreRemove  Step
	PostRemove Step
	// PreMerge runs in a scratch checkout of the merged result.
	PreMerge  Step
	PostMerge Step
}

// A Step adds what it did to report, and any warnings with [Report.Warn]. dir is where
// its commands should run: the worktree if that exists, else the main checkout.
type Step func(ctx context.Context, wt Worktree, dir string, report *Report) error

// Report is what happened around an operation.
type Report struct {
	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// WarningDetails are the same warnings, in a form that a host can act on.
	WarningDetails []warning.Warning `json:"-"`
	// Copied lists the files that .worktreeinclude named.
	Copied []string `json:"copied,omitempty"`
	// Servers names the MCP servers that the worktree was given.
	Servers []string `json:"servers,omitempty"`
	// Command starts the client with those servers, where a plain start
	// would miss them.
	Command []string    `json:"command,omitempty"`
	Hooks   *HookReport `json:"hooks,omitempty"`
}

// HookReport is the outcome of the hooks around an operation.
type HookReport struct {
	Executed bool         `json:"executed"`
	Success  bool         `json:"success"`
	Results  []HookResult `json:"results,omitempty"`
}

// HookResult is hooks.Result, which this package does not link.
type HookResult struct {
	Event    string        `json:"event"`
	Name     string        `json:"name,omitempty"`
	Command  string        `json:"command"`
	Success  bool          `json:"success"`
	ExitCode int           `json:"exit_code"`
	Stdout   string        `json:"stdout"`
	Stderr   string        `json:"stderr"`
	Error    string        `json:"error,omitempty"`
	Duration time.Duration `json:"duration_ns"`
}

// Warn adds warnings in both forms, but none that the report has already.
func (r *Report) Warn(warnings ...warning.Warning) {
	for _, w := range warnings {
		if !slices.Contains(r.Warnings, w.String()) {
			r.Warnings = append(r.Warnings, w.String())
			r.WarningDetails = append(r.WarningDetails, w)
		}
	}
}

func (r *Report) warnf(code warning.Code, format string, args ...any) {
	r.Warn(warning.Newf(code, format, args...))
}

// run runs the step, if there is one.
func (s Step) run(ctx context.Context, wt Worktree, dir string, report *Report) error {
	if s == nil {
		return nil
	}
	return s(ctx, wt, dir, report)
}

// runAndWarn runs a Post step. The operation has happened by then, so a failure
// is only a warning.
func (s Step) runAndWarn(ctx context.Context, wt Worktree, dir string, report *Report) {
	if err := s.run(ctx, wt, dir, report); err != nil {
		report.warnf(warning.HookFailed, "%v", err)
	}
}

// progressKey is the context key of the function given to [WithProgress].
type progressKey struct{}

// WithProgress returns a context under which long operations call report as
// each stage begins.
func WithProgress(ctx context.Context, report func(stage string)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// progress tells the caller that a stage begins, if it asked with [WithProgress].
func progress(ctx context.Context, stage string) {
	if report, ok := ctx.Value(progressKey{}).(func(string)); ok {
		report(stage)
	}
}

// Package git is the one place that starts the git program.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
)

// Runner runs git. Its methods return changed copies.
type Runner struct {
	path   string
	dir    string
	env    environ.Env
	global []string
	stdin  string
	log    *slog.Logger
}

// New returns a runner that ignores the repository that env points at and
// never prompts.
func New(env environ.Env, log *slog.Logger) (Runner, error) {
	path, err := env.LookPath("git", "")
	if err != nil {
		return Runner{}, fault.Hint(&Error{ExitCode: -1, Err: err}, "Install git 2.39 or later and put it on PATH.")
	}
	env = env.WithoutRepo().With("GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "SSH_ASKPASS_REQUIRE=never",
		"GIT_EDITOR=true", "GIT_OPTIONAL_LOCKS=0", "LANGUAGE=C")
	return Runner{path: path, env: env, log: log}, nil
}

// In sets the working directory.
func (r Runner) In(dir string) Runner { r.dir = dir; return r }

// Env adds KEY=value entries.
func (r Runner) Env(entries ...string) Runner { r.env = r.env.With(entries...); return r }

// Config sets key=value pairs for the call.
func (r Runner) Config(pairs ...string) Runner {
	r.global = slices.Clone(r.global)
	for _, pair := range pairs {
		r.global = append(r.global, "-c", pair)
	}
	return r
}

// Stdin sets standard input.
func (r Runner) Stdin(text string) Runner { r.stdin = text; return r }

// Output returns standard output, also when git fails.
func (r Runner) Output(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := proc.Command(ctx, r.dir, r.env, r.path, slices.Concat(r.global, args)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if r.stdin != "" {
		cmd.Stdin = strings.NewReader(r.stdin)
	}
	began := time.Now()
	err := proc.Run(ctx, cmd)
	r.log.DebugContext(ctx, "git", "command", args[0], "dir", r.dir, "took", time.Since(began))
	if err == nil {
		return stdout.String(), nil
	}
	// Only the subcommand is kept: arguments may hold a URL with a password.
	failure := &Error{Command: args[0], Dir: r.dir, ExitCode: -1, Stderr: strings.TrimSpace(stderr.String()), Err: err}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		failure.ExitCode = exit.ExitCode()
	}
	return stdout.String(), failure
}

// Run discards the output.
func (r Runner) Run(ctx context.Context, args ...string) error {
	_, err := r.Output(ctx, args...)
	return err
}

// Line returns the output without its final newline.
func (r Runner) Line(ctx context.Context, args ...string) (string, error) {
	out, err := r.Output(ctx, args...)
	return strings.TrimSuffix(out, "\n"), err
}

// Records returns NUL-terminated output, as -z gives it.
func (r Runner) Records(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.Output(ctx, args...)
	if out == "" {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00"), err
}

// Test runs a command that answers no with exit status 1.
func (r Runner) Test(ctx context.Context, args ...string) (bool, error) {
	err := r.Run(ctx, args...)
	if ExitCode(err) == 1 {
		return false, nil
	}
	return err == nil, err
}

// Ignored returns, sorted, those of files that are ignored and not tracked.
func (r Runner) Ignored(ctx context.Context, files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	// "./" keeps a name that starts with ":" from being read as pathspec magic.
	ignored, err := r.Stdin("./"+strings.Join(files, "\x00./")+"\x00").Records(ctx, "check-ignore", "-z", "--stdin")
	if ExitCode(err) == 1 {
		return nil, nil
	}
	for i, file := range ignored {
		ignored[i] = strings.TrimPrefix(file, "./")
	}
	slices.Sort(ignored)
	return ignored, err
}

// Error is a failed run of git.
type Error struct {
	Command  string
	Dir      string
	ExitCode int
	Stderr   string
	Err      error
}

func (e *Error) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("%s: %v", strings.TrimSpace("git "+e.Command), e.Err)
	}
	return fmt.Sprintf("git %s: %s", e.Command, e.Stderr)
}

func (e *Error) Unwrap() error { return e.Err }

// Kind is the error's type in the result envelope.
func (e *Error) Kind() string { return fault.Git }

// Suggestion says what to do next.
func (e *Error) Suggestion() string { return "Mend what git reports, then try again." }

// ExitCode returns git's exit status, or -1 if err is not a failed run.
func ExitCode(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.ExitCode
	}
	return -1
}

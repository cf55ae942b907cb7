// Package git is the one place that starts the git program.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
)

// Runner runs git with a given directory, environment, config and input. Its
// methods return changed copies, so goroutines can share one Runner.
type Runner struct {
	program    string // the path of the git executable
	dir        string
	env        environ.Env
	configArgs []string // the -c options, which go before the subcommand
	stdin      string
	unbroken   bool
	awaitedAt  string
	log        *slog.Logger
}

const (
	// exitNo is the exit status with which git answers no to a question.
	exitNo = 1
	// noExitCode stands in for the exit status when git did not give one.
	noExitCode = -1
)

// New returns a runner that ignores the repository that env points at and
// never prompts.
func New(env environ.Env, log *slog.Logger) (Runner, error) {
	program, err := env.LookPath("git", "")
	if err != nil {
		return Runner{}, fault.Hint(&Error{ExitCode: noExitCode, Err: err}, "Install git 2.39 or later and put it on PATH.")
	}
	env = env.WithoutRepo().With(
		// Nobody is there to answer a prompt or close an editor.
		"GIT_TERMINAL_PROMPT=0",
		"GCM_INTERACTIVE=never",
		"SSH_ASKPASS_REQUIRE=never",
		"GIT_EDITOR=true",
		// A command that only reads must not lock an index that an agent uses.
		"GIT_OPTIONAL_LOCKS=0",
		// Callers recognise some failures by git's English messages.
		"LANGUAGE=C",
	)
	return Runner{program: program, env: env, log: log}, nil
}

// In sets the working directory.
func (r Runner) In(dir string) Runner {
	r.dir = dir
	return r
}

// Env adds KEY=value entries.
func (r Runner) Env(entries ...string) Runner {
	r.env = r.env.With(entries...)
	return r
}

// Config sets key=value pairs for the call.
func (r Runner) Config(pairs ...string) Runner {
	r.configArgs = slices.Clone(r.configArgs) // Other copies share the old slice.
	for _, pair := range pairs {
		r.configArgs = append(r.configArgs, "-c", pair)
	}
	return r
}

// Stdin sets standard input.
func (r Runner) Stdin(text string) Runner {
	r.stdin = text
	return r
}

// Output returns standard output, also when git fails.
func (r Runner) Output(ctx context.Context, args ...string) (string, error) {
	var stdout strings.Builder
	err := r.Stream(ctx, &stdout, args...)
	return stdout.String(), err
}

// Stream writes standard output to stdout as it comes.
func (r Runner) Stream(ctx context.Context, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	run := r.runTied
	if r.isUnbroken(args[0]) {
		run = r.runUnbroken
	}

	// Only the subcommand is logged and reported, because the other arguments
	// may hold a URL with a password.
	subcommand := args[0]
	began := time.Now()
	err := run(ctx, args, stdout, &stderr)
	r.log.DebugContext(ctx, "git", "command", subcommand, "dir", r.dir, "took", time.Since(began))
	if err == nil {
		return nil
	}

	failure := &Error{
		Command:  subcommand,
		Dir:      r.dir,
		ExitCode: noExitCode,
		Stderr:   strings.TrimSpace(stderr.String()),
		Err:      err,
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		failure.ExitCode = exit.ExitCode()
	}
	return failure
}

// runTied runs a command that ends with this process, and with ctx.
func (r Runner) runTied(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	cmd := r.command(ctx, args, stdout, stderr)
	if r.stdin != "" {
		cmd.Stdin = strings.NewReader(r.stdin)
	}
	return proc.Run(ctx, cmd)
}

func (r Runner) command(ctx context.Context, args []string, stdout, stderr io.Writer) *exec.Cmd {
	cmd := proc.Command(ctx, r.dir, r.env, r.program, slices.Concat(r.configArgs, args)...)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	return cmd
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
	if ExitCode(err) == exitNo {
		return false, nil
	}
	return err == nil, err
}

// Error is a failed run of git.
type Error struct {
	// Command is the subcommand, such as "fetch", without its arguments.
	Command string
	Dir     string
	// ExitCode is -1 if git did not start or was killed.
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
	return noExitCode
}

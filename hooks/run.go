package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
)

const (
	// defaultTimeout limits a hook that sets no timeout of its own.
	defaultTimeout = 10 * time.Minute
	// noExitCode is the [Result.ExitCode] of a hook that did not exit by itself.
	noExitCode = -1
)

// RunOptions configure [Set.Run].
type RunOptions struct {
	// Dir is where hooks run. Empty means the current directory.
	Dir string
	// Env is what hooks inherit, less GIT_DIR and the other variables that tie
	// git to one repository. Nil means the process's environment.
	Env []string
	// Output also gets all that hooks print, as they print it.
	Output io.Writer
	// Shell runs [Hook.Run]. Empty means /bin/sh, or bash for a hook that uses
	// something of bash's which /bin/sh lacks. In any other shell that lacks it,
	// such a hook fails.
	Shell string
	// DryRun only renders the commands.
	DryRun bool
}

// Run runs an event's hooks in order. For an event that can veto, the first
// failure stops them and is a [VetoError]. For others, failures are only in
// the report. Each variable is also in the environment, as COPPICE_<NAME>.
func (s *Set) Run(ctx context.Context, event Event, vars Vars, opts *RunOptions) (Report, error) {
	opts = cmp.Or(opts, &RunOptions{})
	spec, err := s.spec(event)
	if err != nil {
		return Report{}, err
	}
	vars = selectVars(spec.Vars, vars)

	report := Report{Executed: s.Has(event) && !opts.DryRun, Success: true}
	for _, hook := range s.hooks[event] {
		result := hook.run(ctx, event, vars, *opts)
		report.Results = append(report.Results, result)
		if !result.Success {
			report.Success = false
		}
		if err := ctx.Err(); err != nil {
			return report, err
		}
		if !result.Success && spec.Veto {
			return report, &VetoError{Report: report}
		}
	}
	return report, nil
}

// run runs one hook and times it. A failure of any kind is in the result.
func (h compiledHook) run(ctx context.Context, event Event, vars Vars, opts RunOptions) Result {
	began := time.Now()
	cmd, err := h.render(vars, opts)
	result := Result{Event: string(event), Name: h.Name, Command: cmd.display, ExitCode: noExitCode}
	if err == nil && !opts.DryRun {
		err = cmd.execute(ctx, opts, &result)
	}
	result.Duration = time.Since(began)
	result.Success = err == nil
	if err != nil {
		result.Error = err.Error()
	}
	return result
}

// execute starts the command and waits for it. It records the output and the
// exit code in result, and also copies the output to [RunOptions.Output].
func (c command) execute(ctx context.Context, opts RunOptions, result *Result) error {
	if _, err := os.Stat(c.dir); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	argv, err := c.withRightShell(limited, environ.Or(opts.Env))
	if err != nil {
		return err
	}
	program, err := c.env.LookPath(argv[0], layout.Real(c.dir))
	if err != nil {
		return err
	}
	stdout, stderr, err := captureOutput(opts.Output)
	if err != nil {
		return err
	}

	cmd := proc.Command(limited, c.dir, c.env, program, argv[1:]...)
	cmd.Stdout = stdout.writeEnd
	cmd.Stderr = stderr.writeEnd
	err = proc.RunGroup(limited, cmd)
	result.Stdout = stdout.finish()
	result.Stderr = stderr.finish()

	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		result.ExitCode = 0
	case exited:
		result.ExitCode = exit.ExitCode()
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		// The deadline that passed is the hook's own, and not the caller's.
		return fmt.Errorf("timed out after %s; the hook's \"timeout\" can raise that", c.timeout)
	case errors.Is(err, syscall.E2BIG):
		return errors.New("a value is longer than the system lets a command be given (128 KiB on Linux)")
	}
	return err
}

package hooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
)

const defaultTimeout = 10 * time.Minute

// RunOptions configure [Set.Run].
type RunOptions struct {
	// Dir is where hooks run. Empty means the current directory.
	Dir string
	// Env is what hooks inherit, less GIT_DIR and its kin. Nil means the
	// process's.
	Env []string
	// Output also gets all that hooks print, as they print it.
	Output io.Writer
	// Shell runs [Hook.Run]. Empty means /bin/sh.
	Shell string
	// DryRun only renders the commands.
	DryRun bool
}

// Report is the outcome of an event's hooks.
type Report struct {
	// Executed is false if the event has no hooks, and for a dry run.
	Executed bool     `json:"executed"`
	Success  bool     `json:"success"`
	Results  []Result `json:"results,omitempty"`
}

// Result is the outcome of one hook.
type Result struct {
	Event   string `json:"event"`
	Name    string `json:"name,omitempty"`
	Command string `json:"command"`
	Success bool   `json:"success"`
	// ExitCode is -1 for a hook that did not exit by itself.
	ExitCode int `json:"exit_code"`
	// Stdout and Stderr keep their first and last 16 KiB.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// Error says how the hook failed.
	Error    string        `json:"error,omitempty"`
	Duration time.Duration `json:"duration_ns"`
}

// VetoError is a failed hook that stops its operation. It matches [ErrVetoed].
type VetoError struct {
	// Report ends with the hook that failed.
	Report Report
}

func (e *VetoError) Error() string {
	const shown = 2000
	last := e.Report.Results[len(e.Report.Results)-1]
	output := strings.TrimSpace(last.Stdout[max(0, len(last.Stdout)-shown):] + last.Stderr[max(0, len(last.Stderr)-shown):])
	return strings.TrimSpace(fmt.Sprintf("the %s hook `%s` failed: %s\n%s", last.Event, cmp.Or(last.Name, last.Command), last.Error, output))
}

func (e *VetoError) Unwrap() error { return ErrVetoed }

// Data is the report, for the result envelope.
func (e *VetoError) Data() json.RawMessage {
	return jsonc.Marshal(map[string]Report{"hooks": e.Report})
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
	vars = scope{vars: spec.Vars}.fill(vars)
	report := Report{Executed: s.Has(event) && !opts.DryRun, Success: true}
	for _, hook := range s.hooks[event] {
		result, began := Result{Event: string(event), Name: hook.Name, ExitCode: -1}, time.Now()
		err := hook.execute(ctx, vars, *opts, &result)
		if result.Success, result.Duration = err == nil, time.Since(began); err != nil {
			result.Error, report.Success = err.Error(), false
		}
		report.Results = append(report.Results, result)
		if err := ctx.Err(); err != nil {
			return report, err
		} else if !result.Success && spec.Veto {
			return report, &VetoError{report}
		}
	}
	return report, nil
}

type command struct {
	argv  []string
	env   environ.Env
	dir   string
	shown string
}

func (h compiled) render(vars Vars, opts RunOptions) (c command, err error) {
	var added []string
	for name, value := range vars {
		added = append(added, "COPPICE_"+strings.ToUpper(name)+"="+value)
	}
	plain := func(t *template) string {
		text, renderErr := t.plain(vars)
		err = errors.Join(err, renderErr)
		return text
	}
	c.dir = layout.From(cmp.Or(opts.Dir, "."), plain(h.dir))
	for _, name := range slices.Sorted(maps.Keys(h.env)) {
		added = append(added, name+"="+plain(h.env[name]))
	}
	for _, arg := range h.argv {
		c.argv = append(c.argv, plain(arg))
		c.shown = strings.TrimSpace(c.shown + " " + quote(c.argv[len(c.argv)-1]))
	}
	if h.argv == nil {
		pieces, renderErr := h.run.render(vars)
		s, buildErr := buildScript(pieces)
		err = errors.Join(err, renderErr, buildErr)
		c.argv, c.shown, added = []string{cmp.Or(opts.Shell, "/bin/sh"), "-c", s.text}, cmp.Or(s.shown, h.Run), append(added, s.env...)
	}
	c.env = environ.Or(opts.Env).WithoutRepo().With(append(added, "PWD="+layout.Real(c.dir))...)
	return c, err
}

func (h compiled) execute(ctx context.Context, vars Vars, opts RunOptions, result *Result) error {
	c, err := h.render(vars, opts)
	if result.Command = c.shown; err != nil || opts.DryRun {
		return err
	}
	if _, err := os.Stat(c.dir); err != nil {
		return err
	}
	program, err := c.env.LookPath(c.argv[0], layout.Real(c.dir))
	if err != nil {
		return err
	}
	timeout := cmp.Or(time.Duration(h.Timeout), defaultTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output, err := captureOutput(opts.Output)
	if err != nil {
		return err
	}
	cmd := proc.Command(limited, c.dir, c.env, program, c.argv[1:]...)
	cmd.Stdout, cmd.Stderr = output[0].write, output[1].write
	err = proc.Run(limited, cmd)
	result.Stdout, result.Stderr = output[0].finish(), output[1].finish()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		result.ExitCode = 0
	case exited:
		result.ExitCode = exit.ExitCode()
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return fmt.Errorf("timed out after %s; the hook's \"timeout\" can raise that", timeout)
	case errors.Is(err, syscall.E2BIG):
		return errors.New("a value is longer than the system lets a command be given (128 KiB on Linux)")
	}
	return err
}

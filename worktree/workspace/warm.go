package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/worktree"
)

// warmHooks returns the host's warm hooks, and then those of the settings.
func (p *Project) warmHooks() []hooks.Hook {
	return slices.Concat(p.opts.Hooks[hooks.Warm], p.config.Hooks[hooks.Warm])
}

// holdsBackWarmHooks reports whether the settings have some that may not run.
func (p *Project) holdsBackWarmHooks() bool {
	return p.fileHooks.Has(hooks.Warm) && (p.opts.NoHooks || !p.configTrusted())
}

// warmSteps makes a step of each warm hook.
func (p *Project) warmSteps() []worktree.WarmStep {
	runner := warmRunner{env: p.userEnv, output: p.opts.HookOutput, main: p.mainCheckout}
	steps := runner.steps(p.opts.Hooks[hooks.Warm])
	if p.opts.NoHooks && p.fileHooks.Has(hooks.Warm) {
		skip := func(_ context.Context, _ worktree.Worktree, _ string, report *worktree.Report) error {
			report.Warn(hooksSkipped(hooks.Warm, ", as asked"))
			return nil
		}
		// With no key it never runs in the pool, so no slot passes for having had them.
		return append(steps, worktree.WarmStep{Name: "no hooks", Run: skip})
	}
	// Trust is looked up at each run, since it may be given while the project is open.
	runner.checkTrust = func() error { return p.CheckHooks(hooks.Warm) }
	return append(steps, runner.steps(p.config.Hooks[hooks.Warm])...)
}

// warmRunner runs warm hooks, in the host's process or in its helper.
type warmRunner struct {
	// env is the user's, so that no hook learns the role or the port of whoever
	// happened to start it.
	env    environ.Env
	output io.Writer
	// main returns the main checkout.
	main func() string
	// checkTrust, if set, may refuse a run.
	checkTrust func() error
}

func (w warmRunner) steps(list []hooks.Hook) (steps []worktree.WarmStep) {
	for _, hook := range list {
		// A name or a timeout changes nothing of the result.
		whatItDoes := hooks.Hook{Run: hook.Run, Argv: hook.Argv, Dir: hook.Dir, Env: hook.Env}
		steps = append(steps, worktree.WarmStep{
			Name:   cmp.Or(hook.Name, hook.Run, strings.Join(hook.Argv, " ")),
			Key:    string(jsonc.Marshal(whatItDoes)),
			Inputs: hook.Inputs,
			Run:    w.step(hook),
		})
	}
	return steps
}

func (w warmRunner) step(hook hooks.Hook) worktree.Step {
	return func(ctx context.Context, _ worktree.Worktree, dir string, report *worktree.Report) error {
		if w.checkTrust != nil {
			if err := w.checkTrust(); err != nil {
				return err
			}
		}
		set, err := hooks.Compile(map[hooks.Event][]hooks.Hook{hooks.Warm: {hook}}, nil)
		if err != nil {
			return err
		}
		vars := hooks.Vars{"path": dir, "repo_root": w.main()}
		ran, err := set.Run(ctx, hooks.Warm, vars, &hooks.RunOptions{Dir: dir, Env: w.env, Output: w.output})
		addHookResults(report, ran)
		if err != nil || ran.Success {
			return err
		}
		return warmFailure(ran.Results[0])
	}
}

// warmFailure says why a hook failed, since in the pool nobody was watching. Its first
// line stands alone, and the others are an excerpt of the output.
func warmFailure(result hooks.Result) error {
	const linesShown = 10
	lines := strings.Split(strings.TrimSpace(result.Stdout+"\n"+result.Stderr), "\n")
	cause := causeIn(lines)
	summary := fmt.Sprintf("the warm hook `%s` failed: %s", strings.Join(strings.Fields(result.Command), " "), result.Error)
	if lines[cause] != "" {
		summary += ": " + strings.TrimSpace(lines[cause])
	}
	excerpt := lines[cause+1 : min(len(lines), cause+linesShown)]
	if cause > 0 && cause == len(lines)-1 {
		excerpt = lines[max(0, len(lines)-linesShown):]
	}
	return fault.Errorf(hooks.ErrVetoed, "%s", strings.TrimSpace(summary+"\n"+strings.Join(excerpt, "\n")))
}

// errorLine matches how installers mark an error, and not a package such as http-errors.
var errorLine = lazy.Regexp(`(?i)(^|[\s\[])(\w*error|err!|err_\w+|fatal)([\s:\]]|$)`)

// causeIn guesses which line of a failed command's output says why: the first error that
// is a sentence, else the last line. npm begins with a bare code, and ends with its usage.
func causeIn(lines []string) int {
	const wordsInASentence = 5
	for i, line := range lines {
		if errorLine().MatchString(line) && len(strings.Fields(line)) >= wordsInASentence {
			return i
		}
	}
	return len(lines) - 1
}

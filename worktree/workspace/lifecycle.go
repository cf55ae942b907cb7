package workspace

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/provision"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

// steps hangs the project's work on the repository.
func (p *Project) steps() worktree.Steps {
	steps := worktree.Steps{
		PreCreate: func(ctx context.Context, wt worktree.Worktree, dir string, report *worktree.Report) error {
			if p.config.Worktree.Path != "" {
				if _, err := p.mayUseConfig("the worktree path", report); err != nil {
					return err
				}
			}
			if err := p.CheckHooks(hooks.Warm); err != nil {
				return err
			}
			wt.Untrusted = false // These hooks run in the main checkout, not in the stranger's code.
			return p.stepBefore(hooks.PreCreate, hooks.PostCreate)(ctx, wt, dir, report)
		},
		Warm: p.warmSteps(),
		Prepare: func(ctx context.Context, wt worktree.Worktree, _ string, report *worktree.Report) error {
			return p.provision(ctx, wt, provision.Options{}, report)
		},
		PostCreate: p.step(hooks.PostCreate),
		PostRemove: func(ctx context.Context, wt worktree.Worktree, dir string, report *worktree.Report) error {
			clearUpErr := errors.Join(p.dropUnusedConfig(ctx), p.agents().ForgetStrays(ctx))
			wt.Untrusted = false // So do these.
			return errors.Join(clearUpErr, p.step(hooks.PostRemove)(ctx, wt, dir, report))
		},
		PostMerge: p.step(hooks.PostMerge),
	}
	// These two cost a second inspection and a scratch checkout, so they are
	// set only where they have something to do.
	if p.needsStepBefore(hooks.PreRemove, hooks.PostRemove) {
		steps.PreRemove = p.stepBefore(hooks.PreRemove, hooks.PostRemove)
	}
	if p.needsStepBefore(hooks.PreMerge, hooks.PostMerge) {
		steps.PreMerge = p.stepBefore(hooks.PreMerge, hooks.PostMerge)
	}
	return steps
}

func (p *Project) needsStepBefore(event, later hooks.Event) bool {
	hasHooks := p.hostHooks.Has(event) || p.fileHooks.Has(event)
	mayRefuse := p.fileHooks.Has(later) && !p.configTrusted()
	return hasHooks || mayRefuse
}

// stepBefore is [Project.step] that also refuses, while that is still possible,
// an operation whose later hooks are not trusted.
func (p *Project) stepBefore(event, later hooks.Event) worktree.Step {
	return func(ctx context.Context, wt worktree.Worktree, dir string, report *worktree.Report) error {
		if err := p.CheckHooks(later); err != nil {
			return err
		}
		return p.step(event)(ctx, wt, dir, report)
	}
}

// step runs the hooks of an event.
func (p *Project) step(event hooks.Event) worktree.Step {
	return func(ctx context.Context, wt worktree.Worktree, dir string, report *worktree.Report) error {
		return p.runHooks(ctx, event, wt, HookOptions{dir: dir}, report)
	}
}

// CheckHooks returns [ErrUntrusted] if an event has hooks that may not run
// yet. Call it before work that they would follow.
func (p *Project) CheckHooks(event hooks.Event) error {
	if !p.fileHooks.Has(event) || p.opts.NoHooks {
		return nil
	}
	_, err := p.mayUseConfig(string(event)+" hooks", nil)
	return err
}

// HookOptions configure [Project.RunHooks].
type HookOptions struct {
	// Vars are added to the worktree's own.
	Vars hooks.Vars
	// DryRun only renders the commands, and needs no trust.
	DryRun bool
	// Env is added to the hooks' environment, as NAME=value.
	Env []string

	// dir is where the hooks run, if not in the worktree.
	dir string
}

// RunHooks runs an event's hooks in a worktree. A veto is a [hooks.VetoError].
func (p *Project) RunHooks(ctx context.Context, event hooks.Event, wt worktree.Worktree, opts *HookOptions) (worktree.Report, error) {
	report := worktree.Report{Hooks: &worktree.HookReport{Success: true}}
	err := p.runHooks(ctx, event, wt, *cmp.Or(opts, &HookOptions{}), &report)
	return report, err
}

func (p *Project) runHooks(ctx context.Context, event hooks.Event, wt worktree.Worktree, opts HookOptions, report *worktree.Report) error {
	p.warnOfBlankFile(report)
	sets := []*hooks.Set{p.hostHooks}
	if p.opts.NoHooks && p.fileHooks.Has(event) {
		report.Warn(hooksSkipped(event, ", as asked"))
	} else {
		sets = append(sets, p.fileHooks)
	}
	env := p.env
	if !opts.DryRun {
		if err := p.CheckHooks(event); err != nil {
			return err
		}
		hasHooks := slices.ContainsFunc(sets, func(set *hooks.Set) bool { return set.Has(event) })
		if hasHooks && wt.Untrusted {
			return p.skipInStrangersCode(event, wt, report)
		}
		if hasHooks && wt.Path != "" {
			var err error
			env, err = p.hookEnv(ctx, wt)
			if err != nil {
				return err
			}
		}
	}

	vars := p.hookVars(wt)
	maps.Copy(vars, opts.Vars)
	runOptions := &hooks.RunOptions{
		Dir:    cmp.Or(opts.dir, wt.Path),
		Env:    env.With(opts.Env...),
		Output: p.opts.HookOutput,
		DryRun: opts.DryRun,
	}
	for _, set := range sets {
		ran, err := set.Run(ctx, event, vars, runOptions)
		addHookResults(report, ran)
		if err != nil {
			return err
		}
		for _, result := range ran.Results {
			if ran.Executed && !result.Success {
				report.Warn(warning.Newf(warning.HookFailed, "the %s hook `%s` failed: %s", event, result.Command, result.Error))
			}
		}
	}
	return nil
}

// skipInStrangersCode refuses the operation if its hooks could have stopped it.
func (p *Project) skipInStrangersCode(event hooks.Event, wt worktree.Worktree, report *worktree.Report) error {
	if p.events()[event].Veto {
		refusal := fault.Errorf(ErrUntrusted, "the %s hooks would run in a stranger's code, on %s", event, wt.Branch)
		return fault.Hint(refusal, "Use --no-hooks. To have hooks run there, read the code, remove the worktree that way, and create it again with --trust-code.")
	}
	report.Warn(hooksSkipped(event, ": this is a stranger's code"))
	return nil
}

func (p *Project) hookVars(wt worktree.Worktree) hooks.Vars {
	vars := hooks.Vars{
		"branch":    wt.Branch,
		"slug":      wt.Slug(),
		"path":      wt.Path,
		"base":      wt.Base,
		"repo_root": p.mainCheckout(),
		"role":      wt.Role,
	}
	if wt.Port != 0 {
		vars["port"] = strconv.Itoa(wt.Port)
	}
	return vars
}

func (p *Project) events() map[hooks.Event]hooks.Spec {
	if p.opts.Events == nil {
		return hooks.Events()
	}
	return p.opts.Events
}

func addHookResults(report *worktree.Report, ran hooks.Report) {
	if len(ran.Results) == 0 {
		return
	}
	if report.Hooks == nil {
		report.Hooks = &worktree.HookReport{Success: true}
	}
	all := report.Hooks
	all.Executed = all.Executed || ran.Executed
	for _, result := range ran.Results {
		all.Success = all.Success && result.Success
		all.Results = append(all.Results, worktree.HookResult(result))
	}
}

func hooksSkipped(event hooks.Event, why string) warning.Warning {
	return warning.Warning{Code: warning.HooksSkipped, Subject: string(event), Text: "the " + string(event) + " hooks were skipped" + why}
}

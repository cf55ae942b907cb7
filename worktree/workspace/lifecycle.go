package workspace

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strconv"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/worktree"
)

// steps hangs the project's work on the repository.
func (p *Project) steps() worktree.Steps {
	steps := worktree.Steps{
		PreCreate: func(ctx context.Context, wt worktree.Worktree, dir string, report *worktree.Report) error {
			if p.config.Worktree.Path != "" {
				if _, err := p.mayUse("the worktree path", report); err != nil {
					return err
				}
			}
			wt.Untrusted = false // these run in the main checkout, not in the stranger's code
			return p.before(hooks.PreCreate, hooks.PostCreate)(ctx, wt, dir, report)
		},
		Prepare: func(ctx context.Context, wt worktree.Worktree, _ string, report *worktree.Report) error {
			return p.provision(ctx, wt, provisioning{}, report)
		},
		PostCreate: p.step(hooks.PostCreate),
		PostRemove: func(ctx context.Context, wt worktree.Worktree, dir string, report *worktree.Report) error {
			wt.Untrusted = false
			return errors.Join(p.dropIdleRoleDirs(ctx), p.step(hooks.PostRemove)(ctx, wt, dir, report))
		},
		PostMerge: p.step(hooks.PostMerge),
	}
	// These two cost a second inspection and a scratch checkout.
	if p.hasHooks(hooks.PreRemove) || p.filed.Has(hooks.PostRemove) && !p.configTrusted() {
		steps.PreRemove = p.before(hooks.PreRemove, hooks.PostRemove)
	}
	if p.hasHooks(hooks.PreMerge) || p.filed.Has(hooks.PostMerge) && !p.configTrusted() {
		steps.PreMerge = p.before(hooks.PreMerge, hooks.PostMerge)
	}
	return steps
}

func (p *Project) hasHooks(event hooks.Event) bool { return p.own.Has(event) || p.filed.Has(event) }

// before also refuses, while that is still possible, an operation whose later
// hooks are not trusted.
func (p *Project) before(event, later hooks.Event) worktree.Step {
	return func(ctx context.Context, wt worktree.Worktree, dir string, report *worktree.Report) error {
		if err := p.CheckHooks(later); err != nil {
			return err
		}
		return p.step(event)(ctx, wt, dir, report)
	}
}

func (p *Project) step(event hooks.Event) worktree.Step {
	return func(ctx context.Context, wt worktree.Worktree, dir string, report *worktree.Report) error {
		return p.runHooks(ctx, event, wt, HookOptions{dir: dir}, report)
	}
}

// CheckHooks returns [ErrUntrusted] if an event has hooks that may not run
// yet. Call it before work that they would follow.
func (p *Project) CheckHooks(event hooks.Event) error {
	if !p.filed.Has(event) || p.opts.NoHooks {
		return nil
	}
	_, err := p.mayUse(string(event)+" hooks", nil)
	return err
}

// HookOptions configure [Project.RunHooks].
type HookOptions struct {
	// Vars are added to the worktree's own.
	Vars hooks.Vars
	// DryRun only renders the commands, and needs no trust.
	DryRun bool

	dir string
}

// RunHooks runs an event's hooks in a worktree. A veto is a [hooks.VetoError].
func (p *Project) RunHooks(ctx context.Context, event hooks.Event, wt worktree.Worktree, opts *HookOptions) (worktree.Report, error) {
	report := worktree.Report{Hooks: &worktree.HookReport{Success: true}}
	err := p.runHooks(ctx, event, wt, *cmp.Or(opts, &HookOptions{}), &report)
	return report, err
}

func (p *Project) runHooks(ctx context.Context, event hooks.Event, wt worktree.Worktree, opts HookOptions, report *worktree.Report) error {
	sets := []*hooks.Set{p.own, p.filed}
	if p.opts.NoHooks && p.filed.Has(event) {
		warnf(report, "the %s hooks were skipped, as asked", event)
		sets = sets[:1]
	} else if err := p.CheckHooks(event); err != nil && !opts.DryRun {
		return err
	}
	if wt.Untrusted && !opts.DryRun && (p.own.Has(event) || len(sets) > 1 && p.filed.Has(event)) {
		if p.events()[event].Veto {
			return fault.Hint(fault.Errorf(ErrUntrusted, "the %s hooks would run in a stranger's code, on %s", event, wt.Branch),
				"Use --no-hooks. To have hooks run there, read the code, remove the worktree that way, and create it again with --trust-code.")
		}
		warnf(report, "the %s hooks were skipped: this is a stranger's code", event)
		return nil
	}
	vars := hooks.Vars{"branch": wt.Branch, "slug": wt.Slug(), "path": wt.Path, "base": wt.Base, "repo_root": p.main(), "role": wt.Role}
	if wt.Port != 0 {
		vars["port"] = strconv.Itoa(wt.Port)
	}
	maps.Copy(vars, opts.Vars)
	for _, set := range sets {
		ran, err := set.Run(ctx, event, vars, &hooks.RunOptions{Dir: cmp.Or(opts.dir, wt.Path), Env: p.env, Output: p.opts.HookOutput, DryRun: opts.DryRun})
		if addHookResults(report, ran); err != nil {
			return err
		}
		for _, result := range ran.Results {
			if ran.Executed && !result.Success {
				warnf(report, "the %s hook `%s` failed: %s", event, result.Command, result.Error)
			}
		}
	}
	return nil
}

func (p *Project) events() map[hooks.Event]hooks.Spec {
	if p.opts.Events == nil {
		return hooks.Events()
	}
	return p.opts.Events
}

func addHookResults(report *worktree.Report, ran hooks.Report) {
	for _, result := range ran.Results {
		all := cmp.Or(report.Hooks, &worktree.HookReport{Success: true})
		all.Executed, all.Success = all.Executed || ran.Executed, all.Success && result.Success
		all.Results, report.Hooks = append(all.Results, worktree.HookResult(result)), all
	}
}

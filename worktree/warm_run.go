package worktree

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/coppice/coppice/worktree/warning"
)

// warmUp runs the steps that a new worktree still lacks, and stores what it has.
func (r *Repo) warmUp(ctx context.Context, c *pendingCreate, included []string) error {
	steps := r.opts.Steps.Warm
	c.Warm = len(c.warmth.Results) == len(steps)
	if len(steps) == 0 {
		return nil
	}
	var err error
	if !c.Warm {
		c.warmth.MadeAt = c.Path
		err = r.runWarmSteps(ctx, c.anonymous(), steps, included, &c.warmth, &c.Report)
	}
	for _, result := range c.warmth.Results {
		for _, text := range result.Warnings {
			c.warnf(warning.WarmHook, "%s", text)
		}
	}
	switch {
	case ctx.Err() != nil:
		return cmp.Or(err, ctx.Err())
	case err != nil && c.isScratch:
		return err // A merge must not land a commit whose dependencies cannot be installed.
	case err != nil:
		c.warnf(warning.HookFailed, "%v", err)
	}
	return warmthFormat.Write(warmthPath(c.gitDir), c.warmth)
}

// runWarmSteps runs those of steps that w has no result for, and adds their results.
// It stops at the first failure. included are the copies of the main checkout's
// files: one that a step changes counts as made by that step.
func (r *Repo) runWarmSteps(ctx context.Context, tree Worktree, steps []WarmStep, included []string, w *warmth, report *Report) error {
	pending := steps[len(w.Results):]
	if len(pending) == 0 {
		return nil
	}
	tracked, err := r.inWorktree(tree.Path, tree.gitDir).Records(ctx, "ls-files", "-z", "--recurse-submodules")
	if err != nil {
		return err
	}
	before := listFiles(tree.Path)
	for _, step := range pending {
		digests := before.digests(tree.Path, included)
		progress(ctx, "warming: "+step.Name)
		err := step.Run.run(ctx, tree, tree.Path, report)
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted while warming with `%s`: %w", step.Name, ctx.Err())
		}
		if err != nil {
			return err
		}
		after := listFiles(tree.Path)
		result := warmResult{
			Digest:        step.digest(),
			Added:         after.addedSince(before, included),
			EditedTracked: after.firstChanged(before, tracked),
			EditedEarlier: after.firstChanged(before, before.below(addedBy(w.Results))) != "",
		}
		// What an earlier step made may be an included file that it changed.
		result.Warnings, result.InputsIdle = step.idleInputs(tracked, slices.Concat(included, addedBy(w.Results)))
		maps.DeleteFunc(digests, func(file, _ string) bool {
			return !after.differs(before, file) || enclosingIn(addedBy(w.Results), file) != ""
		})
		result.BuiltOn = digests
		if err := after.breakHardLinks(tree.Path, result.Added); err != nil {
			return err
		}
		for i := range w.Results {
			w.Results[i].Added = after.present(w.Results[i].Added)
		}
		w.Results = append(w.Results, result)
		before = after
	}
	return nil
}

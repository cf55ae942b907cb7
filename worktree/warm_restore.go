package worktree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// rewarm runs the warm steps again in a restored worktree, if the trash has given up
// what they made, or if that records a path at which the worktree no longer is.
func (r *Repo) rewarm(ctx context.Context, wt Worktree, lostCaches bool, report *Report) (ran bool, err error) {
	w, _ := warmthFormat.Read(warmthPath(wt.gitDir)) // It may never have been warmed.
	misled := false
	if w.MadeAt != "" && w.MadeAt != wt.Path {
		misled, err = setAsideIfMisled(wt, w, report)
		if err != nil {
			return false, err
		}
	}
	if !lostCaches && !misled || wt.Untrusted || len(r.opts.Steps.Warm) == 0 {
		return false, nil
	}

	again := warmth{Alias: w.Alias, MadeAt: wt.Path}
	runErr := r.runWarmSteps(ctx, wt.anonymous(), r.opts.Steps.Warm, addedBy(w.Results), &again, report)
	return runErr == nil, fault.Join(runErr, warmthFormat.Write(warmthPath(wt.gitDir), again))
}

// setAsideIfMisled moves away what the steps made, if any of it holds the worktree's
// former path. Another worktree is there by now. Nothing is deleted, since someone
// may have edited those files.
func setAsideIfMisled(wt Worktree, w warmth, report *Report) (misled bool, err error) {
	aside := filepath.Join(wt.StateDir(), "set-aside", state.NewID())
	for _, made := range addedBy(w.Results) {
		mentions, _ := findMentions(wt.Path, []string{made}, w.MadeAt)
		if len(mentions) == 0 {
			continue
		}
		target := filepath.Join(aside, made)
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return misled, err
		}
		if err := os.Rename(filepath.Join(wt.Path, made), target); err != nil {
			return misled, fmt.Errorf("%s still leads to %s, so delete it and make it again: %w", made, w.MadeAt, err)
		}
		misled = true
		report.warnf(warning.WrongPath, "%s led to the worktree's former place, and was moved to %s", made, target)
	}
	return misled, nil
}

// anonymous returns only what a warm step may know of a worktree.
func (w Worktree) anonymous() Worktree {
	return Worktree{Path: w.Path, Commit: w.Commit, Detached: true, gitDir: w.gitDir}
}

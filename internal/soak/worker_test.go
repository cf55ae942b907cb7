//go:build e2e

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// worker does random things until it is killed. It prints "file NAME" and
// "committed ID" once each is written, and "OPERATION ok" or the refusal's code.
type worker struct {
	*workspace.Project
	sessions *sessions.Manager
	random   *rand.Rand
}

func work(ctx context.Context, args []string) error {
	seed, _ := strconv.ParseUint(args[0], 10, 64)
	project, err := workspace.Open(ctx, ".", &workspace.Options{Helper: args[1]})
	if err != nil {
		return err
	}
	w := worker{project, sessions.New(project, &sessions.Options{Default: sessions.LauncherProcess}), rand.New(rand.NewPCG(seed, 0))}
	operations := strings.Fields("create create list write write commit commit spawn stop merge merge remove remove restore restore")
	for ctx.Err() == nil {
		operation, outcome := operations[w.random.IntN(len(operations))], "ok"
		// A stop lets the operation finish, which shows that nothing is stuck.
		if err := w.do(context.WithoutCancel(ctx), operation); err != nil {
			failure := server.Failure(err)
			outcome = fmt.Sprintf("%s %s %q", failure.Type, failure.Code, failure.Error)
		}
		fmt.Println(operation, outcome)
	}
	return nil
}

var errNothing = server.Refusal("nothing", "there is nothing to work on", "")

func pick[T any](w worker, from []T, err error, use func(T) error) error {
	if err != nil {
		return err
	} else if len(from) == 0 {
		return errNothing
	}
	return use(from[w.random.IntN(len(from))])
}

func (w worker) do(ctx context.Context, operation string) error {
	switch operation {
	case "create":
		created, err := w.Create(ctx, state.NewID(), nil)
		if err != nil {
			return err
		}
		return w.inWorktree(ctx, "commit", created.Worktree)
	case "list":
		_, err := w.List(ctx, &worktree.ListOptions{Status: true})
		return err
	case "stop":
		all, err := w.sessions.List(ctx)
		return pick(w, all, err, func(s sessions.Session) error { return w.sessions.Stop(ctx, s.ID) })
	case "restore":
		all, err := w.Trash(ctx)
		return pick(w, all, err, func(entry worktree.Trashed) error { _, err := w.Restore(ctx, entry.ID, nil); return err })
	}
	all, err := w.List(ctx, nil)
	all = slices.DeleteFunc(all, func(wt worktree.Worktree) bool { return wt.Main || wt.Branch == "" })
	return pick(w, all, err, func(wt worktree.Worktree) error { return w.inWorktree(ctx, operation, wt) })
}

func (w worker) inWorktree(ctx context.Context, operation string, wt worktree.Worktree) (err error) {
	switch operation {
	case "spawn":
		_, err = w.sessions.Spawn(ctx, wt, nil)
	case "merge":
		strategies := []worktree.Strategy{worktree.StrategyMerge, worktree.StrategySquash, worktree.StrategyRebase}
		_, err = w.Merge(ctx, wt.Branch, &worktree.MergeOptions{Strategy: strategies[w.random.IntN(3)]})
	case "remove":
		_, err = w.Remove(ctx, wt.Branch, &worktree.RemoveOptions{Force: w.random.IntN(2) == 0, DeleteBranch: w.random.IntN(4) == 0})
	default:
		write(wt.Path, operation == "commit")
	}
	return err
}

// write is an agent's own work, which fails if its worktree has just gone.
func write(dir string, commit bool) {
	name := "work-" + state.NewID()
	if os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644) != nil {
		return
	}
	fmt.Println("file", name)
	if !commit {
		return
	}
	cmd := exec.Command("sh", "-ec", `git add "$0"; git -c core.abbrev=no commit -m "$0" "$0"`, name)
	cmd.Dir = dir
	if out, err := cmd.Output(); err == nil {
		head, _, _ := strings.Cut(string(out), "]")
		fmt.Println("committed", head[strings.LastIndex(head, " ")+1:])
	}
}

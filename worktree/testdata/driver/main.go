// Command driver runs one operation, for tests that need a second process.
//
//	driver create BRANCH [BASE]
//	driver remove NAME
//	driver restore NAME
//	driver setup [TARGET_DIR]
//	driver merge BRANCH [STRATEGY]
//	driver prune
//	driver clone URL DIR
package main

import (
	"context"
	"log"
	"os"

	"github.com/coppice/coppice/worktree"
)

func main() {
	ctx := context.Background()
	// With any PreMerge step, a merge makes its scratch checkout too.
	doNothing := func(context.Context, worktree.Worktree, string, *worktree.Report) error { return nil }
	repo, err := worktree.Open(ctx, ".", &worktree.Options{Steps: worktree.Steps{PreMerge: doNothing}})
	if err != nil {
		log.Fatal(err)
	}
	args := append(os.Args[2:], "", "") // Arguments that are left out are empty.
	switch os.Args[1] {
	case "create":
		_, err = repo.Create(ctx, args[0], &worktree.CreateOptions{Base: args[1]})
	case "remove":
		_, err = repo.Remove(ctx, args[0], &worktree.RemoveOptions{Force: true})
	case "restore":
		_, err = repo.Restore(ctx, args[0], nil)
	case "setup":
		_, err = repo.Setup(ctx, &worktree.SetupOptions{TargetDir: args[0]})
	case "prune":
		_, err = repo.Prune(ctx, &worktree.PruneOptions{Apply: true, DeleteBranches: true})
	case "clone":
		_, err = worktree.Clone(ctx, args[0], args[1], nil)
	case "merge":
		_, err = repo.Merge(ctx, args[0], &worktree.MergeOptions{Strategy: worktree.Strategy(args[1])})
	}
	if err != nil {
		log.Fatal(err)
	}
}

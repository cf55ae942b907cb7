package coppice_test

import (
	"context"
	"log"
	"os"

	"github.com/coppice/coppice/worktree/workspace"
)

// Here a script that names its worktree and its servers stands in for the agent.
func Example() {
	helper := workspace.ServeHelper(os.Exit) // lets this program be its own gate
	ctx := context.Background()
	project, err := workspace.Open(ctx, ".", &workspace.Options{Helper: helper})
	if err != nil {
		log.Fatal(err)
	}
	wt, err := project.Ensure(ctx, "fix/login", nil)
	if err != nil {
		log.Fatal(err)
	}
	launch, err := project.Command(ctx, wt.Worktree, &workspace.LaunchOptions{
		Role: "polecat", Prompt: "Fix the login page.",
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := launch.Run(ctx, os.Stdin, os.Stdout, os.Stderr); err != nil {
		log.Fatal(err)
	}
	// Output: polecat in fix-login with filesystem
}

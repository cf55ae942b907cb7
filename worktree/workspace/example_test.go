package workspace_test

import (
	"context"
	"fmt"
	"log"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/workspace"
)

// A host can give the roles and the hooks in Go, and needs no settings file.
func Example() {
	defer testenv.EnterProject()()
	ctx := context.Background()
	policy, err := roles.New(roles.Config{Roles: map[string]roles.Role{
		"tester": {Allowed: []string{"playwright"}},
	}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	project, err := workspace.Open(ctx, ".", &workspace.Options{
		Helper: helper, Policy: policy,
		Hooks: map[hooks.Event][]hooks.Hook{hooks.PostCreate: {{Run: "echo ready on {{branch}}"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	wt, err := project.Create(ctx, "test/login", nil)
	if err != nil {
		log.Fatal(err)
	}
	launch, err := project.Command(ctx, wt.Worktree, &workspace.LaunchOptions{Role: "tester"})
	if err != nil {
		log.Fatal(err)
	}
	defer launch.Close(ctx)
	fmt.Print(wt.Hooks.Results[0].Stdout)
	fmt.Println(launch.Argv[0], launch.Servers)
	// Output:
	// ready on test/login
	// claude [playwright]
}

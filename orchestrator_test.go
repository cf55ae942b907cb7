package coppice_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// Two agents with different roles work in turn, and their work lands. Then the
// program serves the worktree tools beside one of its own.
func Example_orchestrator() {
	helper := workspace.ServeHelper(os.Exit, gateway.Job(), tickets.Job())
	defer testenv.EnterProject()()
	ctx := context.Background()
	policy, err := roles.New(roles.Config{Roles: map[string]roles.Role{
		"builder": {Allowed: []string{"filesystem"}},
		"tester":  {Allowed: []string{"filesystem", "playwright"}},
	}}, nil)
	check(err)
	project, err := workspace.Open(ctx, ".", &workspace.Options{
		Helper: helper, Policy: policy, Broker: gateway.NewDaemon(helper, nil),
		Hooks: map[hooks.Event][]hooks.Hook{hooks.PostCreate: {{Run: "echo {{role}} >{{slug}}.txt"}}},
	})
	check(err)

	manager := sessions.New(project, &sessions.Options{Default: sessions.LauncherProcess})
	for _, role := range []string{"builder", "tester"} {
		wt, err := project.Ensure(ctx, "login/"+role, &worktree.CreateOptions{Role: role})
		check(err)
		session, err := manager.Spawn(ctx, wt.Worktree, &sessions.SpawnOptions{
			LaunchOptions: workspace.LaunchOptions{Prompt: "Work on the login page."},
		})
		check(err)
		err = manager.Wait(ctx, session.ID)
		check(err)
		err = manager.Stop(ctx, session.ID) // ends whatever it left running
		check(err)
		output, err := manager.Output(ctx, session.ID)
		check(err)
		fmt.Print(output)
		check(exec.Command("sh", "-c", `cd "$0" && git add -A && git commit -m Work`, wt.Path).Run()) // as a real agent would

		merged, err := project.Merge(ctx, wt.Branch, &worktree.MergeOptions{RequireClean: true})
		if conflict, ok := errors.AsType[*worktree.ConflictError](err); ok {
			fmt.Println("reassign", conflict.Paths)
			continue
		}
		check(err)
		_, err = project.Remove(ctx, wt.Branch, &worktree.RemoveOptions{DeleteBranch: true})
		check(err)
		fmt.Println("landed on", merged.Target)
	}

	type deployment struct {
		Service string `json:"service" jsonschema:"what to deploy"`
	}
	srv := server.New("foreman")
	worktreetools.Add(srv, project, nil)
	server.AddTool(srv, &mcp.Tool{Name: "deploy"}, func(_ context.Context, in deployment) (deployment, error) {
		return in, server.Refusal("frozen", in.Service+" is frozen", "Try on Monday.")
	})
	err = server.Serve(ctx, srv, os.Stdin, os.Stdout)
	check(err)
	// Output:
	// builder in login-builder with filesystem
	// landed on main
	// tester in login-tester with filesystem playwright
	// landed on main
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

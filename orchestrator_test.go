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
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// Two agents with different roles work in turn, and their work lands. Each also
// gets a server of the program's own.
func Example_orchestrator() {
	helper := workspace.ServeHelper(os.Exit, gateway.Job(), tickets.Job(), workspace.Job{Name: "tools", Run: serveTools})
	defer testenv.EnterProject()()
	ctx := context.Background()
	policy, err := roles.New(roles.Config{Roles: map[string]roles.Role{
		"builder": {Allowed: []string{"filesystem"}},
		"tester":  {Allowed: []string{"filesystem", "playwright"}},
	}}, nil)
	check(err)
	project, err := workspace.Open(ctx, ".", &workspace.Options{
		Helper: helper, Policy: policy, Broker: gateway.NewDaemon(helper, nil),
		Config: &workspace.Config{Agent: workspace.AgentConfig{AllowedCommands: []string{"git add *", "git commit *"}}},
		Hooks:  map[hooks.Event][]hooks.Hook{hooks.PostCreate: {{Run: "echo {{role}} >{{slug}}.txt"}}},
	})
	check(err)

	argv, err := project.HelperCommand("tools")
	check(err)
	own := []workspace.ExemptServer{{Server: mcpcfg.Server{Name: "foreman", Command: argv[0], Args: argv[1:]}}}

	manager := sessions.New(project, &sessions.Options{Default: sessions.LauncherProcess})
	for _, role := range []string{"builder", "tester"} {
		wt, err := project.Ensure(ctx, "login/"+role, &worktree.CreateOptions{Role: role})
		check(err)
		session, err := manager.Spawn(ctx, wt.Worktree, &sessions.SpawnOptions{
			LaunchOptions: workspace.LaunchOptions{Prompt: "Work on the login page.", Exempt: own},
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
	// Output:
	// builder in login-builder with filesystem foreman
	// landed on main
	// tester in login-tester with filesystem playwright foreman
	// landed on main
}

type deployment struct {
	Service string `json:"service" jsonschema:"what to deploy"`
}

func serveTools(ctx context.Context, _ []string) error {
	project, err := workspace.Open(ctx, ".", nil)
	if err != nil {
		return err
	}
	srv := server.New("foreman")
	worktreetools.Add(srv, project, nil)
	srv.RemoveTools("worktree_remove", "worktree_setup")
	server.AddTool(srv, &mcp.Tool{Name: "deploy"}, func(_ context.Context, in deployment) (deployment, error) {
		return in, server.Refusal("frozen", in.Service+" is frozen", "Try on Monday.")
	})
	return server.Serve(ctx, srv, os.Stdin, os.Stdout)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package sessions_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
)

// Here a script that names its worktree and its servers stands in for the agent.
func Example() {
	helper := workspace.ServeHelper(os.Exit)
	defer testenv.EnterProject()()
	ctx := context.Background()
	project, err := workspace.Open(ctx, ".", &workspace.Options{Helper: helper})
	if err != nil {
		log.Fatal(err)
	}
	wt, err := project.Create(ctx, "test/login", nil)
	if err != nil {
		log.Fatal(err)
	}
	manager := sessions.New(project, &sessions.Options{Default: sessions.LauncherProcess})
	session, err := manager.Spawn(ctx, wt.Worktree, &sessions.SpawnOptions{
		LaunchOptions: workspace.LaunchOptions{Role: "polecat:test", Prompt: "Test the login page."},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := manager.Wait(ctx, session.ID); err != nil {
		log.Fatal(err)
	}
	if err := manager.Stop(ctx, session.ID); err != nil { // ends whatever it left running
		log.Fatal(err)
	}
	output, _ := manager.Output(ctx, session.ID)
	fmt.Print(output)
	// Output: polecat:test in test-login with filesystem playwright
}

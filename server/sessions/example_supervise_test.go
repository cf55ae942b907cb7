package sessions_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
)

// This host starts three agents, decides their permissions, and prints what came of
// each. A script stands in for Claude Code: it asks to run its prompt as a command.
func Example_supervise() {
	helper := workspace.ServeHelper(os.Exit)
	defer testenv.EnterProjectWith(testenv.AskingAgent)()
	ctx := context.Background()
	project, err := workspace.Open(ctx, ".", &workspace.Options{Helper: helper})
	if err != nil {
		log.Fatal(err)
	}
	manager := sessions.New(project, &sessions.Options{Default: sessions.LauncherProcess})
	tasks := map[string]string{"tester": "go test ./...", "linter": "go vet ./...", "cleaner": "rm -rf vendor"}
	for name, task := range tasks {
		opts := sessions.SpawnOptions{Name: name, Asks: true, LaunchOptions: workspace.LaunchOptions{Prompt: task}}
		if _, err := manager.Start(ctx, "agents/"+name, &opts); err != nil {
			log.Fatal(err)
		}
	}

	running := len(tasks)
	for event, err := range manager.Events(ctx, &sessions.EventOptions{Follow: true}) {
		if err == nil && event.Kind == sessions.EventActivity && event.Question != nil {
			isSafe := event.Question.Tool == "Bash" && slices.Contains([]string{"go test ./...", "go vet ./..."}, event.Question.Text)
			err = manager.Answer(ctx, event.Session, sessions.Answer{Question: event.Question.ID, Allow: isSafe})
		}
		if err != nil {
			log.Fatal(err)
		}
		if event.Kind == sessions.EventActivity && event.Activity == sessions.ActivityExited {
			fmt.Printf("%s: %s ($%.2f)\n", event.Name, event.Result, event.Usage.Cost())
			running--
		}
		if running == 0 {
			break
		}
	}
	// Unordered output:
	// tester: I ran go test ./... ($0.02)
	// linter: I ran go vet ./... ($0.02)
	// cleaner: I may not run rm -rf vendor ($0.02)
}

package workspace_test

import (
	"log"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace"
)

func TestAHostCanActOnAWarningAndShowItInItsOwnWords(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	w.Commit(root, ".mcp.json", `{"mcpServers": {"docs": {"command": "true"}}}`)
	project := Must(workspace.Open(t.Context(), root, &workspace.Options{Env: w.Env, Helper: "/bin/sh"}))
	wt := Must(project.Create(t.Context(), "a", nil))
	opts := &workspace.LaunchOptions{DryRun: true, Headless: true, Prompt: "Go."}

	launch := Must(project.Command(t.Context(), wt.Worktree, opts))
	Equal(t, warning.Strings(launch.WarningDetails), launch.Warnings)
	Equal(t, len(launch.WarningDetails), 1)
	leftOut := launch.WarningDetails[0]
	Equal(t, leftOut.Code, warning.ServerNotApproved)
	Lacks(t, leftOut.Text, "coppice")
	Contains(t, leftOut.Hint, "coppice mcp approve docs")

	ctx := t.Context()
	var err error
	for _, w := range launch.WarningDetails {
		switch w.Code {
		case warning.ServerNotApproved:
			_, err = project.ApproveServers(ctx, w.Subject) // once your user has agreed
		default:
			log.Print(w.Text)
		}
	}
	Check(t, err)
	launch = Must(project.Command(t.Context(), wt.Worktree, opts))
	Equal(t, launch.Servers, []string{"docs"})
	Equal(t, launch.WarningDetails, nil)
}

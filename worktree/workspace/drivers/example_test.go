package drivers_test

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
	"github.com/coppice/coppice/worktree/workspace/drivers/driverstest"
)

// acme drives a made-up client. It reads one file of servers and no other, and
// runs a command of our choice before each tool call.
type acme struct{}

func (acme) Client() mcpcfg.Client {
	return mcpcfg.Client{Name: "acme", Title: "Acme", Key: []string{"servers"}, ProjectFiles: []string{".acme.json"}}
}

func (a acme) Prepare(_ context.Context, request drivers.Request) (drivers.Invocation, error) {
	config, losses, err := a.Client().Render(request.Servers)
	if err != nil {
		return drivers.Invocation{}, err
	}
	file := filepath.Join(request.StateDir, "acme.json")
	invocation := drivers.Invocation{Args: []string{"--only-config", file}, Servers: mcpcfg.Names(request.Servers)}
	for _, loss := range losses {
		invocation.Warnings = append(invocation.Warnings, warning.Newf(warning.ServerConfig, "%s", loss))
	}
	for _, word := range request.Gate {
		invocation.Args = append(invocation.Args, "--before-tool="+word)
	}
	if request.Headless {
		invocation.Args = append(invocation.Args, "--batch")
	}
	invocation.Args = append(invocation.Args, request.Args...)
	if request.Prompt != "" {
		invocation.Args = append(invocation.Args, "--", request.Prompt)
	}
	return invocation, os.WriteFile(file, config, 0o600)
}

func TestAcme(t *testing.T) { driverstest.CheckDriver(t, acme{}) }

func Example() {
	ctx := context.Background()
	helper := workspace.ServeHelper(os.Exit)
	project, err := workspace.Open(ctx, ".", &workspace.Options{Helper: helper, Drivers: []drivers.Driver{acme{}}})
	if err != nil {
		log.Fatal(err)
	}
	wt, err := project.Ensure(ctx, "fix/login", nil)
	if err != nil {
		log.Fatal(err)
	}
	launch, err := project.Command(ctx, wt.Worktree, &workspace.LaunchOptions{Client: "acme", Role: "polecat"})
	if err != nil {
		log.Fatal(err)
	}
	if err := launch.Run(ctx, os.Stdin, os.Stdout, os.Stderr); err != nil {
		log.Fatal(err)
	}
}

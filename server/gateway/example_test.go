package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/worktree/workspace"
)

// A host serves the gateway itself, in place of the daemon.
func ExampleNew() {
	defer testenv.EnterProject()()
	ctx := context.Background()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer listener.Close()
	g := gateway.New("http://"+listener.Addr().String(), nil)
	defer g.Close()
	go func() { _ = http.Serve(listener, g) }()

	policy, err := roles.New(roles.Config{Gateway: true}, nil)
	if err != nil {
		log.Fatal(err)
	}
	project, err := workspace.Open(ctx, ".", &workspace.Options{Helper: helper, Policy: policy, Broker: g})
	if err != nil {
		log.Fatal(err)
	}
	wt, err := project.Current(ctx)
	if err != nil {
		log.Fatal(err)
	}
	launch, err := project.Command(ctx, wt, &workspace.LaunchOptions{Role: "witness"})
	if err != nil {
		log.Fatal(err)
	}
	defer launch.Close(ctx)
	fmt.Println(launch.Servers, "for", g.Status().Agents, "agent;", len(g.Status().Servers), "running")
	// Output: [filesystem] for 1 agent; 0 running
}

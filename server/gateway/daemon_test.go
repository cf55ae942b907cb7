package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/internal/mcptest"
	"github.com/coppice/coppice/internal/proc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/gateway/gatewaymock"
	"github.com/coppice/coppice/worktree/workspace"
)

func (f *fixture) daemon() *gateway.Daemon {
	d := gateway.NewDaemon(helper, &gateway.Options{Env: f.Env})
	f.t.Cleanup(func() { Check(f.t, d.Stop(context.Background())) })
	f.broker = d
	return d
}

func TestAKilledDaemonLeavesNoOrphansAndComesBackTheSame(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	f.config.Roles["r"] = roles.Role{Grantable: []string{"s"}}
	d := f.daemon()
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { Must(d.Start(t.Context())) })
	}
	all.Wait()
	a := f.agent("a", "w", "PROBE_STUBBORN=1")
	Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "s"}))
	server, child := processIn(a.text("whoami")), processIn(a.text("child"))
	before := Must(d.Status(t.Context()))
	Equal(t, before.Servers, []gateway.ServerStatus{{Name: "s", Scope: roles.ScopeSession, PID: server.PID}})

	response, err := mcptest.Bearer(a.Token).RoundTrip(Must(http.NewRequest(http.MethodGet, a.URL+"/admin/status", nil)))
	Check(t, err)
	Check(t, response.Body.Close())
	Equal(t, response.StatusCode, http.StatusForbidden)

	daemon := Must(proc.Identify(before.PID))
	daemon.Signal(syscall.SIGKILL)
	expectEnd(t, daemon, server, child)
	var squatter net.Listener
	Eventually(t, "the port is free", func() bool {
		squatter, _ = net.Listen("tcp", strings.TrimPrefix(before.URL, "http://"))
		return squatter != nil
	})
	_, err = d.Start(t.Context())
	Is(t, err, gateway.ErrNotStarted)
	Check(t, squatter.Close())
	Equal(t, Must(d.Start(t.Context())).URL, before.URL)
	Equal(t, a.text("count"), "1")
}

func TestALaunchGoesThroughTheDaemonUnderEachServersOwnName(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		f := newFixture(t, roles.ScopeSession)
		f.Write(f.Home+"/.claude.json", fmt.Sprintf(`{"mcpServers": {"a/b": {"command": %q, "args": ["ab"]}, "other": {"command": "x"},
			"web": {"url": "http://127.0.0.1:1/mcp"}, "far": {"url": "http://127.0.0.1:1/mcp"}}}`, f.server.Command))
		f.Write(f.Path("app/.coppice.json"), `{"mcp": {"gateway": true, "role_config": {"r": {"allowed": ["web"], "grantable": ["a/b", "far"]}}}}`)
		opts := workspace.Options{Env: f.Env, Helper: helper, Broker: f.daemon()}
		project := Must(workspace.Open(t.Context(), f.Path("app"), &opts))
		wt := Must(project.Create(t.Context(), "x", nil))
		launch := Must(project.Command(t.Context(), wt.Worktree, &workspace.LaunchOptions{Role: "r", Bridge: true, Headless: true}))
		Check(t, launch.Started(t.Context(), os.Getpid()))
		Equal(t, launch.Servers, []string{"a/b", "web"})
		Contains(t, f.Read(launch.StateDir, "settings.json"), `"mcp__a_b"`)

		entry := gjson.Get(f.Read(launch.StateDir, "mcp.json"), "mcpServers.a/b")
		cmd := f.Command("/", entry.Get("command").Str, entry.Get("args.0").Str, entry.Get("args.1").Str, entry.Get("args.2").Str, entry.Get("args.3").Str)
		cmd.Env = f.Env.With("COPPICE_GATEWAY_TOKEN=" + entry.Get("env.COPPICE_GATEWAY_TOKEN").Str)
		a := &agent{fixture: f, name: "bridged"}
		c := mcptest.Dial(t, &mcp.CommandTransport{Command: cmd}, a.options(), version)
		Equal(t, c.Names(), nil)

		opts.Env = launch.Environ()
		inside := Must(workspace.Open(t.Context(), wt.Path, &opts))
		Is(t, inside.Grant(t.Context(), "x", roles.Grant{Server: "a/b"}), workspace.ErrInsideAgent)
		Check(t, inside.Request(t.Context(), "a/b", "please"))
		Equal(t, Must(project.Grants(t.Context()))[0].Requests[0].Reason, "please")
		for _, name := range []string{"other", "far", "web"} {
			Is(t, project.Grant(t.Context(), "x", roles.Grant{Server: name}), workspace.ErrNotGrantable)
		}
		Check(t, project.Grant(t.Context(), "x", roles.Grant{Server: "a/b"}))
		a.hears("changed")
		Contains(t, c.Text("elicit", "{}"), "bridged")
		server := processIn(c.Text("whoami", "{}"))
		Check(t, launch.Close(t.Context()))
		expectEnd(t, server)
		Equal(t, Must(project.Grants(t.Context())), nil)
	})
}

func TestTheGrantToolsPassRefusalsOn(t *testing.T) {
	project, srv := gatewaymock.NewMockGranter(gomock.NewController(t)), server.New("test")
	gateway.AddGrantTools(srv, project)
	gateway.AddRequestTool(srv, project)
	c := mcptest.Connect(t, srv)
	project.EXPECT().Grant(gomock.Any(), "x", gomock.Cond(func(g roles.Grant) bool { return g.Tool == "t" && !g.Expires.IsZero() })).Return(workspace.ErrInsideAgent)
	Equal(t, c.Call("grant_server", `{"branch": "x", "server": "s", "tool": "t", "minutes": 5}`).Get("code").Str, "inside_agent")
	project.EXPECT().Request(gomock.Any(), "s", "why").Return(errors.New("disk full"))
	Equal(t, c.Call("request_server", `{"server": "s", "reason": "why"}`).Get("error").Str, "disk full")
}

package gateway_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcptest"
	"github.com/coppice/coppice/internal/proc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/worktree/workspace"
)

const legacy, modern = "2025-11-25", "2026-07-28"

// The test binary is the daemon too, and a server of each era alone.
var helper string

func TestMain(m *testing.M) {
	helper = workspace.ServeHelper(os.Exit, gateway.Job(), workspace.Job{Name: "modern", Run: serveModern}, workspace.Job{Name: "legacy", Run: serveLegacy})
	MainWithHelper(m, &helper)
}

// lines collects text from many goroutines.
type lines struct {
	mu   sync.Mutex
	text string
}

func (l *lines) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text += string(data)
	return len(data), nil
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text
}

// fixture is a gateway whose agents have one probe server, s.
type fixture struct {
	*World
	t      *testing.T
	broker workspace.Broker
	server mcpcfg.Server
	config roles.Config
	log    lines
}

func newFixture(t *testing.T, scope roles.Scope) *fixture {
	t.Parallel()
	f := &fixture{World: New(t), t: t, config: roles.Config{Roles: map[string]roles.Role{"r": {Mode: roles.ModeFull}}, Scopes: map[string]roles.Scope{"s": scope}}}
	f.server = mcpcfg.Server{Name: "s", Command: Build(t, Module+"/internal/mcptest/probe"), Args: []string{"s", f.Path("started")}}
	f.Repo("app")
	f.serve(time.Hour)
	return f
}

func (f *fixture) serve(idle time.Duration) {
	web := httptest.NewUnstartedServer(nil)
	g := gateway.New("http://"+web.Listener.Addr().String()+"/mounted", &gateway.Options{
		Dir: f.Path("gateway"), Env: f.Env.With("GATEWAYS_OWN=x"), IdleTimeout: idle, Logger: slog.New(slog.NewJSONHandler(&f.log, nil)),
	})
	web.Config.Handler, f.broker = g, g
	web.Start()
	f.t.Cleanup(func() { g.Close(); web.Close() })
}

func (f *fixture) starts() int {
	log, _ := os.ReadFile(f.Path("started"))
	return strings.Count(string(log), "\n")
}

// agent is registered to a process of its own.
type agent struct {
	*fixture
	workspace.Route
	name, dir string
	process   *exec.Cmd
	grants    roles.GrantFile
	// heard is all that its clients were told or asked.
	heard lines
}

func (f *fixture) agent(name, worktree string, env ...string) *agent {
	a := &agent{fixture: f, name: name, dir: f.Path("app", worktree), grants: roles.GrantFile(f.Path(name + ".grants")), process: exec.CommandContext(f.t.Context(), "sleep", "600")}
	Check(f.t, os.MkdirAll(a.dir, 0o755))
	Check(f.t, a.process.Start())
	go func() { _ = a.process.Wait() }()
	Check(f.t, roles.Snapshot{Config: f.config, Agent: roles.Agent{Role: "r"}, Grants: a.grants}.Write(f.Path(name+".policy")))
	a.Route = Must(f.broker.Register(f.t.Context(), workspace.Registration{
		ID: name, PID: a.process.Process.Pid, Dir: a.dir, Env: f.Env.With(append(env, "COPPICE_TICKET_ID="+name)...), Servers: []mcpcfg.Server{f.server}, Snapshot: f.Path(name + ".policy"),
	}))
	return a
}

func (a *agent) options() *mcp.ClientOptions {
	options := &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			fmt.Fprintln(&a.heard, "elicit")
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"who": a.name}}, nil
		},
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) { //nolint:staticcheck // servers still use it
			return &mcp.CreateMessageResult{Role: "assistant", Content: &mcp.TextContent{Text: a.name}}, nil //nolint:staticcheck // as above
		},
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			fmt.Fprintln(&a.heard, "progress", req.Params.ProgressToken, req.Params.Message)
		},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { fmt.Fprintln(&a.heard, "changed") },
		ResourceUpdatedHandler: func(_ context.Context, req *mcp.ResourceUpdatedNotificationRequest) {
			fmt.Fprintln(&a.heard, "updated", req.Params.URI)
		},
	}
	options.LoggingMessageHandler = func(_ context.Context, req *mcp.LoggingMessageRequest) { //nolint:staticcheck // servers still use it
		fmt.Fprintln(&a.heard, "log", req.Params.Level, req.Params.Data)
	}
	return options
}

func (a *agent) connect(version string) mcptest.Client {
	c := mcptest.Dial(a.t, mcptest.HTTP(a.URL+"/s", a.Token), a.options(), version)
	Equal(a.t, c.InitializeResult().ProtocolVersion, version)
	return c
}

func (a *agent) hears(text string) {
	a.t.Helper()
	Eventually(a.t, a.name+" hears "+text, func() bool { return strings.Contains(a.heard.String(), text) })
}

// send posts raw JSON-RPC members, always with the id 1.
func (a *agent) send(ctx context.Context, members string) *http.Response {
	request := Must(http.NewRequestWithContext(ctx, http.MethodPost, a.URL+"/s", strings.NewReader(`{"jsonrpc": "2.0", "id": 1,`+"\n"+members+"}")))
	return Must(mcptest.Bearer(a.Token).RoundTrip(request))
}

func (a *agent) raw(members string) string {
	response := a.send(a.t.Context(), members)
	defer response.Body.Close()
	return string(Must(io.ReadAll(response.Body)))
}

func callOf(tool, arguments string) string {
	return fmt.Sprintf(`"method": "tools/call", "params": {"name": %q, "arguments": %s, "_meta": {"progressToken": "t"}}`, tool, arguments)
}

// hang returns once the server is busy with a call that never ends.
func (a *agent) hang(ctx context.Context) io.ReadCloser {
	response := a.send(ctx, callOf("hang", "{}"))
	a.t.Cleanup(func() { _ = response.Body.Close() })
	return response.Body
}

func processIn(text string) proc.ID {
	return Must(proc.Identify(Must(strconv.Atoi(strings.Fields(text)[0]))))
}

func expectEnd(t *testing.T, processes ...proc.ID) {
	t.Helper()
	for _, p := range processes {
		Eventually(t, fmt.Sprint("process ", p.PID, " has ended"), func() bool { return !p.Alive() })
	}
}

func eachEra(t *testing.T, test func(t *testing.T, version string)) {
	for _, version := range []string{legacy, modern} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

// text calls a tool with no client, and returns its text.
func (a *agent) text(tool string) string {
	return gjson.Get(a.raw(callOf(tool, "{}")), "result.content.0.text").Str
}

package doctor

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
)

const (
	// defaultConnectTimeout applies when [Options.Timeout] is zero.
	defaultConnectTimeout = 30 * time.Second
	// exitGrace is how long a server has to exit once its input is closed.
	exitGrace = time.Second
	// maxRedirects is how often a remote server may redirect one request.
	maxRedirects = 5
	// stderrBytesShown is how much of the end of a server's stderr goes into a
	// finding.
	stderrBytesShown = 500
)

// Connection is what a server answered.
type Connection struct {
	// Tools are those that the agent may call, or may once it has a grant.
	Tools []string `json:"tools"`
	// Withheld are the rest, each with the reason.
	Withheld map[string]string `json:"withheld,omitempty"`
	// SchemaBytes is the size of the definitions of Tools.
	SchemaBytes int `json:"schemaBytes"`
	// StartTime runs from the start until the tools are listed.
	StartTime time.Duration `json:"startTimeNs"`
}

// prober starts servers as one agent would, to see which tools they have.
type prober struct {
	env     environ.Env
	dir     string
	access  roles.Access
	timeout time.Duration
}

// probe lists a server's tools. It gives report either a [Connection] or a
// finding that says why there is none.
func (p prober) probe(ctx context.Context, server mcpcfg.Server, report *Server) {
	if server.Transport == mcpcfg.WebSocket {
		report.add(Notice, "a WebSocket server was not tried", "Try it with /mcp in Claude Code.")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()

	began := time.Now()
	listed, err := p.listTools(ctx, server)
	if err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("no answer within %s: %w", p.timeout, err)
		}
		suggestion := "Run its command yourself in " + p.dir + " to see why."
		if server.Remote() {
			suggestion = "Check its URL and headers. If it needs OAuth, only the client can log in."
		}
		report.add(Problem, "it did not list its tools: "+hideSecrets(err.Error(), server), suggestion)
		return
	}

	connection := p.describeTools(server, listed.tools)
	if len(listed.tools) > 0 {
		connection.StartTime = listed.lastArrived.Sub(began)
	} else {
		connection.StartTime = time.Since(began)
	}
	report.Connection = connection
}

// describeTools divides a server's tools into those that the agent may call and
// those that are withheld from it.
func (p prober) describeTools(server mcpcfg.Server, tools []*mcp.Tool) *Connection {
	connection := &Connection{Tools: []string{}, Withheld: map[string]string{}}
	for _, tool := range tools {
		decision := p.access.Tool(server.QualifiedName(), tool.Name)
		switch {
		case entryFiltersOut(server, tool.Name):
			connection.Withheld[tool.Name] = "its entry in " + server.File + " filters it out"
		case decision.Allowed || decision.Grantable:
			connection.Tools = append(connection.Tools, tool.Name)
			connection.SchemaBytes += len(jsonc.Marshal(tool))
		default:
			connection.Withheld[tool.Name] = decision.Reason
		}
	}
	return connection
}

// entryFiltersOut reports whether the server's own entry hides a tool, whatever
// the role allows.
func entryFiltersOut(server mcpcfg.Server, tool string) bool {
	if slices.Contains(server.DeniedTools, tool) {
		return true
	}
	hasAllowList := server.AllowedTools != nil
	return hasAllowList && !slices.Contains(server.AllowedTools, tool)
}

// toolList is a server's answer to tools/list.
type toolList struct {
	tools []*mcp.Tool
	// lastArrived is when the last tool arrived. It lets a start time leave out
	// how long the server took to stop.
	lastArrived time.Time
}

// listTools reaches a server by its transport, and asks for its tools.
func (p prober) listTools(ctx context.Context, server mcpcfg.Server) (toolList, error) {
	if server.Remote() {
		return listToolsOver(ctx, remoteTransport(server))
	}
	return p.listLocalTools(ctx, server)
}

// listLocalTools starts a stdio server, and afterwards ends all that it started.
// An error includes the end of what the server printed on stderr.
func (p prober) listLocalTools(ctx context.Context, server mcpcfg.Server) (toolList, error) {
	env := p.env
	for name, value := range server.Env {
		env = env.With(name + "=" + value)
	}
	stderr, err := os.CreateTemp("", "coppice-doctor-")
	if err != nil {
		return toolList{}, err
	}
	defer os.Remove(stderr.Name())
	defer stderr.Close()

	cmd := proc.Command(ctx, layout.From(p.dir, server.Dir), env, server.Command, server.Args...)
	cmd.Stderr = stderr
	listed, err := listToolsOver(ctx, &mcp.CommandTransport{Command: cmd, TerminateDuration: exitGrace})
	if cmd.Process != nil {
		// A wrapper such as npx can leave children behind, so kill the whole group.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	}
	if err == nil {
		return listed, nil
	}

	printed := strings.TrimSpace(layout.ReadLine(stderr.Name()))
	if printed == "" {
		return toolList{}, err
	}
	// Hide secrets before the cut, which could otherwise leave half of one.
	printed = hideSecrets(printed, server)
	if len(printed) > stderrBytesShown {
		printed = printed[len(printed)-stderrBytesShown:]
	}
	return toolList{}, fmt.Errorf("%w; it said: %s", err, printed)
}

// listToolsOver opens a session, lists its tools and closes it.
func listToolsOver(ctx context.Context, transport mcp.Transport) (toolList, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "coppice-doctor", Version: "1"}, nil)
	session, err := client.Connect(ctx, transport, nil)
	if err != nil {
		return toolList{}, err
	}
	defer session.Close()

	var listed toolList
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return toolList{}, err
		}
		listed.tools = append(listed.tools, tool)
		listed.lastArrived = time.Now()
	}
	return listed, nil
}

// remoteTransport returns the transport for an HTTP or an SSE server.
func remoteTransport(server mcpcfg.Server) mcp.Transport {
	client := &http.Client{
		Transport:     headerTransport(server.Headers),
		CheckRedirect: stayOnHost,
	}
	if server.Transport == mcpcfg.SSE {
		return &mcp.SSEClientTransport{Endpoint: server.URL, HTTPClient: client}
	}
	return &mcp.StreamableClientTransport{
		Endpoint:             server.URL,
		HTTPClient:           client,
		MaxRetries:           -1, // A negative number turns retries off.
		DisableStandaloneSSE: true,
	}
}

// stayOnHost refuses a redirect to another host, which would be sent the
// server's secret headers.
func stayOnHost(next *http.Request, via []*http.Request) error {
	if next.URL.Host != via[0].URL.Host || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// headerTransport adds its headers to every request.
type headerTransport map[string]string

func (h headerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range h {
		r.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(r)
}

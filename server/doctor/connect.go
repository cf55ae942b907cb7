package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/mcplist"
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
	connection.StartTime = listed.arrived.Sub(began)
	report.Connection = connection
}

// describeTools divides a server's tools into those that the agent may call and
// those that are withheld from it.
func (p prober) describeTools(server mcpcfg.Server, tools []json.RawMessage) *Connection {
	connection := &Connection{Tools: []string{}, Withheld: map[string]string{}}
	for _, tool := range tools {
		name := gjson.GetBytes(tool, "name").Str
		fault := mcplist.ToolFault(tool)
		decision := p.access.Tool(server.QualifiedName(), name)
		switch {
		case fault != "":
			connection.Withheld[name] = "clients refuse it, because " + fault
		case entryFiltersOut(server, name):
			connection.Withheld[name] = "its entry in " + server.File + " filters it out"
		case decision.Allowed || decision.Grantable:
			connection.Tools = append(connection.Tools, name)
			connection.SchemaBytes += len(tool)
		default:
			connection.Withheld[name] = decision.Reason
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
	tools []json.RawMessage
	// arrived is when the list was complete. It lets a start time leave out
	// how long the server took to stop.
	arrived time.Time
}

// listTools reaches a server by its transport, and asks for its tools.
func (p prober) listTools(ctx context.Context, server mcpcfg.Server) (toolList, error) {
	if !server.Remote() {
		return p.listLocalTools(ctx, server)
	}
	client := &http.Client{
		Transport:     headerTransport(server.Headers),
		CheckRedirect: stayOnHost,
	}
	if server.Transport == mcpcfg.SSE {
		return listToolsOver(ctx, &mcp.SSEClientTransport{Endpoint: server.URL, HTTPClient: client})
	}
	return listToolsIn(ctx, &httpConversation{client: client, url: server.URL})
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
	listed, err := listToolsOfCommand(ctx, cmd)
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

// listToolsOver lists the tools of a server whose answers come on one stream.
func listToolsOver(ctx context.Context, transport mcp.Transport) (toolList, error) {
	connection, err := transport.Connect(ctx)
	if err != nil {
		return toolList{}, err
	}
	return listToolsIn(ctx, &streamConversation{connection: connection})
}

// listToolsIn greets a server, lists its tools as the gateway does, and hangs up.
func listToolsIn(ctx context.Context, c conversation) (toolList, error) {
	defer c.close()
	client := mcplist.Client{Ask: c.ask, Info: `{"name":"coppice-doctor","version":"1"}`, Capabilities: "{}"}
	if _, err := client.Greet(ctx); err != nil {
		return toolList{}, err
	}
	if !client.IsModern {
		if err := c.notify(ctx, "notifications/initialized"); err != nil {
			return toolList{}, err
		}
	}
	tools, err := client.Fetch(ctx, mcplist.Tools)
	return toolList{tools: tools, arrived: time.Now()}, err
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

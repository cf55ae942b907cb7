package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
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

func (s *Server) connect(ctx context.Context, server mcpcfg.Server, env environ.Env, dir string, access roles.Access, timeout time.Duration) {
	if server.Transport == mcpcfg.WebSocket {
		s.add(Notice, "a WebSocket server was not tried", "Try it with /mcp in Claude Code.")
		return
	}
	timeout = cmp.Or(timeout, 30*time.Second)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	var tools []*mcp.Tool
	var took time.Duration
	list := func(transport mcp.Transport) error {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "coppice-doctor", Version: "1"}, nil).Connect(ctx, transport, nil)
		if err != nil {
			return err
		}
		defer session.Close()
		for tool, err := range session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			tools, took = append(tools, tool), time.Since(began)
		}
		return nil
	}
	if err := reach(ctx, server, env, dir, list); err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("no answer within %s: %w", timeout, err)
		}
		suggestion := "Run its command yourself in " + dir + " to see why."
		if server.Remote() {
			suggestion = "Check its URL and headers. If it needs OAuth, only the client can log in."
		}
		s.add(Problem, "it did not list its tools: "+scrub(err.Error(), server), suggestion)
		return
	}
	s.Connection = &Connection{Tools: []string{}, Withheld: map[string]string{}, StartTime: cmp.Or(took, time.Since(began))}
	for _, tool := range tools {
		d := access.Tool(server.QualifiedName(), tool.Name)
		if slices.Contains(server.DeniedTools, tool.Name) || server.AllowedTools != nil && !slices.Contains(server.AllowedTools, tool.Name) {
			d = roles.Decision{Reason: "its entry in " + server.File + " filters it out"}
		}
		if !d.Allowed && !d.Grantable {
			s.Connection.Withheld[tool.Name] = d.Reason
			continue
		}
		s.Connection.Tools = append(s.Connection.Tools, tool.Name)
		s.Connection.SchemaBytes += len(jsonc.Marshal(tool))
	}
}

// reach gives use a transport, and afterwards ends all that it started.
func reach(ctx context.Context, server mcpcfg.Server, env environ.Env, dir string, use func(mcp.Transport) error) error {
	if server.Remote() {
		// A redirect must not take the headers to another host.
		web := &http.Client{Transport: withHeaders(server.Headers), CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Host != via[0].URL.Host || len(via) > 5 {
				return http.ErrUseLastResponse
			}
			return nil
		}}
		if server.Transport == mcpcfg.SSE {
			return use(&mcp.SSEClientTransport{Endpoint: server.URL, HTTPClient: web})
		}
		return use(&mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: web, MaxRetries: -1, DisableStandaloneSSE: true})
	}
	for name, value := range server.Env {
		env = env.With(name + "=" + value)
	}
	stderr, err := os.CreateTemp("", "coppice-doctor-")
	if err != nil {
		return err
	}
	defer os.Remove(stderr.Name())
	defer stderr.Close()
	cmd := proc.Command(ctx, layout.From(dir, server.Dir), env, server.Command, server.Args...)
	cmd.Stderr = stderr
	err = use(&mcp.CommandTransport{Command: cmd, TerminateDuration: time.Second})
	if cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // a wrapper's children
	}
	if said := strings.TrimSpace(layout.ReadLine(stderr.Name())); err != nil && said != "" {
		said = scrub(said, server) // before the cut, which could leave half a secret
		return fmt.Errorf("%w; it said: %s", err, said[max(0, len(said)-500):])
	}
	return err
}

type withHeaders map[string]string

func (h withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range h {
		r.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(r)
}

// scrub hides the server's own secrets in what it, or the HTTP client, said.
func scrub(text string, server mcpcfg.Server) string {
	const shortestSecret = 4
	secrets := slices.Concat(slices.Collect(maps.Values(server.Env)), slices.Collect(maps.Values(server.Headers)))
	for _, value := range server.Headers {
		secrets = append(secrets, strings.TrimPrefix(value, "Bearer "))
	}
	if address, err := url.Parse(server.URL); err == nil {
		secrets = append(secrets, address.RawQuery, address.EscapedPath(), address.User.String(), address.User.Username())
	} else {
		secrets = append(secrets, server.URL)
	}
	for i, masked := range server.Masked().Args {
		if arg := server.Args[i]; arg != masked {
			secrets = append(secrets, arg, arg[strings.Index(arg, "=")+1:])
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

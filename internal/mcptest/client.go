// Package mcptest drives MCP servers in tests, with the official client.
package mcptest

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcplist"
	"github.com/coppice/coppice/internal/testenv"
)

// Client is a connected session, with shorthands for the test T that uses it.
type Client struct {
	*mcp.ClientSession
	T testing.TB
}

// Connect connects to a server in this process.
func Connect(t testing.TB, srv *mcp.Server) Client {
	clientEnd, serverEnd := mcp.NewInMemoryTransports()
	testenv.Must(srv.Connect(t.Context(), serverEnd, nil))
	return Dial(t, clientEnd, nil, "")
}

// Dial connects over any transport, until the test ends. An empty version
// means the newest. A client that wants to hear of changed tools is listening when it returns.
func Dial(t testing.TB, transport mcp.Transport, opts *mcp.ClientOptions, version string) Client {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, opts)
	var isListening atomic.Bool
	client.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "notifications/subscriptions/acknowledged" {
				isListening.Store(true)
			}
			return next(ctx, method, request)
		}
	})
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	testenv.Check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	if listensInBackground(session.InitializeResult(), opts) {
		testenv.Eventually(t, "the server acknowledges the client's listen", isListening.Load)
	}
	return Client{ClientSession: session, T: t}
}

// listensInBackground reports whether the SDK sends subscriptions/listen after Connect has
// returned. A list that changes before the server has that request is never announced.
func listensInBackground(server *mcp.InitializeResult, opts *mcp.ClientOptions) bool {
	if opts == nil || opts.ToolListChangedHandler == nil || server.ProtocolVersion < mcplist.Modern {
		return false
	}
	return server.Capabilities.Tools != nil && server.Capabilities.Tools.ListChanged
}

// Call calls a tool with JSON arguments and parses its text as JSON, which is
// how Coppice's own tools answer.
func (c Client) Call(tool, arguments string) gjson.Result {
	c.T.Helper()
	return gjson.Parse(c.Text(tool, arguments))
}

// Text calls a tool and returns the text of its first content block. A protocol
// error is returned as text too, after "error: ", so that a test can check it.
func (c Client) Text(tool, arguments string) string {
	result, err := c.CallTool(c.T.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return "error: " + err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}

// Names lists the server's tools.
func (c Client) Names() (names []string) {
	c.T.Helper()
	for tool, err := range c.Tools(c.T.Context(), nil) {
		testenv.Check(c.T, err)
		names = append(names, tool.Name)
	}
	return names
}

// Bearer is an HTTP transport that sends a token.
type Bearer string

// RoundTrip implements http.RoundTripper.
func (token Bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

// HTTP is the transport to a server that wants a token.
func HTTP(url, token string) mcp.Transport {
	client := &http.Client{Transport: Bearer(token)}
	return &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: client}
}

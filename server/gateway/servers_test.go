package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
)

// eachPairOfEras runs a test for a client of each era against a server of each
// era. The fixture's agents share one process of that server.
func eachPairOfEras(t *testing.T, test func(t *testing.T, f *fixture, version string)) {
	for _, job := range []string{"legacy", "modern"} {
		t.Run(job+" server", func(t *testing.T) {
			eachEra(t, func(t *testing.T, version string) { test(t, newSDKFixture(t, job), version) })
		})
	}
}

// newSDKFixture is a fixture whose server is the job "legacy" or "modern".
func newSDKFixture(t *testing.T, job string) *fixture {
	f := newFixture(t, roles.ScopeShared)
	f.server = sdkServer(job)
	return f
}

func sdkServer(job string) mcpcfg.Server {
	return mcpcfg.Server{Name: "s", Command: helper, Args: []string{"coppice-helper", job}}
}

func serveLegacy(ctx context.Context, _ []string) error {
	return newSDKServer(legacy).Run(ctx, &mcp.StdioTransport{})
}

func serveModern(ctx context.Context, _ []string) error {
	srv := newSDKServer(modern)
	srv.AddReceivingMiddleware(refuseInitialize)
	srv.AddTool(&mcp.Tool{Name: "elicit", InputSchema: map[string]string{"type": "object"}}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if answer, ok := req.Params.InputResponses["q"].(*mcp.ElicitResult); ok {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(req.Params.RequestState, answer.Content["who"])}}}, nil
		}
		return &mcp.CallToolResult{RequestState: "kept ", InputRequests: mcp.InputRequestMap{"q": &mcp.ElicitParams{Message: "Who?"}}}, nil
	})
	return srv.Run(ctx, &mcp.StdioTransport{})
}

// refuseInitialize makes a server one of the modern era alone. The SDK answers
// initialize whichever versions it is told to support, and the gateway would
// then take the server for a legacy one.
func refuseInitialize(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method == "initialize" {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "use server/discover"}
		}
		return next(ctx, method, req)
	}
}

// newSDKServer returns a server built on the official SDK, which sends updates
// and log lines only to a client that has asked for them.
func newSDKServer(version string) *mcp.Server {
	srv := mcp.NewServer(&mcp.Implementation{Name: version}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{version},
		SubscribeHandler: func(_ context.Context, req *mcp.SubscribeRequest) error {
			switch req.Params.URI {
			case "note://refused":
				return errors.New("that note cannot be watched")
			case "note://slow":
				time.Sleep(200 * time.Millisecond)
			}
			return nil
		},
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	srv.AddResource(&mcp.Resource{Name: "one", URI: "note://one"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "one"}}}, nil
	})
	addTool := func(name string, run func(ctx context.Context, session *mcp.ServerSession, args gjson.Result) error) {
		srv.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			err := run(ctx, req.Session, gjson.ParseBytes(req.Params.Arguments))
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, err
		})
	}
	addTool("touch", func(ctx context.Context, _ *mcp.ServerSession, args gjson.Result) error {
		return srv.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: args.Get("uri").Str})
	})
	addTool("log", func(ctx context.Context, session *mcp.ServerSession, args gjson.Result) error {
		mark := args.Get("mark").Str
		return errors.Join(
			session.Log(ctx, &mcp.LoggingMessageParams{Level: "debug", Data: mark}), //nolint:staticcheck // servers still use it
			session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: mark}), //nolint:staticcheck // as above
		)
	})
	addTool("crash", func(context.Context, *mcp.ServerSession, gjson.Result) error {
		os.Exit(3)
		return nil
	})
	return srv
}

package gateway

import (
	"context"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree/workspace"
)

//go:generate go tool mockgen -typed -package=gatewaymock -destination=gatewaymock/mocks.go . Granter

// Granter is what the grant tools need. *workspace.Project has it.
type Granter interface {
	Grant(ctx context.Context, branch string, grant roles.Grant) error
	Revoke(ctx context.Context, branch, server string) error
	Request(ctx context.Context, server, reason string) error
	Grants(context.Context) ([]workspace.WorktreeGrants, error)
}

// revokeInput is the input of revoke_server, which also echoes it as its output.
type revokeInput struct {
	Branch string `json:"branch"`
	Server string `json:"server"`
}

// grantInput is the input of grant_server.
type grantInput struct {
	revokeInput
	Tool    string `json:"tool,omitempty" jsonschema:"only this tool; default: the whole server"`
	Minutes uint32 `json:"minutes,omitempty" jsonschema:"how long for; default: until it is revoked or the agent ends"`
}

// requestInput is the input of request_server, which also echoes it as its output.
type requestInput struct {
	Server string `json:"server"`
	Reason string `json:"reason" jsonschema:"why the task needs it"`
}

// grantList is the output of list_requests.
type grantList struct {
	Worktrees []workspace.WorktreeGrants `json:"worktrees"`
}

// longestGrantMinutes is about two years. Without a limit, a large number of
// minutes would overflow a time.Duration.
const longestGrantMinutes = 1 << 20

// AddGrantTools adds the orchestrator's tools: grant_server, revoke_server and
// list_requests.
func AddGrantTools(srv *mcp.Server, project Granter) {
	server.AddTool(srv, &mcp.Tool{
		Name:        "grant_server",
		Annotations: server.Additive(),
		Description: "Let the running agent on a branch use an MCP server that its role has as grantable.",
	}, func(ctx context.Context, in grantInput) (roles.Grant, error) {
		grant := roles.Grant{Server: in.Server, Tool: in.Tool}
		if in.Minutes > 0 {
			minutes := min(in.Minutes, longestGrantMinutes)
			grant.Expires = time.Now().Add(time.Duration(minutes) * time.Minute)
		}
		return grant, project.Grant(ctx, in.Branch, grant)
	})
	server.AddTool(srv, &mcp.Tool{
		Name:        "revoke_server",
		Annotations: server.Destructive(),
		Description: "Take a granted server back from the agent on a branch, or turn down its request.",
	}, func(ctx context.Context, in revokeInput) (revokeInput, error) {
		return in, project.Revoke(ctx, in.Branch, in.Server)
	})
	server.AddTool(srv, &mcp.Tool{
		Name:        "list_requests",
		Annotations: server.ReadOnly(),
		Description: "See which servers agents have asked for, and which they have been granted.",
	}, func(ctx context.Context, _ struct{}) (grantList, error) {
		worktrees, err := project.Grants(ctx)
		if worktrees == nil {
			worktrees = []workspace.WorktreeGrants{} // [] in JSON, not null
		}
		return grantList{Worktrees: worktrees}, err
	})
}

// AddRequestTool adds a worker's tool, request_server.
func AddRequestTool(srv *mcp.Server, project Granter) {
	server.AddTool(srv, &mcp.Tool{
		Name:        "request_server",
		Annotations: server.Additive(),
		Description: "Ask the orchestrator for an MCP server that offers you no tools yet. Its tools appear once it is granted.",
	}, func(ctx context.Context, in requestInput) (requestInput, error) {
		return in, project.Request(ctx, in.Server, in.Reason)
	})
}

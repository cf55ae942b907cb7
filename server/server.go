// Package server serves Go functions as MCP tools that answer in one envelope.
//
//	srv := server.New("foreman")
//	worktreetools.Add(srv, repo, nil)
//	server.AddTool(srv, &mcp.Tool{Name: "deploy"}, deploy)
//	err := server.Serve(ctx, srv, os.Stdin, os.Stdout)
//
// The server is the official SDK's, so toolsets go on a host's own *mcp.Server
// just as well. [AddTool] gives a tool its schemas, the [Envelope], error
// mapping and panic recovery.
package server

import (
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// New returns a server with no tools, whose version is the program's.
func New(name string) *mcp.Server {
	identity := &mcp.Implementation{Name: name, Version: Version()}
	// With nil capabilities, the SDK would advertise logging.
	return mcp.NewServer(identity, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{}})
}

// Version is the running program's version, from its build info.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

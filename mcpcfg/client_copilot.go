package mcpcfg

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/environ"
)

// Copilot is the format of Copilot CLI's mcp-config.json. That client also
// reads Claude Code's .mcp.json.
func Copilot() Client {
	return Client{
		Name:         "copilot",
		Title:        "Copilot CLI",
		Key:          []string{"mcpServers"},
		ProjectFiles: []string{".github/mcp.json"},
		UserFiles: func(env []string) []string {
			home := cmp.Or(environ.Env(env).Get("COPILOT_HOME"), filepath.Join(environ.Env(env).Home(), ".copilot"))
			return []string{filepath.Join(home, "mcp-config.json")}
		},
		Decode: decodeCopilot,
		Encode: encodeCopilot,
	}
}

// decodeCopilot reads the list of allowed tools, in which "*" means all.
func decodeCopilot(s *Server) {
	tools := s.takeList("tools")
	if !slices.Contains(tools, "*") {
		s.AllowedTools = tools
	}
}

// encodeCopilot writes an entry that always states its type and its tools.
func encodeCopilot(e *Entry) {
	e.requireTransport(Stdio, HTTP, SSE)
	e.dropDir()
	e.rewriteReferences(func(ref reference) string {
		e.reportLostDefault(ref)
		return "${" + ref.name + "}"
	})
	put(e, "type", e.Server.Transport)
	put(e, "tools", []string{"*"})
	e.putTools("tools", "") // This replaces "*" if the server has a list.
}

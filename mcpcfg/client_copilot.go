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
		Name: "copilot", Title: "Copilot CLI", Key: []string{"mcpServers"}, ProjectFiles: []string{".github/mcp.json"},
		UserFiles: func(env []string) []string {
			home := cmp.Or(environ.Env(env).Get("COPILOT_HOME"), filepath.Join(environ.Env(env).Home(), ".copilot"))
			return []string{filepath.Join(home, "mcp-config.json")}
		},
		Decode: func(s *Server) {
			if tools := s.takeList("tools"); !slices.Contains(tools, "*") {
				s.AllowedTools = tools
			}
		},
		Encode: func(e *Entry) {
			e.only(Stdio, HTTP, SSE)
			e.loseDir()
			e.spell(func(ref reference) string {
				e.loseDefault(ref)
				return "${" + ref.name + "}"
			})
			put(e, "type", e.Server.Transport)
			put(e, "tools", []string{"*"})
			e.putTools("tools", "")
		},
	}
}

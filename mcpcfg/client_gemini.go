package mcpcfg

import (
	"cmp"
	"path/filepath"
	"regexp"

	"github.com/coppice/coppice/internal/environ"
)

var bareVariable = regexp.MustCompile(`\$([A-Za-z_]\w*)`)

// Gemini is the format of Gemini CLI's settings.json.
func Gemini() Client {
	return Client{
		Name: "gemini", Title: "Gemini CLI", Key: []string{"mcpServers"}, ProjectFiles: []string{".gemini/settings.json"},
		UserFiles: func(env []string) []string {
			return []string{filepath.Join(cmp.Or(environ.Env(env).Get("GEMINI_CLI_HOME"), environ.Env(env).Home()), ".gemini", "settings.json")}
		},
		Decode: func(s *Server) {
			*s = s.Rewrite(func(text string) string { return bareVariable.ReplaceAllString(text, "$${$1}") })
			s.AllowedTools, s.DeniedTools = s.takeList("includeTools"), s.takeList("excludeTools")
		},
		Encode: func(e *Entry) {
			e.only(Stdio, HTTP, SSE)
			e.Server.Rewrite(func(text string) string {
				if bareVariable.MatchString(text) {
					e.Lose("Gemini CLI expands $NAME, which was plain text here")
				}
				return text
			})
			e.spell(shellStyle)
			e.putTools("includeTools", "excludeTools")
			// With no type Gemini tries HTTP, then SSE, and a file may rely on that.
			if e.Server.Remote() && (e.Server.typeGiven || !e.native()) {
				put(e, "type", e.Server.Transport)
			}
		},
	}
}

package mcpcfg

import (
	"cmp"
	"path/filepath"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/lazy"
)

// bareVariable matches $NAME without braces, which Gemini CLI expands too.
var bareVariable = lazy.Regexp(`\$([A-Za-z_]\w*)`)

// Gemini is the format of Gemini CLI's settings.json.
func Gemini() Client {
	return Client{
		Name:         "gemini",
		Title:        "Gemini CLI",
		Key:          []string{"mcpServers"},
		ProjectFiles: []string{".gemini/settings.json"},
		UserFiles: func(env []string) []string {
			home := cmp.Or(environ.Env(env).Get("GEMINI_CLI_HOME"), environ.Env(env).Home())
			return []string{filepath.Join(home, ".gemini", "settings.json")}
		},
		Decode: decodeGemini,
		Encode: encodeGemini,
	}
}

// decodeGemini rewrites $NAME as ${NAME}, and reads the tool lists.
func decodeGemini(s *Server) {
	*s = s.Rewrite(func(text string) string {
		return bareVariable().ReplaceAllString(text, referenceTemplate)
	})
	s.AllowedTools = s.takeList("includeTools")
	s.DeniedTools = s.takeList("excludeTools")
}

// encodeGemini writes an entry for Gemini CLI, and warns of plain text that it
// would take for a variable.
func encodeGemini(e *Entry) {
	e.requireTransport(Stdio, HTTP, SSE)
	e.Server.eachText(func(text string) {
		if bareVariable().MatchString(text) {
			e.Lose("Gemini CLI expands $NAME, which was plain text here")
		}
	})
	e.rewriteReferences(shellStyle)
	e.putTools("includeTools", "excludeTools")
	// With no type Gemini tries HTTP, then SSE, and a file may rely on that.
	if e.Server.Remote() && (e.Server.typeGiven || !e.isNative()) {
		put(e, "type", e.Server.Transport)
	}
}

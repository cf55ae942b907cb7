package mcpcfg

import (
	"cmp"
	"path/filepath"
	"regexp"

	"github.com/coppice/coppice/internal/environ"
)

var (
	// openCodeVariable matches {env:NAME}, which is how opencode writes ${NAME}.
	openCodeVariable = regexp.MustCompile(`\{env:(\w+)\}`)
	// openCodeFile matches {file:path}, which only opencode fills in.
	openCodeFile = regexp.MustCompile(`\{file:[^}]+\}`)
)

// OpenCode is the format of opencode.json.
func OpenCode() Client {
	return Client{
		Name:         "opencode",
		Title:        "opencode",
		Key:          []string{"mcp"},
		ProjectFiles: []string{".opencode/opencode.json", "opencode.jsonc", "opencode.json"},
		UserFiles: func(env []string) []string {
			home := environ.Env(env).Home()
			dir := filepath.Join(cmp.Or(environ.Env(env).Get("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "opencode")
			return []string{
				filepath.Join(dir, "opencode.json"),
				filepath.Join(dir, "opencode.jsonc"),
				filepath.Join(home, ".opencode", "opencode.json"),
			}
		},
		Decode: func(s *Server) {
			*s = s.Rewrite(func(text string) string {
				return openCodeVariable.ReplaceAllString(text, referenceTemplate)
			})
		},
		Encode: encodeOpenCode,
	}
}

// encodeOpenCode writes an entry for opencode, which has the command and its
// arguments in one list, and calls its types "local" and "remote".
func encodeOpenCode(e *Entry) {
	e.requireTransport(Stdio, HTTP, SSE)
	e.putDisabled("enabled", false)
	e.rewriteReferences(func(ref reference) string {
		e.reportLostDefault(ref)
		return "{env:" + ref.name + "}"
	})
	s := &e.Server
	// The tool lists are not lost: writeOpenCodeTools puts them outside the entry.
	s.AllowedTools = nil
	s.DeniedTools = nil
	if s.Remote() {
		put(e, "type", "remote")
		if len(s.Env) > 0 {
			e.Lose("opencode has no environment for a remote server")
		}
	} else {
		put(e, "type", "local")
		put(e, "command", append([]string{s.Command}, s.Args...))
		if s.Env != nil {
			put(e, "environment", s.Env)
		}
	}
	// Whatever is left set would be written in the common form.
	s.Command = ""
	s.Args = nil
	s.Env = nil
}

package mcpcfg

import (
	"cmp"
	"path/filepath"
	"regexp"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/jsonc"
)

var (
	openCodeVariable = regexp.MustCompile(`\{env:(\w+)\}`)
	openCodeFile     = regexp.MustCompile(`\{file:[^}]+\}`)
)

// OpenCode is the format of opencode.json.
func OpenCode() Client {
	return Client{
		Name: "opencode", Title: "opencode", Key: []string{"mcp"},
		ProjectFiles: []string{".opencode/opencode.json", "opencode.jsonc", "opencode.json"},
		UserFiles: func(env []string) []string {
			home := environ.Env(env).Home()
			dir := filepath.Join(cmp.Or(environ.Env(env).Get("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "opencode")
			return []string{filepath.Join(dir, "opencode.json"), filepath.Join(dir, "opencode.jsonc"), filepath.Join(home, ".opencode", "opencode.json")}
		},
		Decode: func(s *Server) {
			*s = s.Rewrite(func(text string) string { return openCodeVariable.ReplaceAllString(text, "$${$1}") })
		},
		Encode: encodeOpenCode,
	}
}

func encodeOpenCode(e *Entry) {
	e.only(Stdio, HTTP, SSE)
	e.keepDisabled("enabled", false)
	e.spell(func(ref reference) string {
		e.loseDefault(ref)
		return "{env:" + ref.name + "}"
	})
	s := &e.Server
	s.AllowedTools, s.DeniedTools = nil, nil // Edit writes them, outside the entry
	if s.Remote() {
		put(e, "type", "remote")
		if len(s.Env) > 0 {
			e.Lose("opencode has no environment for a remote server")
		}
	} else {
		put(e, "type", "local")
		put(e, "command", append([]string{s.Command}, s.Args...))
		if s.Env != nil {
			e.Fields["environment"] = jsonc.Marshal(s.Env)
		}
	}
	s.Command, s.Args, s.Env = "", nil, nil
}

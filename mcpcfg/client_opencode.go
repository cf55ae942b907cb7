package mcpcfg

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
)

var (
	// openCodeVariable matches {env:NAME}, which is how opencode writes ${NAME}.
	openCodeVariable = lazy.Regexp(`\{env:(\w+)\}`)
	// openCodeFile matches {file:path}, which only opencode fills in.
	openCodeFile = lazy.Regexp(`\{file:[^}]+\}`)
)

// OpenCode is the format of opencode.json.
func OpenCode() Client {
	return Client{
		Name:         "opencode",
		Title:        "opencode",
		Key:          []string{"mcp"},
		ProjectFiles: []string{".opencode/opencode.jsonc", ".opencode/opencode.json", "opencode.jsonc", "opencode.json"},
		UserFiles:    openCodeUserFiles,
		Decode: func(s *Server) {
			*s = s.Rewrite(func(text string) string {
				return openCodeVariable().ReplaceAllString(text, referenceTemplate)
			})
		},
		Encode: encodeOpenCode,
	}
}

// openCodeUserFiles lists the files that opencode reads for every project.
func openCodeUserFiles(env []string) []string {
	home := environ.Env(env).Home()
	configHome := cmp.Or(environ.Env(env).Get("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	usual := filepath.Join(configHome, "opencode")
	dirs := []string{usual, filepath.Join(home, ".opencode")}
	custom := environ.Env(env).Get("OPENCODE_CONFIG_DIR")
	if custom != "" && !slices.Contains(dirs, filepath.Clean(custom)) {
		dirs = append(dirs, custom)
	}
	var files []string
	for _, dir := range dirs {
		files = append(files, filepath.Join(dir, "opencode.json"), filepath.Join(dir, "opencode.jsonc"))
	}
	return append(files, filepath.Join(usual, "config.json"))
}

// expandOpenCodeFiles puts each file's text in the place of its {file:path}, for a
// server that opencode does not start itself. unread lists those that stay.
func expandOpenCodeFiles(s Server, home string) (expanded Server, unread []string) {
	read := func(ref string) string {
		path := strings.TrimSuffix(strings.TrimPrefix(ref, "{file:"), "}")
		if inHome, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(home, inHome)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(s.File), path)
		}
		text, err := jsonc.ReadText(path)
		if err != nil || !state.Exists(path) {
			unread = append(unread, ref)
			return ref
		}
		return strings.TrimSpace(string(text))
	}
	expanded = s.Rewrite(func(text string) string { return openCodeFile().ReplaceAllStringFunc(text, read) })
	return expanded, unread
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

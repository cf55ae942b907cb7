package mcpcfg

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/shell"
)

// Codex is the format of Codex's config.toml.
func Codex() Client {
	return Client{
		Name: "codex", Title: "Codex", Key: []string{"mcp_servers"}, TOML: true, ProjectFiles: []string{".codex/config.toml"},
		UserFiles: func(env []string) []string {
			home := cmp.Or(environ.Env(env).Get("CODEX_HOME"), filepath.Join(environ.Env(env).Home(), ".codex"))
			return []string{filepath.Join(home, "config.toml")}
		},
		Decode: decodeCodex, Encode: encodeCodex,
	}
}

func decodeCodex(s *Server) {
	for _, name := range s.takeList("env_vars") {
		if _, literal := s.Env[name]; !literal {
			setValue(&s.Env, name, "${"+name+"}")
		}
	}
	for header, name := range s.takeMap("env_http_headers") {
		setValue(&s.Headers, header, "${"+name+"}")
	}
	if name := s.takeText("bearer_token_env_var"); name != "" {
		setValue(&s.Headers, "Authorization", "Bearer ${"+name+"}")
	}
	s.AllowedTools, s.DeniedTools = s.takeList("enabled_tools"), s.takeList("disabled_tools")
}

var (
	codexName = regexp.MustCompile(`^[\w.@/:-]+$`)
	shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// Codex expands nothing. It can only forward a variable by name.
func encodeCodex(e *Entry) {
	e.only(Stdio, HTTP)
	e.keepDisabled("enabled", false)
	e.putTools("enabled_tools", "disabled_tools")
	if !codexName.MatchString(e.Server.Name) && !e.native() {
		e.Lose("Codex lists a server with this name but may never start it: use letters, digits, - and _")
	}
	if !e.native() {
		e.spell(shellStyle)
	}
	if e.Server.Remote() {
		encodeCodexRemote(e)
		return
	}
	s := &e.Server
	var forwarded []string
	for key, value := range s.Env {
		if soleReference(value) == key {
			forwarded = append(forwarded, key)
			delete(s.Env, key)
		}
	}
	if needed := s.variables(); len(needed) > 0 && !e.native() {
		e.Lose("Codex expands no references, so /bin/sh does that as it starts the server")
		forwarded = append(forwarded, needed...)
		wrapInShell(s)
	}
	if slices.Sort(forwarded); len(forwarded) > 0 {
		put(e, "env_vars", slices.Compact(forwarded))
	}
	if s.Headers = nil; len(s.Env) == 0 {
		s.Env = nil
	}
}

// wrapInShell moves references into a script that holds their names only.
func wrapInShell(s *Server) {
	word := func(text string) (word string) {
		for _, span := range slices.Backward(referencePattern.FindAllStringIndex(text, -1)) {
			word = replaceReferences(text[span[0]:span[1]], func(ref reference) string {
				if !shellName.MatchString(ref.name) {
					return shell.Quote(ref.text)
				}
				return `"${` + ref.name + `-` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(ref.fallback) + `}"`
			}) + shell.Quote(text[span[1]:]) + word
			text = text[:span[0]]
		}
		return shell.Quote(text) + word
	}
	var script []string
	for _, key := range slices.Sorted(maps.Keys(s.Env)) {
		if value := s.Env[key]; referencePattern.MatchString(value) && shellName.MatchString(key) {
			script = append(script, key+"="+word(value))
			delete(s.Env, key)
		}
	}
	script = append(script, "exec", word(s.Command))
	for _, arg := range s.Args {
		script = append(script, word(arg))
	}
	s.Command, s.Args = "/bin/sh", []string{"-c", strings.Join(script, " ")}
}

func encodeCodexRemote(e *Entry) {
	s := &e.Server
	if referencePattern.MatchString(s.URL) && !e.native() {
		e.Omit("Codex cannot expand a reference in a URL")
	}
	if len(s.Env) > 0 {
		e.Lose("Codex refuses an environment for a remote server")
	}
	literal, forwarded := map[string]string{}, map[string]string{}
	for header, value := range s.Headers {
		token, isBearer := strings.CutPrefix(value, "Bearer ")
		switch {
		case isBearer && strings.EqualFold(header, "Authorization") && soleReference(token) != "":
			put(e, "bearer_token_env_var", soleReference(token))
		case soleReference(value) != "":
			forwarded[header] = soleReference(value)
		case referencePattern.MatchString(value) && !e.native():
			e.Lose("Codex cannot build the header " + header + " from a reference and other text")
		default:
			literal[header] = value
		}
	}
	for key, headers := range map[string]map[string]string{"http_headers": literal, "env_http_headers": forwarded} {
		if len(headers) > 0 {
			put(e, key, headers)
		}
	}
	s.Command, s.Args, s.Env, s.Dir, s.Headers = "", nil, nil, "", nil
}

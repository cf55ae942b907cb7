package mcpcfg

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/shell"
)

// Codex is the format of Codex's config.toml.
func Codex() Client {
	return Client{
		Name:         "codex",
		Title:        "Codex",
		Key:          []string{"mcp_servers"},
		TOML:         true,
		ProjectFiles: []string{".codex/config.toml"},
		UserFiles: func(env []string) []string {
			home := cmp.Or(environ.Env(env).Get("CODEX_HOME"), filepath.Join(environ.Env(env).Home(), ".codex"))
			return []string{filepath.Join(home, "config.toml")}
		},
		Decode: decodeCodex,
		Encode: encodeCodex,
	}
}

// decodeCodex turns the variables that Codex forwards by name into references,
// and reads its tool lists.
func decodeCodex(s *Server) {
	for _, name := range takeCodexVariables(s) {
		_, hasLiteralValue := s.Env[name]
		if !hasLiteralValue {
			setValue(&s.Env, name, "${"+name+"}")
		}
	}
	for header, name := range s.takeMap("env_http_headers") {
		setValue(&s.Headers, header, "${"+name+"}")
	}
	tokenVariable := s.takeText("bearer_token_env_var")
	if tokenVariable != "" {
		setValue(&s.Headers, "Authorization", "Bearer ${"+tokenVariable+"}")
	}
	s.AllowedTools = s.takeList("enabled_tools")
	s.DeniedTools = s.takeList("disabled_tools")
}

// takeCodexVariables takes env_vars, each of which is a name or a table such as
// {name = "TOKEN", source = "local"}. A variable with any other source is not in
// this machine's environment, so its table stays in Extra.
func takeCodexVariables(s *Server) (names []string) {
	if !s.peek("env_vars").IsArray() {
		return s.takeList("env_vars")
	}
	var remote []json.RawMessage
	for _, variable := range s.take("env_vars").Array() {
		switch {
		case variable.Get("name").Str == "":
			names = append(names, s.asText(`each of "env_vars"`, variable))
		case cmp.Or(variable.Get("source").Str, "local") == "local":
			names = append(names, variable.Get("name").Str)
		default:
			remote = append(remote, json.RawMessage(variable.Raw))
		}
	}
	if len(remote) > 0 {
		s.Extra["env_vars"] = jsonc.Marshal(remote)
	}
	return names
}

var (
	// codexName matches the server names that Codex is known to start.
	codexName = lazy.Regexp(`^[\w.@/:-]+$`)
	// shellName matches the names that a shell accepts for a variable.
	shellName = lazy.Regexp(`^[A-Za-z_]\w*$`)
)

// encodeCodex writes an entry for Codex, which expands no references. It can
// only forward a variable by name.
func encodeCodex(e *Entry) {
	e.requireTransport(Stdio, HTTP)
	e.putDisabled("enabled", false)
	e.putTools("enabled_tools", "disabled_tools")
	if !codexName().MatchString(e.Server.Name) && !e.isNative() {
		e.Lose("Codex lists a server with this name but may never start it: use letters, digits, - and _")
	}
	if !e.isNative() {
		e.rewriteReferences(shellStyle)
	}
	if e.Server.Remote() {
		encodeCodexRemote(e)
	} else {
		encodeCodexLocal(e)
	}
}

// encodeCodexLocal writes a server that Codex starts. A variable of the form
// NAME=${NAME} is forwarded, and any other reference needs a shell to expand it.
func encodeCodexLocal(e *Entry) {
	s := &e.Server
	var forwarded []string
	for key, value := range s.Env {
		if soleReference(value) == key {
			forwarded = append(forwarded, key)
			delete(s.Env, key)
		}
	}
	needed := s.referencedNames()
	if len(needed) > 0 && !e.isNative() {
		e.Lose("Codex expands no references, so /bin/sh does that as it starts the server")
		forwarded = append(forwarded, needed...)
		wrapInShell(s)
	}
	if len(forwarded) > 0 {
		slices.Sort(forwarded)
		putCodexVariables(e, slices.Compact(forwarded))
	}
	s.Headers = nil
	if len(s.Env) == 0 {
		s.Env = nil // so that no empty table is written
	}
}

// putCodexVariables writes env_vars, with any tables that were left in Extra.
func putCodexVariables(e *Entry, names []string) {
	var variables []json.RawMessage
	for _, name := range names {
		variables = append(variables, jsonc.Marshal(name))
	}
	for _, table := range e.Server.peek("env_vars").Array() {
		variables = append(variables, json.RawMessage(table.Raw))
	}
	put(e, "env_vars", variables)
}

// wrapInShell makes the server start through a shell script that expands its
// references. The script names the variables, so no secret reaches the file.
func wrapInShell(s *Server) {
	var script []string
	if referencePattern().MatchString(s.Dir) {
		script = append(script, "cd", "--", shellWord(s.Dir), "&&")
		s.Dir = ""
	}
	for _, key := range slices.Sorted(maps.Keys(s.Env)) {
		value := s.Env[key]
		if referencePattern().MatchString(value) && shellName().MatchString(key) {
			script = append(script, key+"="+shellWord(value))
			delete(s.Env, key)
		}
	}
	script = append(script, "exec", shellWord(s.Command))
	for _, arg := range s.Args {
		script = append(script, shellWord(arg))
	}
	s.Command = "/bin/sh"
	s.Args = []string{"-c", strings.Join(script, " ")}
}

// shellWord writes text as one word in which a shell expands the references and
// nothing else.
func shellWord(text string) string {
	var word strings.Builder
	written := 0
	for _, span := range referencePattern().FindAllStringIndex(text, -1) {
		start, end := span[0], span[1]
		word.WriteString(shell.Quote(text[written:start]))
		word.WriteString(shellExpansion(parseReference(text[start:end])))
		written = end
	}
	word.WriteString(shell.Quote(text[written:]))
	return word.String()
}

// doubleQuoteEscaper escapes what a shell treats specially in double quotes.
var doubleQuoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")

// shellExpansion writes a reference as "${NAME-default}". With no colon, the
// default applies only to a variable that is not set, as in [Server.Expand]. A
// name that no shell variable can have stays as literal text.
func shellExpansion(ref reference) string {
	if !shellName().MatchString(ref.name) {
		return shell.Quote(ref.text)
	}
	return `"${` + ref.name + `-` + doubleQuoteEscaper.Replace(ref.fallback) + `}"`
}

// encodeCodexRemote writes a server that Codex reaches by URL. Codex has one key
// for literal headers, one for those that come from a variable, and one for the
// variable that holds a bearer token.
func encodeCodexRemote(e *Entry) {
	s := &e.Server
	if referencePattern().MatchString(s.URL) && !e.isNative() {
		e.Omit("Codex cannot expand a reference in a URL")
	}
	if len(s.Env) > 0 {
		e.Lose("Codex refuses an environment for a remote server")
	}
	literal := map[string]string{}
	forwarded := map[string]string{}
	for header, value := range s.Headers {
		token, isBearer := strings.CutPrefix(value, "Bearer ")
		switch {
		case isBearer && strings.EqualFold(header, "Authorization") && soleReference(token) != "":
			put(e, "bearer_token_env_var", soleReference(token))
		case soleReference(value) != "":
			forwarded[header] = soleReference(value)
		case referencePattern().MatchString(value) && !e.isNative():
			e.Lose("Codex cannot build the header " + header + " from a reference and other text")
		default:
			literal[header] = value
		}
	}
	if len(literal) > 0 {
		put(e, "http_headers", literal)
	}
	if len(forwarded) > 0 {
		put(e, "env_http_headers", forwarded)
	}
	// Whatever is left set would be written in the common form.
	s.Command = ""
	s.Args = nil
	s.Env = nil
	s.Dir = ""
	s.Headers = nil
}

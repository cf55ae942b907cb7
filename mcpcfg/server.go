package mcpcfg

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
)

// Transport is how a client reaches a server.
type Transport string

// The transports.
const (
	Stdio     Transport = "stdio"
	HTTP      Transport = "http"
	SSE       Transport = "sse"
	WebSocket Transport = "ws"
)

// Source is the kind of place that declares a server.
type Source string

// The sources, from the highest precedence in [Merge] to the lowest.
const (
	// SourceWorktree is a project file in the worktree itself.
	SourceWorktree Source = "worktree"
	// SourceProject is a project file in the main checkout or above it.
	SourceProject Source = "project"
	// SourceLocal is Claude Code's private entry for this project.
	SourceLocal Source = "local"
	// SourceUser is a user's own file, which applies to every project.
	SourceUser Source = "user"
	// SourcePlugin is an enabled Claude Code plugin.
	SourcePlugin Source = "plugin"
	// SourceSettings is Claude Code's settings.json, which it ignores itself.
	SourceSettings Source = "settings"
	// SourceFile is a file read by [ReadFile].
	SourceFile Source = "file"
)

// inProjectFile reports whether the source is a file that can come with the
// repository, whose servers therefore need the user's approval.
func (s Source) inProjectFile() bool { return s == SourceProject || s == SourceWorktree }

// Server is one MCP server, whichever client declared it. Text fields may hold
// ${NAME} and ${NAME:-default}.
type Server struct {
	Name string `json:"name"`
	// Transport may be empty: then a URL means HTTP, and a command stdio.
	Transport Transport         `json:"transport,omitempty"`
	Command   string            `json:"command,omitempty"`
	Args      []string          `json:"args,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	Dir       string            `json:"cwd,omitempty"`
	URL       string            `json:"url,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	// AllowedTools, unless nil, are the only tools offered. DeniedTools win.
	AllowedTools []string `json:"allowedTools,omitzero"`
	DeniedTools  []string `json:"deniedTools,omitempty"`
	// Extra holds the fields that only Client understands.
	Extra Fields `json:"extra,omitempty"`

	Disabled bool `json:"disabled,omitempty"`
	// Invalid says why the entry cannot be used, if it cannot.
	Invalid string `json:"invalid,omitempty"`
	// Approved is false for a project's server that the user has not approved,
	// or that a branch has redefined.
	Approved bool `json:"approved,omitempty"`

	Source Source `json:"source"`
	File   string `json:"file,omitempty"`
	// Client names the client in whose format the server was declared.
	Client string `json:"client,omitempty"`
	// Plugin is the plugin's id, as in name@marketplace.
	Plugin string `json:"plugin,omitempty"`

	// pluginName is the name in the plugin's manifest, which Claude Code prefers
	// to the one in its id.
	pluginName string
	// deniedGlobs are the globs by which an opencode file denies tools. They
	// stand outside the entry, and DeniedTools can hold only exact names.
	deniedGlobs []string
	// typeGiven means that the entry stated its type, so that even a redundant
	// "type": "stdio" is written back.
	typeGiven bool
}

// Fields are the members of a server's entry in a file.
type Fields map[string]json.RawMessage

// Remote reports whether the server is reached by URL.
func (s Server) Remote() bool { return s.transport() != Stdio }

// transport returns the transport, which it infers if none is set.
func (s Server) transport() Transport {
	switch {
	case s.Transport != "":
		return s.Transport
	case s.URL != "":
		return HTTP
	}
	return Stdio
}

// Usable reports whether the server is neither disabled nor invalid.
func (s Server) Usable() bool { return !s.Disabled && s.Invalid == "" }

// QualifiedName is the name as Claude Code has it, which for a plugin's server
// is plugin:<plugin>:<server>.
func (s Server) QualifiedName() string {
	if s.Plugin == "" {
		return s.Name
	}
	plugin, _, _ := strings.Cut(s.Plugin, "@")
	prefix := "plugin:" + cmp.Or(s.pluginName, plugin) + ":"
	return prefix + strings.TrimPrefix(s.Name, prefix) // [Merge] may have qualified it.
}

// Fingerprint is equal for servers whose whole definitions are, whatever their
// names and sources.
func (s Server) Fingerprint() string {
	definition := Server{
		Transport:    s.transport(),
		Command:      s.Command,
		Args:         s.Args,
		Env:          s.Env,
		Dir:          s.Dir,
		URL:          s.URL,
		Headers:      s.Headers,
		AllowedTools: s.AllowedTools,
		DeniedTools:  s.DeniedTools,
		Extra:        s.Extra,
	}
	return fmt.Sprintf("%x", sha256.Sum256(jsonc.Canonical(jsonc.Marshal(definition))))
}

// Rewrite returns a copy with change applied to the command, arguments,
// environment values, directory, URL and header values.
func (s Server) Rewrite(change func(string) string) Server {
	s = s.clone()
	s.Command = change(s.Command)
	s.Dir = change(s.Dir)
	s.URL = change(s.URL)
	for i, arg := range s.Args {
		s.Args[i] = change(arg)
	}
	for _, values := range []map[string]string{s.Env, s.Headers} {
		for key, value := range values {
			values[key] = change(value)
		}
	}
	return s
}

// clone returns a copy whose arguments, environment, headers and extra fields
// can be changed without affecting s. The tool lists are still shared.
func (s Server) clone() Server {
	s.Args = slices.Clone(s.Args)
	s.Env = maps.Clone(s.Env)
	s.Headers = maps.Clone(s.Headers)
	s.Extra = maps.Clone(s.Extra)
	return s
}

// eachText calls visit with each text that [Server.Rewrite] would change.
func (s Server) eachText(visit func(text string)) {
	s.Rewrite(func(text string) string {
		visit(text)
		return text
	})
}

// String is a one-line summary with secrets masked.
func (s Server) String() string {
	masked := s.Masked()
	argv := append([]string{masked.Command}, masked.Args...)
	return strings.TrimSpace(masked.URL + strings.Join(argv, " "))
}

// Names returns the servers' names.
func Names(servers []Server) []string {
	names := make([]string, len(servers))
	for i, s := range servers {
		names[i] = s.Name
	}
	return names
}

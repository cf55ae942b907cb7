package mcpcfg

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/tomledit"
)

var (
	// ErrSyntax is a file that does not parse. The error names the file, line
	// and column.
	ErrSyntax = jsonc.ErrSyntax
	// ErrLimit is a file over 256 MB, or nested more than 200 deep.
	ErrLimit = jsonc.ErrLimit
)

// File is the MCP servers that one config file declares.
type File struct {
	// Client names the client whose format it is in.
	Client string `json:"client"`
	// Servers include the disabled and the invalid.
	Servers  []Server `json:"servers"`
	Warnings []string `json:"warnings,omitempty"`

	// key is where the servers were found. It is empty for a flat map.
	key []string
}

// ReadFile reads any known client's file. A missing one is empty.
func ReadFile(path string) (File, error) { return KnownClients().ReadFile(path) }

// ReadFile reads a file, and tells its client from its path or else its keys.
func (all Clients) ReadFile(path string) (File, error) {
	path, _ = filepath.Abs(path)
	client, known := all.byPath(path)
	root, err := readRoot(path, client.TOML || strings.EqualFold(filepath.Ext(path), ".toml"))
	if err != nil {
		return File{}, err
	}
	if !known {
		client = all.byKeys(path, root)
	}
	return client.decodeFile(path, root), nil
}

// ReadFile reads a file as this client's. A missing one is empty.
func (c Client) ReadFile(path string) (File, error) {
	root, err := readRoot(path, c.TOML)
	if err != nil {
		return File{}, err
	}
	return c.decodeFile(path, root), nil
}

// readRoot tries again for as long as a file that does not parse, or is empty,
// is being written: clients truncate their files and write them in place.
func readRoot(path string, isTOML bool) (gjson.Result, error) {
	for attempt := 0; ; attempt++ {
		text, err := jsonc.ReadText(path)
		if err != nil {
			return gjson.Result{}, err
		}
		root, err := parseRoot(path, text, isTOML)
		if err == nil && len(text) > 0 || attempt == 40 || !justWritten(path) {
			return root, err
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func justWritten(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()).Abs() < 200*time.Millisecond
}

func parseRoot(path string, text []byte, isTOML bool) (gjson.Result, error) {
	if isTOML {
		return tomledit.Parse(path, text)
	}
	return jsonc.Parse(path, text)
}

func (all Clients) byKeys(path string, root gjson.Result) Client {
	var telltale string
	switch name := filepath.Base(path); {
	case strings.EqualFold(filepath.Ext(path), ".toml"):
		telltale = "codex"
	case name == "claude_desktop_config.json":
		telltale = "claude-desktop"
	case name == "mcp-config.json":
		telltale = "copilot"
	case strings.Contains(root.Get("$schema").Str, "opencode") || root.Get(`mcp.servers.@values.#(type=="local")`).Exists():
		telltale = "opencode"
	case root.Get(`mcp.servers`).IsObject() && !looksLikeServer(root.Get("mcp.servers")):
		telltale = "vscode"
	case root.Get("mcpServers.@values.#.httpUrl|0").Exists() || root.Get("mcp.excluded").IsArray():
		telltale = "gemini"
	}
	if client, err := all.Named(telltale); err == nil {
		return client
	}
	for _, client := range all {
		if len(entriesAt(root, client.Key, true)) > 0 {
			return client
		}
	}
	return ClaudeCode()
}

func looksLikeServer(value gjson.Result) bool {
	// Claude Code's statusLine setting has a command too.
	return value.IsObject() && value.Get("type").Str != "command" && slices.ContainsFunc([]string{"command", "url", "httpUrl", "serverUrl"}, func(key string) bool {
		field := value.Get(key)
		return field.Type == gjson.String || field.IsArray()
	})
}

// entriesAt returns the members of the map at key, the last of each name. With
// needProof, the map counts only if a member looks like a server.
func entriesAt(root gjson.Result, key []string, needProof bool) map[string]gjson.Result {
	entries := map[string]gjson.Result{}
	if object := jsonc.Get(root, key...); object.IsObject() {
		object.ForEach(func(name, value gjson.Result) bool {
			// opencode's "mcp" may hold the real map under "servers".
			nested := slices.Equal(key, []string{"mcp"}) && name.Str == "servers" && !looksLikeServer(value)
			isRemark := !value.IsObject() && (len(key) == 0 || strings.HasPrefix(name.Str, "//") || strings.HasPrefix(name.Str, "_") || strings.HasPrefix(name.Str, "$"))
			if !nested && !isRemark {
				entries[name.Str] = value
			}
			return true
		})
	}
	if needProof && !slices.ContainsFunc(slices.Collect(maps.Values(entries)), looksLikeServer) {
		return nil
	}
	return entries
}

var wrapperKeys = [][]string{{"mcpServers"}, {"servers"}, {"mcp_servers"}, {"mcp", "servers"}, {"mcp"}, {"cody.mcpServers"}, {"mcp.servers"}}

func (c Client) decodeFile(path string, root gjson.Result) File {
	file := File{Client: c.Name, key: c.Key, Servers: []Server{}}
	entries, wrapped := entriesAt(root, c.Key, false), jsonc.Get(root, c.Key...)
	if wrapped.Type != gjson.Null && !wrapped.IsObject() {
		file.Warnings = append(file.Warnings, fmt.Sprintf("%s: %q must be an object in { } with a member for each server", path, strings.Join(c.Key, ".")))
	}
	// The client's own state can be huge, and is never typed by hand.
	handWritten := filepath.Base(path) != ".claude.json"
	for _, key := range wrapperKeys {
		if !handWritten || slices.Equal(key, c.Key) {
			continue
		}
		found := entriesAt(root, key, true)
		if len(found) > 0 && key[0] == c.Key[0] {
			file.key = key
		} else if len(found) > 0 {
			file.Warnings = append(file.Warnings, fmt.Sprintf("%s: %s itself reads servers under %q, not %q", path, c.Title, c.Key[0], strings.Join(key, ".")))
		}
		for name, entry := range found {
			if !entries[name].Exists() {
				entries[name] = entry
			}
		}
	}
	if len(entries) == 0 && !wrapped.Exists() && handWritten && !c.TOML && !isSettingsFile(path) {
		if entries = entriesAt(root, nil, true); len(entries) > 0 {
			file.key = nil
		}
	}
	var allowed, excluded []string // Gemini's ways to disable a server
	if handWritten {
		allowed, excluded = jsonc.Strings(jsonc.Get(root, "mcp", "allowed")), jsonc.Strings(jsonc.Get(root, "mcp", "excluded"))
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		s := c.decodeServer(name, entries[name])
		s.File, s.Disabled = path, s.Disabled || slices.Contains(excluded, name) || len(allowed) > 0 && c.Name == Gemini().Name && !slices.Contains(allowed, name)
		if c.Name == OpenCode().Name {
			s.AllowedTools, s.DeniedTools, s.deniedOutside = readOpenCodeTools(root, name)
		}
		if s.Invalid != "" && !s.Disabled {
			file.Warnings = append(file.Warnings, fmt.Sprintf("%s: the server %q was skipped: %s", path, name, s.Invalid))
		}
		file.Servers = append(file.Servers, s)
	}
	return file
}

func isSettingsFile(path string) bool {
	name := filepath.Base(path)
	return strings.Contains(name, "settings") || strings.HasPrefix(name, "opencode") || name == "claude_desktop_config.json"
}

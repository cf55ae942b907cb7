package mcpcfg

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// wrapperKeys are the paths under which the known clients keep their servers.
// People copy entries between clients, so a file is searched under all of them.
var wrapperKeys = [][]string{
	{"mcpServers"},
	{"servers"},
	{"mcp_servers"},
	{"mcp", "servers"},
	{"mcp"},
	{"cody.mcpServers"},
	{"mcp.servers"},
}

// decodeFile reads the servers in root, which is the content of the file at path.
func (c Client) decodeFile(path string, root gjson.Result) File {
	file := File{Client: c.Name, key: c.Key, Servers: []Server{}}
	entries := c.findEntries(&file, path, root)
	// These lists are Gemini's ways to disable a server.
	var allowed, excluded []string
	if isHandWritten(path) {
		allowed = jsonc.Strings(jsonc.Get(root, "mcp", "allowed"))
		excluded = jsonc.Strings(jsonc.Get(root, "mcp", "excluded"))
	}
	hasAllowList := len(allowed) > 0 && c.Name == Gemini().Name
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		s := c.decodeServer(name, entries[name])
		s.File = path
		if slices.Contains(excluded, name) {
			s.Disabled = true
		}
		if hasAllowList && !slices.Contains(allowed, name) {
			s.Disabled = true
		}
		if c.Name == OpenCode().Name {
			s.AllowedTools, s.DeniedTools, s.deniedGlobs = readOpenCodeTools(root, name)
		}
		if s.Invalid != "" && !s.Disabled {
			file.warnf("%s: the server %q was skipped: %s", path, name, s.Invalid)
		}
		file.Servers = append(file.Servers, s)
	}
	return file
}

// findEntries returns a file's entries by name. It looks under the client's own
// key, then under the other clients' keys, and last at the top level. It notes
// in file where new entries belong, and warns of those that are misplaced.
func (c Client) findEntries(file *File, path string, root gjson.Result) map[string]gjson.Result {
	wrapper := jsonc.Get(root, c.Key...)
	if wrapper.Type != gjson.Null && !wrapper.IsObject() {
		file.warnf("%s: %q must be an object in { } with a member for each server", path, strings.Join(c.Key, "."))
	}
	entries := entriesAt(root, c.Key)
	if !isHandWritten(path) {
		return entries
	}
	for _, key := range wrapperKeys {
		if slices.Equal(key, c.Key) {
			continue
		}
		found := likelyEntriesAt(root, key)
		if len(found) == 0 {
			continue
		}
		if key[0] == c.Key[0] {
			// This is a form of the client's own key, such as "servers" inside
			// opencode's "mcp".
			file.key = key
		} else {
			file.warnf("%s: %s itself reads servers under %q, not %q", path, c.Title, c.Key[0], strings.Join(key, "."))
		}
		for name, entry := range found {
			if !entries[name].Exists() {
				entries[name] = entry
			}
		}
	}
	// opencode's file holds general settings, whatever it is called.
	holdsSettings := c.TOML || c.Name == OpenCode().Name || isSettingsFile(path)
	if len(entries) > 0 || wrapper.Exists() || holdsSettings {
		return entries
	}
	// The whole file may be the map of servers, with no key around it.
	entries = likelyEntriesAt(root, nil)
	if len(entries) > 0 {
		file.key = nil
	}
	return entries
}

func (f *File) warnf(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// isHandWritten reports whether a person may have typed the file. Claude Code
// writes .claude.json itself, and it can be too large to search for mistakes.
func isHandWritten(path string) bool { return filepath.Base(path) != ".claude.json" }

// isSettingsFile reports whether the file holds a client's general settings,
// whose top-level members must not be taken for servers.
func isSettingsFile(path string) bool {
	name := filepath.Base(path)
	return strings.Contains(name, "settings") || strings.HasPrefix(name, "opencode") || name == "claude_desktop_config.json"
}

// entriesAt returns the members of the map of servers at key. If a name is
// repeated, the last one counts.
func entriesAt(root gjson.Result, key []string) map[string]gjson.Result {
	entries := map[string]gjson.Result{}
	object := jsonc.Get(root, key...)
	if !object.IsObject() {
		return entries
	}
	object.ForEach(func(name, value gjson.Result) bool {
		if isEntry(key, name.Str, value) {
			entries[name.Str] = value
		}
		return true
	})
	return entries
}

// likelyEntriesAt is [entriesAt] for a key that may hold something other than
// servers. It returns nil unless at least one member looks like a server.
func likelyEntriesAt(root gjson.Result, key []string) map[string]gjson.Result {
	entries := entriesAt(root, key)
	for _, entry := range entries {
		if looksLikeServer(entry) {
			return entries
		}
	}
	return nil
}

// isEntry reports whether a member of the map at key is meant as a server,
// valid or not.
func isEntry(key []string, name string, value gjson.Result) bool {
	// opencode's "mcp" may hold the real map under "servers".
	if slices.Equal(key, []string{"mcp"}) && name == "servers" {
		return looksLikeServer(value)
	}
	if value.IsObject() {
		return true
	}
	// Any other value is a broken entry, unless it is a setting at the top
	// level, or a remark such as "//", "_comment" or "$schema".
	if len(key) == 0 {
		return false
	}
	isRemark := strings.HasPrefix(name, "//") || strings.HasPrefix(name, "_") || strings.HasPrefix(name, "$")
	return !isRemark
}

// looksLikeServer reports whether value is an object with a command or a URL.
func looksLikeServer(value gjson.Result) bool {
	if !value.IsObject() {
		return false
	}
	// Claude Code's statusLine setting has a command too, and this type.
	if value.Get("type").Str == "command" {
		return false
	}
	for _, key := range []string{"command", "url", "httpUrl", "serverUrl"} {
		field := value.Get(key)
		if field.Type == gjson.String || field.IsArray() {
			return true
		}
	}
	return false
}

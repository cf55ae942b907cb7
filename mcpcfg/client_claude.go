package mcpcfg

import (
	"cmp"
	"path/filepath"

	"github.com/coppice/coppice/internal/environ"
)

// ClaudeCode is the format of .mcp.json and ~/.claude.json.
func ClaudeCode() Client {
	return Client{
		Name:         "claude",
		Title:        "Claude Code",
		Key:          []string{"mcpServers"},
		ProjectFiles: []string{".mcp.json"},
		UserFiles: func(env []string) []string {
			dir := cmp.Or(environ.Env(env).Get("CLAUDE_CONFIG_DIR"), environ.Env(env).Home())
			return []string{filepath.Join(dir, ".claude.json")}
		},
	}
}

// encodeClaude writes an entry as Claude Code reads it. It also serves any
// client that has no Encode of its own.
func encodeClaude(e *Entry) {
	if e.Server.Remote() || e.Server.typeGiven {
		put(e, "type", e.Server.Transport)
	}
	if e.isNative() {
		e.putDisabled("disabled", true)
		return
	}
	e.rewriteReferences(shellStyle)
	e.dropDir()
}

// ClaudeDesktop is the format of claude_desktop_config.json.
func ClaudeDesktop() Client {
	return Client{
		Name:  "claude-desktop",
		Title: "Claude Desktop",
		Key:   []string{"mcpServers"},
		UserFiles: func(env []string) []string {
			return []string{filepath.Join(environ.Env(env).ConfigDir(), "Claude", "claude_desktop_config.json")}
		},
		Encode: encodeDesktopApp,
	}
}

// encodeDesktopApp writes an entry for a client that can only start commands,
// and expands no references in them.
func encodeDesktopApp(e *Entry) {
	e.requireTransport(Stdio)
	if e.isNative() {
		return
	}
	e.dropDir()
	e.rewriteReferences(func(ref reference) string {
		e.Lose(e.client.Title + " does not expand ${" + ref.name + "}: put the value in yourself")
		return shellStyle(ref)
	})
}

package mcpcfg

import (
	"cmp"
	"path/filepath"

	"github.com/coppice/coppice/internal/environ"
)

// ClaudeCode is the format of .mcp.json and ~/.claude.json.
func ClaudeCode() Client {
	return Client{
		Name: "claude", Title: "Claude Code", Key: []string{"mcpServers"}, ProjectFiles: []string{".mcp.json"},
		UserFiles: func(env []string) []string {
			return []string{filepath.Join(cmp.Or(environ.Env(env).Get("CLAUDE_CONFIG_DIR"), environ.Env(env).Home()), ".claude.json")}
		},
	}
}

func encodeClaude(e *Entry) {
	if e.Server.Remote() || e.Server.typeGiven {
		put(e, "type", e.Server.Transport)
	}
	if e.native() {
		e.keepDisabled("disabled", true)
		return
	}
	e.spell(shellStyle)
	e.loseDir()
}

// ClaudeDesktop is the format of claude_desktop_config.json.
func ClaudeDesktop() Client {
	return Client{
		Name: "claude-desktop", Title: "Claude Desktop", Key: []string{"mcpServers"},
		UserFiles: func(env []string) []string {
			return []string{filepath.Join(environ.Env(env).ConfigDir(), "Claude", "claude_desktop_config.json")}
		},
		Encode: encodeDesktopApp,
	}
}

// encodeDesktopApp is for clients that only start commands, as they are written.
func encodeDesktopApp(e *Entry) {
	e.only(Stdio)
	if e.native() {
		return
	}
	e.loseDir()
	e.spell(func(ref reference) string {
		e.Lose(e.client.Title + " does not expand ${" + ref.name + "}: put the value in yourself")
		return shellStyle(ref)
	})
}

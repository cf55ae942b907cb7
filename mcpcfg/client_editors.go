package mcpcfg

import (
	"path/filepath"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/lazy"
)

// Cursor is the format of .cursor/mcp.json.
func Cursor() Client {
	return Client{
		Name:         "cursor",
		Title:        "Cursor",
		Key:          []string{"mcpServers"},
		ProjectFiles: []string{".cursor/mcp.json"},
		UserFiles: func(env []string) []string {
			return []string{filepath.Join(environ.Env(env).Home(), ".cursor", "mcp.json")}
		},
		Decode: decodeEditor,
		Encode: func(e *Entry) {
			e.dropDir()
			if e.Server.typeGiven || e.Server.Transport == SSE {
				put(e, "type", e.Server.Transport)
			}
			encodeEditor(e)
		},
	}
}

// VSCode is the format of .vscode/mcp.json.
func VSCode() Client {
	return Client{
		Name:         "vscode",
		Title:        "VS Code",
		Key:          []string{"servers"},
		ProjectFiles: []string{".vscode/mcp.json"},
		UserFiles: func(env []string) []string {
			return []string{filepath.Join(vsCodeProfile(env), "mcp.json")}
		},
		Decode: decodeEditor,
		Encode: func(e *Entry) {
			put(e, "type", e.Server.Transport)
			encodeEditor(e)
		},
	}
}

// Cody is the format of Cody's key in an editor's settings.
func Cody() Client {
	return Client{
		Name:         "cody",
		Title:        "Cody",
		Key:          []string{"cody.mcpServers"},
		ProjectFiles: []string{".vscode/settings.json"},
		UserFiles: func(env []string) []string {
			return []string{filepath.Join(vsCodeProfile(env), "settings.json")}
		},
		Decode: func(s *Server) {
			s.DeniedTools = s.takeList("disabledTools")
		},
		Encode: func(e *Entry) {
			e.putTools("", "disabledTools")
			encodeDesktopApp(e)
		},
	}
}

// vsCodeProfile returns the folder of VS Code's default profile.
func vsCodeProfile(env []string) string {
	return filepath.Join(environ.Env(env).ConfigDir(), "Code", "User")
}

// decodeEditor rewrites an editor's ${env:NAME} and ${userHome} as ordinary
// references. An ${input:id} stays, because no variable stands behind it.
func decodeEditor(s *Server) {
	*s = s.Rewrite(func(text string) string {
		return replaceReferences(text, func(ref reference) string {
			if ref.isInput {
				return ref.text
			}
			if ref.name == "userHome" {
				ref.name = "HOME"
			}
			return shellStyle(ref)
		})
	})
}

// encodeEditor does what VS Code and Cursor have in common, which is mostly to
// write references as ${env:NAME}.
func encodeEditor(e *Entry) {
	e.requireTransport(Stdio, HTTP, SSE)
	if e.isNative() {
		e.putDisabled("disabled", true)
	}
	e.Server = e.Server.Rewrite(func(text string) string {
		return replaceReferences(text, func(ref reference) string {
			if ref.isInput && !e.isNative() {
				e.Lose("declare " + ref.text + ` under "inputs"`)
			}
			if ref.isInput || editorVariable().MatchString(ref.name) {
				return ref.text
			}
			e.reportLostDefault(ref)
			return "${env:" + ref.name + "}"
		})
	})
}

// editorVariable matches the names that an editor fills in itself, and not from
// the environment.
var editorVariable = lazy.Regexp(`^(workspace(Folder|Root)\w*|pathSeparator|execPath|cwd)$`)

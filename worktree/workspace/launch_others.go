package workspace

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/mcpcfg"
)

// Codex, Gemini CLI and opencode have no strict flag, and in each a project's
// file can add to or replace a server. So each gets private files, and is kept
// from reading a project file that declares servers.

// declaredBy names the servers in a client's own files.
func (l *launching) declaredBy(c mcpcfg.Client) (names []string) {
	for _, s := range l.found.Servers {
		if s.Client == c.Name {
			names = append(names, s.Name)
		}
	}
	return names
}

// projectDeclaresServers reports whether the client would find servers in the
// worktree, and warns that the file's other settings go unread with them.
func (l *launching) projectDeclaresServers(c mcpcfg.Client) (bool, error) {
	for _, name := range c.ProjectFiles {
		file, err := c.ReadFile(filepath.Join(l.wt.Path, name))
		if err != nil || len(file.Servers) > 0 {
			l.warnf("%s declares servers, so %s does not read it in this launch: its other settings do not apply", name, c.Title)
			return true, err
		}
	}
	return false, nil
}

// putToolFilters gives the client as much of the role's tool lists as its own,
// which have no globs, can hold.
func (l *launching) putToolFilters() {
	const globSyntax = `*?[\`
	for i, s := range l.servers {
		for _, tool := range l.access.DeniedTools(s.Name) {
			if !strings.ContainsAny(tool, globSyntax) {
				s.DeniedTools = append(slices.Clone(s.DeniedTools), tool)
			}
		}
		if allowed := l.access.AllowedTools(s.Name); allowed != nil && s.AllowedTools == nil && !strings.ContainsAny(strings.Join(allowed, ""), globSyntax) {
			s.AllowedTools = allowed
		}
		l.servers[i] = s
	}
}

// preapprove marks the servers as needing no approval, where nobody is there
// to give it.
func (l *launching) preapprove(c mcpcfg.Client, key string, value json.RawMessage) (s settings) {
	for _, name := range l.launch.Servers {
		if l.opts.Headless || l.opts.Unattended {
			set(&s, value, c.Key[0], name, key)
		}
	}
	return s
}

// shellHook is the gate for clients that run hooks through a shell, and let the
// call go on after any failure but status 2.
func (l *launching) shellHook(matcher string) json.RawMessage {
	command := map[string]string{"type": "command", "command": shellJoin(l.gate...) + " || exit 2"}
	return jsonc.Marshal(mcpcfg.Fields{"matcher": jsonc.Marshal(matcher), "hooks": jsonc.Marshal([]map[string]string{command})})
}

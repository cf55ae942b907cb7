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

// leaveOutTurnedOff drops the servers that the user has turned off in this
// client, although another client has them.
func (l *launching) leaveOutTurnedOff(c mcpcfg.Client, alsoOff func(name string) bool) {
	l.servers = slices.DeleteFunc(l.servers, func(s mcpcfg.Server) bool {
		own := slices.DeleteFunc(slices.Clone(l.found.Servers), func(other mcpcfg.Server) bool { return other.Name != s.Name || other.Client != c.Name })
		off := alsoOff != nil && alsoOff(s.Name) || len(own) > 0 && !slices.ContainsFunc(own, func(other mcpcfg.Server) bool { return !other.Disabled })
		if off = off && !l.exempt(s.Name); off {
			l.warnf("%s was left out, since your %s config turns it off", s.Name, c.Title)
		}
		return off
	})
	l.launch.Servers = mcpcfg.Names(l.servers)
}

// putToolFilters gives the client the user's own tool lists, and as much of the
// role's as it can hold, having no globs.
func (l *launching) putToolFilters(c mcpcfg.Client) {
	const globSyntax = `*?[\`
	for i, s := range l.servers {
		if l.exempt(s.Name) {
			continue
		}
		denied, lists := slices.Concat(s.DeniedTools, l.access.DeniedTools(s.Name)), [][]string{s.AllowedTools}
		for _, own := range l.found.Servers {
			if own.Name == s.Name && own.Client == c.Name {
				denied, lists = append(denied, own.DeniedTools...), append(lists, own.AllowedTools)
			}
		}
		if allowed := l.access.AllowedTools(s.Name); !strings.ContainsAny(strings.Join(allowed, ""), globSyntax) {
			lists = append(lists, allowed)
		}
		for _, list := range lists {
			if s.AllowedTools == nil {
				s.AllowedTools = list
			} else if list != nil {
				s.AllowedTools = slices.DeleteFunc(slices.Clone(s.AllowedTools), func(tool string) bool { return !slices.Contains(list, tool) })
			}
		}
		slices.Sort(denied)
		s.DeniedTools = slices.DeleteFunc(slices.Compact(denied), func(tool string) bool { return strings.ContainsAny(tool, globSyntax) })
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

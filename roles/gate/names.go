package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coppice/coppice/roles"
)

// spelling is how a client joins a server and a tool into one name.
type spelling struct {
	prefix, separator string
	fold              func(rune) rune
}

func keepHyphens(r rune) rune {
	if r == '-' {
		return r
	}
	return loseHyphens(r)
}

func loseHyphens(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// ToolPrefix returns what Claude Code's names for a server's tools begin with,
// which is also its permission rule for the whole server.
func ToolPrefix(server string) string { return "mcp__" + strings.Map(keepHyphens, server) }

func (s spelling) cut(name, server string) (tool string, ok bool) {
	return strings.CutPrefix(name, s.prefix+strings.Map(s.fold, server)+s.separator)
}

func (s spelling) toolOf(name, server string) string {
	if tool, ok := s.cut(name, server); ok {
		return tool
	}
	parts := strings.Split(name, s.separator)
	return parts[len(parts)-1]
}

type reading struct{ server, tool string }

// readings lists every way to split a name, since a server or a tool may hold
// the separator itself.
func (s spelling) readings(name string) (all []reading) {
	rest := strings.TrimPrefix(name, s.prefix)
	for i := 1; i+len(s.separator) < len(rest); i++ {
		tool, ok := strings.CutPrefix(rest[i:], s.separator)
		if !ok {
			continue
		}
		// A plugin's server is plugin_<plugin>_<server>.
		before := len(all)
		if both, isPlugin := strings.CutPrefix(rest[:i], "plugin_"); isPlugin && s.separator == "__" {
			for j := 1; j < len(both)-1; j++ {
				if both[j] == '_' {
					all = append(all, reading{"plugin:" + both[:j] + ":" + both[j+1:], tool})
				}
			}
		}
		if len(all) == before {
			all = append(all, reading{rest[:i], tool})
		}
	}
	return all
}

// decide allows a name only if every reading of it is allowed. Where the
// client's servers are known, only they count.
func (s spelling) decide(access roles.Access, name string, servers []string) roles.Decision {
	const longestName = 1000
	if len(name) > longestName {
		return roles.Decision{Reason: "the tool's name is too long to be one"}
	}
	var readings []reading
	for _, server := range servers {
		if tool, ok := s.cut(name, server); ok {
			readings = append(readings, reading{server, tool})
		}
	}
	if readings == nil {
		readings, access = s.readings(name), access.Folded(s.fold)
	}
	if readings == nil {
		return roles.Decision{Reason: fmt.Sprintf("%s names no server and tool", name)}
	}
	isAllowed := func(r reading) bool { return access.Tool(r.server, r.tool).Allowed }
	denied := slices.IndexFunc(readings, func(r reading) bool { return !isAllowed(r) })
	r := readings[max(denied, 0)]
	d := access.Tool(r.server, r.tool)
	if allowed := slices.IndexFunc(readings, isAllowed); denied >= 0 && allowed >= 0 {
		d.Reason = fmt.Sprintf("the name is ambiguous between the servers %s and %s, and %s", readings[allowed].server, r.server, d.Reason)
	}
	return d
}

package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coppice/coppice/roles"
)

// spelling is how a client joins a server and a tool into one name, such as
// mcp__github__create_issue.
type spelling struct {
	prefix, separator string
	// fold is how the client respells each character of the server's name.
	fold func(rune) rune
}

// foldExceptHyphens is [foldPunctuation] for a client that keeps hyphens.
func foldExceptHyphens(r rune) rune {
	if r == '-' {
		return r
	}
	return foldPunctuation(r)
}

// foldPunctuation turns all but ASCII letters and digits into an underscore.
func foldPunctuation(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// ToolPrefix returns what Claude Code's names for a server's tools begin with,
// which is also its permission rule for the whole server.
func ToolPrefix(server string) string { return "mcp__" + strings.Map(foldExceptHyphens, server) }

// cutServer returns the tool in name, if name is that of one of server's tools.
func (s spelling) cutServer(name, server string) (tool string, ok bool) {
	return strings.CutPrefix(name, s.prefix+strings.Map(s.fold, server)+s.separator)
}

// toolOf returns the tool in a name whose server is known. If the name does not
// spell the server as expected, the tool is taken to be its last part.
func (s spelling) toolOf(name, server string) string {
	if tool, ok := s.cutServer(name, server); ok {
		return tool
	}
	parts := strings.Split(name, s.separator)
	return parts[len(parts)-1]
}

// reading is one way to split a name into a server and a tool.
type reading struct{ server, tool string }

// readings lists every way to split a name, since a server or a tool may hold
// the separator itself.
func (s spelling) readings(name string) (all []reading) {
	rest := strings.TrimPrefix(name, s.prefix)
	// The bounds leave at least one character each for the server and the tool.
	for i := 1; i+len(s.separator) < len(rest); i++ {
		tool, ok := strings.CutPrefix(rest[i:], s.separator)
		if !ok {
			continue
		}
		for _, server := range s.serverReadings(rest[:i]) {
			all = append(all, reading{server: server, tool: tool})
		}
	}
	return all
}

// serverReadings lists the servers that the server part of a name may stand
// for. That is usually the part itself. But plugin:<plugin>:<server> is spelled
// plugin_<plugin>_<server>, where any inner underscore may be the second colon.
func (s spelling) serverReadings(spelled string) (servers []string) {
	pluginAndServer, isPlugin := strings.CutPrefix(spelled, "plugin_")
	if isPlugin && s.separator == "__" {
		for i := 1; i < len(pluginAndServer)-1; i++ {
			if pluginAndServer[i] == '_' {
				servers = append(servers, "plugin:"+pluginAndServer[:i]+":"+pluginAndServer[i+1:])
			}
		}
	}
	if len(servers) == 0 {
		return []string{spelled}
	}
	return servers
}

// longestName bounds the work of a decision, since the number of readings grows
// with the square of a name's length.
const longestName = 1000

// decide allows a name only if every reading of it is allowed. Where the
// client's servers are known, only they count.
func (s spelling) decide(access roles.Access, name string, servers []string) roles.Decision {
	if len(name) > longestName {
		return roles.Decision{Reason: "the tool's name is too long to be one"}
	}
	var readings []reading
	for _, server := range servers {
		if tool, ok := s.cutServer(name, server); ok {
			readings = append(readings, reading{server: server, tool: tool})
		}
	}
	if len(readings) == 0 {
		// No known server fits. The servers read from the name are in the
		// client's spelling, so the policy has to be matched in that too.
		readings = s.readings(name)
		access = access.Folded(s.fold)
	}
	if len(readings) == 0 {
		return roles.Decision{Reason: fmt.Sprintf("%s names no server and tool", name)}
	}
	return decideReadings(access, readings)
}

// decideReadings returns the decision for the first reading that is refused or,
// if none is, for the first of all. A refusal says so if another reading would
// have been allowed.
func decideReadings(access roles.Access, readings []reading) roles.Decision {
	isAllowed := func(r reading) bool { return access.Tool(r.server, r.tool).Allowed }
	for _, r := range readings {
		decision := access.Tool(r.server, r.tool)
		if decision.Allowed {
			continue
		}
		allowed := slices.IndexFunc(readings, isAllowed)
		if allowed >= 0 {
			decision.Reason = fmt.Sprintf("the name is ambiguous between the servers %s and %s, and %s",
				readings[allowed].server, r.server, decision.Reason)
		}
		return decision
	}
	return access.Tool(readings[0].server, readings[0].tool)
}

package roles

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// Agent is who is asking.
type Agent struct {
	// Role is empty for an agent with no restriction.
	Role string `json:"role"`
	// Mode overrides the role's.
	Mode Mode `json:"mode,omitempty"`
	// Exempt names servers that stand outside the role, each with the tools
	// that subagents may call on it.
	Exempt map[string][]string `json:"exempt,omitempty"`
	// Subagent marks a call from a subagent, which the "subagent" role must
	// allow too if the policy has one.
	Subagent bool `json:"-"`
	// Grants widen the role within its grantable list.
	Grants []Grant `json:"-"`
}

// Decision is an answer with its reason.
type Decision struct {
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason"`
	// Grantable marks a refusal that a grant would lift.
	Grantable bool `json:"grantable,omitempty"`
}

// Access is what one agent may use.
type Access struct {
	policy *Policy
	agent  Agent
	// entry is the name of the policy's role that applies, if one does.
	entry string
	role  Role
	fold  func(rune) rune
}

// For returns an agent's access.
func (p *Policy) For(agent Agent) Access {
	agent.Role = p.Resolve(agent.Role)
	a := Access{policy: p, agent: agent}
	a.entry, a.role = p.entryFor(agent.Role)
	a.role.Mode = cmp.Or(agent.Mode, a.role.Mode)
	return a
}

// Role returns the entry that applies, with the agent's mode in force.
func (a Access) Role() Role { return a.role }

// Restricted reports whether the agent has a role or a mode at all.
func (a Access) Restricted() bool { return a.agent.Role != "" || a.agent.Mode != "" }

// Folded returns the access for server names that a client has respelled, one
// character at a time, with fold.
func (a Access) Folded(fold func(rune) rune) Access { a.fold = fold; return a }

// Server decides about a server as a whole, and so about its resources and
// prompts. A plugin's server matches by its plain name too.
func (a Access) Server(server string) Decision { return a.Tool(server, "") }

// Tool decides about one tool. With an empty tool it is [Access.Server].
func (a Access) Tool(server, tool string) Decision {
	for exempt, forSubagents := range a.agent.Exempt {
		if foldPattern(exempt, a.fold) != server {
			continue
		}
		if a.agent.Subagent && tool != "" && matchTool(forSubagents, tool) == "" {
			return Decision{Reason: fmt.Sprintf("a subagent may only call %s on %s", strings.Join(forSubagents, ", "), server)}
		}
		return Decision{Allowed: true, Reason: server + " is exempt from the role"}
	}
	d := a.decide(server, tool)
	if _, hasRole := a.policy.config.Roles[subagentRole]; d.Allowed && a.agent.Subagent && a.agent.Role != "" && hasRole {
		if sub := a.policy.For(Agent{Role: subagentRole, Grants: a.agent.Grants}).Folded(a.fold).decide(server, tool); !sub.Allowed {
			return Decision{Reason: "the call comes from a subagent, and " + sub.Reason}
		}
	}
	return d
}

func (a Access) who() string {
	switch {
	case a.agent.Role == "":
		return "this agent"
	case a.entry != "" && a.entry != a.agent.Role:
		return fmt.Sprintf("role %q (as %q)", a.agent.Role, a.entry)
	}
	return fmt.Sprintf("role %q", a.agent.Role)
}

func (a Access) decide(server, tool string) Decision {
	if !a.Restricted() {
		return Decision{Allowed: true, Reason: "no role is set"}
	}
	if pattern := a.matchServer(a.role.Denied, server); pattern != "" {
		return Decision{Reason: fmt.Sprintf("%s denies the server %s (%q)", a.who(), server, pattern)}
	}
	d := a.byLists(server)
	if !d.Allowed && a.matchServer(a.role.Grantable, server) != "" {
		d.Grantable = true
		for _, g := range a.agent.Grants {
			if d.Allowed || !g.live(time.Now()) || foldPattern(g.Server, a.fold) != plainName(server) {
				continue
			}
			if g.Tool == "" || tool != "" && matchTool([]string{g.Tool}, tool) != "" {
				d = Decision{Allowed: true, Reason: fmt.Sprintf("%s was granted %s", a.who(), server)}
			} else {
				d.Reason = fmt.Sprintf("%s was granted only some tools of %s, such as %s", a.who(), server, g.Tool)
			}
		}
	}
	for _, rules := range a.toolRules(server) {
		if tool == "" {
			break
		} else if pattern := matchTool(rules.Denied, tool); pattern != "" {
			return Decision{Reason: fmt.Sprintf("%s denies the tool %s of %s (%q)", a.who(), tool, server, pattern)}
		} else if rules.Allowed != nil && matchTool(rules.Allowed, tool) == "" {
			return Decision{Reason: fmt.Sprintf("%s does not allow the tool %s of %s, only %s", a.who(), tool, server, listed(rules.Allowed))}
		}
	}
	return d
}

func (a Access) byLists(server string) Decision {
	list, basis := a.role.Allowed, "allows"
	switch {
	case a.role.Mode == ModeFull:
		return Decision{Allowed: true, Reason: a.who() + " has mode full"}
	case a.role.Mode == ModeMinimal:
		list, basis = a.policy.config.Minimal, "has mode minimal, which allows"
	case a.role.Mode != "":
		list, basis = nil, "has mode none, which allows"
	case a.entry == "":
		list, basis = a.policy.config.DefaultAllowed, "is not listed, and default_allowed gives it"
	case list == nil:
		list, basis = a.policy.config.DefaultAllowed, "has no list, and default_allowed gives it"
	}
	if pattern := a.matchServer(list, server); pattern != "" {
		return Decision{Allowed: true, Reason: fmt.Sprintf("%s %s %s", a.who(), basis, pattern)}
	}
	if len(list) == 0 {
		return Decision{Reason: fmt.Sprintf("%s %s no server", a.who(), basis)}
	}
	return Decision{Reason: fmt.Sprintf("%s %s %s, not %s", a.who(), basis, listed(list), server)}
}

func listed(names []string) string { return cmp.Or(strings.Join(names, ", "), "nothing") }

func (a Access) toolRules(server string) (rules []Tools) {
	for _, pattern := range slices.Sorted(maps.Keys(a.role.Tools)) {
		if a.matchServer([]string{pattern}, server) != "" {
			rules = append(rules, a.role.Tools[pattern])
		}
	}
	return rules
}

// DeniedTools returns the globs of the tools that the role denies on a server.
func (a Access) DeniedTools(server string) (patterns []string) {
	for _, rules := range a.toolRules(server) {
		patterns = append(patterns, rules.Denied...)
	}
	return patterns
}

// AllowedTools returns the globs of the only tools that the role allows on a
// server, or nil if it has no such list. It is for clients' own filters: where
// several lists apply, only [Access.Tool] knows the answer.
func (a Access) AllowedTools(server string) []string {
	for _, rules := range a.toolRules(server) {
		if rules.Allowed != nil {
			return rules.Allowed
		}
	}
	return nil
}

// plainName strips "plugin:<plugin>:".
func plainName(server string) string {
	if parts := strings.SplitN(server, ":", 3); len(parts) == 3 && parts[0] == "plugin" {
		return parts[2]
	}
	return server
}

func (a Access) matchServer(patterns []string, server string) string {
	for _, pattern := range patterns {
		folded := foldPattern(pattern, a.fold)
		if match(folded, plainName(server)) || match(folded, server) || a.fold != nil && match(folded, strings.Map(a.fold, server)) {
			return pattern
		}
	}
	return ""
}

// matchTool ignores punctuation, which every client respells in tool names.
func matchTool(patterns []string, tool string) string {
	for _, pattern := range patterns {
		if match(pattern, tool) || match(foldPattern(pattern, foldPunctuation), strings.Map(foldPunctuation, tool)) {
			return pattern
		}
	}
	return ""
}

func foldPunctuation(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

func foldPattern(pattern string, fold func(rune) rune) string {
	if fold == nil {
		return pattern
	}
	inClass := false
	return strings.Map(func(r rune) rune {
		if inClass = r == '[' || inClass && r != ']'; inClass || strings.ContainsRune(`*?]\`, r) {
			return r
		}
		return fold(r)
	}, pattern)
}

// match is path.Match in which * also crosses "/", as server names have those.
func match(pattern, name string) bool {
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matched
}

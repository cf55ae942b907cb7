package roles

import (
	"cmp"
	"fmt"
	"maps"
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

// allowf returns a decision that allows, with a formatted reason.
func allowf(format string, args ...any) Decision {
	return Decision{Allowed: true, Reason: fmt.Sprintf(format, args...)}
}

// refusef returns a decision that refuses, with a formatted reason.
func refusef(format string, args ...any) Decision {
	return Decision{Reason: fmt.Sprintf(format, args...)}
}

// Access is what one agent may use. [Policy.For] makes one.
type Access struct {
	policy *Policy
	agent  Agent
	// entryName is the name of the policy's role that applies, or "" if none
	// does. For the agent's role "crew:test" it may be "crew".
	entryName string
	role      Role
	// fold respells a character of a server's name as the client does. It is
	// nil when names arrive as they were declared.
	fold func(rune) rune
}

// For returns an agent's access.
func (p *Policy) For(agent Agent) Access {
	agent.Role = p.Resolve(agent.Role)
	a := Access{policy: p, agent: agent}
	a.entryName, a.role = p.entryFor(agent.Role)
	a.role.Mode = cmp.Or(agent.Mode, a.role.Mode)
	return a
}

// Role returns the entry that applies, with the agent's mode in force.
func (a Access) Role() Role { return a.role }

// Restricted reports whether the agent has a role or a mode at all.
func (a Access) Restricted() bool { return a.agent.Role != "" || a.agent.Mode != "" }

// Folded returns the access for server names that a client has respelled, one
// character at a time, with fold.
func (a Access) Folded(fold func(rune) rune) Access {
	a.fold = fold
	return a
}

// Server decides about a server as a whole, and so about its resources and
// prompts. A plugin's server matches by its plain name too.
func (a Access) Server(server string) Decision { return a.Tool(server, "") }

// Tool decides about one tool. With an empty tool it is [Access.Server].
func (a Access) Tool(server, tool string) Decision {
	for exempt, subagentTools := range a.agent.Exempt {
		if foldPattern(exempt, a.fold) == server {
			return a.decideExempt(server, tool, subagentTools)
		}
	}
	decision := a.decideByRole(server, tool)
	if decision.Allowed && a.subagentRoleApplies() {
		subagent := a.policy.For(Agent{Role: subagentRole, Grants: a.agent.Grants}).Folded(a.fold)
		asSubagent := subagent.decideByRole(server, tool)
		if !asSubagent.Allowed {
			return refusef("the call comes from a subagent, and %s", asSubagent.Reason)
		}
	}
	return decision
}

// decideExempt decides about a server that stands outside the role. The agent
// may call any of its tools, and a subagent only subagentTools.
func (a Access) decideExempt(server, tool string, subagentTools []string) Decision {
	if a.agent.Subagent && tool != "" && matchTool(subagentTools, tool) == "" {
		return refusef("a subagent may only call %s on %s", strings.Join(subagentTools, ", "), server)
	}
	return allowf("%s is exempt from the role", server)
}

// subagentRoleApplies reports whether a call needs the consent of the policy's
// "subagent" role as well as that of the agent's own.
func (a Access) subagentRoleApplies() bool {
	_, defined := a.policy.config.Roles[subagentRole]
	return defined && a.agent.Subagent && a.agent.Role != ""
}

// who names the agent as the subject of a decision's reason.
func (a Access) who() string {
	switch {
	case a.agent.Role == "":
		return "this agent"
	case a.entryName != "" && a.entryName != a.agent.Role:
		return fmt.Sprintf("role %q (as %q)", a.agent.Role, a.entryName)
	}
	return fmt.Sprintf("role %q", a.agent.Role)
}

// decideByRole applies the role's rules. A denied server is refused outright.
// Any other needs the role's list or a grant, and then the tool rules narrow it.
func (a Access) decideByRole(server, tool string) Decision {
	if !a.Restricted() {
		return allowf("no role is set")
	}
	deniedBy := a.matchServer(a.role.Denied, server)
	if deniedBy != "" {
		return refusef("%s denies the server %s (%q)", a.who(), server, deniedBy)
	}
	decision := a.decideByAllowList(server)
	if !decision.Allowed && a.matchServer(a.role.Grantable, server) != "" {
		decision = a.decideByGrants(server, tool, decision)
	}
	if tool == "" {
		return decision
	}
	// These refusals replace a grantable one too, as no grant would lift them.
	for _, rules := range a.toolRules(server) {
		pattern := matchTool(rules.Denied, tool)
		if pattern != "" {
			return refusef("%s denies the tool %s of %s (%q)", a.who(), tool, server, pattern)
		}
		if rules.Allowed != nil && matchTool(rules.Allowed, tool) == "" {
			return refusef("%s does not allow the tool %s of %s, only %s", a.who(), tool, server, joinNames(rules.Allowed))
		}
	}
	return decision
}

// decideByGrants lifts the refusal of a grantable server if one of the agent's
// grants covers the call. Otherwise it marks the refusal as grantable.
func (a Access) decideByGrants(server, tool string, refusal Decision) Decision {
	refusal.Grantable = true
	for _, grant := range a.agent.Grants {
		if grant.expired(time.Now()) || foldPattern(grant.Server, a.fold) != plainName(server) {
			continue
		}
		if grant.covers(tool) {
			return allowf("%s was granted %s", a.who(), server)
		}
		refusal.Reason = fmt.Sprintf("%s was granted only some tools of %s, such as %s", a.who(), server, grant.Tool)
	}
	return refusal
}

// decideByAllowList decides about a server by the role's mode or list alone.
func (a Access) decideByAllowList(server string) Decision {
	if a.role.Mode == ModeFull {
		return allowf("%s has mode full", a.who())
	}
	list, basis := a.allowList()
	pattern := a.matchServer(list, server)
	if pattern != "" {
		return allowf("%s %s %s", a.who(), basis, pattern)
	}
	if len(list) == 0 {
		return refusef("%s %s no server", a.who(), basis)
	}
	return refusef("%s %s %s, not %s", a.who(), basis, joinNames(list), server)
}

// allowList returns the servers allowed to a role whose mode is not full. basis
// says where the list comes from, worded to stand between the agent and the
// servers in a reason.
func (a Access) allowList() (list []string, basis string) {
	switch {
	case a.role.Mode == ModeMinimal:
		return a.policy.config.Minimal, "has mode minimal, which allows"
	case a.role.Mode != "": // An unknown mode counts as none.
		return nil, "has mode none, which allows"
	case a.entryName == "":
		return a.policy.config.DefaultAllowed, "is not listed, and default_allowed gives it"
	case a.role.Allowed == nil:
		return a.policy.config.DefaultAllowed, "has no list, and default_allowed gives it"
	default:
		return a.role.Allowed, "allows"
	}
}

// joinNames words a list for a reason, where an empty one reads "nothing".
func joinNames(names []string) string { return cmp.Or(strings.Join(names, ", "), "nothing") }

// toolRules returns each of the role's tool filters whose pattern matches the
// server. They are sorted by pattern, so that a reason is the same every time.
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

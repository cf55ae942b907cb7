package gateway

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
)

// permission is what an agent may do with a server at one moment.
type permission struct {
	link   *link
	access roles.Access
	// grantsKey sums up the grants for this server, so that a change shows.
	grantsKey string
	// hasGrant is set if the server, or any tool of it, has been granted.
	hasGrant bool
	// err is why the role could not be checked. If it is set, nothing is allowed.
	err error
}

// permission reads the agent's grants afresh, so that a grant or a revoke
// holds from the very next request.
func (l *link) permission() permission {
	policy := l.agent.policy
	access := l.agent.roleAccess
	err := l.agent.roleErr
	if l.grantable && policy.Grants != "" {
		stored, readErr := policy.Grants.Read()
		if readErr != nil {
			return permission{link: l, err: readErr}
		}
		policy.Agent.Grants = stored.Grants
		policy.Grants = "" // This keeps Access from reading the file too.
		access, err = policy.Access()
	}
	if err != nil {
		return permission{link: l, err: err}
	}
	p := permission{link: l, access: access}
	for _, grant := range policy.Agent.Grants {
		// A grant may name a plugin's server without its prefix.
		if grant.Server == l.server.Name || strings.HasSuffix(l.server.Name, ":"+grant.Server) {
			p.grantsKey += fmt.Sprintf("%q", grant.Tool)
			p.hasGrant = true
		}
	}
	return p
}

// decide says whether the agent may call a tool. With an empty name it decides
// about the whole server, which is what prompts and resources need.
func (p permission) decide(tool string) roles.Decision {
	server := p.link.server
	if p.err != nil {
		return roles.Decision{Reason: "the role could not be checked: " + p.err.Error()}
	}
	if tool != "" && filtersOut(server, tool) {
		return roles.Decision{Reason: "the server's own definition filters out " + tool}
	}
	return p.access.Tool(server.Name, tool)
}

// filtersOut reports whether a server's definition hides a tool from every role.
func filtersOut(server mcpcfg.Server, tool string) bool {
	if slices.Contains(server.DeniedTools, tool) {
		return true
	}
	hasAllowList := server.AllowedTools != nil
	return hasAllowList && !slices.Contains(server.AllowedTools, tool)
}

// allowsWholeServer reports whether the agent has the server itself, and not
// only single tools of it.
func (p permission) allowsWholeServer() bool {
	return p.decide("").Allowed
}

// allowsAnything reports whether the agent has the server or any tool of it.
func (p permission) allowsAnything() bool {
	return p.hasGrant || p.allowsWholeServer()
}

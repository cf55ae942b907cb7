package gateway

import (
	"strings"

	"github.com/coppice/coppice/roles"
)

// carriesTasks reports whether the client can use the tasks of the legacy era.
// They belong to a session, so on a shared process each agent could list the
// others', and an idle stop would lose them. A modern client does not know them.
func (x *exchange) carriesTasks() bool {
	return !x.modern && x.link.slot.scope == roles.ScopeSession
}

// isAboutTasks reports whether the request reads or ends tasks.
func (x *exchange) isAboutTasks() bool {
	return strings.HasPrefix(x.request.method, "tasks/")
}

// rememberTaskToken keeps the agent's progress token for a call that starts a
// task, whose progress goes on after the call has been answered.
func (p *process) rememberTaskToken(c *call, agentsToken string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taskTokens[c.id] = agentsToken
}

// routeTaskProgress passes on the progress of a task whose call has ended.
func (p *process) routeTaskProgress(token string, m message) {
	p.mu.Lock()
	agentsToken := p.taskTokens[token]
	p.mu.Unlock()
	if agentsToken == "" {
		return
	}
	m.params = parseObject(m.params).with("progressToken", agentsToken).String()
	for _, l := range p.links() {
		l.notifyLegacyStreams(m)
	}
}

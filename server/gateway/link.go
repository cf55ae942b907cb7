package gateway

import (
	"context"
	"strings"

	"github.com/coppice/coppice/mcpcfg"
)

// link is one agent's use of one server. It holds all that is the agent's own,
// so that the slot and its process can be shared.
type link struct {
	agent *agent
	// server is the definition, with the agent's variables expanded.
	server mcpcfg.Server
	slot   *slot
	// identity is equal for the same server in any worktree of one project, so
	// that those worktrees can share a catalogue.
	identity string
	// grantable is set if the role gives the server only by a grant.
	grantable bool

	// Gateway.mu guards the fields below.

	// streams are those that the agent's clients have open.
	streams map[*stream]bool
	// subscribed holds the URIs of the resources that the agent subscribed to.
	subscribed map[string]bool
	// logLevel is what a legacy client set with logging/setLevel, or "".
	logLevel string
	// cancels end the agent's open requests. The key is the session id followed
	// by the request's id.
	cancels map[string]context.CancelFunc
	// questions are those that a legacy client has yet to answer, by the id that
	// the gateway gave them. Each function takes the answer, under Gateway.mu.
	questions map[string]func(answer message)
	// parked are the calls that wait for a modern client's answer, by the
	// requestState that it was given.
	parked map[string]*parkedCall
	// catalogueKey names the stored catalogue that the agent was last served.
	catalogueKey string
	// announcedGrants is the permission.grantsKey that the agent last heard of.
	announcedGrants string
}

// newLink returns a link that has no slot yet. projectDir is the same for all
// worktrees of a project.
func newLink(a *agent, server mcpcfg.Server, projectDir string) *link {
	inAnyWorktree := server.Rewrite(func(text string) string {
		return strings.ReplaceAll(text, a.dir, "${workspaceFolder}")
	})
	return &link{
		agent:      a,
		server:     server,
		identity:   inAnyWorktree.Fingerprint() + projectDir,
		streams:    map[*stream]bool{},
		subscribed: map[string]bool{},
		cancels:    map[string]context.CancelFunc{},
		questions:  map[string]func(message){},
		parked:     map[string]*parkedCall{},
	}
}

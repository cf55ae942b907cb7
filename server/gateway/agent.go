package gateway

import (
	"cmp"
	"context"
	"crypto/subtle"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/roles"
)

// fileTimeResolution is how coarse a file's modification time may be. Two
// writes that are closer together can leave the same time.
const fileTimeResolution = 50 * time.Millisecond

// agent is a registered agent whose process runs.
type agent struct {
	id     string
	secret string
	// dir is the agent's worktree.
	dir    string
	policy roles.Snapshot
	// variables are worked out at first use, since they need a file that the launch
	// writes after it has registered the agent.
	variables func() variables
	// links are by the server's name, and do not change once the agent is added.
	links map[string]*link
	// lifetime ends when the agent does, and with it all of its requests.
	lifetime context.Context
	cancel   context.CancelFunc

	// roleAccess is what the role allows before any grant, unless roleErr is set.
	roleAccess roles.Access
	roleErr    error
	// lastRead is replaced whole, so it needs no lock.
	lastRead atomic.Pointer[reading]
	// savingMu is held while the file of subscriptions is changed. link.mu is taken under it.
	savingMu sync.Mutex
}

// reading is what an agent's file said when it was last read.
type reading struct {
	process proc.Watch
	// modified is the time that the file had. Zero means that it must be read again.
	modified time.Time
}

// authenticate returns the agent that a token "ID.SECRET" belongs to, or nil.
func (g *Gateway) authenticate(token string) *agent {
	id, secret, _ := strings.Cut(token, ".")
	a := g.liveAgent(id)
	if a == nil || subtle.ConstantTimeCompare([]byte(secret), []byte(a.secret)) != 1 {
		return nil
	}
	return a
}

// liveAgent returns a registered agent whose process runs, or nil. It looks at
// the file and the process every time, so that a token ends with its agent's
// process and with its release.
func (g *Gateway) liveAgent(id string) *agent {
	if !validID(id) {
		return nil
	}
	g.mu.RLock()
	a := g.agents[id]
	g.mu.RUnlock()

	var modified time.Time
	if info, err := os.Stat(g.registry.file(id)); err == nil {
		modified = info.ModTime()
	}
	if a != nil && !modified.IsZero() {
		last := a.lastRead.Load()
		if modified.Equal(last.modified) && last.process.Alive() {
			return a
		}
	}
	if time.Since(modified).Abs() < fileTimeResolution {
		// Another write could still leave this same time, so it proves nothing.
		modified = time.Time{}
	}
	return g.reloadAgent(id, modified)
}

// reloadAgent reads an agent's file, and adds, replaces or removes the agent
// to match. It returns the agent that results, or nil.
func (g *Gateway) reloadAgent(id string, modified time.Time) *agent {
	rec, live := g.registry.live(id)
	policy, policyErr := roles.ReadSnapshot(rec.Snapshot)
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.agents[id]
	// Another secret means that the id was released and then used again.
	if a != nil && (!live || a.secret != rec.Secret) {
		g.removeAgent(a)
		a = nil
	}
	if a == nil && live && policyErr == nil {
		a = g.addAgent(rec, policy)
	}
	if a != nil {
		previous := a.lastRead.Swap(&reading{process: rec.Process.Watch(), modified: modified})
		if previous != nil {
			previous.process.Close()
		}
	}
	return a
}

// addAgent makes an agent and links it to a slot for each of its servers. It
// starts nothing. The caller holds Gateway.mu.
func (g *Gateway) addAgent(rec record, policy roles.Snapshot) *agent {
	a := &agent{
		id:     rec.ID,
		secret: rec.Secret,
		dir:    rec.Dir,
		policy: policy,
		links:  map[string]*link{},
	}
	a.lifetime, a.cancel = context.WithCancel(g.lifetime)

	// Whether a server is grantable is a matter of the role before any grant.
	withoutGrants := policy
	withoutGrants.Grants = ""
	a.roleAccess, a.roleErr = withoutGrants.Access()
	project, _ := layout.Find(rec.Dir)
	projectDir := cmp.Or(project.Common, rec.Dir) // The directory may be in no repository.
	env := environ.Env(rec.Env)
	a.variables = sync.OnceValue(func() variables { return variablesOf(env, a.dir) })
	saved, _ := subscriptionsFormat.Read(g.registry.subscriptionsFile(a.id)) // Most agents have none.
	for _, declared := range rec.Servers {
		expanded, _ := declared.Expand(env.With("workspaceFolder=" + rec.Dir).Lookup)
		l := newLink(a, expanded, projectDir)
		l.grantable = a.roleErr == nil && a.roleAccess.Server(declared.Name).Grantable
		l.slot = g.slotFor(l, env)
		l.oldestUsable = l.slot.oldestUsableCatalogue(l.created)
		l.restoreSubscriptions(saved.ByServer[declared.Name])
		l.slot.addLink(l)
		a.links[declared.Name] = l
	}
	g.agents[a.id] = a
	return a
}

// removeAgent ends an agent's requests and takes it out of its slots. The next
// sweep stops the servers that this leaves unused. The caller holds Gateway.mu.
func (g *Gateway) removeAgent(a *agent) {
	a.cancel()
	a.lastRead.Load().process.Close()
	delete(g.agents, a.id)
	for _, l := range a.links {
		l.slot.removeLink(l)
		// A shared server lives on, and may be waiting for this agent's answer.
		go func() { l.failQuestions("the agent has ended", l.openQuestionIDs()...) }()
	}
	// Grants go with the last agent that they were for.
	grants := a.policy.Grants
	if grants != "" && !g.grantsInUse(grants) {
		_ = os.Remove(string(grants))
	}
}

// grantsInUse reports whether any agent takes its grants from this file. The
// caller holds Gateway.mu.
func (g *Gateway) grantsInUse(file roles.GrantFile) bool {
	for _, a := range g.agents {
		if a.policy.Grants == file {
			return true
		}
	}
	return false
}

// scopeOf returns how widely a server's process may be shared. A server called
// "plugin:PLUGIN:NAME" with no scope of its own takes that of NAME.
func (a *agent) scopeOf(server string) roles.Scope {
	scopes := a.policy.Config.Scopes
	pluginAndName, isPlugin := strings.CutPrefix(server, "plugin:")
	if isPlugin && scopes[server] == "" {
		_, server, _ = strings.Cut(pluginAndName, ":")
	}
	return cmp.Or(scopes[server], roles.ScopeSession)
}

package workspace

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
)

// ErrNotGrantable is a server that cannot be given to an agent while it runs.
var ErrNotGrantable = fault.New("not_grantable", "the server cannot be granted",
	`Add it to the role's "grantable" list and set "gateway": true, then start the agent again.`)

const grantsName = "grants.json"

func grantFile(wt worktree.Worktree) roles.GrantFile {
	return roles.GrantFile(filepath.Join(wt.StateDir(), grantsName))
}

// Grant lets the agents in a worktree use a server that their role has as
// grantable, at once and until they end. It refuses inside a worker.
func (p *Project) Grant(ctx context.Context, branch string, grant roles.Grant) error {
	if p.inWorker() {
		return ErrInsideAgent
	}
	if !grant.Expires.IsZero() && grant.Expires.Before(time.Now()) {
		return fault.Errorf(worktree.ErrInvalid, "the grant has expired already")
	}
	wt, err := p.Find(ctx, branch)
	if err != nil {
		return err
	}
	if err := p.checkGrantable(ctx, wt, grant.Server); err != nil {
		return err
	}
	return grantFile(wt).Grant(ctx, grant)
}

// Revoke takes back every grant of a server, and turns down a request for it.
func (p *Project) Revoke(ctx context.Context, branch, server string) error {
	wt, err := p.Find(ctx, branch)
	if err != nil {
		return err
	}
	current, err := grantFile(wt).Read()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(current.Grants, func(g roles.Grant) bool { return g.Server == server }) &&
		!slices.ContainsFunc(current.Requests, func(r roles.Request) bool { return r.Server == server }) {
		return fault.Hint(fault.Errorf(worktree.ErrNotFound, "%s has no grant of %q", branch, server), "List the grants to see what there is.")
	}
	return grantFile(wt).Revoke(ctx, server)
}

// Request asks the orchestrator for a server, for the agent that this process
// belongs to.
func (p *Project) Request(ctx context.Context, server, reason string) error {
	wt, err := p.Current(ctx)
	if err != nil {
		return err
	}
	if err := p.checkGrantable(ctx, wt, server); err != nil {
		return err
	}
	return grantFile(wt).Request(ctx, server, reason)
}

// WorktreeGrants are the grants and requests of one worktree.
type WorktreeGrants struct {
	Branch string `json:"branch"`
	Path   string `json:"path"`
	roles.Grants
}

// Grants lists the worktrees that have grants or requests.
func (p *Project) Grants(ctx context.Context) (list []WorktreeGrants, err error) {
	all, err := p.List(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, wt := range all {
		grants, err := grantFile(wt).Read()
		if err != nil {
			return nil, err
		}
		if len(grants.Grants)+len(grants.Requests) > 0 {
			list = append(list, WorktreeGrants{wt.Branch, wt.Path, grants})
		}
	}
	return list, nil
}

// checkGrantable goes by what the worktree's running agents were started with
// or, if there are none, by what one would be.
func (p *Project) checkGrantable(ctx context.Context, wt worktree.Worktree, server string) error {
	var agents []roles.Snapshot
	for _, id := range state.Names(launchesDir(wt), "") {
		own, _ := state.Read[owner](filepath.Join(launchesDir(wt), id, "owner.json"))
		if agent, err := roles.ReadSnapshot(filepath.Join(launchesDir(wt), id, "policy.json")); err == nil && own.Process.Alive() {
			agents = append(agents, agent)
		}
	}
	found, err := p.Inventory(ctx, wt, "")
	if err != nil {
		return err
	}
	servers, _ := p.Servers(found)
	if i := slices.Index(mcpcfg.Names(servers), server); i >= 0 && servers[i].Remote() {
		return fault.Hint(fault.Errorf(ErrNotGrantable, "%s is remote, so the gateway cannot hold it back", server), "Give the agent a role that allows it.")
	} else if agents == nil {
		agents = []roles.Snapshot{{Config: p.policy.Config(), Agent: roles.Agent{Role: p.policy.Resolve(wt.Role)}}}
	}
	for _, agent := range agents {
		agent.Grants = ""
		access, accessErr := agent.Access()
		if accessErr != nil {
			return accessErr
		}
		hasEntry := agent.Servers == nil || slices.ContainsFunc(agent.Servers, func(name string) bool { return name == server || strings.HasSuffix(name, ":"+server) })
		switch d := access.Server(server); {
		case d.Allowed:
			err = fault.Hint(fault.Errorf(ErrNotGrantable, "%s needs no grant: %s", server, d.Reason), "Use it as it is.")
		case !d.Grantable:
			err = fault.Errorf(ErrNotGrantable, "%s is not grantable to role %q", server, agent.Agent.Role)
		case !hasEntry:
			err = fault.Errorf(ErrNotGrantable, "the agent was started without an entry for %s", server)
		default:
			return nil
		}
	}
	return err
}

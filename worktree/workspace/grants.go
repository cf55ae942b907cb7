package workspace

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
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
	isGranted := slices.ContainsFunc(current.Grants, func(g roles.Grant) bool { return g.Server == server })
	isRequested := slices.ContainsFunc(current.Requests, func(r roles.Request) bool { return r.Server == server })
	if !isGranted && !isRequested {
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
		if errors.Is(err, worktree.ErrDamaged) {
			p.opts.Logger.WarnContext(ctx, "a worktree's grants are lost: grant them again", "error", err)
			continue
		}
		if err != nil {
			return nil, err
		}
		if len(grants.Grants)+len(grants.Requests) > 0 {
			list = append(list, WorktreeGrants{Branch: wt.Branch, Path: wt.Path, Grants: grants})
		}
	}
	return list, nil
}

// checkGrantable goes by what the worktree's running agents were started with
// or, if there are none, by what one would be.
func (p *Project) checkGrantable(ctx context.Context, wt worktree.Worktree, server string) error {
	found, err := p.Inventory(ctx, wt, "")
	if err != nil {
		return err
	}
	servers, _ := p.Servers(found)
	isRemote := slices.ContainsFunc(servers, func(s mcpcfg.Server) bool { return s.Name == server && s.Remote() })
	if isRemote {
		refusal := fault.Errorf(ErrNotGrantable, "%s is remote, so the gateway cannot hold it back", server)
		return fault.Hint(refusal, "Give the agent a role that allows it.")
	}

	snapshots := p.runningPolicies(wt)
	if len(snapshots) == 0 {
		agent := roles.Agent{Role: p.policy.Resolve(wt.Role)}
		snapshots = []roles.Snapshot{{Config: p.policy.Config(), Agent: agent}}
	}
	// It is enough that one of the agents could use the grant.
	for _, snapshot := range snapshots {
		err = checkGrantableTo(snapshot, server)
		if !errors.Is(err, ErrNotGrantable) {
			return err
		}
	}
	return err
}

// runningPolicies returns what each running agent in a worktree was started with.
func (p *Project) runningPolicies(wt worktree.Worktree) (snapshots []roles.Snapshot) {
	for _, dir := range agents.LaunchDirs(wt.StateDir()) {
		snapshot, err := roles.ReadSnapshot(dir.File(policyFile))
		if err == nil && p.agents().IsRunning(dir) {
			snapshots = append(snapshots, snapshot)
		}
	}
	return snapshots
}

func checkGrantableTo(snapshot roles.Snapshot, server string) error {
	snapshot.Grants = "" // Otherwise a server that has a grant would seem to need none.
	access, err := snapshot.Access()
	if err != nil {
		return err
	}
	// A plugin's server has the plugin's name before its own.
	isEntry := func(name string) bool { return name == server || strings.HasSuffix(name, ":"+server) }
	hasEntry := snapshot.Servers == nil || slices.ContainsFunc(snapshot.Servers, isEntry)

	decision := access.Server(server)
	switch {
	case decision.Allowed:
		return fault.Hint(fault.Errorf(ErrNotGrantable, "%s needs no grant: %s", server, decision.Reason), "Use it as it is.")
	case !decision.Grantable:
		return fault.Errorf(ErrNotGrantable, "%s is not grantable to role %q", server, snapshot.Agent.Role)
	case !hasEntry:
		return fault.Errorf(ErrNotGrantable, "the agent was started without an entry for %s", server)
	}
	return nil
}

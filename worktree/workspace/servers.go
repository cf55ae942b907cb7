package workspace

import (
	"context"
	"errors"
	"slices"

	"github.com/coppice/coppice/internal/provision"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

// Inventory is [mcpcfg.Discover] for a worktree and a client (empty means the
// project's). It leaves out the copies that provisioning wrote there, and
// knows the approvals of [Project.ApproveServers].
func (p *Project) Inventory(ctx context.Context, wt worktree.Worktree, client string) (mcpcfg.Inventory, error) {
	format, err := p.configFormat(p.clientName(client))
	if err != nil {
		return mcpcfg.Inventory{}, err
	}
	found, err := mcpcfg.Discover(ctx, wt.Path, &mcpcfg.DiscoverOptions{Env: p.userEnv, Also: mcpcfg.Clients{format}})
	if err != nil {
		return found, err
	}
	found.Servers, err = provision.WithoutCopies(found.Servers, wt)
	if errors.Is(err, worktree.ErrDamaged) {
		found.Warnings = append(found.Warnings, err.Error()+"; the worktree's copies of servers now count as its own")
	} else if err != nil {
		return found, err
	}
	stored, err := approvalsFormat.ReadOrZero(p.approvalsPath())
	if errors.Is(err, worktree.ErrDamaged) {
		found.Warnings = append(found.Warnings, err.Error()+"; what you had approved needs approving again")
		return found, nil
	}
	for i, server := range found.Servers {
		if server.Source == mcpcfg.SourceProject && slices.Contains(stored.Servers[server.Name], server.Fingerprint()) {
			found.Servers[i].Approved = true
		}
	}
	return found, err
}

// configFormat also knows a client that has a driver, and is not provisioned.
func (p *Project) configFormat(client string) (mcpcfg.Client, error) {
	format, err := p.opts.Clients.Named(client)
	if err != nil && p.drivers[client] != nil {
		return p.drivers[client].Client(), nil
	}
	return format, err
}

// Servers merges an inventory by the project's rules, approved or not. The
// warnings say what was passed over and why.
func (p *Project) Servers(found mcpcfg.Inventory) (servers []mcpcfg.Server, warnings []string) {
	servers, details := p.parent().Merge(found)
	return servers, warning.Strings(details)
}

// ServersFor is [Project.Servers] as a launch has it: only those that are
// approved, and that the agent may use or may be granted.
func (p *Project) ServersFor(found mcpcfg.Inventory, access roles.Access) (servers []mcpcfg.Server, warnings []string) {
	servers, details := p.serversFor(found, access)
	return servers, warning.Strings(details)
}

func (p *Project) serversFor(found mcpcfg.Inventory, access roles.Access) ([]mcpcfg.Server, []warning.Warning) {
	var usable []mcpcfg.Server
	for _, server := range found.Servers {
		decision := access.Server(server.QualifiedName())
		// Only the gateway can hold a server back until it is granted.
		behindGateway := p.policy.Config().Gateway && !server.Remote()
		if decision.Allowed || decision.Grantable && behindGateway {
			usable = append(usable, server)
		}
	}
	found.Servers = usable
	return p.parent().MergeApproved(found)
}

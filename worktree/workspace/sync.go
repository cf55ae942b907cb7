package workspace

import (
	"cmp"
	"context"

	"github.com/coppice/coppice/internal/provision"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

// SyncOptions configure [Project.Sync].
type SyncOptions struct {
	// InPlace merges the parent's servers into a tracked .mcp.json, which then
	// shows as modified.
	InPlace bool
}

// Sync brings a worktree's MCP config up to date with its parent's, as a create
// does. Servers that someone added or edited there by hand are kept.
func (p *Project) Sync(ctx context.Context, wt worktree.Worktree, opts *SyncOptions) (report worktree.Report, err error) {
	opts = cmp.Or(opts, &SyncOptions{})
	if wt.Main && !opts.InPlace {
		report.Notes = append(report.Notes, "this is the main checkout, which the others are synced from")
	}
	if err := p.dropStalePlaceholders(ctx, wt); err != nil {
		return report, err
	}
	err = p.provision(ctx, wt, provision.Options{InPlace: opts.InPlace}, &report)
	return report, err
}

// provision writes a worktree's MCP files. A stranger's code gets none of the
// user's servers, and the main checkout is changed only on request.
func (p *Project) provision(ctx context.Context, wt worktree.Worktree, opts provision.Options, report *worktree.Report) error {
	parent := p.parent()
	if wt.Untrusted || wt.Path == parent.Main && !opts.InPlace {
		return nil
	}
	if wt.Problem != "" {
		// Written for no role, its files would have every server.
		report.Warn(warning.Newf(warning.Damaged, "the worktree's files were left as they are: %s", wt.Problem))
		return nil
	}
	p.warnOfBlankFile(report)
	p.warnOfUnlistedRole(wt.Role, report)
	opts.Grants = grantFile(wt)
	return parent.Sync(ctx, wt, opts, report)
}

// parent is the project as provisioning needs it.
func (p *Project) parent() provision.Parent {
	return provision.Parent{
		Main:         p.mainCheckout(),
		StateDir:     p.StateDir(),
		Git:          p.git,
		Policy:       p.policy,
		Clients:      p.opts.Clients,
		ClientOrder:  p.config.Provision.ClientOrder,
		RewritePaths: p.config.Provision.RewritePaths,
		Inventory: func(ctx context.Context, wt worktree.Worktree) (mcpcfg.Inventory, error) {
			return p.Inventory(ctx, wt, mcpcfg.ClaudeCode().Name)
		},
		GateCommand: func(args ...string) ([]string, error) { return p.HelperCommand("gate", args...) },
	}
}

package workspace

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/roles/gate"
)

// InstallGate adds the gate to a Claude Code settings file, for people who start
// the client themselves with COPPICE_ROLE set. An empty file means the main
// checkout's .claude/settings.local.json, which its worktrees read too.
func (p *Project) InstallGate(ctx context.Context, file string) (path string, changed bool, err error) {
	args := []string{}
	if p.opts.ConfigFile != "" {
		args = []string{"--config", p.file}
	}
	argv, err := p.HelperCommand("gate", append(args, "--standby")...)
	if err != nil {
		return "", false, err
	}
	if file == "" {
		if err := p.parent().Exclude(ctx, claudesettings.LocalFile); err != nil {
			return "", false, err
		}
	}
	path = cmp.Or(file, filepath.Join(p.mainCheckout(), claudesettings.LocalFile))
	changed, err = gate.Install(ctx, path, argv)
	return path, changed, err
}

// UninstallGate undoes [Project.InstallGate].
func (p *Project) UninstallGate(ctx context.Context, file string) (path string, changed bool, err error) {
	path = cmp.Or(file, filepath.Join(p.mainCheckout(), claudesettings.LocalFile))
	changed, err = gate.Uninstall(ctx, path)
	return path, changed, err
}

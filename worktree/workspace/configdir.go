package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/carryover"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// ConfigDir says who shares a private copy of Claude Code's config directory.
// The copy has the user's settings, onboarding and trust, only the role's
// servers, and links to credentials and history. Empty means the user's own.
type ConfigDir string

// The owners of a config directory, with whom it goes.
const (
	PerAgent ConfigDir = "agent"
	PerRole  ConfigDir = "role"
)

func (d ConfigDir) validate() error {
	if d != "" && d != PerAgent && d != PerRole {
		return fault.Errorf(ErrInvalid, `the config directory is per "agent" or per "role", not %q`, d)
	}
	return nil
}

// userSuffix ends the name of a link from a role's directory to a launch that
// uses it. The link dangles once that launch has gone.
const userSuffix = ".user"

func (p *Project) roleDirs() string { return filepath.Join(p.StateDir(), "roles") }

func (p *Project) lockRoleDirs(ctx context.Context) (unlock func(), err error) {
	return state.Lock(ctx, p.roleDirs()+".lock")
}

// chooseConfigDir returns where the driver should put its private config
// directory, or "" for the user's own.
func (b *launchBuilder) chooseConfigDir(ctx context.Context) (string, error) {
	switch b.opts.ConfigDir {
	case PerAgent:
		return b.launch.StateDir, nil
	case PerRole:
		return b.joinRoleDir(ctx)
	}
	return "", nil
}

// joinRoleDir makes the role's directory, and keeps it for as long as this launch.
func (b *launchBuilder) joinRoleDir(ctx context.Context) (string, error) {
	unlock, err := b.lockRoleDirs(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	// Two roles can have one slug, and a mode changes what a role's servers are.
	hash := sha256.Sum256([]byte(b.launch.Role + "/" + string(b.opts.Mode)))
	dir := filepath.Join(b.roleDirs(), fmt.Sprintf("%s-%.3x", layout.Slug(b.launch.Role), hash))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return dir, os.Symlink(b.launch.StateDir, filepath.Join(dir, b.launch.dir.Mark()+userSuffix))
}

// savedSettings holds what clients have saved in their private config files.
func (p *Project) savedSettings() carryover.Store {
	return carryover.Store(filepath.Join(p.StateDir(), "clients"))
}

// collectSavedSettings brings those up to date for a launch, and says where they are.
func (b *launchBuilder) collectSavedSettings(ctx context.Context) string {
	if err := b.savedSettings().Collect(ctx); err != nil {
		b.launch.Warn(warning.Newf(warning.Damaged, "a setting that a client saved in an earlier launch may be lost: %v", err))
	}
	return string(b.savedSettings())
}

// dropUnusedConfig deletes the config directories, and the copies of config files,
// that no launch uses any more. What a client saved in a copy is kept.
func (p *Project) dropUnusedConfig(ctx context.Context) error {
	err := p.dropIdleRoleDirs(ctx)
	_ = p.savedSettings().Collect(ctx) // That must not fail a clean-up. The next launch tries again, and warns.
	return err
}

func (p *Project) dropIdleRoleDirs(ctx context.Context) error {
	if !state.Exists(p.roleDirs()) {
		return nil
	}
	unlock, err := p.lockRoleDirs(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	for _, role := range state.Names(p.roleDirs(), "") {
		dir := filepath.Join(p.roleDirs(), role)
		if !hasUser(dir) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}

func hasUser(roleDir string) bool {
	for _, mark := range state.Names(roleDir, userSuffix) {
		if _, err := os.Stat(filepath.Join(roleDir, mark+userSuffix)); err == nil {
			return true
		}
	}
	return false
}

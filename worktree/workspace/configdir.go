package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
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

// mirror fills dir with links to the entries of the user's own directory, so
// that logins are shared and never copied.
func mirror(own, dir string, except ...string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(own) // a new user has none
	for _, entry := range entries {
		if slices.Contains(except, entry.Name()) {
			continue
		}
		if err := os.Symlink(filepath.Join(own, entry.Name()), filepath.Join(dir, entry.Name())); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (p *Project) roleDirs() string { return filepath.Join(p.StateDir(), "roles") }

func (l *launching) claudeConfigDir(ctx context.Context) error {
	dir := l.path("claude")
	switch l.opts.ConfigDir {
	case "":
		return nil
	case PerRole:
		unlock, err := state.Lock(ctx, l.roleDirs()+".lock")
		if err != nil {
			return err
		}
		defer unlock()
		home := filepath.Join(l.roleDirs(), fmt.Sprintf("%s-%.3x", layout.Slug(l.launch.Role), sha256.Sum256([]byte(l.launch.Role+"/"+string(l.opts.Mode)))))
		dir = filepath.Join(home, "claude")
		// The link dangles once its launch has gone.
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Symlink(l.launch.StateDir, filepath.Join(home, filepath.Base(l.launch.StateDir)+".user"))); err != nil {
			return err
		}
	case PerAgent:
	}
	l.launch.Env["CLAUDE_CONFIG_DIR"] = dir
	own := cmp.Or(l.env.Get("CLAUDE_CONFIG_DIR"), filepath.Join(l.env.Home(), ".claude"))
	if err := mirror(own, dir, ".claude.json", "backups"); err != nil {
		return err
	}
	root, err := jsonc.Read(mcpcfg.ClaudeCode().UserFiles(l.env)[0])
	if err != nil {
		return err
	}
	return state.WriteFile(filepath.Join(dir, ".claude.json"), l.filterClaudeState(root))
}

// filterClaudeState keeps this project's entries and the role's servers.
func (l *launching) filterClaudeState(object gjson.Result) json.RawMessage {
	kept := map[string]json.RawMessage{}
	for key, value := range object.Map() {
		members := map[string]json.RawMessage{}
		switch key {
		case "primaryApiKey":
			l.warnf("the API key in .claude.json was not copied to the private config directory: set ANTHROPIC_API_KEY, or log in with an account")
			continue
		case "mcpServers":
			for name, server := range value.Map() {
				if l.access.Server(name).Allowed {
					members[name] = json.RawMessage(server.Raw)
				}
			}
		case "projects":
			for path, project := range value.Map() {
				if layout.Within(path, l.Root()) || path == l.wt.Path || l.opts.ConfigDir == PerRole && layout.Within(path, filepath.Dir(l.wt.Path)) {
					members[path] = l.filterClaudeState(project)
				}
			}
		default:
			kept[key] = json.RawMessage(value.Raw)
			continue
		}
		kept[key] = jsonc.Marshal(members)
	}
	return jsonc.Marshal(kept)
}

// dropIdleRoleDirs deletes the config directories that no launch uses any more.
func (p *Project) dropIdleRoleDirs(ctx context.Context) error {
	if !state.Exists(p.roleDirs()) {
		return nil
	}
	unlock, err := state.Lock(ctx, p.roleDirs()+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	for _, role := range state.Names(p.roleDirs(), "") {
		home := filepath.Join(p.roleDirs(), role)
		if !slices.ContainsFunc(state.Names(home, ".user"), func(id string) bool { _, err := os.Stat(filepath.Join(home, id+".user")); return err == nil }) {
			err = errors.Join(err, os.RemoveAll(home))
		}
	}
	return err
}

package mcpcfg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// DiscoverOptions configure [Discover].
type DiscoverOptions struct {
	// Env gives HOME, CLAUDE_CONFIG_DIR and their kin. Nil means the process's.
	Env []string
	// Also adds these clients' user and project files to Claude Code's.
	Also Clients
}

// Inventory is every server that applies to a checkout, before any merge.
type Inventory struct {
	// Servers include the disabled, the invalid and the shadowed.
	Servers  []Server `json:"servers"`
	Warnings []string `json:"warnings,omitempty"`
	// Rejected names the project servers that the user has turned down.
	Rejected []string `json:"-"`
	// Onboarded and Trusted say whether Claude Code would start here without
	// its first-run and its folder-trust dialog.
	Onboarded bool `json:"-"`
	Trusted   bool `json:"-"`
}

// discovery is one Discover in progress.
type discovery struct {
	Inventory
	env environ.Env
	// main is "" in a bare layout with no main checkout, and top where the
	// checkout is the main one.
	main, top string
	// keys are the project's names in .claude.json, the current one first.
	keys []string
}

// Discover finds the servers for the checkout that holds dir: Claude Code's
// user and local scopes, project files of the main checkout (tracked or not)
// and of the worktree, and enabled plugins. It only reads.
func Discover(ctx context.Context, dir string, opts *DiscoverOptions) (Inventory, error) {
	opts = cmp.Or(opts, &DiscoverOptions{})
	d := &discovery{env: environ.Or(opts.Env)}
	if err := d.locate(dir); err != nil {
		return Inventory{}, err
	}
	if err := d.addClaude(ctx); err != nil {
		return Inventory{}, err
	}
	return d.Inventory, d.addOthers(opts.Also)
}

func (d *discovery) locate(dir string) error {
	at, err := layout.Find(dir)
	if errors.Is(err, layout.ErrNotRepo) {
		d.main, d.keys = layout.Real(dir), []string{layout.Real(dir)}
		return nil
	} else if err != nil {
		return err
	}
	if d.main = at.Main(); at.Top != d.main {
		d.top = at.Top
	}
	origin, err := state.ReadOrZero[layout.Origin](layout.OriginPath(at.Common))
	// The client's key is the git directory or, if that is .git, its parent.
	// Started in the root of a bare layout, it uses the root.
	for _, key := range []string{at.Common, at.Root, origin.FormerRoot} {
		if key != "" && filepath.Base(key) != ".git" && !slices.Contains(d.keys, key) {
			d.keys = append(d.keys, key)
		}
	}
	return err
}

func (d *discovery) add(file File, source Source) {
	d.Warnings = append(d.Warnings, file.Warnings...)
	for _, s := range file.Servers {
		s.Source, s.Approved = source, source != SourceProject && source != SourceWorktree
		d.Servers = append(d.Servers, s)
	}
}

func (d *discovery) addFile(c Client, path string, source Source) error {
	file, err := c.ReadFile(path)
	if source == SourceWorktree {
		// A branch's unchanged copy of a server is that server.
		file.Servers = slices.DeleteFunc(file.Servers, func(own Server) bool {
			return slices.ContainsFunc(d.Servers, func(s Server) bool {
				return s.Source == SourceProject && s.Name == own.Name && s.Fingerprint() == own.Fingerprint()
			})
		})
	}
	d.add(file, source)
	return err
}

func (d *discovery) addProjectFiles(c Client) error {
	for i, dir := range []string{d.main, d.top} {
		for _, file := range c.ProjectFiles {
			if dir == "" {
				continue
			}
			if err := d.addFile(c, filepath.Join(dir, file), []Source{SourceProject, SourceWorktree}[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *discovery) addOthers(clients Clients) error {
	for _, c := range clients {
		if c.Name == ClaudeCode().Name {
			continue
		}
		if err := d.addProjectFiles(c); err != nil {
			return err
		}
		if c.UserFiles == nil {
			continue
		}
		for _, path := range c.UserFiles(d.env) {
			if err := d.addFile(c, path, SourceUser); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *discovery) warnf(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

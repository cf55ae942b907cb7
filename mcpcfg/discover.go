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
	// mainCheckout is the directory itself outside a repository, and "" in a
	// bare layout that has no main checkout.
	mainCheckout string
	// worktree is the checkout that holds the directory, or "" if that is the
	// main one or there is none.
	worktree string
	// projectKeys are the paths under which .claude.json may list the project,
	// the current one first.
	projectKeys []string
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
	err := d.addOthers(opts.Also)
	return d.Inventory, err
}

// locate works out the checkouts and the project's keys for dir.
func (d *discovery) locate(dir string) error {
	repo, err := layout.Find(dir)
	if errors.Is(err, layout.ErrNotRepo) {
		d.mainCheckout = layout.Real(dir)
		d.projectKeys = []string{d.mainCheckout}
		return nil
	}
	if err != nil {
		return err
	}
	d.mainCheckout = repo.Main()
	if repo.Top != d.mainCheckout {
		d.worktree = repo.Top
	}
	origin, err := layout.OriginFormat.ReadOrZero(layout.OriginPath(repo.Common))
	if errors.Is(err, state.ErrDamaged) {
		d.Warnings = append(d.Warnings, err.Error()+"; servers filed under the clone's path before setup are not found")
	} else if err != nil {
		return err
	}
	// The client's key is the git directory or, if that is .git, its parent.
	// Started in the root of a bare layout, it uses the root.
	for _, key := range []string{repo.Common, repo.Root, origin.FormerRoot} {
		if key == "" || filepath.Base(key) == ".git" || slices.Contains(d.projectKeys, key) {
			continue
		}
		d.projectKeys = append(d.projectKeys, key)
	}
	return nil
}

// add puts a file's servers and warnings into the inventory. Servers from project
// files start out unapproved.
func (d *discovery) add(file File, source Source) {
	d.Warnings = append(d.Warnings, file.Warnings...)
	for _, s := range file.Servers {
		s.Source = source
		s.Approved = !source.inProjectFile()
		d.Servers = append(d.Servers, s)
	}
}

// addFile reads one of a client's files into the inventory.
func (d *discovery) addFile(c Client, path string, source Source) error {
	file, err := c.ReadFile(path)
	if err != nil {
		return err
	}
	if source == SourceWorktree {
		// A worktree has its own copy of each tracked file. Only the servers
		// that its branch has added or changed count as the worktree's.
		file.Servers = slices.DeleteFunc(file.Servers, d.projectDeclares)
	}
	d.add(file, source)
	return nil
}

// projectDeclares reports whether a project file that has been read already
// holds a server with the same name and definition.
func (d *discovery) projectDeclares(server Server) bool {
	return slices.ContainsFunc(d.Servers, func(s Server) bool {
		return s.Source == SourceProject && s.Name == server.Name && s.Fingerprint() == server.Fingerprint()
	})
}

// addProjectFiles reads a client's project files. The main checkout goes first,
// because the worktree's servers are compared with its servers.
func (d *discovery) addProjectFiles(c Client) error {
	if err := d.addCheckout(c, d.mainCheckout, SourceProject); err != nil {
		return err
	}
	return d.addCheckout(c, d.worktree, SourceWorktree)
}

// addCheckout reads a client's project files in dir, unless dir is "".
func (d *discovery) addCheckout(c Client, dir string, source Source) error {
	if dir == "" {
		return nil
	}
	for _, file := range c.ProjectFiles {
		if err := d.addFile(c, filepath.Join(dir, file), source); err != nil {
			return err
		}
	}
	return nil
}

// addOthers reads the project and user files of clients other than Claude Code,
// whose files have been read already.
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

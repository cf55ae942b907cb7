package workspace

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
)

// Inventory is [mcpcfg.Discover] for a worktree and a client (empty means the
// project's). It leaves out the copies that provisioning wrote there, and
// knows the approvals of [Project.ApproveServers].
func (p *Project) Inventory(ctx context.Context, wt worktree.Worktree, client string) (mcpcfg.Inventory, error) {
	c, err := p.opts.Clients.Named(p.clientName(client))
	if err != nil {
		return mcpcfg.Inventory{}, err
	}
	found, err := mcpcfg.Discover(ctx, wt.Path, &mcpcfg.DiscoverOptions{Env: p.env, Also: mcpcfg.Clients{c}})
	if err != nil {
		return found, err
	}
	written, err := readLedger(wt)
	if err != nil {
		return found, err
	}
	found.Servers = slices.DeleteFunc(found.Servers, func(s mcpcfg.Server) bool {
		file, _ := filepath.Rel(wt.Path, s.File)
		return s.Source == mcpcfg.SourceWorktree && written.Servers[file][s.Name] == s.Fingerprint()
	})
	stored, err := state.ReadOrZero[approvals](p.approvalsPath())
	for i, s := range found.Servers {
		if s.Source == mcpcfg.SourceProject && slices.Contains(stored.Servers[s.Name], s.Fingerprint()) {
			found.Servers[i].Approved = true
		}
	}
	return found, err
}

// Servers merges an inventory by the project's rules, approved or not. The
// warnings say what was passed over and why.
func (p *Project) Servers(found mcpcfg.Inventory) (servers []mcpcfg.Server, warnings []string) {
	return p.mergeServers(found, false)
}

// ServersFor is [Project.Servers] as a launch has it: only those that are
// approved, and that the agent may use or may be granted.
func (p *Project) ServersFor(found mcpcfg.Inventory, access roles.Access) (servers []mcpcfg.Server, warnings []string) {
	found.Servers = slices.DeleteFunc(slices.Clone(found.Servers), func(s mcpcfg.Server) bool {
		d := access.Server(s.QualifiedName())
		return !d.Allowed && (!d.Grantable || !p.policy.Config().Gateway || s.Remote())
	})
	return p.mergeServers(found, true)
}

func (p *Project) mergeServers(found mcpcfg.Inventory, approvedOnly bool) (servers []mcpcfg.Server, warnings []string) {
	warnings = slices.Clone(found.Warnings)
	for _, s := range found.Servers {
		if s.Approved || !approvedOnly {
			servers = append(servers, s)
		} else if s.Usable() {
			warnings = append(warnings, notApproved(s))
		}
	}
	servers, clashes := mcpcfg.Merge(servers, &mcpcfg.MergeOptions{ClientOrder: p.config.Provision.ClientOrder})
	for _, clash := range clashes {
		warnings = append(warnings, clash.String())
	}
	return servers, warnings
}

func notApproved(s mcpcfg.Server) string {
	approve := "approve it with `coppice mcp approve " + shellJoin(s.Name) + "`"
	if s.Source == mcpcfg.SourceWorktree {
		return s.Name + " as " + s.File + " defines it was left out, since the main checkout does not define it so; put it there, then " + approve
	}
	return s.Name + " was left out, since you have not approved it; read it in " + s.File + ", then " + approve
}

// readableClients drops, with a warning, the clients other than Claude Code
// whose files in dir do not parse. They should not stop work with another.
func (p *Project) readableClients(dir string, report *worktree.Report) mcpcfg.Clients {
	return slices.DeleteFunc(slices.Clone(p.opts.Clients), func(c mcpcfg.Client) bool {
		return slices.ContainsFunc(c.ProjectFiles, func(file string) bool {
			_, err := c.ReadFile(filepath.Join(dir, file))
			if err != nil {
				warnf(report, "%s's config was skipped: %v", c.Title, err)
			}
			return err != nil
		})
	})
}

// unpin deals with paths into the main checkout, through which a worktree's
// agent would work on the wrong files.
func (p *Project) unpin(servers []mcpcfg.Server, wt worktree.Worktree, report *worktree.Report) []mcpcfg.Server {
	main := p.main()
	if main == wt.Path || len(servers) == 0 {
		return servers
	}
	pinned := regexp.MustCompile(`(?:^|[\s=:"']|://)` + regexp.QuoteMeta(main) + `(?:$|[/\s:"'])`)
	servers = slices.Clone(servers)
	for i, s := range servers {
		moved := s.Rewrite(func(text string) string {
			if layout.Within(wt.Path, main) && strings.Contains(text, wt.Path) {
				return text
			}
			return pinned.ReplaceAllStringFunc(text, func(match string) string { return strings.Replace(match, main, wt.Path, 1) })
		})
		if moved.Fingerprint() == s.Fingerprint() {
			continue
		} else if p.config.Provision.RewritePaths {
			servers[i] = moved
		} else {
			warnf(report, `%s has a path into the main checkout, %s, and will work there; "provision": {"rewrite_paths": true} points it at the worktree`, s.Name, main)
		}
	}
	return servers
}

// shellJoin writes a command for a person to paste, or a client's shell to run.
func shellJoin(argv ...string) string {
	words := slices.Clone(argv)
	for i, word := range words {
		if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./=:@") != "" {
			words[i] = shell.Quote(word)
		}
	}
	return strings.Join(words, " ")
}

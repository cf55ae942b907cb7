// Package provision keeps a worktree's MCP files in step with those of its
// parent, the main checkout. They serve a client that is started there by hand.
package provision

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

// Parent is the project that worktrees are provisioned from.
type Parent struct {
	// Main is the main checkout, and StateDir is Coppice's own directory in the
	// shared git directory.
	Main, StateDir string
	Git            git.Runner
	Policy         *roles.Policy
	// Clients are those whose project files are provisioned.
	Clients mcpcfg.Clients
	// ClientOrder and RewritePaths are the settings of those names.
	ClientOrder, RewritePaths bool
	// Inventory returns the servers that Claude Code would find for a worktree,
	// less the copies that were provisioned there.
	Inventory func(context.Context, worktree.Worktree) (mcpcfg.Inventory, error)
	// GateCommand returns the command that runs the gate with these arguments.
	GateCommand func(args ...string) ([]string, error)
}

// Options configure [Parent.Sync].
type Options struct {
	// InPlace merges the parent's servers into a tracked .mcp.json.
	InPlace bool
	// Mode overrides that of the worktree's role.
	Mode roles.Mode
	// Grants is the worktree's file of grants, for the gate to read.
	Grants roles.GrantFile
}

// syncer is one [Parent.Sync] in progress.
type syncer struct {
	Parent
	opts   Options
	wt     worktree.Worktree
	report *worktree.Report
	access roles.Access
	ledger ledger
	found  mcpcfg.Inventory
	// ignored are files that git is known to ignore.
	ignored []string
}

// Sync writes a worktree's files for its role. What a person has added to them
// or edited in them stays.
func (p Parent) Sync(ctx context.Context, wt worktree.Worktree, opts Options, report *worktree.Report) error {
	unlock, err := state.Lock(ctx, ledgerPath(wt)+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	s := &syncer{
		Parent: p,
		opts:   opts,
		wt:     wt,
		report: report,
		access: p.Policy.For(roles.Agent{Role: wt.Role, Mode: opts.Mode}),
	}
	s.ledger, err = readLedger(wt)
	if err != nil && !errors.Is(err, state.ErrDamaged) { // The inventory warns of that.
		return err
	}
	var lookAhead sync.WaitGroup
	lookAhead.Go(func() { s.askAheadWhatIsIgnored(ctx) })
	s.found, err = p.Inventory(ctx, wt)
	lookAhead.Wait()
	if err != nil {
		return err
	}

	err = s.syncClaude(ctx)
	if err == nil && wt.Path != p.Main {
		err = s.syncOtherClients(ctx)
	}
	// Also after a failure, or what was written would pass for a person's work.
	return fault.Join(err, s.ledger.save(wt))
}

// allowedOf returns those of servers that the worktree's role may use.
func (s *syncer) allowedOf(servers []mcpcfg.Server) []mcpcfg.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(server mcpcfg.Server) bool {
		return !s.access.Server(server.QualifiedName()).Allowed
	})
}

func (s *syncer) warnf(code warning.Code, format string, args ...any) {
	s.report.Warn(warning.Newf(code, format, args...))
}

// syncOtherClients gives the worktree each other client's project file that the
// main checkout has, and that declares servers.
func (s *syncer) syncOtherClients(ctx context.Context) error {
	for _, client := range s.ReadableClients(s.report) {
		for _, name := range client.ProjectFiles {
			if name == claudeFile {
				continue
			}
			if err := s.syncProjectFile(ctx, client, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *syncer) syncProjectFile(ctx context.Context, client mcpcfg.Client, name string) error {
	parents, err := client.ReadFile(filepath.Join(s.Main, name))
	if err != nil {
		return err
	}
	if len(parents.Servers) == 0 && s.ledger.Servers[name] == nil {
		return nil
	}
	kind, err := s.makePrivate(ctx, name)
	if err != nil {
		return err
	}
	if kind != private {
		// The file stays as it is, but a path into the main checkout is worth a warning.
		s.RedirectPaths(parents.Servers, s.wt, s.report)
		return nil
	}
	wanted := s.RedirectPaths(s.allowedOf(parents.Servers), s.wt, s.report)
	return s.writeServers(client, name, parents.Servers, wanted)
}

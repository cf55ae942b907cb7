package provision

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
)

const claudeFile = ".mcp.json"

// syncClaude writes .mcp.json, and the settings that go with it.
func (s *syncer) syncClaude(ctx context.Context) error {
	wanted := s.claudeServers()
	if len(wanted) > 0 || state.Exists(filepath.Join(s.wt.Path, claudeFile)) {
		if err := s.writeClaudeServers(ctx, wanted); err != nil {
			return err
		}
	}
	if s.wt.Path == s.Main {
		return nil
	}
	return s.syncClaudeSettings(ctx, wanted)
}

// claudeServers returns what the worktree's .mcp.json should declare.
func (s *syncer) claudeServers() []mcpcfg.Server {
	merged, warnings := s.Merge(s.found)
	s.report.Warn(warnings...)
	merged = s.allowedOf(merged)
	s.report.Servers = mcpcfg.Names(merged)
	wanted := s.RedirectPaths(slices.DeleteFunc(merged, foundByClient), s.wt, s.report)

	// The client ignores an entry's own "disabled", so the main checkout has
	// such a server, and the worktree should too.
	for _, server := range s.allowedOf(s.found.Servers) {
		disablesItself := server.Source == mcpcfg.SourceProject && server.Disabled && !slices.Contains(s.found.Rejected, server.Name)
		shadowed := slices.Contains(s.report.Servers, server.Name)
		if disablesItself && server.Invalid == "" && !shadowed {
			wanted = append(wanted, server)
		}
	}
	return wanted
}

// foundByClient reports whether the client finds a server in any directory, as
// it does the user's and the plugins'. Those need no copy.
func foundByClient(server mcpcfg.Server) bool {
	needCopy := []mcpcfg.Source{mcpcfg.SourceWorktree, mcpcfg.SourceProject, mcpcfg.SourceLocal}
	return !slices.Contains(needCopy, server.Source)
}

func (s *syncer) writeClaudeServers(ctx context.Context, wanted []mcpcfg.Server) error {
	kind, err := s.makePrivate(ctx, claudeFile)
	switch {
	case err != nil:
		return err
	case kind == private:
		return s.writeServers(mcpcfg.ClaudeCode(), claudeFile, nil, wanted)
	case kind == tracked && s.opts.InPlace:
		return s.mergeInPlace(wanted)
	}
	return s.writeAside()
}

// writeAside puts the merged servers in private state, for a worktree whose
// .mcp.json is not ours to write. The client asks nothing about a file given
// on its command line, so only approved servers go in.
func (s *syncer) writeAside() error {
	servers, warnings := s.MergeApproved(s.found)
	s.report.Warn(warnings...)
	servers = s.allowedOf(slices.DeleteFunc(servers, foundByClient))
	text, _, err := mcpcfg.ClaudeCode().Render(s.RedirectPaths(servers, s.wt, s.report))
	if err != nil {
		return err
	}
	path := filepath.Join(s.wt.StateDir(), "mcp.json")
	s.report.Command = []string{"claude", "--mcp-config=" + path}
	s.report.Notes = append(s.report.Notes, fmt.Sprintf("%s was left as git has it, and the merged servers are in %s", claudeFile, path))
	return state.WriteFile(path, text)
}

// mergeInPlace adds what a tracked file lacks, and updates what it added before.
func (s *syncer) mergeInPlace(wanted []mcpcfg.Server) error {
	claude := mcpcfg.ClaudeCode()
	path := filepath.Join(s.wt.Path, claudeFile)
	file, err := claude.ReadFile(path)
	if err != nil {
		return err
	}
	byHand := map[string]bool{}
	for _, server := range file.Servers {
		byHand[server.Name] = !s.ledger.wrote(claudeFile, server)
	}
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(server mcpcfg.Server) bool { return byHand[server.Name] })
	if len(wanted) == 0 {
		return nil
	}

	before, err := jsonc.ReadText(path)
	if err != nil {
		return err
	}
	after, _, err := claude.Edit(path, before, wanted, nil)
	if err != nil {
		return err
	}
	if s.ledger.Servers[claudeFile] == nil {
		s.ledger.Servers[claudeFile] = map[string]string{}
	}
	for _, server := range wanted {
		s.ledger.Servers[claudeFile][server.Name] = server.Fingerprint()
		if server.HasLiteralSecret() {
			s.warnf(warning.Secret, "%s seems to hold a literal secret, and %s is tracked: replace it with a ${VARIABLE} before you commit", server.Name, path)
		}
	}
	return state.WriteUserFile(path, after)
}

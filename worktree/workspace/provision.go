package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
)

const mcpJSON = ".mcp.json"

// ledger records what provisioning wrote into a worktree, which is how the
// next one tells that from what a person added.
type ledger struct {
	// Servers holds fingerprints by file and name.
	Servers  map[string]map[string]string `json:"servers,omitempty"`
	Settings []jsonc.Change               `json:"settings,omitempty"`
}

func ledgerPath(wt worktree.Worktree) string { return filepath.Join(wt.StateDir(), "provisioned.json") }

func readLedger(wt worktree.Worktree) (ledger, error) {
	return state.ReadOrZero[ledger](ledgerPath(wt))
}

// SyncOptions configure [Project.Sync].
type SyncOptions struct {
	// InPlace merges the parent's servers into a tracked .mcp.json, which then
	// shows as modified.
	InPlace bool
}

// Sync brings a worktree's MCP config up to date with its parent's, as a create
// does. Servers that someone added or edited there by hand are kept.
func (p *Project) Sync(ctx context.Context, wt worktree.Worktree, opts *SyncOptions) (report worktree.Report, err error) {
	if wt.Main && (opts == nil || !opts.InPlace) {
		report.Notes = append(report.Notes, "this is the main checkout, which the others are synced from")
	}
	err = p.provision(ctx, wt, provisioning{inPlace: cmp.Or(opts, &SyncOptions{}).InPlace}, &report)
	return report, err
}

// provisioning is one provision in progress.
type provisioning struct {
	inPlace bool
	mode    roles.Mode

	*Project
	wt      worktree.Worktree
	report  *worktree.Report
	access  roles.Access
	written ledger
	found   mcpcfg.Inventory
	// ignored are files that git is known to ignore.
	ignored []string
}

func (p *Project) provision(ctx context.Context, wt worktree.Worktree, v provisioning, report *worktree.Report) error {
	if wt.Untrusted || wt.Path == p.main() && !v.inPlace {
		return nil
	}
	unlock, err := state.Lock(ctx, ledgerPath(wt)+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	v.Project, v.wt, v.report, v.access = p, wt, report, p.policy.For(roles.Agent{Role: wt.Role, Mode: v.mode})
	if v.written, err = readLedger(wt); err != nil {
		return err
	}
	if v.written.Servers == nil {
		v.written.Servers = map[string]map[string]string{}
	}
	if v.found, err = p.Inventory(ctx, wt, mcpcfg.ClaudeCode().Name); err != nil {
		return err
	}
	p.warnOfUnlisted(wt.Role, report)
	err = v.provisionClaude(ctx)
	if wt.Path != p.main() && err == nil {
		err = v.provisionOthers(ctx)
	}
	if len(v.written.Servers)+len(v.written.Settings) == 0 && !state.Exists(ledgerPath(wt)) {
		return err
	}
	return fault.Join(err, state.Write(ledgerPath(wt), v.written))
}

// warnOfUnlisted catches a mistyped role, which is no error.
func (p *Project) warnOfUnlisted(role string, report *worktree.Report) {
	name, listed := p.policy.Resolve(role), p.policy.Config().Roles
	parent, _, _ := strings.Cut(name, ":")
	if names := slices.Collect(maps.Keys(listed)); role != "" && !slices.Contains(names, name) && !slices.Contains(names, parent) {
		warnf(report, "the policy does not list the role %q, so it gets the default servers", role)
	}
}

func (v *provisioning) allowed(servers []mcpcfg.Server) []mcpcfg.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s mcpcfg.Server) bool { return !v.access.Server(s.QualifiedName()).Allowed })
}

func (v *provisioning) provisionClaude(ctx context.Context) error {
	merged, warnings := v.Servers(v.found)
	merged = v.allowed(merged)
	v.report.Servers = mcpcfg.Names(merged)
	for _, warning := range warnings {
		warnf(v.report, "%s", warning)
	}
	// The client finds the user's and the plugins' servers by itself.
	wanted := v.unpin(slices.DeleteFunc(merged, notInherited), v.wt, v.report)
	for _, s := range v.allowed(v.found.Servers) {
		// The client ignores an entry's own "disabled", so main has this one too.
		if s.Source == mcpcfg.SourceProject && s.Disabled && s.Invalid == "" && !slices.Contains(v.found.Rejected, s.Name) && !slices.Contains(v.report.Servers, s.Name) {
			wanted = append(wanted, s)
		}
	}
	kind := untouched
	var err error
	if len(wanted) > 0 || state.Exists(filepath.Join(v.wt.Path, mcpJSON)) {
		if kind, err = v.claim(ctx, mcpJSON); err != nil {
			return err
		}
	}
	switch {
	case kind == private:
		err = v.syncFile(mcpcfg.ClaudeCode(), mcpJSON, nil, wanted)
	case kind == tracked && v.inPlace:
		err = v.mergeInPlace(wanted)
	case kind != untouched:
		err = v.writeAside()
	}
	if err != nil || v.wt.Path == v.main() {
		return err
	}
	return v.provisionSettings(ctx, wanted)
}

func notInherited(s mcpcfg.Server) bool {
	return s.Source != mcpcfg.SourceWorktree && s.Source != mcpcfg.SourceProject && s.Source != mcpcfg.SourceLocal
}

// writeAside puts the merged servers in private state, for a worktree whose
// .mcp.json is not ours to write. The client asks nothing about a file given
// on its command line, so only approved servers go in.
func (v *provisioning) writeAside() error {
	servers, warnings := v.mergeServers(v.found, true)
	for _, warning := range warnings {
		warnf(v.report, "%s", warning)
	}
	text, _, err := mcpcfg.ClaudeCode().Render(v.unpin(v.allowed(slices.DeleteFunc(servers, notInherited)), v.wt, v.report))
	if err != nil {
		return err
	}
	path := filepath.Join(v.wt.StateDir(), "mcp.json")
	v.report.Command = []string{"claude", "--mcp-config=" + path}
	v.report.Notes = append(v.report.Notes, fmt.Sprintf("%s was left as git has it, and the merged servers are in %s", mcpJSON, path))
	return state.WriteFile(path, text)
}

// mergeInPlace adds what the file lacks, and updates what it added before.
func (v *provisioning) mergeInPlace(wanted []mcpcfg.Server) error {
	claude, path := mcpcfg.ClaudeCode(), filepath.Join(v.wt.Path, mcpJSON)
	file, err := claude.ReadFile(path)
	if err != nil {
		return err
	}
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(s mcpcfg.Server) bool {
		return slices.ContainsFunc(file.Servers, func(own mcpcfg.Server) bool {
			return own.Name == s.Name && own.Fingerprint() != v.written.Servers[mcpJSON][s.Name]
		})
	})
	before, err := jsonc.ReadText(path)
	if err != nil || len(wanted) == 0 {
		return err
	}
	after, _, err := claude.Edit(path, before, wanted, nil)
	if err != nil {
		return err
	}
	if v.written.Servers[mcpJSON] == nil {
		v.written.Servers[mcpJSON] = map[string]string{}
	}
	for _, s := range wanted {
		if v.written.Servers[mcpJSON][s.Name] = s.Fingerprint(); s.HasLiteralSecret() {
			warnf(v.report, "%s seems to hold a literal secret, and %s is tracked: replace it with a ${VARIABLE} before you commit", s.Name, path)
		}
	}
	return state.WriteUserFile(path, after)
}

// provisionOthers gives the worktree each other client's project file that the
// main checkout has, and that declares servers.
func (v *provisioning) provisionOthers(ctx context.Context) error {
	main := v.main()
	for _, c := range v.readableClients(main, v.report) {
		for _, name := range c.ProjectFiles {
			parent, err := c.ReadFile(filepath.Join(main, name))
			if name == mcpJSON || err == nil && len(parent.Servers) == 0 && v.written.Servers[name] == nil {
				continue
			}
			kind := untouched
			if err == nil {
				kind, err = v.claim(ctx, name)
			}
			if err == nil && kind == private {
				err = v.syncFile(c, name, parent.Servers, v.unpin(v.allowed(parent.Servers), v.wt, v.report))
			} else if err == nil {
				v.unpin(parent.Servers, v.wt, v.report) // for its warnings
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

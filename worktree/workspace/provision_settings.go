package workspace

import (
	"bytes"
	"context"
	"path/filepath"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/worktree"
)

const localSettings = ".claude/settings.local.json"

// provisionSettings carries the parent's approvals over, and holds a client
// that is started by hand to the worktree's role.
func (v *provisioning) provisionSettings(ctx context.Context, written []mcpcfg.Server) error {
	var s settings
	for _, server := range written {
		if server.Approved {
			add(&s, server.Name, "enabledMcpjsonServers")
		}
	}
	for _, name := range v.found.Rejected {
		add(&s, name, "disabledMcpjsonServers")
	}
	if v.access.Restricted() {
		if err := v.addRole(&s); err != nil {
			return err
		}
	}
	if len(s)+len(v.written.Settings) == 0 {
		return nil
	}
	if kind, err := v.claim(ctx, localSettings); err != nil || kind != private {
		warnf(v.report, "%s is not ours to write, so only `coppice run` carries the role and the approvals here", localSettings)
		return err
	}
	path := filepath.Join(v.wt.Path, localSettings)
	before, err := jsonc.ReadText(path)
	if err != nil {
		return err
	}
	doc, err := jsonc.Edit(path, before)
	if err != nil {
		return err
	}
	if err := doc.Withdraw(v.written.Settings); err != nil {
		return err
	}
	applied, err := doc.Apply(s)
	if err != nil {
		return err
	}
	if v.written.Settings = applied; bytes.Equal(doc.Bytes(), before) {
		return nil
	}
	return state.WriteUserFile(path, doc.Bytes())
}

func (v *provisioning) addRole(s *settings) error {
	snapshot, role := filepath.Join(v.wt.StateDir(), "policy.json"), v.policy.Resolve(v.wt.Role)
	argv, err := v.HelperCommand("gate", "--role="+role, "--snapshot", snapshot, "--standby")
	if err != nil {
		return err
	}
	add(s, gate.Hook(argv), "hooks", "PreToolUse")
	s.deny(v.found.Servers, func(server mcpcfg.Server) bool {
		// These settings bind a launch too, whose gateway needs its entries.
		d := v.access.Server(server.QualifiedName())
		return !d.Allowed && (!d.Grantable || !v.policy.Config().Gateway)
	})
	return roles.Snapshot{Config: v.policy.Config(), Agent: roles.Agent{Role: role, Mode: v.mode}, Grants: grantFile(v.wt)}.Write(snapshot)
}

// adoptRole replaces the role that a worktree was given, whose settings would
// otherwise bind a launch with another.
func (p *Project) adoptRole(ctx context.Context, wt worktree.Worktree, role string, mode roles.Mode, report *worktree.Report) (_ worktree.Worktree, err error) {
	if wt.Role == "" {
		return wt, nil
	}
	if role != wt.Role {
		report.Notes = append(report.Notes, "the worktree's role is now "+role)
		if wt, err = p.UpdateRecord(ctx, wt.Path, func(record *worktree.Record) { record.Role = role }); err != nil {
			return wt, err
		}
	}
	if mode != "" {
		report.Notes = append(report.Notes, "mode "+string(mode)+" also holds for a client started by hand here, until the next run or sync")
	}
	// Also with the same role: the policy may have changed since.
	return wt, p.provision(ctx, wt, provisioning{mode: mode}, &worktree.Report{})
}

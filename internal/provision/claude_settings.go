package provision

import (
	"bytes"
	"context"
	"path/filepath"

	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

// syncClaudeSettings carries the parent's approvals over, and holds a client
// that is started by hand to the worktree's role.
func (s *syncer) syncClaudeSettings(ctx context.Context, written []mcpcfg.Server) error {
	var settings jsonc.Additions
	for _, server := range written {
		if server.Approved {
			jsonc.Add(&settings, server.Name, "enabledMcpjsonServers")
		}
	}
	for _, name := range s.found.Rejected {
		jsonc.Add(&settings, name, "disabledMcpjsonServers")
	}
	if s.access.Restricted() {
		if err := s.addRole(&settings); err != nil {
			return err
		}
	}
	if len(settings) == 0 && len(s.ledger.Settings) == 0 {
		return nil
	}

	kind, err := s.makePrivate(ctx, claudesettings.LocalFile)
	if err != nil || kind != private {
		notOurs := warning.Newf(warning.ServerConfig, "%s is not ours to write, so only a launch carries the role and the approvals here", claudesettings.LocalFile)
		notOurs.Hint = "start the client with `coppice run`"
		s.report.Warn(notOurs)
		return err
	}
	return s.replaceSettings(settings)
}

// replaceSettings takes out what the last sync added, and adds settings.
func (s *syncer) replaceSettings(settings jsonc.Additions) error {
	path := filepath.Join(s.wt.Path, claudesettings.LocalFile)
	before, err := jsonc.ReadText(path)
	if err != nil {
		return err
	}
	doc, err := jsonc.Edit(path, before)
	if err != nil {
		return err
	}
	if err := doc.Withdraw(s.ledger.Settings); err != nil {
		return err
	}
	applied, err := doc.Apply(settings)
	if err != nil {
		return err
	}
	s.ledger.Settings = applied
	if bytes.Equal(doc.Bytes(), before) {
		return nil
	}
	return state.WriteUserFile(path, doc.Bytes())
}

// addRole adds the gate and the denials, and stores the policy that the gate reads.
func (s *syncer) addRole(settings *jsonc.Additions) error {
	role := s.Policy.Resolve(s.wt.Role)
	argv, err := s.GateCommand("--role="+role, "--snapshot", snapshotPath(s.wt), "--standby")
	if err != nil {
		return err
	}
	jsonc.Add(settings, gate.Hook(argv), "hooks", "PreToolUse")

	denials := claudesettings.Deny(s.found.Servers, func(server mcpcfg.Server) bool {
		decision := s.access.Server(server.QualifiedName())
		// These settings bind a launch too, which needs an entry for each grant to come.
		mayBeGranted := decision.Grantable && s.Policy.Config().Gateway
		return !decision.Allowed && !mayBeGranted
	})
	*settings = append(*settings, denials...)

	snapshot := roles.Snapshot{
		Config: s.Policy.Config(),
		Agent:  roles.Agent{Role: role, Mode: s.opts.Mode},
		Grants: s.opts.Grants,
	}
	return snapshot.Write(snapshotPath(s.wt))
}

func snapshotPath(wt worktree.Worktree) string { return filepath.Join(wt.StateDir(), "policy.json") }

// ModeOf returns the [Options.Mode] that a worktree's files were last written for.
func ModeOf(wt worktree.Worktree) roles.Mode {
	snapshot, _ := roles.ReadSnapshot(snapshotPath(wt)) // With no snapshot there was no mode.
	return snapshot.Agent.Mode
}

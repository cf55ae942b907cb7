package drivers

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// codexPermissionProfile names the launch's entry under [permissions].
const codexPermissionProfile = "coppice"

// codexPermissions is a permission profile.
type codexPermissions struct {
	Extends string `json:"extends,omitempty"`
	// Filesystem gives "read" or "write" for each path. The longest match wins.
	Filesystem map[string]string `json:"filesystem"`
	Network    codexNetwork      `json:"network"`
}

type codexNetwork struct {
	Enabled bool `json:"enabled"`
}

func (p codexPermissions) grant(access string, paths ...string) {
	for _, path := range paths {
		p.Filesystem[path] = access
	}
}

// Flags with which Codex leaves the launch's config, or its sandbox, behind.
var (
	codexConfigFlags  = []string{"-c", "--config", "--enable", "--disable", "--ignore-user-config", "--remote", "--cloud", "-C", "--cd", "--worktree"}
	codexSandboxFlags = []string{"-s", "--sandbox", "-a", "--ask-for-approval", "--add-dir", "--approve-for-me", "--full-auto", "--yolo", "--dangerously-bypass-approvals-and-sandbox"}
)

// checkArgs deals with the caller's own flags, which outrank the private config.
func (d *codexDraft) checkArgs() error {
	configFlag := firstFlag(d.Args, codexConfigFlags...)
	if configFlag != "" && d.isRestricted() {
		d.warnf("the argument %s outranks the role's config, so Codex may start other servers", configFlag)
	}
	flag := firstFlag(d.Args, slices.Concat(codexSandboxFlags, codexConfigFlags)...)
	if flag != "" && d.Sandbox != nil {
		return cannotConfineCodex("the argument "+flag+" outranks the sandbox", "Leave that argument out. Settings can go in Codex's config.toml, or in a profile.")
	}
	return nil
}

// setPermissions chooses what commands may change. It uses a permission profile,
// because plain workspace-write can open the git directory only as a whole, with
// the agent's own policy in it.
func (d *codexDraft) setPermissions() (err error) {
	if !d.setsPermissions() {
		return nil
	}
	permissions := d.committingPermissions()
	if d.Sandbox != nil {
		permissions, err = d.sandboxPermissions()
	}
	if err != nil {
		return err
	}
	jsonc.Set(&d.settings, codexPermissionProfile, "default_permissions")
	jsonc.Set(&d.settings, permissions, "permissions", codexPermissionProfile)
	if d.Unattended || d.Headless {
		jsonc.Set(&d.settings, "never", "approval_policy")
		jsonc.Set(&d.settings, false, "check_for_update_on_startup") // An update is offered in a dialog.
		return nil
	}
	// A person may approve an MCP call, but not a way out of the sandbox.
	asks := map[string]bool{"mcp_elicitations": true, "sandbox_approval": false, "rules": false, "request_permissions": false}
	jsonc.Set(&d.settings, map[string]any{"granular": asks}, "approval_policy")
	return nil
}

// committingPermissions is the user's workspace-write, and what a commit needs.
func (d *codexDraft) committingPermissions() codexPermissions {
	users := d.users.Get("sandbox_workspace_write")
	permissions := codexPermissions{
		Extends:    ":workspace",
		Filesystem: map[string]string{},
		Network:    codexNetwork{Enabled: users.Get("network_access").Bool()},
	}
	for _, root := range jsonc.Strings(users.Get("writable_roots")) {
		if !strings.HasPrefix(root, "~") {
			root = layout.From(d.usersHome, root)
		}
		permissions.grant("write", root)
	}
	if users.Get("exclude_slash_tmp").Bool() {
		permissions.grant("read", ":slash_tmp")
	}
	if users.Get("exclude_tmpdir_env_var").Bool() {
		permissions.grant("read", ":tmpdir")
	}

	repo, err := layout.Find(d.Dir)
	if err != nil || repo.GitDir == "" {
		return permissions // There is nothing to commit to.
	}
	permissions.grant("write", repo.WrittenByCommits()...)
	permissions.grant("read", repo.ShutToAgents()...)
	return permissions
}

// sandboxPermissions is exactly the request's sandbox, and a temporary folder.
func (d *codexDraft) sandboxPermissions() (codexPermissions, error) {
	permissions := codexPermissions{Filesystem: map[string]string{":root": "read"}}
	if len(d.Sandbox.Hosts) > 0 {
		return permissions, cannotConfineCodex("it limits hosts only through an experimental proxy", "Take hosts out of the role's sandbox, or use Claude Code.")
	}
	for _, path := range slices.Concat(d.Sandbox.Write, d.Sandbox.ReadOnly) {
		if strings.ContainsAny(path, "*?[]") {
			return permissions, cannotConfineCodex("it would take "+path+" for a pattern", "Use a path with none of * ? [ ] in it.")
		}
	}
	// The shared /tmp stays shut: other agents' files are in it, and checkouts can be.
	temp := d.privatePath("tmp")
	if err := os.MkdirAll(temp, 0o700); err != nil {
		return permissions, err
	}
	jsonc.Set(&d.settings, temp, "shell_environment_policy", "set", "TMPDIR")
	permissions.grant("write", temp)
	permissions.grant("write", d.Sandbox.Write...)
	permissions.grant("read", d.Sandbox.ReadOnly...)
	return permissions, d.linkRules()
}

// linkRules shares the user's rules, but for the files that allow a command:
// Codex runs such a command outside the sandbox.
func (d *codexDraft) linkRules() error {
	systems := filepath.Join(codexSystemDir, "rules")
	if len(allowingRules(systems)) > 0 {
		return cannotConfineCodex(systems+" lets commands leave the sandbox", "Ask your administrator to remove the rules that allow, or use a role with no sandbox.")
	}
	users := filepath.Join(d.usersHome, "rules")
	allowing := allowingRules(users)
	for _, name := range allowing {
		d.warnf("%s does not apply in this launch, since it lets commands leave the sandbox", filepath.Join(users, name))
	}
	return linkEntries(users, filepath.Join(d.home, "rules"), allowing...)
}

// restrictingDecision marks a rule that does not allow. One with no decision does.
var restrictingDecision = regexp.MustCompile(`(?m)^[^#\n]*?decision\s*=\s*["'](forbidden|prompt)["']`)

// allowingRules names the rules files in dir that may allow a command.
func allowingRules(dir string) (names []string) {
	for _, name := range state.Names(dir, ".rules") {
		text, err := os.ReadFile(filepath.Join(dir, name+".rules"))
		rules := bytes.Count(text, []byte("prefix_rule"))
		if err != nil || rules > len(restrictingDecision.FindAll(text, -1)) {
			names = append(names, name+".rules")
		}
	}
	return names
}

func cannotConfineCodex(cause, suggestion string) error {
	return fault.Hint(fault.Errorf(ErrInvalid, "Codex cannot be held to the sandbox: %s", cause), suggestion)
}

// CheckSandbox implements [Confiner].
func (Codex) CheckSandbox(ctx context.Context, program string, env []string) error {
	home, err := os.MkdirTemp("", "coppice-codex-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	config := fmt.Sprintf("default_permissions = %q\n[permissions.%[1]s.filesystem]\n\":root\" = \"read\"\n", codexPermissionProfile)
	if err := state.WriteFile(filepath.Join(home, "config.toml"), []byte(config)); err != nil {
		return err
	}

	// The command must run, and its write must fail.
	const script = "touch escaped 2>/dev/null || echo held-by-sandbox"
	var output, problems bytes.Buffer
	cmd := proc.Command(ctx, home, environ.Env(env).With("CODEX_HOME="+home), program, "sandbox", "-P", codexPermissionProfile, "--", "/bin/sh", "-c", script)
	cmd.Stdout = &output
	cmd.Stderr = &problems
	err = proc.Run(ctx, cmd)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		cause := fmt.Sprintf("the sandbox does not start here: %v: %s", err, bytes.TrimSpace(problems.Bytes()))
		return cannotConfineCodex(cause, "Update Codex. On Linux, install bubblewrap and allow unprivileged user namespaces.")
	case !strings.Contains(output.String(), "held-by-sandbox"):
		return cannotConfineCodex("a trial command was not kept from writing", "Update Codex, and check that agent.command starts Codex itself.")
	}
	return nil
}

package drivers

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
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
	// Domains gives "allow" for each host. It counts only while Codex's proxy is on.
	Domains map[string]string `json:"domains,omitempty"`
	// AllowLocalBinding lets commands use loopback without the proxy.
	AllowLocalBinding bool `json:"allow_local_binding,omitempty"`
}

// codexProxyFeature sends all that commands send through a proxy, which knows the
// allowed hosts. Without it, a network that is enabled is wide open.
const codexProxyFeature = "network_proxy"

// codexSandboxKeys change how the sandbox is enforced.
var codexSandboxKeys = []string{"features." + codexProxyFeature, "features.use_legacy_landlock"}

// sandboxNetwork reaches only the sandbox's hosts. With none it does without the
// proxy, behind which Codex ends any command that asks for another host.
func (d *codexDraft) sandboxNetwork() codexNetwork {
	if len(d.Sandbox.Hosts) == 0 {
		return codexNetwork{}
	}
	d.setFeature(codexProxyFeature, true)
	// On Linux a command has a loopback of its own. Elsewhere it would be the machine's.
	network := codexNetwork{Enabled: true, Domains: map[string]string{}, AllowLocalBinding: runtime.GOOS == "linux"}
	for _, host := range d.Sandbox.Hosts {
		network.Domains[host] = "allow"
	}
	return network
}

func (p codexPermissions) grant(access string, paths ...string) {
	for _, path := range paths {
		p.Filesystem[path] = access
	}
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
	if err := d.configureGit(); err != nil {
		return err
	}
	jsonc.Set(&d.settings, codexPermissionProfile, "default_permissions")
	jsonc.Set(&d.settings, permissions, "permissions", codexPermissionProfile)
	if d.Unattended || d.Headless && !d.Asks {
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
	permissions := codexPermissions{Filesystem: map[string]string{":root": "read"}, Network: d.sandboxNetwork()}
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
	jsonc.Set(&d.settings, "1", "shell_environment_policy", "set", environ.Sandbox)
	permissions.grant("write", temp)
	permissions.grant("write", d.Sandbox.Write...)
	permissions.grant("read", d.Sandbox.ReadOnly...)
	return permissions, d.linkRules()
}

// configureGit gives the agent's git the settings that it needs under the profile.
func (d *codexDraft) configureGit() error {
	var parameters []string
	repo, err := layout.Find(d.Dir)
	if err == nil && repo.GitDir != "" && repo.GitDir != repo.Common {
		hooks, err := d.writeGitHooks(repo)
		if err != nil {
			return err
		}
		parameters = append(parameters, hooks)
	}
	if d.Sandbox != nil {
		ignore, err := d.hideMountPoints()
		if err != nil {
			return err
		}
		parameters = append(parameters, ignore)
	}
	if len(parameters) == 0 {
		return nil
	}
	users := cmp.Or(jsonc.Get(d.users, "shell_environment_policy", "set", gitParameters).Str, d.userEnv().Get(gitParameters))
	all := strings.TrimSpace(users + " " + strings.Join(parameters, " "))
	jsonc.Set(&d.settings, all, "shell_environment_policy", "set", gitParameters)
	return nil
}

// codexMountPoints are the folders that Codex shuts. Where the worktree has none of
// that name, it mounts an empty one while a command runs.
var codexMountPoints = []string{".agents", ".aws", ".codex"}

// hideMountPoints returns the setting by which the agent's git ignores those empty
// folders. `git clean` and `git stash -u` would try to delete them, and fail.
func (d *codexDraft) hideMountPoints() (parameter string, err error) {
	patterns := d.Sandbox.GitIgnore + "\n"
	for _, name := range codexMountPoints {
		entries, _ := os.ReadDir(filepath.Join(d.Dir, name)) // It is usually missing.
		if len(entries) == 0 {
			patterns += "/" + name + "/\n"
		}
	}
	file := d.privatePath("sandbox.ignore")
	return gitParameter("core.excludesFile", file), state.WriteFile(file, []byte(patterns))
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
		d.warnf(warning.SettingIgnored, "%s does not apply in this launch, since it lets commands leave the sandbox", filepath.Join(users, name))
	}
	return linkEntries(users, filepath.Join(d.home, "rules"), allowing...)
}

// restrictingDecision marks a rule that does not allow. One with no decision does.
var restrictingDecision = lazy.Regexp(`(?m)^[^#\n]*?decision\s*=\s*["'](forbidden|prompt|deny)["']`)

// allowingRules names the rules files in dir that may allow a command or a host.
func allowingRules(dir string) (names []string) {
	for _, name := range state.Names(dir, ".rules") {
		text, err := os.ReadFile(filepath.Join(dir, name+".rules"))
		rules := bytes.Count(text, []byte("prefix_rule")) + bytes.Count(text, []byte("network_rule"))
		if err != nil || rules > len(restrictingDecision().FindAll(text, -1)) {
			names = append(names, name+".rules")
		}
	}
	return names
}

func cannotConfineCodex(cause, suggestion string) error {
	return fault.Hint(fault.Errorf(ErrInvalid, "Codex cannot be held to the sandbox: %s", cause), suggestion)
}

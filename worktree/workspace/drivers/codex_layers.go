package drivers

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/tomledit"
	"github.com/coppice/coppice/worktree/warning"
)

// codexProfileSuffix ends the name of each file that --profile can choose.
const codexProfileSuffix = ".config.toml"

// codexSystemDir holds the administrator's files. Only tests change it.
var codexSystemDir = "/etc/codex"

// codexServerFeatures each bring servers that no config file declares.
var codexServerFeatures = []string{"plugins", "apps", "skill_mcp_dependency_install"}

// codexPermissionKeys say what commands may do. Codex ignores a permission
// profile once it has seen sandbox_mode.
var codexPermissionKeys = []string{
	"sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions." + codexPermissionProfile, "approval_policy",
}

// reservedKeys are the dotted keys that only this launch may set.
func (d *codexDraft) reservedKeys() (keys []string) {
	if d.isRestricted() {
		keys = append(keys, "features.connectors") // It is an older name for apps, and wins.
	}
	if d.setsPermissions() {
		keys = append(keys, codexPermissionKeys...)
	}
	if d.Sandbox != nil {
		keys = append(keys, codexSandboxKeys...)
	}
	return keys
}

func deleteKey(config *tomledit.Document, dotted string) {
	config.Delete(strings.Split(dotted, ".")...)
}

// firstKeySet returns the first of the dotted keys that config sets, or "".
func firstKeySet(config gjson.Result, keys ...string) string {
	for _, key := range keys {
		if config.Get(key).Exists() {
			return key
		}
	}
	return ""
}

// closeFeatures turns off what would start servers outside the role.
func (d *codexDraft) closeFeatures() error {
	if !d.isRestricted() {
		return nil
	}
	for _, feature := range codexServerFeatures {
		d.setFeature(feature, false)
	}
	plugins := d.users.Get("plugins").Map()
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		if plugins[name].Get("enabled").Type != gjson.False {
			d.warnf(warning.ServerConfig, "the Codex plugin %s is off, since a plugin can start servers outside the role: declare any that you need in %s", name, d.userFile())
		}
	}
	d.warnOfSubagentServers(filepath.Join(d.usersHome, "agents"))
	d.warnOfSubagentServers(filepath.Join(d.Dir, ".codex", "agents"))
	return nil
}

// setFeature sets a feature in the config, and by a flag, which also outranks a
// profile and the project.
func (d *codexDraft) setFeature(name string, on bool) {
	jsonc.Set(&d.settings, on, "features", name)
	if on {
		d.addArgs("--enable", name)
	} else {
		d.addArgs("--disable", name)
	}
}

// warnOfSubagentServers names the custom agents in dir that declare servers.
func (d *codexDraft) warnOfSubagentServers(dir string) {
	for _, name := range state.Names(dir, ".toml") {
		path := filepath.Join(dir, name+".toml")
		_, agent, _ := readTOML(path) // Codex skips one that is broken.
		if len(agent.Get("mcp_servers").Map()) > 0 {
			d.warnf(warning.RoleNotHeld, "%s declares servers, which Codex may start for that subagent: the gate refuses calls to any outside the role", path)
		}
	}
}

// copyProfiles gives the private home each of the user's profiles, less what
// would outrank the launch.
func (d *codexDraft) copyProfiles() error {
	for _, name := range state.Names(d.usersHome, codexProfileSuffix) {
		if err := d.copyProfile(name + codexProfileSuffix); err != nil {
			return err
		}
	}
	return nil
}

func (d *codexDraft) copyProfile(name string) error {
	users := filepath.Join(d.usersHome, name)
	text, _, err := readTOML(users)
	if err != nil {
		d.warnf(warning.SettingIgnored, "a Codex profile was left out: %v", err)
		return nil
	}
	profile := tomledit.Edit(users, d.withSaved(users, text))
	for _, key := range d.reservedKeys() {
		deleteKey(profile, key)
	}
	if d.isRestricted() {
		profile.Delete("mcp_servers")
	}
	for _, dir := range spellings(d.Dir) {
		profile.Delete("projects", dir)
	}
	if slices.Equal(profile.Bytes(), text) {
		return os.Symlink(users, filepath.Join(d.home, name)) // so that what Codex saves in it lasts
	}
	return d.writeCopy(users, filepath.Join(d.home, name), profile.Bytes())
}

// closeSystemLayers turns off the servers in the administrator's files, and
// reports what in them outranks the launch.
func (d *codexDraft) closeSystemLayers() error {
	layers := []struct {
		file  string
		check func(path string, config gjson.Result) error
	}{
		{file: "config.toml", check: d.checkSystemConfig},
		{file: "managed_config.toml", check: d.checkManagedConfig},
		{file: "requirements.toml", check: d.checkRequirements},
	}
	for _, layer := range layers {
		path := filepath.Join(codexSystemDir, layer.file)
		_, config, err := readTOML(path)
		if err != nil {
			return err
		}
		if err := layer.check(path, config); err != nil {
			return err
		}
	}
	return nil
}

func (d *codexDraft) checkSystemConfig(path string, config gjson.Result) error {
	d.turnOffServersOf(path, config)
	return d.checkPermissionKeys(path, config, "sandbox_mode", "permissions."+codexPermissionProfile)
}

func (d *codexDraft) checkManagedConfig(path string, config gjson.Result) error {
	d.turnOffServersOf(path, config)
	servers := config.Get("mcp_servers").Map()
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if d.isRestricted() && servers[name].Get("enabled").Bool() {
			d.warnf(warning.RoleNotHeld, "%s turns on the server %s, so Codex starts it whatever the role says", path, name)
		}
	}
	d.warnOfPinnedFeatures(path, config)
	return d.checkPermissionKeys(path, config, codexPermissionKeys...)
}

func (d *codexDraft) checkRequirements(path string, config gjson.Result) error {
	d.warnOfPinnedFeatures(path, config)
	return d.checkPermissionKeys(path, config, "allowed_permission_profiles", "default_permissions", "experimental_network")
}

// turnOffServersOf turns off the servers of a file that the launch cannot replace.
func (d *codexDraft) turnOffServersOf(path string, config gjson.Result) {
	for _, name := range slices.Sorted(maps.Keys(config.Get("mcp_servers").Map())) {
		switch {
		case slices.Contains(d.result.Servers, name):
			d.warnf(warning.ServerConfig, "%s also declares %s, and Codex merges the two entries", path, name)
		case d.isRestricted(), d.turnedOffByUser(name):
			jsonc.Set(&d.settings, false, "mcp_servers", name, "enabled")
		}
	}
}

// warnOfPinnedFeatures is for a file that outranks the launch's flags.
func (d *codexDraft) warnOfPinnedFeatures(path string, config gjson.Result) {
	if !d.isRestricted() {
		return
	}
	for _, feature := range codexServerFeatures {
		if config.Get("features." + feature).Bool() {
			d.warnf(warning.RoleNotHeld, "%s turns on %s, so Codex may start servers outside the role", path, feature)
		}
	}
	if config.Get("features.hooks").Type == gjson.False || config.Get("allow_managed_hooks_only").Bool() {
		d.warnf(warning.RoleNotHeld, "%s keeps the gate from running: tool lists with globs hold only with the gateway on", path)
	}
}

// checkPermissionKeys refuses a sandbox that one of the keys would undo. For an
// agent that is only unattended, it warns.
func (d *codexDraft) checkPermissionKeys(path string, config gjson.Result, keys ...string) error {
	if d.Sandbox != nil {
		keys = slices.Concat(keys, codexSandboxKeys)
	}
	key := firstKeySet(config, keys...)
	if key == "" {
		return nil
	}
	cause := fmt.Sprintf("%s sets %s", path, key)
	if d.Sandbox != nil {
		return cannotConfineCodex(cause, "Ask your administrator to remove that key, or use a role with no sandbox.")
	}
	if d.Unattended {
		d.warnf(warning.Dialog, "%s, so Codex may stop to ask, or be unable to commit", cause)
	}
	return nil
}

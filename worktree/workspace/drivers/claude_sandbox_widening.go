package drivers

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// claudeUnconfiningFlags open more paths, skip a part of the launch's settings, or
// run the agent somewhere else.
var claudeUnconfiningFlags = strings.Fields(`--add-dir --dangerously-skip-permissions --allow-dangerously-skip-permissions
	--bare --safe-mode --worktree -w --bg --background --cloud --environment --desktop`)

// refuseSettingsFlag keeps the caller's settings out of the launch's file. One bad
// value in them would make the client drop that whole file, and run unconfined.
func (d *claudeDraft) refuseSettingsFlag() error {
	if d.Sandbox != nil && hasFlag(d.Args, "--settings") {
		return refuseWithSandbox("--settings")
	}
	return nil
}

func refuseWithSandbox(what string) error {
	refusal := fault.Errorf(ErrInvalid, "%s could turn the role's sandbox off, or widen it", what)
	return fault.Hint(refusal, `Leave that out. Add paths and hosts to the role's "sandbox", or use a role with none.`)
}

func (d *claudeDraft) checkSandboxArgs() error {
	for _, flag := range claudeUnconfiningFlags {
		if hasFlag(d.Args, flag) {
			return refuseWithSandbox(flag)
		}
	}
	modes, _ := takeFlag(d.Args, "--permission-mode")
	modes = append(modes, d.PermissionMode)
	if slices.Contains(modes, "bypassPermissions") {
		return refuseWithSandbox("the permission mode bypassPermissions")
	}
	if slices.Contains(modes, "auto") {
		d.warnf(warning.RoleNotHeld, "the file tools run outside the sandbox, and in auto mode the client may let them edit any path")
	}
	if hasFlag(d.Args, "--allowedTools", "--allowed-tools") {
		d.warnf(warning.RoleNotHeld, "an Edit or WebFetch rule in --allowedTools widens the role's sandbox")
	}
	return nil
}

// checkSandboxSettings reads the client's other settings files. It merges their
// lists with the launch's, which cannot take an entry out again.
func (d *claudeDraft) checkSandboxSettings(managedDir string) error {
	dropIns, _ := filepath.Glob(filepath.Join(managedDir, "managed-settings.d", "*.json")) // The pattern is valid.
	managed := append(dropIns, filepath.Join(managedDir, "managed-settings.json"))
	users := []string{claudeUserSettings(d.Env), filepath.Join(d.MainDir, claudesettings.LocalFile)}
	branches := []string{filepath.Join(d.Dir, ".claude", "settings.json"), filepath.Join(d.Dir, claudesettings.LocalFile)}

	for _, file := range slices.Concat(managed, branches, users) {
		if !state.Exists(file) {
			continue
		}
		settings, err := jsonc.Read(file)
		if err != nil {
			return fault.Errorf(err, "cannot tell whether %s widens the role's sandbox: %v", file, err)
		}
		isManaged := slices.Contains(managed, file)
		for _, fixed := range claudeSandboxSwitches {
			value := settings.Get("sandbox." + fixed.key)
			if isManaged && value.IsBool() && value.Bool() != fixed.value {
				refusal := fault.Errorf(ErrInvalid, "%s sets sandbox.%s to %s, so the role's sandbox would not hold", file, fixed.key, value.Raw)
				return fault.Hint(refusal, `Ask your administrator, or use a role with no "sandbox".`)
			}
		}
		for _, key := range claudeWidenings(settings) {
			// An excluded command runs unconfined, and an unattended agent may run any.
			lifts := key == "sandbox.excludedCommands" && !isManaged
			// Nobody has approved a branch's file. Rules for fetching pages are common there.
			unapproved := slices.Contains(branches, file) && !strings.Contains(key, "WebFetch")
			if lifts || unapproved {
				return refuseWithSandbox(key + " in " + file)
			}
			d.warnf(warning.RoleNotHeld, "%s in %s widens the role's sandbox", key, file)
		}
	}
	return nil
}

func claudeUserSettings(env environ.Env) string {
	return filepath.Join(cmp.Or(env.Get("CLAUDE_CONFIG_DIR"), filepath.Join(env.Home(), ".claude")), "settings.json")
}

// claudeHarmlessKeys, under "sandbox", open no path and no host. Any other key counts
// as widening, so that one which a later client adds does not pass unseen.
var claudeHarmlessKeys = strings.Fields(`autoAllowBashIfSandboxed ignoreViolations credentials enableWeakerNestedSandbox
	filesystem.deny filesystem.denyRead filesystem.denyWrite filesystem.allowRead filesystem.allowManagedReadPathsOnly
	network.deny network.deniedDomains network.allowManagedDomainsOnly`)

// claudeWidenings names what in one settings file lets an agent do more than its
// role's sandbox says.
func claudeWidenings(settings gjson.Result) []string {
	found := wideningKeys("", settings.Get("sandbox"))
	if len(settings.Get("permissions.additionalDirectories").Array()) > 0 {
		found = append(found, "permissions.additionalDirectories")
	}
	for _, rule := range jsonc.Strings(settings.Get("permissions.allow")) {
		if ruleWidens(rule) {
			found = append(found, "the rule "+rule)
		}
	}
	return found
}

func wideningKeys(prefix string, object gjson.Result) (found []string) {
	for name, value := range object.ForEach {
		key := prefix + name.Str
		isFixed := slices.ContainsFunc(claudeSandboxSwitches, func(fixed claudeSandboxSwitch) bool { return fixed.key == key })
		isOff := value.Type == gjson.False || len(value.Array()) == 0
		switch {
		case isFixed, isOff, slices.Contains(claudeHarmlessKeys, key):
		case value.IsObject():
			found = append(found, wideningKeys(key+".", value)...)
		default:
			found = append(found, "sandbox."+key)
		}
	}
	return found
}

// ruleWidens reports whether an allow rule reaches outside the worktree. The client
// opens the paths and hosts of such rules to commands too.
func ruleWidens(rule string) bool {
	tool, target, _ := strings.Cut(strings.TrimSuffix(rule, ")"), "(")
	switch tool {
	case "WebFetch":
		return strings.HasPrefix(target, "domain:")
	case "Edit", "Write", "MultiEdit", "NotebookEdit":
		isEverywhere := target == "" || target == "*"
		return isEverywhere || strings.HasPrefix(target, "//") || strings.HasPrefix(target, "~") || strings.Contains(target, "..")
	}
	return false
}

package drivers

import (
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// Strict mode shuts out the servers of every config file, plugin, agent file and
// claude.ai connector. This file deals with the sources that it leaves open.

// claudeBuiltInServers are the client's own servers that act outside the worktree.
var claudeBuiltInServers = []string{"claude-in-chrome", "computer-use"}

// claudeHookSwitches are the variables behind --bare and --safe-mode, each of
// which turns every hook off.
var claudeHookSwitches = []string{"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"}

// closeOtherSources keeps the role where strict mode does not, and warns where
// nothing can. managedConfig is [Claude.ManagedConfig].
func (d *claudeDraft) closeOtherSources(managedConfig string) {
	if hasFlag(d.Args, "--plugin-dir", "--plugin-url") {
		d.warnf(warning.ServerConfig, "the servers of a plugin from --plugin-dir or --plugin-url do not start: name its folder in CLAUDE_CODE_PLUGIN_DIRS, or install it")
	}
	d.warnOfDeliveredSettings()
	if d.Gate == nil {
		return
	}
	managed := readManagedSettings(managedConfig)
	d.denyOutsideRole(claudeBuiltInServers)
	for _, path := range slices.Sorted(maps.Keys(managed)) {
		d.denyOutsideRole(keysOf(managed[path].Get("managedMcpServers")))
		if managed[path].Get("allowManagedHooksOnly").Bool() || managed[path].Get("disableAllHooks").Bool() {
			d.warnf(warning.RoleNotHeld, "%s turns the gate off, so allowed tool lists and the subagent role hold only with the gateway on", path)
		}
	}
	for _, name := range d.denyOutsideRole(d.callersServers()) {
		d.warnf(warning.ServerConfig, "the server %s from the client's arguments does not start, since the role lacks it", name)
	}
	d.keepHooksOn()
	d.warnOfStandingPermissions()
}

// denyOutsideRole denies those of names that the role lacks, and returns them.
func (d *claudeDraft) denyOutsideRole(names []string) (denied []string) {
	for _, name := range names {
		// A denial goes by name alone, so it would also stop the launch's own server.
		isGiven := slices.Contains(d.result.Servers, name)
		if !isGiven && !d.Access.Server(name).Allowed {
			claudesettings.DenyName(&d.settings, name)
			denied = append(denied, name)
		}
	}
	return denied
}

// callersServers names the servers that --mcp-config and --agents declare.
func (d *claudeDraft) callersServers() (names []string) {
	for _, value := range flagValues(d.Args, "--mcp-config") {
		names = append(names, keysOf(d.readArgument(value).Get("mcpServers"))...)
	}
	for _, value := range flagValues(d.Args, "--agents") {
		for _, agent := range d.readArgument(value).Map() {
			// An element is a map of definitions, or the name of a server that runs already.
			for _, element := range agent.Get("mcpServers").Array() {
				names = append(names, keysOf(element)...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// readArgument reads JSON that is given as itself or as a file. What it cannot
// read is empty: the client refuses to start with that.
func (d *claudeDraft) readArgument(value string) gjson.Result {
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		return gjson.Parse(value)
	}
	root, _ := jsonc.Read(layout.From(d.Dir, value))
	return root
}

// flagValues returns the values of a flag that takes all the words up to the next flag.
func flagValues(args []string, flag string) (values []string) {
	inFlag := false
	for _, arg := range optionsOf(args) {
		value, joined := strings.CutPrefix(arg, flag+"=")
		switch {
		case joined:
			values = append(values, value)
			inFlag = false
		case strings.HasPrefix(arg, "-"):
			inFlag = arg == flag
		case inFlag:
			values = append(values, arg)
		}
	}
	return values
}

func keysOf(object gjson.Result) []string { return slices.Sorted(maps.Keys(object.Map())) }

// readManagedSettings returns an administrator's settings files, by path. They lie
// beside managed-mcp.json.
func readManagedSettings(managedConfig string) map[string]gjson.Result {
	dir := "/etc/claude-code"
	switch {
	case managedConfig != "":
		dir = filepath.Dir(managedConfig)
	case runtime.GOOS == "darwin":
		dir = "/Library/Application Support/ClaudeCode"
	}
	paths := []string{filepath.Join(dir, "managed-settings.json")}
	dropIns := filepath.Join(dir, "managed-settings.d")
	for _, name := range state.Names(dropIns, ".json") {
		paths = append(paths, filepath.Join(dropIns, name+".json"))
	}
	files := map[string]gjson.Result{}
	for _, path := range paths {
		files[path], _ = jsonc.Read(path) // What we cannot read, the client cannot either.
	}
	return files
}

// keepHooksOn overrides the variables that would take the gate away, whether the
// environment or a settings file sets them.
func (d *claudeDraft) keepHooksOn() {
	for _, name := range claudeHookSwitches {
		jsonc.Set(&d.settings, "0", "env", name)
		if d.userEnv().Get(name) != "" {
			d.result.Env[name] = "0"
		}
	}
	if hasFlag(d.Args, "--bare", "--safe-mode") {
		d.warnf(warning.RoleNotHeld, "--bare and --safe-mode skip the gate, so allowed tool lists and the subagent role hold only with the gateway on")
	}
}

// warnOfStandingPermissions names the settings that let an unattended agent do more
// than its launch allows. The client adds their rules to ours, and has no way to
// drop those without the rest of the file.
func (d *claudeDraft) warnOfStandingPermissions() {
	if !d.Unattended {
		return
	}
	paths := []string{
		filepath.Join(d.usersClaudeDir(), "settings.json"),
		filepath.Join(d.Dir, ".claude/settings.json"),
		filepath.Join(d.Dir, claudesettings.LocalFile),
		filepath.Join(d.MainDir, claudesettings.LocalFile),
	}
	// A rule for an MCP tool is harmless: the gate comes before it.
	widens := func(rule string) bool { return !strings.HasPrefix(rule, "mcp__") }
	for _, path := range slices.Compact(paths) {
		settings, _ := jsonc.Read(path) // The client ignores a file that it cannot read.
		rules := jsonc.Strings(settings.Get("permissions.allow"))
		if slices.ContainsFunc(rules, widens) {
			d.warnf(warning.RoleNotHeld, "the allow rules in %s apply to this unattended agent too, beyond its allowed commands", path)
		}
	}
}

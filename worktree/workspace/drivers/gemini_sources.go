package drivers

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/worktree/warning"
)

// geminiSources are the places that Gemini CLI takes servers and hooks from.
type geminiSources struct {
	// The settings, from the lowest rank to the highest. A launch replaces only user.
	systemDefaults, user, system gjson.Result
	systemFile                   string
	// extensions holds the folder of each one.
	extensions []string
}

func readGeminiSources(d *draft) (sources geminiSources, err error) {
	systemDir := "/etc/gemini-cli"
	if runtime.GOOS == "darwin" {
		systemDir = "/Library/Application Support/GeminiCli"
	}
	sources.systemFile = cmp.Or(d.userEnv().Get("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(systemDir, "settings.json"))
	besideSystem := filepath.Join(filepath.Dir(sources.systemFile), "system-defaults.json")
	// If one of these two does not parse, the client says so and exits.
	sources.system, _ = jsonc.Read(sources.systemFile)
	sources.systemDefaults, _ = jsonc.Read(cmp.Or(d.userEnv().Get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), besideSystem))

	for _, dir := range entryPaths(filepath.Join(filepath.Dir(d.userFile()), "extensions")) {
		// "gemini extensions link" leaves only a note of where the extension is.
		note, _ := jsonc.Read(filepath.Join(dir, ".gemini-extension-install.json"))
		if note.Get("type").Str == "link" {
			dir = note.Get("source").Str
		}
		sources.extensions = append(sources.extensions, dir)
	}
	sources.user, err = jsonc.Read(d.userFile())
	return sources, err
}

// entryPaths lists a folder, which need not exist.
func entryPaths(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths
}

// setting returns the value that counts among the settings files.
func (s geminiSources) setting(path string) gjson.Result {
	for _, settings := range []gjson.Result{s.system, s.user} {
		if value := settings.Get(path); value.Exists() {
			return value
		}
	}
	return s.systemDefaults.Get(path)
}

// restartsInSandbox reports whether the client will start itself again in a
// sandbox. That second process inherits the trust that --skip-trust gave the first.
func (s geminiSources) restartsInSandbox(d *draft) bool {
	if variable := d.userEnv().Get("GEMINI_SANDBOX"); variable != "" {
		return variable != "0" && variable != "false"
	}
	sandbox := s.setting("tools.sandbox")
	namesCommand := sandbox.Str != "" && sandbox.Str != "false"
	return hasFlag(d.Args, "-s", "--sandbox") || namesCommand || sandbox.Bool() || sandbox.Get("enabled").Bool()
}

// excludeServers turns off the servers that a launch cannot take out of their
// files. It names each, because a list of the allowed ones would also approve
// all of their tools.
func (s geminiSources) excludeServers(d *draft) (settings jsonc.Additions) {
	outside := slices.DeleteFunc(s.otherServers(d), func(name string) bool { return d.Access.Server(name).Allowed })
	// Nobody has approved a branch's servers, so it is not enough that the role allows them.
	outside = append(outside, geminiAgentServers(d, filepath.Join(d.Dir, ".gemini"))...)
	for _, name := range outside {
		if !slices.Contains(d.result.Servers, name) {
			jsonc.Add(&settings, name, "mcp", "excluded")
		}
	}
	if len(settings) > 0 && hasFlag(d.Args, "--allowed-mcp-server-names") {
		d.warnf(warning.RoleNotHeld, "--allowed-mcp-server-names makes Gemini CLI start the servers that it names, even outside the role")
	}
	for _, name := range d.result.Servers {
		if jsonc.Get(s.system, "mcpServers", name).Exists() {
			d.warnf(warning.ServerConfig, "%s defines %s too, and Gemini CLI lets that definition win", s.systemFile, name)
		}
	}

	// The built-in browser agent starts a server that no list of servers covers.
	const browserServer = "chrome-devtools"
	const browserSwitch = "agents.overrides.browser_agent.enabled"
	switch {
	case d.Access.Server(browserServer).Allowed:
	case s.system.Get(browserSwitch).Bool():
		d.warnf(warning.RoleNotHeld, "%s turns on Gemini CLI's browser agent, whose server is outside the role", s.systemFile)
	case s.setting(browserSwitch).Bool():
		d.warnf(warning.ServerConfig, "Gemini CLI's browser agent is off in this launch, since the role lacks the server %s", browserServer)
		jsonc.Set(&settings, false, "agents", "overrides", "browser_agent", "enabled")
	}
	return settings
}

// otherServers names the servers of the system, of extensions and of the user's agents.
func (s geminiSources) otherServers(d *draft) (names []string) {
	declaring := []gjson.Result{s.systemDefaults, s.system}
	for _, dir := range s.extensions {
		manifest, _ := jsonc.Read(filepath.Join(dir, "gemini-extension.json")) // The client skips a broken one too.
		declaring = append(declaring, manifest)
		names = append(names, geminiAgentServers(d, dir)...)
	}
	for _, file := range declaring {
		names = append(names, jsonc.Strings(file.Get("mcpServers.@keys"))...)
	}
	if s.setting("mcp.serverCommand").Str != "" {
		names = append(names, "mcp") // The client's name for that server.
	}
	return append(names, geminiAgentServers(d, filepath.Dir(d.userFile()))...)
}

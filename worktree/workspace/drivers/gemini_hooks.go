package drivers

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// turnGateOn adds the gate as a hook. Where the user has turned hooks off, it
// turns them on for the gate alone.
func (s geminiSources) turnGateOn(d *draft) (settings jsonc.Additions) {
	const hooksSwitch = "hooksConfig.enabled"
	switch {
	case s.system.Get(hooksSwitch).Type == gjson.False:
		d.warnf(`%s turns hooks off, so the gate does not run: a tool list with globs holds only with "gateway": true`, s.systemFile)
	case s.setting(hooksSwitch).Type == gjson.False:
		jsonc.Set(&settings, true, "hooksConfig", "enabled")
		jsonc.Set(&settings, json.RawMessage("{}"), "hooks")
		for _, name := range s.otherHooks(d) {
			jsonc.Add(&settings, name, "hooksConfig", "disabled")
		}
	}
	jsonc.Add(&settings, d.shellHook("^mcp_|mcp_resource"), "hooks", "BeforeTool")
	return settings
}

// otherHooks names the hooks of the system and of extensions.
func (s geminiSources) otherHooks(d *draft) []string {
	names := append(geminiHookNames(s.systemDefaults), geminiHookNames(s.system)...)
	for _, dir := range s.extensions {
		file, _ := jsonc.Read(filepath.Join(dir, "hooks", "hooks.json")) // The client skips a broken one too.
		// The client sees an installed extension through the private home.
		seenAt := dir
		inConfigDir, installed := strings.CutPrefix(dir, filepath.Dir(d.userFile())+"/extensions/")
		if installed {
			seenAt = filepath.Join(d.privatePath("gemini"), ".gemini", "extensions", inConfigDir)
		}
		variables := strings.NewReplacer("${extensionPath}", seenAt, "${workspacePath}", d.Dir, "${/}", "/", "${pathSeparator}", "/")
		for _, name := range geminiHookNames(file) {
			names = append(names, variables.Replace(name))
		}
	}
	return names
}

// geminiHookNames returns what the client calls each hook in a file.
func geminiHookNames(file gjson.Result) (names []string) {
	for _, event := range file.Get("hooks.@values").Array() {
		for _, hook := range event.Get("#.hooks|@flatten").Array() {
			names = append(names, cmp.Or(hook.Get("name").Str, hook.Get("command").Str))
		}
	}
	return names
}

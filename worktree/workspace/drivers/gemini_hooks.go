package drivers

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/worktree/warning"
)

// addHooks adds the gate and the keeper's signals. Where the user has turned hooks
// off, it turns them on for these alone.
func (s geminiSources) addHooks(d *draft) (settings jsonc.Additions) {
	const hooksSwitch = "hooksConfig.enabled"
	systemForbids := s.system.Get(hooksSwitch).Type == gjson.False
	switch {
	case d.Gate == nil && d.Signal == nil:
		return nil
	case systemForbids && d.Gate == nil:
		d.warnf(warning.NotWatched, "%s turns hooks off, so little can be seen of what the agent does", s.systemFile)
	case systemForbids:
		d.warnf(warning.RoleNotHeld, `%s turns hooks off, so the gate does not run: a tool list with globs holds only with "gateway": true`, s.systemFile)
	case s.setting(hooksSwitch).Type == gjson.False:
		jsonc.Set(&settings, true, "hooksConfig", "enabled")
		jsonc.Set(&settings, json.RawMessage("{}"), "hooks")
		for _, name := range s.otherHooks(d) {
			jsonc.Add(&settings, name, "hooksConfig", "disabled")
		}
	}
	if d.Gate != nil {
		jsonc.Add(&settings, d.shellHook("^mcp_|mcp_resource"), "hooks", "BeforeTool")
	}
	if d.Signal != nil {
		settings = append(settings, geminiSignals(d.Signal)...)
	}
	return settings
}

// geminiSignals has the client tell the keeper what happens, by hooks and by its title.
func geminiSignals(signal []string) (settings jsonc.Additions) {
	type command struct {
		Type    string `json:"type"`
		Name    string `json:"name"`
		Command string `json:"command"`
		// Timeout is in milliseconds.
		Timeout int `json:"timeout,omitempty"`
	}
	hook := command{Type: "command", Name: "coppice", Command: shell.Join(signal...)}
	for _, event := range []string{"SessionStart", "BeforeAgent", "AfterAgent", "BeforeTool", "AfterTool"} {
		jsonc.Add(&settings, map[string][]command{"hooks": {hook}}, "hooks", event)
	}
	hook.Timeout = answerPatience * 1000 // This one waits while an earlier dialog is open.
	jsonc.Add(&settings, map[string][]command{"hooks": {hook}}, "hooks", "Notification")

	jsonc.Set(&settings, true, "ui", "dynamicWindowTitle")
	jsonc.Set(&settings, false, "ui", "hideWindowTitle")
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

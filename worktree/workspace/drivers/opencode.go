package drivers

import (
	"context"
	"encoding/json"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/worktree/warning"
)

// OpenCode drives opencode. A private file defines the servers. The switches
// for servers and tools go in OPENCODE_CONFIG_CONTENT, which outranks every
// file of the user's. Each server inherits that variable, so it holds no
// definitions. An agent with a role also gets a plugin, which runs the gate.
// One that is watched gets others, which report what it does and steer it.
type OpenCode struct{}

// Client implements [Driver].
func (OpenCode) Client() mcpcfg.Client { return mcpcfg.OpenCode() }

// Prepare implements [Driver].
func (o OpenCode) Prepare(_ context.Context, request Request) (Invocation, error) {
	d := newDraft(o.Client(), request)
	if err := o.chooseOptions(d); err != nil {
		return Invocation{}, err
	}
	customConfig, err := o.readCustomConfig(d)
	if err != nil {
		return Invocation{}, err
	}
	switches := o.switches(d)
	o.anchorServers(d)
	if err := o.writeServers(d, customConfig); err != nil {
		return Invocation{}, err
	}
	ignoreProject, err := d.mustIgnoreProjectFiles()
	if err != nil {
		return Invocation{}, err
	}
	if ignoreProject {
		d.result.Env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
		o.keepInstructions(d, &switches)
	}
	if err := o.addPlugin(d, &switches); err != nil {
		return Invocation{}, err
	}
	if err := o.addSignals(d, &switches); err != nil {
		return Invocation{}, err
	}
	if err := o.addInstructions(d, &switches); err != nil {
		return Invocation{}, err
	}
	if err := o.setContent(d, switches); err != nil {
		return Invocation{}, err
	}
	if err := o.addArgsAndPrompt(d); err != nil {
		return Invocation{}, err
	}
	return d.result, nil
}

// readCustomConfig returns the text of the user's own OPENCODE_CONFIG, whose
// place the private file takes, or nil.
func (OpenCode) readCustomConfig(d *draft) ([]byte, error) {
	custom := d.userEnv().Get("OPENCODE_CONFIG")
	if custom == "" {
		return nil, nil
	}
	if !filepath.IsAbs(custom) {
		custom = filepath.Join(d.Dir, custom) // That is where opencode would look.
	}
	file, err := d.client.ReadFile(custom)
	if err != nil {
		return nil, err
	}
	d.Found.Servers = append(d.Found.Servers, file.Servers...)
	text, err := jsonc.ReadText(custom)
	if err != nil || text == nil {
		return nil, err
	}
	return anchorConfig(custom, text)
}

func (o OpenCode) writeServers(d *draft, customConfig []byte) (err error) {
	var config []byte
	if customConfig == nil {
		config, err = d.renderServers()
	} else {
		config, err = o.replaceServersOnly(d, customConfig)
	}
	if err != nil {
		return err
	}
	d.result.Env["OPENCODE_CONFIG"] = d.privatePath("opencode.json")
	return state.WriteFile(d.privatePath("opencode.json"), config)
}

// replaceServersOnly keeps the user's tool switches, which replacing a server drops.
func (OpenCode) replaceServersOnly(d *draft, customConfig []byte) ([]byte, error) {
	before, err := jsonc.Parse("OPENCODE_CONFIG", customConfig)
	if err != nil {
		return nil, err
	}
	config, err := d.replaceServers(customConfig)
	if err != nil || !before.Get("tools").Exists() {
		return config, err
	}
	var restore jsonc.Additions
	jsonc.Set(&restore, json.RawMessage(before.Get("tools").Raw), "tools")
	return restore.ApplyTo(config)
}

// keepInstructions names the project's instructions, which opencode stops looking
// for when it is told to ignore the project's config.
func (OpenCode) keepInstructions(d *draft, switches *jsonc.Additions) {
	names := []string{"AGENTS.md"}
	if d.userEnv().Get("OPENCODE_DISABLE_CLAUDE_CODE", "OPENCODE_DISABLE_CLAUDE_CODE_PROMPT") == "" {
		names = append(names, "CLAUDE.md")
	}
	for _, name := range names {
		file := filepath.Join(d.Dir, name)
		if state.Exists(file) {
			jsonc.Add(switches, file, "instructions")
			return
		}
	}
}

// setContent puts the switches in the variable that outranks the user's files.
func (OpenCode) setContent(d *draft, switches jsonc.Additions) error {
	const variable = "OPENCODE_CONFIG_CONTENT"
	inherited, err := jsonc.Parse(variable, []byte(d.userEnv().Get(variable)))
	if err != nil {
		return err
	}
	if len(inherited.Map()) > 0 {
		d.warnf(warning.SettingIgnored, "the inherited %s is replaced in this launch", variable)
	}
	content, err := switches.ApplyTo(nil)
	if err != nil {
		return err
	}
	d.result.Env[variable] = string(jsonc.Marshal(json.RawMessage(content)))
	return nil
}

// switches turns off every server of the user's, and then turns on the launch's.
func (o OpenCode) switches(d *draft) (switches jsonc.Additions) {
	for _, name := range d.usersServerNames() {
		jsonc.Set(&switches, false, "mcp", name, "enabled")
	}
	d.leaveOut(d.turnedOffByUser)
	offByUser := o.toolsTurnedOff(d)
	for i, server := range d.Servers {
		jsonc.Set(&switches, true, "mcp", server.Name, "enabled")
		switches = append(switches, o.toolSwitches(d, server, offByUser)...)
		// The switches hold these lists now.
		d.Servers[i].AllowedTools = nil
		d.Servers[i].DeniedTools = nil
	}
	return switches
}

// toolsTurnedOff returns the globs of the tools that the user has turned off.
func (OpenCode) toolsTurnedOff(d *draft) (globs []string) {
	for _, file := range d.client.UserFiles(d.Env) {
		root, _ := jsonc.Read(file) // It has been read for its servers already.
		for glob, on := range root.Get("tools").Map() {
			if on.Raw == "false" {
				globs = append(globs, glob)
			}
		}
	}
	slices.Sort(globs)
	return globs
}

// toolSwitches writes one server's tool lists as switches, of which the last
// match counts.
func (OpenCode) toolSwitches(d *draft, server mcpcfg.Server, offByUser []string) (switches jsonc.Additions) {
	prefix := openCodeToolName(server.Name, "")
	allowed := d.Access.AllowedTools(server.Name)
	if allowed == nil {
		allowed = server.AllowedTools
	}
	if allowed != nil {
		jsonc.Set(&switches, false, "tools", prefix+"*")
		for _, tool := range allowed {
			name := openCodeToolName(server.Name, tool)
			if !matchesAny(offByUser, name) {
				jsonc.Set(&switches, true, "tools", name)
			}
		}
		// An allowed glob may have turned some of these on again.
		for _, glob := range offByUser {
			if strings.HasPrefix(glob, prefix) {
				jsonc.Set(&switches, false, "tools", glob)
			}
		}
	}
	for _, tool := range slices.Concat(server.DeniedTools, d.Access.DeniedTools(server.Name)) {
		// Any "permission" of the user's outranks a switch in "tools".
		jsonc.Set(&switches, "deny", "permission", openCodeToolName(server.Name, tool))
	}
	return switches
}

// notInOpenCodeGlob matches the characters that opencode replaces in a tool's
// name, but for its two wildcards.
var notInOpenCodeGlob = lazy.Regexp(`[^\w*?-]`)

// openCodeToolName spells a tool, or a glob of tools, as opencode does.
func openCodeToolName(server, tool string) string {
	prefix := strings.TrimPrefix(gate.ToolPrefix(server), "mcp__")
	return prefix + "_" + notInOpenCodeGlob().ReplaceAllString(tool, "_")
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

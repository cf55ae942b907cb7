package drivers

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles/gate"
)

// OpenCode drives opencode. A private file defines the servers. The switches
// for servers and tools go in OPENCODE_CONFIG_CONTENT, which outranks every
// file. Each server inherits that variable, so it holds no definitions.
type OpenCode struct{}

// Client implements [Driver].
func (OpenCode) Client() mcpcfg.Client { return mcpcfg.OpenCode() }

// Prepare implements [Driver].
func (o OpenCode) Prepare(_ context.Context, request Request) (Invocation, error) {
	d := newDraft(o.Client(), request)
	customConfig, err := o.readCustomConfig(d)
	if err != nil {
		return Invocation{}, err
	}
	if err := o.setSwitches(d); err != nil {
		return Invocation{}, err
	}
	if err := o.writeServers(d, customConfig); err != nil {
		return Invocation{}, err
	}
	ignoreProject, err := d.mustIgnoreProjectFiles()
	if err != nil {
		return Invocation{}, err
	}
	if ignoreProject {
		d.result.Env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
	}

	callerAskedToRun := slices.Contains(optionsOf(d.Args), "run")
	if d.Headless && !callerAskedToRun {
		d.addArgs("run")
	}
	d.addArgs(d.Args...)
	if d.Prompt != "" && (d.Headless || callerAskedToRun) {
		d.addArgs("--", d.Prompt)
	} else if d.Prompt != "" {
		d.addArgs("--prompt=" + d.Prompt)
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
	file, err := d.client.ReadFile(custom)
	if err != nil {
		return nil, err
	}
	d.Found.Servers = append(d.Found.Servers, file.Servers...)
	return jsonc.ReadText(custom)
}

func (OpenCode) writeServers(d *draft, customConfig []byte) (err error) {
	var config []byte
	if customConfig == nil {
		config, err = d.renderServers()
	} else {
		config, err = d.replaceServers(customConfig)
	}
	if err != nil {
		return err
	}
	d.result.Env["OPENCODE_CONFIG"] = d.privatePath("opencode.json")
	return state.WriteFile(d.privatePath("opencode.json"), config)
}

// setSwitches turns off every server of the user's, and then turns on the launch's.
func (o OpenCode) setSwitches(d *draft) error {
	const variable = "OPENCODE_CONFIG_CONTENT"
	inherited, err := jsonc.Parse(variable, []byte(d.userEnv().Get(variable)))
	if err != nil {
		return err
	}
	if len(inherited.Map()) > 0 {
		d.warnf("the inherited %s is replaced in this launch", variable)
	}

	var switches jsonc.Additions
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
	content, err := switches.ApplyTo(nil)
	if err != nil {
		return err
	}
	d.result.Env[variable] = string(jsonc.Marshal(json.RawMessage(content)))
	return nil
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
	prefix := strings.TrimPrefix(gate.ToolPrefix(server.Name), "mcp__") + "_"
	allowed := d.Access.AllowedTools(server.Name)
	if allowed == nil {
		allowed = server.AllowedTools
	}
	if allowed != nil {
		jsonc.Set(&switches, false, "tools", prefix+"*")
		for _, tool := range allowed {
			if !matchesAny(offByUser, prefix+tool) {
				jsonc.Set(&switches, true, "tools", prefix+tool)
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
		jsonc.Set(&switches, false, "tools", prefix+tool)
	}
	return switches
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

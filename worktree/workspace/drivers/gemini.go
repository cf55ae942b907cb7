package drivers

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
)

// Gemini drives Gemini CLI, through a private GEMINI_CLI_HOME.
type Gemini struct{}

// Client implements [Driver].
func (Gemini) Client() mcpcfg.Client { return mcpcfg.Gemini() }

// Prepare implements [Driver].
func (g Gemini) Prepare(_ context.Context, request Request) (Invocation, error) {
	d := newDraft(g.Client(), request)
	d.Headless = d.Headless || hasFlag(d.Args, "-p", "--prompt")

	home := d.privatePath("gemini")
	configDir := filepath.Join(home, ".gemini")
	// Without the user's trusted folders the client reads no project settings.
	if err := linkEntries(filepath.Dir(d.userFile()), configDir, "settings.json", "trustedFolders.json"); err != nil {
		return Invocation{}, err
	}
	if err := g.writeSettings(d, configDir); err != nil {
		return Invocation{}, err
	}
	projectFile := d.client.ProjectFiles[0]
	if state.Exists(filepath.Join(d.Dir, projectFile)) {
		d.warnf("Gemini CLI does not read %s in this launch: its other settings do not apply", projectFile)
	}
	d.result.Env["GEMINI_CLI_HOME"] = home
	d.result.Env["GEMINI_CLI_TRUST_WORKSPACE"] = ""

	d.addArgs("--skip-trust")
	if d.Unattended {
		d.addArgs("--approval-mode=auto_edit")
	}
	d.addArgs(d.Args...)
	if d.Prompt != "" && d.Headless {
		d.addArgs("--prompt=" + d.Prompt)
	} else if d.Prompt != "" {
		d.addArgs("--prompt-interactive=" + d.Prompt)
	}
	return d.result, nil
}

// writeSettings copies the user's settings, with the launch's servers in place
// of the user's.
func (g Gemini) writeSettings(d *draft, configDir string) error {
	users, err := jsonc.Read(d.userFile())
	if err != nil {
		return err
	}
	d.leaveOut(g.turnedOff(d, users))
	d.narrowToolLists()
	text, err := d.replaceServers([]byte(users.Raw))
	if err != nil {
		return err
	}

	// --allowed-mcp-server-names would approve every tool, asked for or not.
	settings := d.preapproveServers("trust", jsonc.Marshal(true))
	jsonc.Set(&settings, true, "security", "folderTrust", "enabled")
	if len(jsonc.Strings(users.Get("mcp.allowed"))) > 0 {
		for _, name := range d.Exempt {
			jsonc.Add(&settings, name, "mcp", "allowed")
		}
	}
	for _, name := range g.extensionServers(configDir) {
		if !d.Access.Server(name).Allowed {
			jsonc.Add(&settings, name, "mcp", "excluded")
		}
	}
	if d.Gate != nil {
		jsonc.Add(&settings, d.shellHook("^mcp_|mcp_resource"), "hooks", "BeforeTool")
	}
	text, err = settings.ApplyTo(text)
	if err != nil {
		return err
	}
	return state.WriteFile(filepath.Join(configDir, "settings.json"), text)
}

// turnedOff knows each of the ways in which a user can turn a server off.
func (Gemini) turnedOff(d *draft, users gjson.Result) func(name string) bool {
	allowed := jsonc.Strings(users.Get("mcp.allowed"))
	excluded := jsonc.Strings(users.Get("mcp.excluded"))
	// If this file does not parse, the client will say so.
	enablement, _ := jsonc.Read(filepath.Join(filepath.Dir(d.userFile()), "mcp-server-enablement.json"))
	return func(name string) bool {
		notListed := len(allowed) > 0 && !slices.Contains(allowed, name)
		disabled := jsonc.Get(enablement, name, "enabled").Raw == "false"
		return notListed || disabled || slices.Contains(excluded, name) || d.turnedOffByUser(name)
	}
}

// extensionServers names the servers that the user's extensions bring along.
func (g Gemini) extensionServers(configDir string) (names []string) {
	manifests, _ := filepath.Glob(filepath.Join(configDir, "extensions", "*", "gemini-extension.json"))
	for _, manifest := range manifests {
		file, _ := g.Client().ReadFile(manifest) // The client skips a broken one too.
		names = append(names, mcpcfg.Names(file.Servers)...)
	}
	return names
}

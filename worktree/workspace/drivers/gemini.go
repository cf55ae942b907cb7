package drivers

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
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
	sources, err := readGeminiSources(d)
	if err != nil {
		return Invocation{}, err
	}
	if err := g.linkHome(d, home, sources.user); err != nil {
		return Invocation{}, err
	}
	if err := g.keepProjectUnread(d, configDir, sources); err != nil {
		return Invocation{}, err
	}
	if err := g.writeSettings(d, configDir, sources); err != nil {
		return Invocation{}, err
	}
	if err := g.keepChats(d, configDir); err != nil {
		return Invocation{}, err
	}
	d.result.Env["GEMINI_CLI_HOME"] = home
	d.result.Headless = d.Headless

	d.addArgs(geminiFirstArg)
	if d.Unattended {
		d.addArgs("--approval-mode=auto_edit")
	}
	g.addOptions(d)
	d.addArgs(d.Args...)
	if d.Prompt != "" && d.Headless {
		d.addArgs("--prompt=" + d.Prompt)
	} else if d.Prompt != "" {
		d.addArgs("--prompt-interactive=" + d.Prompt)
	}
	return d.result, nil
}

// underHome matches a path that starts with ~/ in JSON or in an argument. Its
// group is the entry of the home directory that the path goes through.
var underHome = lazy.Regexp(`[",=]~/([^/",]+)`)

// linkHome gives the private home what the client looks for in the user's,
// outside .gemini. It takes GEMINI_CLI_HOME for the home directory throughout.
func (Gemini) linkHome(d *draft, private string, settings gjson.Result) error {
	configDir := filepath.Dir(d.userFile())
	home := filepath.Dir(configDir)
	// .agents holds skills. The settings may name policies and folders as ~/...
	names := []string{".agents", ".env"}
	for _, match := range underHome().FindAllStringSubmatch(settings.Raw+string(jsonc.Marshal(d.Args)), -1) {
		names = append(names, match[1])
	}
	for _, name := range names {
		target := filepath.Join(home, name)
		// The client reads .gemini/.env only in a trusted folder, and it often holds the key.
		if name == ".env" && state.Exists(filepath.Join(configDir, name)) {
			target = filepath.Join(configDir, name)
		}
		if !state.Exists(target) {
			continue
		}
		err := os.Symlink(target, filepath.Join(private, name))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// keepProjectUnread sees that the folder is untrusted while the client loads its
// settings, since a project's file could add a server, or turn the gate off.
// --skip-trust takes effect only after that.
func (Gemini) keepProjectUnread(d *draft, configDir string, sources geminiSources) error {
	d.result.Env["GEMINI_CLI_TRUST_WORKSPACE"] = ""
	const trustedFolders = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"
	if d.userEnv().Get(trustedFolders) != "" {
		d.result.Env[trustedFolders] = filepath.Join(configDir, "trustedFolders.json")
	}

	projectFile := d.client.ProjectFiles[0]
	if !state.Exists(filepath.Join(d.Dir, projectFile)) {
		return nil
	}
	trustsEveryFolder := sources.system.Get("security.folderTrust.enabled").Type == gjson.False
	switch {
	case trustsEveryFolder && d.Gate != nil:
		refusal := fault.Errorf(ErrInvalid, "%s turns folder trust off, so Gemini CLI would read %s, which outranks the role", sources.systemFile, projectFile)
		return fault.Hint(refusal, "Have security.folderTrust.enabled taken out of the system's settings, or use another client.")
	case trustsEveryFolder:
		d.warnf(warning.RoleNotHeld, "%s turns folder trust off, so Gemini CLI reads %s and starts its servers, approved or not", sources.systemFile, projectFile)
	case sources.restartsInSandbox(d):
		d.warnf(warning.RoleNotHeld, "in its own sandbox Gemini CLI reads %s, which can start servers outside the role and turn the gate off", projectFile)
	default:
		d.warnf(warning.SettingIgnored, "Gemini CLI does not read %s in this launch: its other settings do not apply", projectFile)
	}
	return nil
}

// writeSettings copies the user's settings, with the launch's servers in place
// of the user's.
func (g Gemini) writeSettings(d *draft, configDir string, sources geminiSources) error {
	users := sources.user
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
	settings = append(settings, sources.excludeServers(d)...)
	settings = append(settings, sources.addHooks(d)...)
	instructions, err := sources.addInstructions(d, configDir)
	if err != nil {
		return err
	}
	settings = append(settings, instructions...)
	text, err = settings.ApplyTo(text)
	if err != nil {
		return err
	}
	text = append(bytes.TrimSpace(text), '\n')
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

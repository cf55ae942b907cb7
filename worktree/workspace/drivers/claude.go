package drivers

import (
	"context"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/worktree/warning"
)

// Claude drives Claude Code. Strict mode keeps it to one private file of
// servers, and a private settings file holds the gate and the permissions.
type Claude struct {
	// ManagedConfig is the path of managed-mcp.json. Empty means the system's.
	ManagedConfig string
}

// Client implements [Driver].
func (Claude) Client() mcpcfg.Client { return mcpcfg.ClaudeCode() }

// ChooseServers returns the servers under the names that the client should know them
// by, and whether it takes their definitions from a launch. A plugin's server keeps its long
// name, so that its tools have the names that the user's rules know.
func (c Claude) ChooseServers(servers []mcpcfg.Server) (named []mcpcfg.Server, takesDefinitions bool) {
	for _, server := range servers {
		server.Name = server.QualifiedName()
		server.Plugin = ""
		named = append(named, server)
	}
	return named, c.managedFile() == ""
}

// managedFile returns the file by which an administrator has taken control of
// the servers, or "".
func (c Claude) managedFile() string {
	if !state.Exists(c.managedPath()) {
		return ""
	}
	return c.managedPath()
}

// managedPath is where that file would be, beside the administrator's settings.
func (c Claude) managedPath() string {
	path := "/etc/claude-code/managed-mcp.json"
	if runtime.GOOS == "darwin" {
		path = "/Library/Application Support/ClaudeCode/managed-mcp.json"
	}
	if c.ManagedConfig != "" {
		path = c.ManagedConfig
	}
	return path
}

// claudeDraft adds the settings that each step contributes to.
type claudeDraft struct {
	*draft
	settings jsonc.Additions
}

// Prepare implements [Driver].
func (c Claude) Prepare(_ context.Context, request Request) (_ Invocation, err error) {
	d := &claudeDraft{draft: newDraft(c.Client(), request)}
	if err := d.refuseSettingsFlag(); err != nil {
		return Invocation{}, err
	}
	// The client keeps only the last --settings, so the caller's go into ours.
	callersSettings, otherArgs := takeFlag(d.Args, "--settings")
	d.Args = otherArgs
	d.settings, err = claudesettings.FromFlags(callersSettings)
	if err != nil {
		return Invocation{}, err
	}

	managed := c.managedFile()
	if managed == "" {
		err = d.useStrictMode()
	} else {
		err = d.denyManagedServers(managed)
	}
	if err != nil {
		return Invocation{}, err
	}
	d.closeOtherSources(c.ManagedConfig)
	d.addToolRules()
	if err := d.confine(filepath.Dir(c.managedPath())); err != nil {
		return Invocation{}, err
	}
	if err := d.allowUnattendedWork(); err != nil {
		return Invocation{}, err
	}
	d.addSignals()
	if err := d.writeSettings(); err != nil {
		return Invocation{}, err
	}
	if err := d.copyConfigDir(); err != nil {
		return Invocation{}, err
	}
	d.addModeAndPrompt()
	return d.result, nil
}

func (d *claudeDraft) callerAskedToPrint() bool { return hasFlag(d.Args, "-p", "--print") }

// useStrictMode gives the client a file of servers, and has it read no other.
func (d *claudeDraft) useStrictMode() error {
	config, err := d.renderServers()
	if err != nil {
		return err
	}
	// A plugin whose servers are all left out is turned off, with its prompts.
	pluginServers := slices.DeleteFunc(slices.Clone(d.Found.Servers), func(s mcpcfg.Server) bool { return s.Plugin == "" })
	isLeftOut := func(s mcpcfg.Server) bool { return !slices.Contains(d.result.Servers, s.QualifiedName()) }
	d.settings = append(d.settings, claudesettings.Deny(pluginServers, isLeftOut)...)

	d.addArgs("--strict-mcp-config", "--mcp-config="+d.privatePath("mcp.json"))
	return state.WriteFile(d.privatePath("mcp.json"), config)
}

// denyManagedServers holds the role where a managed file forbids strict mode.
func (d *claudeDraft) denyManagedServers(managed string) error {
	if len(d.Exempt) > 0 {
		refusal := fault.Errorf(ErrInvalid, "%s forbids adding servers, and this launch needs %s", managed, d.Exempt[0])
		return fault.Hint(refusal, "Use another client.")
	}
	file, err := d.client.ReadFile(managed)
	if err != nil {
		return err
	}
	d.warnf(warning.SettingIgnored, "%s forbids strict mode, so the role is held by deniedMcpServers and the gate", managed)
	isDenied := func(s mcpcfg.Server) bool {
		// The administrator's servers need no approval from the user.
		approved := s.Approved || s.Source == mcpcfg.SourceFile
		return !approved || !d.Access.Server(s.QualifiedName()).Allowed
	}
	d.settings = append(d.settings, claudesettings.Deny(slices.Concat(file.Servers, d.Found.Servers), isDenied)...)
	d.result.Servers = mcpcfg.Names(slices.DeleteFunc(file.Servers, isDenied))
	return nil
}

// literalInRule keeps a path from being read as a pattern in a permission rule.
var literalInRule = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)

func (d *claudeDraft) allow(rule string) { jsonc.Add(&d.settings, rule, "permissions", "allow") }

// addToolRules approves servers ahead of time where nobody could be asked, and
// hides the tools that the role denies.
func (d *claudeDraft) addToolRules() {
	nobodyToAsk := d.Headless || d.Unattended || d.callerAskedToPrint()
	for _, server := range d.result.Servers {
		if nobodyToAsk || d.isExempt(server) {
			d.allow(gate.ToolPrefix(server))
		}
		if d.isExempt(server) {
			continue
		}
		for _, tool := range d.Access.DeniedTools(server) {
			// A rule knows only *. Other patterns are left to the gate.
			if !strings.ContainsAny(tool, `?[\`) {
				jsonc.Add(&d.settings, gate.ToolPrefix(server)+"__"+tool, "permissions", "deny")
			}
		}
	}
	if d.PromptFile != "" {
		d.allow("Read(/" + literalInRule.Replace(d.PromptFile) + ")")
	}
}

// allowUnattendedWork lets an unattended agent edit its worktree and run the
// allowed commands. Anything else is refused, in place of a question.
func (d *claudeDraft) allowUnattendedWork() error {
	if !d.Unattended {
		return nil
	}
	// That mode asks nothing either, and the user has chosen it by name.
	if d.PermissionMode != "bypassPermissions" {
		d.PermissionMode = "dontAsk"
	}
	d.allow("Edit(/" + literalInRule.Replace(d.Dir) + "/**)")
	if d.Sandbox != nil {
		d.allow("Bash") // The sandbox holds every command, so no list is needed.
		return nil
	}
	if d.AllowedCommands == nil {
		return nil
	}
	commands, err := d.AllowedCommands()
	for _, command := range commands {
		d.allow("Bash(" + command + ")")
	}
	return err
}

func (d *claudeDraft) writeSettings() error {
	// A settings file's env beats the process's, so the project's own settings
	// could change the role unless these come after them.
	for _, name := range slices.Sorted(maps.Keys(d.AgentEnv)) {
		jsonc.Set(&d.settings, d.AgentEnv[name], "env", name)
	}
	if d.Gate != nil {
		jsonc.Set(&d.settings, false, "disableAllHooks")
		jsonc.Add(&d.settings, gate.Hook(d.Gate), "hooks", "PreToolUse")
	}
	text, err := d.settings.ApplyTo(nil)
	if err != nil {
		return err
	}
	d.addArgs("--settings", d.privatePath("settings.json"))
	return state.WriteFile(d.privatePath("settings.json"), text)
}

// claudeSubcommands run even when they are given after "--".
var claudeSubcommands = strings.Fields("agents auth config doctor install mcp plugin plugins setup-token update upgrade")

func (d *claudeDraft) addModeAndPrompt() {
	if d.PermissionMode != "" && !hasFlag(d.Args, "--permission-mode", "--dangerously-skip-permissions") {
		d.addArgs("--permission-mode", d.PermissionMode)
	}
	d.addOptions()
	d.result.Headless = d.Headless || d.callerAskedToPrint()
	switch {
	case d.callerAskedToPrint():
		// The caller's own arguments make it headless.
	case d.Headless:
		d.addArgs("--print")
		d.askForStream()
		if d.BudgetUSD > 0 {
			d.addArgs("--max-budget-usd=" + strconv.FormatFloat(d.BudgetUSD, 'f', -1, 64))
		}
	default:
		d.warnOfDialogs()
	}
	d.addArgs(d.Args...)

	prompt := d.Prompt
	if slices.Contains(claudeSubcommands, prompt) {
		prompt += " " // With the space it is no longer the subcommand's name.
	}
	if prompt != "" {
		d.addArgs("--", prompt)
	}
}

// Supports implements [Supporter].
func (Claude) Supports(Request) Support { return Support{Model: true, Instructions: true, Asks: true} }

func (d *claudeDraft) addOptions() {
	if d.Model != "" {
		d.addArgs("--model=" + d.Model)
	}
	if d.Instructions != "" {
		d.addArgs("--append-system-prompt=" + d.Instructions)
	}
	if d.Resume != "" {
		d.addArgs(resumeFlag + d.Resume)
	}
}

func (d *claudeDraft) warnOfDialogs() {
	if !d.Found.Onboarded {
		d.warnf(warning.Dialog, "Claude Code will stop at its first-run dialog: run `claude` once yourself and finish it")
	}
	if !d.Found.Trusted {
		d.warnf(warning.Dialog, "Claude Code will stop at its folder-trust dialog: run `claude` once in %s and accept it, which covers every worktree", d.MainDir)
	}
}

package workspace

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/worktree"
)

// claudeSubcommands run even when given after "--".
var claudeSubcommands = strings.Fields("agents auth config doctor install mcp plugin plugins setup-token update upgrade")

func (l *launching) claude(ctx context.Context) error {
	theirSettings, args := takeFlag(l.opts.Args, "--settings")
	has := func(flags ...string) bool {
		return slices.ContainsFunc(options(args), func(arg string) bool { name, _, _ := strings.Cut(arg, "="); return slices.Contains(flags, name) })
	}
	if l.gate != nil && has("--bare", "--mcp-config") {
		l.warnf("--bare skips the gate, and --mcp-config starts servers outside the role")
	}
	s, err := callerSettings(theirSettings)
	if err != nil {
		return err
	}
	if err := l.claudeServers(&s); err != nil {
		return err
	}
	if err := l.claudePermissions(&s, l.opts.Headless || has("-p", "--print")); err != nil {
		return err
	}
	// A settings file's env beats the process's, so main's could change the role.
	for _, name := range slices.Sorted(maps.Keys(l.launch.Env)) {
		set(&s, l.launch.Env[name], "env", name)
	}
	if l.gate != nil {
		set(&s, false, "disableAllHooks")
		add(&s, gate.Hook(l.gate), "hooks", "PreToolUse")
	}
	if err := errors.Join(writeSettings(l.path("settings.json"), nil, s), l.claudeConfigDir(ctx)); err != nil {
		return err
	}
	l.args("--settings", l.path("settings.json"))
	if l.opts.PermissionMode != "" && !has("--permission-mode", "--dangerously-skip-permissions") {
		l.args("--permission-mode", l.opts.PermissionMode)
	}
	if l.opts.Headless && !has("-p", "--print") {
		l.args("--print")
	} else if !has("-p", "--print") {
		l.warnOfDialogs()
	}
	l.args(args...)
	if prompt := l.opts.Prompt; slices.Contains(claudeSubcommands, prompt) {
		l.args("--", prompt+" ")
	} else if prompt != "" {
		l.args("--", prompt)
	}
	return nil
}

func (l *launching) warnOfDialogs() {
	if !l.found.Onboarded {
		l.warnf("Claude Code will stop at its first-run dialog: run `claude` once yourself and finish it")
	}
	if !l.found.Trusted {
		l.warnf("Claude Code will stop at its folder-trust dialog: run `claude` once in %s and accept it, which covers every worktree", l.main())
	}
}

func (p *Project) managedConfig() string {
	dir := "/etc/claude-code"
	if runtime.GOOS == "darwin" {
		dir = "/Library/Application Support/ClaudeCode"
	}
	if path := cmp.Or(p.opts.ManagedConfig, dir+"/managed-mcp.json"); state.Exists(path) {
		return path
	}
	return ""
}

func (l *launching) claudeServers(s *settings) error {
	managed := l.managedConfig()
	if managed == "" {
		config, err := l.render(mcpcfg.ClaudeCode(), nil, nil)
		if err != nil {
			return err
		}
		plugins := slices.DeleteFunc(slices.Clone(l.found.Servers), func(s mcpcfg.Server) bool { return s.Plugin == "" })
		s.deny(plugins, func(s mcpcfg.Server) bool { return !slices.Contains(l.launch.Servers, s.QualifiedName()) })
		l.args("--strict-mcp-config", "--mcp-config="+l.path("mcp.json"))
		return state.WriteFile(l.path("mcp.json"), config)
	}
	if len(l.opts.Exempt) > 0 {
		return fault.Hint(fault.Errorf(worktree.ErrInvalid, "%s forbids adding servers, and this launch needs %s", managed, l.opts.Exempt[0].Name), "Use another client.")
	}
	file, err := mcpcfg.ClaudeCode().ReadFile(managed)
	if err != nil {
		return err
	}
	l.warnf("%s forbids strict mode, so the role is held by deniedMcpServers and the gate", managed)
	lacks := func(s mcpcfg.Server) bool {
		return !l.access.Server(s.QualifiedName()).Allowed || !s.Approved && s.Source != mcpcfg.SourceFile
	}
	s.deny(slices.Concat(file.Servers, l.found.Servers), lacks)
	l.launch.Servers = mcpcfg.Names(slices.DeleteFunc(file.Servers, lacks))
	return nil
}

func (l *launching) claudePermissions(s *settings, headless bool) error {
	for _, server := range l.launch.Servers {
		exempt := l.exempt(server)
		if exempt || headless || l.opts.Unattended {
			add(s, gate.ToolPrefix(server), "permissions", "allow")
		}
		for _, tool := range l.access.DeniedTools(server) {
			if !exempt && !strings.ContainsAny(tool, `?[\`) { // the gate knows those, and rules do not
				add(s, gate.ToolPrefix(server)+"__"+tool, "permissions", "deny")
			}
		}
	}
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)
	if prompt := l.path("prompt.md"); state.Exists(prompt) {
		add(s, "Read(/"+literal.Replace(prompt)+")", "permissions", "allow")
	}
	if !l.opts.Unattended {
		return nil
	}
	if l.opts.PermissionMode != "bypassPermissions" { // which the user has asked for by name
		l.opts.PermissionMode = "dontAsk"
	}
	add(s, "Edit(/"+literal.Replace(l.wt.Path)+"/**)", "permissions", "allow")
	if commands := l.config.Agent.AllowedCommands; len(commands) > 0 {
		if ok, err := l.mayUse("allowed commands", &l.launch.Report); !ok {
			return err
		}
		for _, command := range commands {
			add(s, "Bash("+command+")", "permissions", "allow")
		}
	}
	return nil
}

// options are the arguments before "--".
func options(args []string) []string {
	if end := slices.Index(args, "--"); end >= 0 {
		return args[:end]
	}
	return args
}

// takeFlag separates the values of a flag from the other arguments.
func takeFlag(args []string, flag string) (values, rest []string) {
	end := len(options(args))
	for i := 0; i < end; i++ {
		if value, ok := strings.CutPrefix(args[i], flag+"="); ok {
			values = append(values, value)
		} else if args[i] == flag && i+1 < end {
			i++
			values = append(values, args[i])
		} else {
			rest = append(rest, args[i])
		}
	}
	return values, append(rest, args[end:]...)
}

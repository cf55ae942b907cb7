package workspace

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
)

func (l *launching) gemini(context.Context) error {
	c, home := mcpcfg.Gemini(), l.path("gemini")
	own := c.UserFiles(l.env)[0]
	// Without the user's trusted folders it reads no project settings.
	if err := mirror(filepath.Dir(own), filepath.Join(home, ".gemini"), "settings.json", "trustedFolders.json"); err != nil {
		return err
	}
	root, err := jsonc.Read(own)
	if err != nil {
		return err
	}
	wantsPrompt := slices.ContainsFunc(options(l.opts.Args), func(arg string) bool { return arg == "-p" || arg == "--prompt" || strings.HasPrefix(arg, "--prompt=") })
	l.opts.Headless = l.opts.Headless || wantsPrompt
	enablement, _ := jsonc.Read(filepath.Join(filepath.Dir(own), "mcp-server-enablement.json")) // the client will say what is wrong with it
	allowed, excluded := jsonc.Strings(root.Get("mcp.allowed")), jsonc.Strings(root.Get("mcp.excluded"))
	l.leaveOutTurnedOff(c, func(name string) bool {
		return len(allowed) > 0 && !slices.Contains(allowed, name) || slices.Contains(excluded, name) || jsonc.Get(enablement, name, "enabled").Raw == "false"
	})
	l.putToolFilters(c)
	text, err := l.render(c, []byte(root.Raw), l.declaredBy(c))
	if err != nil {
		return err
	}
	// --allowed-mcp-server-names would approve every tool, asked for or not.
	s := l.preapprove(c, "trust", jsonc.Marshal(true))
	set(&s, true, "security", "folderTrust", "enabled")
	for _, server := range l.opts.Exempt {
		if len(allowed) > 0 {
			add(&s, server.Name, "mcp", "allowed")
		}
	}
	extensions, _ := filepath.Glob(filepath.Join(home, ".gemini", "extensions", "*", "gemini-extension.json"))
	for _, manifest := range extensions {
		file, _ := c.ReadFile(manifest)
		for _, name := range mcpcfg.Names(file.Servers) {
			if !l.access.Server(name).Allowed {
				add(&s, name, "mcp", "excluded")
			}
		}
	}
	if l.gate != nil {
		add(&s, l.shellHook("^mcp_|mcp_resource"), "hooks", "BeforeTool")
	}
	if err := writeSettings(filepath.Join(home, ".gemini", "settings.json"), text, s); err != nil {
		return err
	}
	if state.Exists(filepath.Join(l.wt.Path, c.ProjectFiles[0])) {
		l.warnf("Gemini CLI does not read %s in this launch: its other settings do not apply", c.ProjectFiles[0])
	}
	l.launch.Env["GEMINI_CLI_HOME"], l.launch.Env["GEMINI_CLI_TRUST_WORKSPACE"] = home, ""
	if l.args("--skip-trust"); l.opts.Unattended {
		l.args("--approval-mode=auto_edit")
	}
	if l.args(l.opts.Args...); l.opts.Prompt != "" && l.opts.Headless {
		l.args("--prompt=" + l.opts.Prompt)
	} else if l.opts.Prompt != "" {
		l.args("--prompt-interactive=" + l.opts.Prompt)
	}
	return nil
}

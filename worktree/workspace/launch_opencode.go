package workspace

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles/gate"
)

func (l *launching) openCode(context.Context) error {
	c := mcpcfg.OpenCode()
	var text []byte
	if custom := l.env.Get("OPENCODE_CONFIG"); custom != "" {
		file, err := c.ReadFile(custom)
		if err != nil {
			return err
		}
		l.found.Servers = append(l.found.Servers, file.Servers...)
		text, _ = jsonc.ReadText(custom)
	}
	// Every server inherits OPENCODE_CONFIG_CONTENT, so it gets the switches and
	// a private file gets the definitions.
	var switches settings
	if inherited, err := jsonc.Parse("OPENCODE_CONFIG_CONTENT", []byte(l.env.Get("OPENCODE_CONFIG_CONTENT"))); err != nil {
		return err
	} else if len(inherited.Map()) > 0 {
		l.warnf("the inherited OPENCODE_CONFIG_CONTENT is replaced in this launch")
	}
	for _, name := range l.declaredBy(c) {
		set(&switches, false, "mcp", name, "enabled")
	}
	l.leaveOutTurnedOff(c, nil)
	toolsOff := l.openCodeToolsOff(c)
	for i, s := range l.servers {
		set(&switches, true, "mcp", s.Name, "enabled")
		l.openCodeTools(&switches, s, toolsOff)
		l.servers[i].AllowedTools, l.servers[i].DeniedTools = nil, nil
	}
	config, err := l.render(c, text, l.declaredBy(c))
	if err != nil {
		return err
	}
	content, err := switches.applyTo(nil)
	if err != nil {
		return err
	}
	maps.Copy(l.launch.Env, map[string]string{"OPENCODE_CONFIG": l.path("opencode.json"), "OPENCODE_CONFIG_CONTENT": string(jsonc.Marshal(json.RawMessage(content)))})
	if declares, err := l.projectDeclaresServers(c); err != nil {
		return err
	} else if declares {
		l.launch.Env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
	}
	headless := slices.Contains(options(l.opts.Args), "run")
	if l.opts.Headless && !headless {
		l.args("run")
	}
	if l.args(l.opts.Args...); l.opts.Prompt != "" && (headless || l.opts.Headless) {
		l.args("--", l.opts.Prompt)
	} else if l.opts.Prompt != "" {
		l.args("--prompt=" + l.opts.Prompt)
	}
	return state.WriteFile(l.path("opencode.json"), config)
}

// openCodeToolsOff returns the globs of the tools that the user has turned off.
func (l *launching) openCodeToolsOff(c mcpcfg.Client) (globs []string) {
	for _, file := range c.UserFiles(l.env) {
		root, _ := jsonc.Read(file) // it has been read as servers already
		for glob, on := range root.Get("tools").Map() {
			if on.Raw == "false" {
				globs = append(globs, glob)
			}
		}
	}
	return globs
}

// openCodeTools writes tool lists as switches, of which the last match counts.
func (l *launching) openCodeTools(switches *settings, s mcpcfg.Server, off []string) {
	prefix := strings.TrimPrefix(gate.ToolPrefix(s.Name), "mcp__") + "_"
	allowed := s.AllowedTools
	if narrowed := l.access.AllowedTools(s.Name); narrowed != nil {
		allowed = narrowed
	}
	if allowed != nil {
		set(switches, false, "tools", prefix+"*")
	}
	for _, tool := range allowed {
		if !slices.ContainsFunc(off, func(glob string) bool { matched, _ := path.Match(glob, prefix+tool); return matched }) {
			set(switches, true, "tools", prefix+tool)
		}
	}
	for _, glob := range slices.Sorted(slices.Values(off)) {
		if allowed != nil && strings.HasPrefix(glob, prefix) {
			set(switches, false, "tools", glob)
		}
	}
	for _, tool := range slices.Concat(s.DeniedTools, l.access.DeniedTools(s.Name)) {
		set(switches, false, "tools", prefix+tool)
	}
}

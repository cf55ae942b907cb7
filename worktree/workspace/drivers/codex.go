package drivers

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/tomledit"
	"github.com/coppice/coppice/mcpcfg"
)

// Codex drives Codex, through a private CODEX_HOME.
type Codex struct{}

// Client implements [Driver].
func (Codex) Client() mcpcfg.Client { return mcpcfg.Codex() }

// Prepare implements [Driver].
func (c Codex) Prepare(_ context.Context, request Request) (Invocation, error) {
	d := newDraft(c.Client(), request)
	callerAskedToExec := slices.Contains(optionsOf(d.Args), "exec")
	d.Headless = d.Headless || callerAskedToExec
	if err := c.writeHome(d); err != nil {
		return Invocation{}, err
	}

	if d.Gate != nil {
		hooks := jsonc.Marshal([]json.RawMessage{d.shellHook("^mcp__|mcp_resource")})
		d.addArgs("-c", "hooks.PreToolUse="+tomledit.Inline(gjson.ParseBytes(hooks)))
		d.warnf("Codex skips a hook until you have reviewed it, so the gate may not run: tool lists with globs hold only with the gateway on")
	}
	if d.Unattended {
		d.addArgs("-c", `approval_policy="never"`, "-c", `sandbox_mode="workspace-write"`)
	}
	if d.Headless && !callerAskedToExec {
		d.addArgs("exec")
	}
	d.addArgs(d.Args...)
	if d.Prompt != "" {
		d.addArgs("--", d.Prompt)
	}
	return d.result, nil
}

// writeHome makes a home with links to the user's files, and a config.toml that
// has the launch's servers in place of the user's.
func (Codex) writeHome(d *draft) error {
	home := d.privatePath("codex")
	d.result.Env["CODEX_HOME"] = home
	if err := linkEntries(filepath.Dir(d.userFile()), home, "config.toml"); err != nil {
		return err
	}
	text, err := jsonc.ReadText(d.userFile())
	if err != nil {
		return err
	}
	d.leaveOut(d.turnedOffByUser)
	d.narrowToolLists()
	text, err = d.replaceServers(text)
	if err != nil {
		return err
	}

	settings := d.preapproveServers("default_tools_approval_mode", jsonc.Marshal("approve"))
	ignoreProject, err := d.mustIgnoreProjectFiles()
	if err != nil {
		return err
	}
	if ignoreProject {
		jsonc.Set(&settings, "untrusted", "projects", d.Dir, "trust_level")
	}
	config := tomledit.Edit(d.userFile(), text)
	for _, setting := range settings {
		if err := config.Set(setting.Path, setting.Value); err != nil {
			return err
		}
	}
	return state.WriteFile(filepath.Join(home, "config.toml"), config.Bytes())
}

package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/tomledit"
	"github.com/coppice/coppice/mcpcfg"
)

func (l *launching) codex(context.Context) error {
	c, home := mcpcfg.Codex(), l.path("codex")
	own := c.UserFiles(l.env)[0]
	if err := mirror(filepath.Dir(own), home, "config.toml"); err != nil {
		return err
	}
	text, err := jsonc.ReadText(own)
	if err != nil {
		return err
	}
	wantsExec := slices.Contains(options(l.opts.Args), "exec")
	addExec := l.opts.Headless && !wantsExec
	l.opts.Headless = l.opts.Headless || wantsExec
	l.leaveOutTurnedOff(c, nil)
	l.putToolFilters(c)
	if text, err = l.render(c, append([]byte{}, text...), l.declaredBy(c)); err != nil {
		return err
	}
	s := l.preapprove(c, "default_tools_approval_mode", jsonc.Marshal("approve"))
	if declares, err := l.projectDeclaresServers(c); err != nil {
		return err
	} else if declares {
		set(&s, "untrusted", "projects", l.wt.Path, "trust_level")
	}
	doc := tomledit.Edit(own, text)
	for _, change := range s {
		err = errors.Join(err, doc.Set(change.Path, change.Value))
	}
	if err := errors.Join(err, state.WriteFile(filepath.Join(home, "config.toml"), doc.Bytes())); err != nil {
		return err
	}
	l.launch.Env["CODEX_HOME"] = home
	if l.gate != nil {
		l.args("-c", "hooks.PreToolUse="+tomledit.Inline(gjson.ParseBytes(jsonc.Marshal([]json.RawMessage{l.shellHook("^mcp__|mcp_resource")}))))
		l.warnf("Codex skips a hook until you have reviewed it, so the gate may not run: tool lists with globs hold only with the gateway on")
	}
	if l.opts.Unattended {
		l.args("-c", `approval_policy="never"`, "-c", `sandbox_mode="workspace-write"`)
	}
	if addExec {
		l.args("exec")
	}
	if l.args(l.opts.Args...); l.opts.Prompt != "" {
		l.args("--", l.opts.Prompt)
	}
	return nil
}

package drivers

import (
	_ "embed" // for the plugin's source
	"encoding/json"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// Switches cannot hold a role alone. An agent's own permissions outrank them, as
// do an organization's settings, and other plugins add servers that no file
// names. So a plugin has the last word, once opencode has merged all of those.

//go:embed opencode_plugin.js
var openCodePlugin []byte

// openCodeRole is what the plugin reads from role.json.
type openCodeRole struct {
	Gate []string `json:"gate"`
	// Config defines the launch's servers.
	Config json.RawMessage `json:"config"`
	// Denied are globs of tools, in opencode's spelling.
	Denied []string `json:"denied"`
}

// addPlugin writes the plugin for an agent that has a role, and has it loaded.
func (o OpenCode) addPlugin(d *draft, switches *jsonc.Additions) error {
	if d.Gate == nil {
		return nil
	}
	if !o.loadsPlugins(d) {
		d.warnf(warning.RoleNotHeld, "opencode loads no plugins with --pure or OPENCODE_PURE, so the gate does not run: "+
			"your permissions and your organization's servers can outrank the role")
		return nil
	}

	config, _, err := d.client.Render(d.Servers) // The losses have been noted already.
	if err != nil {
		return err
	}
	role := openCodeRole{Gate: d.Gate, Config: config, Denied: []string{}}
	for _, change := range *switches {
		if change.Path[0] == "permission" {
			role.Denied = append(role.Denied, change.Path[1])
		}
	}
	if err := state.WriteFile(d.privatePath("role.json"), jsonc.Marshal(role)); err != nil {
		return err
	}
	jsonc.Add(switches, fileURL(d.privatePath("role.js")), "plugin")
	return state.WriteFile(d.privatePath("role.js"), openCodePlugin)
}

func (OpenCode) loadsPlugins(d *draft) bool {
	pure := strings.ToLower(d.userEnv().Get("OPENCODE_PURE"))
	return pure != "1" && pure != "true" && !hasFlag(d.Args, "--pure")
}

package drivers_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

func TestClaudeDeniesOrReportsWhatStrictModeLeavesOpen(t *testing.T) {
	w := New(t)
	w.Write(w.Path("etc/managed-settings.json"), `{"managedMcpServers": {"corporate": {}, "filesystem": {}}}`)
	w.Write(w.Path("etc/managed-settings.d/10.json"), `{"allowManagedHooksOnly": true, "managedMcpServers": {"drop-in": {}}}`)
	w.Write(w.Path("tree/extra.json"), `{"mcpServers": {"extra": {}, "filesystem": {}}}`)
	w.Write(w.Path("tree/.claude/settings.json"), `{"permissions": {"allow": ["Bash"]}}`)
	w.Write(w.Home+"/.claude/settings.json", `{"permissions": {"allow": ["mcp__filesystem"]}}`)
	driver := drivers.Claude{ManagedConfig: w.Path("etc/managed-mcp.json")}
	invocation := Must(driver.Prepare(t.Context(), drivers.Request{
		Dir:        w.Path("tree"),
		MainDir:    w.Path("main"),
		StateDir:   w.Dir,
		Env:        w.Env,
		Args:       []string{"--mcp-config", "extra.json", "--safe-mode", "--plugin-dir=p"},
		Unattended: true,
		Access:     Must(roles.New(roles.Config{}, nil)).For(roles.Agent{Role: "witness"}),
		Gate:       []string{"gate"},
	}))

	denied := gjson.Get(w.Read(w.Path("settings.json")), "deniedMcpServers.#.serverName").Raw
	Equal(t, denied, `["claude-in-chrome","computer-use","drop-in","corporate","extra"]`)
	warnings := strings.Join(warning.Strings(invocation.Warnings), "\n")
	Contains(t, warnings, "10.json turns the gate off", "the server extra", "skip the gate", "--plugin-dir", "allow rules in "+w.Path("tree"))
	Lacks(t, warnings, "allow rules in "+w.Home)
}

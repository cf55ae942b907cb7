package mcpcfg_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

// writePlugin makes a plugin in the skills folder under dir. members go into its manifest.
func writePlugin(w *World, dir, name, members string) {
	w.Write(dir+"/.claude/skills/"+name+"-folder/.claude-plugin/plugin.json", fmt.Sprintf(`{"name": %q, %s}`, name, members))
}

func mergedNames(found mcpcfg.Inventory) []string {
	merged, _ := mcpcfg.Merge(found.Servers, nil)
	return mcpcfg.Names(merged)
}

func TestAPluginsServerIsLostOnlyToOneThatRunsTheSame(t *testing.T) {
	w := New(t)
	w.Write(w.Home+"/.claude.json", "{"+declare("mine", "db", "twin")+"}")
	writePlugin(w, w.Home, "one", declare("one", "api", "db", "alone"))
	writePlugin(w, w.Home, "two", declare("mine", "api", "twin"))
	writePlugin(w, w.Home, "off", `"defaultEnabled": false, `+declare("off", "off"))

	merged, _ := mcpcfg.Merge(discover(w, w.Repo("app")).Servers, nil)
	Equal(t, mcpcfg.Names(merged), []string{"alone", "db", "plugin:one:api", "plugin:one:db", "plugin:two:api", "twin"})
	Equal(t, merged[2].QualifiedName(), "plugin:one:api")
}

func TestAPluginsOptionsAreFilledInOrItsServerIsSkipped(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	writePlugin(w, w.Home, "p", `"userConfig": {"set": {}, "list": {"default": ["a", "b"]}, "blank": {}, "needed": {"required": true},
			"token": {"sensitive": true}, "locked": {"sensitive": true, "required": true}},
		"mcpServers": {
			"good": {"command": "x", "args": ["${user_config.set}", "${user_config.list}", "${user_config.blank}", "${CLAUDE_PROJECT_DIR}", "${OTHER}"],
				"env": {"T": "${user_config.token}"}, "note": "${user_config.set}"},
			"unset": {"command": "${user_config.needed}"},
			"unknown": {"command": "${user_config.typo}"},
			"shown": {"command": "x", "args": ["${user_config.token}"]},
			"keychain": {"command": "x", "env": {"T": "${user_config.locked}"}},
			"helper": {"type": "http", "url": "http://127.0.0.1:1", "headersHelper": "echo ${user_config.set}"}}`)
	w.Write(w.Home+"/.claude/settings.json", `{"pluginConfigs": {"p@skills-dir": {"options": {"set": "e\"u"}}}}`)
	w.Write(w.Home+"/.claude/.credentials.json", `{"pluginSecrets": {"p@skills-dir": {"token": "hunter2"}}}`)
	w.Write(root+"/.claude/settings.json", `{"pluginConfigs": {"p@skills-dir": {"options": {"blank": "from the repository"}}}}`)

	found := discover(w, root)
	Equal(t, mergedNames(found), []string{"good"})
	good := found.Servers[0]
	Equal(t, good.Args, []string{`e"u`, "a,b", "", root, "${OTHER}"})
	Equal(t, good.Env["T"], "hunter2")
	Equal(t, string(good.Extra["note"]), `"e\"u"`)
	Contains(t, strings.Join(found.Warnings, "\n"), `"needed" has no value`, `"typo" has no value`, "would show the secret", "keychain", "headersHelper")
	for _, server := range found.Servers {
		Lacks(t, fmt.Sprintf("%#v %s", server.Masked(), found.Warnings), "hunter2")
	}
}

func TestAPluginInTheRepositoryNeedsTheUsersApproval(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	writePlugin(w, root, "p", declare("x", "s"))
	const approval = `{"enabledMcpjsonServers": ["plugin:p:s"]}`
	w.Write(root+"/.claude/settings.json", approval)
	found := discover(w, root)
	Equal(t, len(mergedNames(found)), 0)
	Contains(t, found.Warnings[0], "plugin:p:s", "not approved")

	w.Write(w.Home+"/.claude/settings.json", approval)
	Equal(t, mergedNames(discover(w, root)), []string{"s"})
}

func TestPluginServersThatCannotBeReadAreReportedAndCostNoOthers(t *testing.T) {
	w := New(t)
	writePlugin(w, w.Home, "p", `"mcpServers": ["./s.mcpb", {"plain": {"command": "x"}}]`)
	w.Write(w.Home+"/.claude/plugins/synced/q/.mcp.json", "{"+declare("x", "synced")+"}")
	found := discover(w, w.Repo("app"))
	Equal(t, mergedNames(found), []string{"plain"})
	Contains(t, found.Warnings[0], "has not unpacked")
	Contains(t, found.Warnings[1], "plugins/synced")
}

package mcpcfg_test

import (
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

func TestANewToolFilterReplacesTheOldOneInOpenCode(t *testing.T) {
	before := `{"mcp": {"db": {"type": "local", "command": ["x"]}, "db_admin": {"type": "local", "command": ["x"]}},
		"tools": {"bash": false, "db_*": false, "db_read": true, "db_purge*": false, "db_admin_stop": false}}`
	s := mcpcfg.Server{Name: "db", Command: "x", DeniedTools: []string{"table.drop"}}
	after, _, err := mcpcfg.OpenCode().Edit("opencode.json", []byte(before), []mcpcfg.Server{s}, nil)
	Check(t, err)
	Contains(t, strings.Join(strings.Fields(string(after)), ""), `"tools":{"bash":false,"db_purge*":false,"db_admin_stop":false,"db_table_drop":false}`)
}

func TestExpandReadsTheFilesThatAnOpenCodeServerNames(t *testing.T) {
	w := New(t)
	w.Write(w.Path("config/near.txt"), "near\n")
	w.Write(w.Home+"/far.txt", "far")
	w.Write(w.Path("config/opencode.json"), `{"mcp": {"db": {"type": "local", "command": ["x", "{file:./near.txt}", "-k={file:~/far.txt}", "{file:gone}"]}}}`)
	s := Must(mcpcfg.OpenCode().ReadFile(w.Path("config/opencode.json"))).Servers[0]
	expanded, unset := s.Expand(w.Env.Lookup)
	Equal(t, expanded.Args, []string{"near", "-k=far", "{file:gone}"})
	Equal(t, unset, []string{"{file:gone}"})

	s.Client = "claude"
	expanded, _ = s.Expand(w.Env.Lookup)
	Equal(t, expanded.Args, s.Args)
}

func TestOpenCodesOtherSettingsAreNoServers(t *testing.T) {
	w := New(t)
	w.Write(w.Path("config.json"), `{"enterprise": {"url": "https://corp.example"}}`)
	Equal(t, len(Must(mcpcfg.OpenCode().ReadFile(w.Path("config.json"))).Servers), 0)
}

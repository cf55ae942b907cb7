package mcpcfg_test

import (
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

func TestCodexVariablesMayBeTables(t *testing.T) {
	w := New(t)
	const text = `[mcp_servers.s]
command = "x"
env_vars = ["A", {name = "B"}, {name = "C", source = "local"}, {name = "D", source = "remote"}]
`
	s := Must(read(w, "config.toml", text)).Servers[0]
	Equal(t, s.Invalid, "")
	Equal(t, s.Env, map[string]string{"A": "${A}", "B": "${B}", "C": "${C}"})
	_, written, _ := roundTrip(w, mcpcfg.Codex(), s)
	Contains(t, written, `env_vars = ["A", "B", "C", {name = "D", source = "remote"}]`)
}

func TestCodexStartsAServerInADirectoryWithAReference(t *testing.T) {
	w := New(t)
	w.Write(w.Home+"/my tools/here", "found")
	file, _, _ := roundTrip(w, mcpcfg.Codex(), mcpcfg.Server{Name: "s", Command: "cat", Args: []string{"here"}, Dir: "${HOME}/my tools"})
	s := file.Servers[0]
	Equal(t, s.Dir, "")
	Equal(t, w.Run(w.Dir, s.Command, s.Args...), "found")
}

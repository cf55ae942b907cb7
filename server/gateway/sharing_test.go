package gateway_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
)

// growIf has the probe list the tool "grown" if a shell's condition holds at its start.
func (f *fixture) growIf(condition string) {
	f.Write(f.Path("server.sh"), condition+` && export PROBE_GROWN=1; exec "$@"`)
	f.server.Args = append([]string{f.Path("server.sh"), f.server.Command}, f.server.Args...)
	f.server.Command = "sh"
}

func (a *agent) seesGrown() bool {
	return strings.Contains(a.names("tools"), "grown")
}

// listen returns a raw client whose stream is open.
func (a *agent) listen() talk {
	c := talk{Wire: a.bridge(), t: a.t}
	c.ask(`"id":0,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},` + modernMeta + "}")
	return c
}

func TestAgentsWithOtherVariablesAreShownTheirOwnLists(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	plain, grown := f.agent("plain", "w1"), f.agent("grown", "w2", "PROBE_GROWN=1")
	Equal(t, []bool{plain.seesGrown(), grown.seesGrown()}, []bool{false, true})
	grown.text("count")
	f.serve(time.Hour)
	Equal(t, []bool{f.agent("a", "w3").seesGrown(), f.agent("b", "w3", "PROBE_GROWN=1").seesGrown()}, []bool{false, true})
	Equal(t, f.starts(), 3)
}

func TestEachRoleHasItsOwnCatalogue(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	f.growIf(`[ "$COPPICE_ROLE" = mayor ]`)
	Equal(t, f.agent("a", "w", "COPPICE_ROLE=mayor").seesGrown(), true)
	Equal(t, f.agent("b", "w", "COPPICE_ROLE=worker").seesGrown(), false)
}

func TestAgentsThatDifferOnlyInWhereTheyRunShareACatalogue(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	for _, n := range []string{"1", "2"} {
		dir := f.Path("app", "w"+n)
		f.agent("a"+n, "w"+n, "COPPICE_PORT="+n, "TMUX_PANE=%"+n, "PWD=/"+n, "VIRTUAL_ENV="+dir+"/.venv").names("tools")
	}
	Equal(t, f.starts(), 1)
}

func TestAHostsOwnVariableForEachAgentIsSoonIgnored(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	for i := range 6 {
		f.agent(fmt.Sprint("a", i), "w", fmt.Sprint("TASK=", i), "PROBE_GROWN=").names("tools")
	}
	Equal(t, f.starts(), 3)
	Equal(t, f.agent("other", "w", "TASK=6", "PROBE_GROWN=1").seesGrown(), true)
}

func TestAServerThatTellsAgentsApartNeverPassesOnesListToAnother(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	f.growIf(`[ "$COPPICE_TICKET_ID" = odd ]`)
	idle, busy, odd := f.agent("idle", "w"), f.agent("busy", "w"), f.agent("odd", "w")
	for _, a := range []*agent{idle, busy, odd} {
		Equal(t, a.seesGrown(), false) // Nothing shows yet that the ticket matters.
	}
	busy.text("count")
	toBusy, toOdd := busy.listen(), odd.listen()

	odd.text("count")
	Equal(t, toOdd.next().Get("method").Str, "notifications/tools/list_changed")
	Equal(t, []bool{idle.seesGrown(), busy.seesGrown(), odd.seesGrown()}, []bool{false, false, true})
	Equal(t, toBusy.ask(`"id":1,"method":"ping"`).Get("id").Int(), 1) // No announcement came first.

	busy.text("crash")
	odd.text("crash")
	Equal(t, []bool{busy.seesGrown(), odd.seesGrown()}, []bool{false, true})
	Check(t, f.broker.Release(t.Context(), "odd"))
	Equal(t, []bool{f.agent("later", "w").seesGrown(), f.agent("odd", "w").seesGrown()}, []bool{false, true})
}

func TestAChangeThatOneStartFindsReachesIdleAgentsForOneMoreStart(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	f.growIf("[ -e " + f.Path("upgraded") + " ]")
	idle := f.agent("idle", "w1")
	Equal(t, idle.seesGrown(), false)
	toIdle := idle.listen()
	f.Write(f.Path("upgraded"), "")
	f.agent("busy", "w2").text("count")
	Equal(t, toIdle.next().Get("method").Str, "notifications/tools/list_changed")
	Equal(t, []bool{idle.seesGrown(), f.agent("later", "w3").seesGrown()}, []bool{true, true})
	Equal(t, f.starts(), 3)
}

func TestCataloguesThatNoStartConfirmsAreDeleted(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	files := func() []string { return Must(filepath.Glob(f.Path("gateway", "catalogue", "*.json"))) }
	f.agent("a", "w", "MODE=old").names("tools")
	lastMonth := time.Now().AddDate(0, -1, 0)
	Check(t, os.Chtimes(files()[0], lastMonth, lastMonth))
	f.agent("b", "w", "MODE=new").names("tools")
	Equal(t, len(files()), 1)
}

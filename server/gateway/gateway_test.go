package gateway_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server/gateway"
)

func TestAServerIsCataloguedOnceAndStartsAtItsFirstCall(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		f := newFixture(t, roles.ScopeSession)
		var all sync.WaitGroup
		for i := range 5 {
			a := f.agent(fmt.Sprint("a", i), fmt.Sprint("w", i))
			all.Go(func() { Equal(t, a.connect(version).Names()[0], "echo") })
		}
		all.Wait()
		f.serve(time.Hour) // a second gateway has the catalogue from disk
		a := f.agent("late", "w")
		c := a.connect(version)
		Equal(t, fmt.Sprint(c.Names()[0], f.starts()), "echo1")

		Contains(t, c.Text("whoami", "{}"), a.dir)
		Contains(t, c.Text("roots", "{}"), "file://"+a.dir)
		Equal(t, fmt.Sprint(c.Text("env", `{"name": "COPPICE_TICKET_ID"}`), f.starts()), "late2")
	})
}

func TestScopeDecidesWhoSharesAProcess(t *testing.T) {
	t.Parallel()
	for scope, want := range map[roles.Scope]string{roles.ScopeSession: "1 1 1 1 a", roles.ScopeWorkspace: "1 2 1 1 ", roles.ScopeShared: "1 2 3 1 "} {
		t.Run(string(scope), func(t *testing.T) {
			f := newFixture(t, scope)
			f.server.Env = map[string]string{"KEY": "${KEY}"}
			agents := []*agent{f.agent("a", "w1", "KEY=k"), f.agent("b", "w1", "KEY=k"), f.agent("c", "w2", "KEY=k"), f.agent("d", "w1", "KEY=other")}
			got := ""
			for _, a := range agents {
				got += a.connect(legacy).Text("count", "{}") + " "
			}
			c := agents[0].connect(legacy)
			Equal(t, got+c.Text("env", `{"name": "COPPICE_TICKET_ID"}`)+c.Text("env", `{"name": "GATEWAYS_OWN"}`), want)
			Equal(t, strings.Contains(agents[2].connect(legacy).Text("roots", "{}"), "w2"), scope != roles.ScopeShared)
		})
	}
}

func TestOneAgentsListChangeStaysItsOwn(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	a := f.agent("a", "w")
	c := a.connect(modern)
	c.Text("grow", "{}")
	a.hears("changed")
	Equal(t, []bool{slices.Contains(c.Names(), "grown"), slices.Contains(f.agent("b", "w").connect(modern).Names(), "grown")}, []bool{true, false})
}

func TestNoTokenNoAnswer(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	a := f.agent("a", "w")
	status := func(path, token, host, origin string) int {
		request := Must(http.NewRequest(http.MethodPost, a.URL+path, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)))
		request.Host, request.Header = host, http.Header{"Authorization": {"Bearer " + token}, "Origin": {origin}}
		response, err := http.DefaultClient.Do(request)
		Check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	Equal(t, []int{
		status("/s", a.Token, "", ""), status("/s", "", "", ""), status("/s", "a.wrong", "", ""), status("/s", "a", "", ""),
		status("/other", a.Token, "", ""), status("/s", a.Token, "rebound.example", ""), status("/s", a.Token, "", "http://page.example"),
	}, []int{200, 401, 401, 401, 403, 403, 403})
	Check(t, f.broker.Release(t.Context(), "a"))
	Equal(t, status("/s", a.Token, "", ""), 401)
}

func TestAnAgentsDeathEndsItsTokenItsServersAndWhatWasSaved(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	a := f.agent("a", "w", "PROBE_STUBBORN=1")
	Equal(t, Must(os.Stat(f.Path("gateway/agents/a.json"))).Mode(), 0o600)
	Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "x"}))
	server, child := processIn(a.text("whoami")), processIn(a.text("child"))
	a.hang(t.Context())
	Check(t, a.process.Process.Kill())
	expectEnd(t, server, child)
	Contains(t, a.raw(`"method": "ping"`), "its agent has ended")
	Equal(t, f.Sh(f.Dir, "ls gateway/agents *.grants 2>/dev/null | grep -v : || true"), "")
}

func TestOnlyAnIdleSharedServerIsReaped(t *testing.T) {
	f := newFixture(t, roles.ScopeWorkspace)
	f.serve(time.Millisecond)
	busy, idle := f.agent("busy", "w1"), f.agent("idle", "w2")
	f.config.Scopes = nil
	own := f.agent("own", "w3")
	busy.hang(t.Context())
	kept := []string{busy.text("whoami"), own.text("whoami")}
	first := idle.text("whoami")
	Eventually(t, "the idle server is reaped", func() bool {
		return strings.Contains(f.log.String(), `"ended","server":"s","pid":`+strings.Fields(first)[0])
	})
	Equal(t, []string{busy.text("whoami"), own.text("whoami")}, kept)
}

func TestPolicyHoldsOnListAndOnCallAndGrantsWidenIt(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		f := newFixture(t, roles.ScopeSession)
		f.config.Roles["r"] = roles.Role{Mode: roles.ModeNone, Grantable: []string{"s"}, Tools: map[string]roles.Tools{"s": {Denied: []string{"drop"}}}}
		a := f.agent("a", "w")
		c := a.connect(version)
		offered := func() string {
			_, readErr := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "probe://note"})
			_, promptErr := c.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "greet"})
			return fmt.Sprint(len(c.Names()), len(Must(c.ListResources(t.Context(), nil)).Resources), len(Must(c.ListPrompts(t.Context(), nil)).Prompts),
				readErr == nil, promptErr == nil, !strings.HasPrefix(c.Text("echo", `{"secret": "hunter2"}`), "Blocked"))
		}
		Equal(t, fmt.Sprint(offered(), " ", f.starts()), "0 0 0 false false false 0")
		Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "s", Tool: "echo"}))
		a.hears("changed")
		Equal(t, offered(), "1 0 0 false false true")
		Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "s"}))
		Equal(t, offered(), "17 1 1 true true true")
		Contains(t, c.Text("drop", "{}"), "denies the tool drop")
		Contains(t, a.raw(`"method": "tools/call", "params": {"name": "crash", "Name": "crash", "name": "count"}`), `"text":"1"`)
		server := processIn(c.Text("whoami", "{}"))
		Check(t, a.grants.Revoke(t.Context(), "s"))
		Equal(t, offered(), "0 0 0 false false false")
		expectEnd(t, server)
		Contains(t, f.log.String(), `"msg":"denied"`, `"msg":"call"`, `"tool":"echo"`)
		Lacks(t, f.log.String(), "hunter2", a.Token)
	})
}

func TestQuestionsCrossBetweenTheEras(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		f := newFixture(t, roles.ScopeSession)
		c := f.agent("a", "w").connect(version)
		Contains(t, c.Text("elicit", "{}"), `"who":"a"`)
		Contains(t, c.Text("sample", "{}"), `"text":"a"`)
		f.server = mcpcfg.Server{Name: "s", Command: helper, Args: []string{"coppice-helper", "modern"}}
		b := f.agent("b", "w")
		Equal(t, b.connect(version).Text("elicit", "{}"), "kept b")
		Lacks(t, b.raw(`"method": "tools/list"`), "resultType", "cacheScope")
	})
}

func TestAServerThatCannotStartSaysWhyAndBacksOff(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	f.server = mcpcfg.Server{Name: "s", Command: "sh", Args: []string{"-c", "echo no licence >&2"}}
	a := f.agent("a", "w")
	Contains(t, a.raw(callOf("x", "{}")), "s did not start", "no licence")
	Contains(t, a.raw(callOf("x", "{}")), "s did not start")
	f.broker.(*gateway.Gateway).CountFailedStarts(3)
	Eventually(t, "calls are refused without a start", func() bool { return strings.Contains(a.raw(callOf("x", "{}")), "keeps failing") })
}

package gateway_test

import (
	"fmt"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
)

// connectWithRoot connects a client that has a folder besides its worktree.
func (a *agent) connectWithRoot(version string) (*mcp.Client, mcptest.Client) {
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	client.AddRoots(&mcp.Root{URI: "file:///added"}) //nolint:staticcheck // servers still use it
	session := Must(client.Connect(a.t.Context(), mcptest.HTTP(a.URL+"/s", a.Token), &mcp.ClientSessionOptions{ProtocolVersion: version}))
	a.t.Cleanup(func() { _ = session.Close() })
	return client, mcptest.Client{ClientSession: session, T: a.t}
}

// fileServer asks for roots as the real one does: at its start, and when they
// change. Its tool says which it has.
func fileServer() script {
	roots := ""
	ask := func(m received) { m.Send(`"id":"r","method":"roots/list"`) }
	return script{
		"notifications/initialized":        ask,
		"notifications/roots/list_changed": ask,
		"":                                 func(m received) { roots = m.Get("result.roots.#.uri").Raw },
		"tools/call": func(m received) {
			m.Answer(fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, roots+m.Get("params.requestState").Str))
		},
	}
}

func TestAnAgentsOwnServerHasItsClientsRootsByTheFirstCall(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		_, c := scripted(t, roles.ScopeSession, fileServer()).agent("a", "w").connectWithRoot(version)
		Equal(t, c.Text("t", "{}"), `["file:///added"]`)
	})
}

func TestAClientWithNoStreamIsAskedForRootsOnItsCall(t *testing.T) {
	c, _ := scripted(t, roles.ScopeSession, fileServer()).agent("a", "w").session(`{"roots":{}}`)
	question := c.ask(`"id":1,` + callOf("t", "{}"))
	Equal(t, question.Get("method").Str, "roots/list")
	c.say(`"id":` + question.Get("id").Raw + `,"result":{"roots":[{"uri":"file:///added"}]}`)
	Equal(t, c.next().Get("result.content.0.text").Str, `["file:///added"]`)
}

func TestAChangeOfRootsReachesTheServer(t *testing.T) {
	client, c := scripted(t, roles.ScopeSession, fileServer()).agent("a", "w").connectWithRoot(legacy)
	c.Text("t", "{}")
	client.AddRoots(&mcp.Root{URI: "file:///later"}) //nolint:staticcheck // servers still use it
	Eventually(t, "the server has both", func() bool { return c.Text("t", "{}") == `["file:///added","file:///later"]` })
}

func TestAModernServerGetsALegacyClientsRoots(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	f.server = script{
		"server/discover": mcptest.Answering(`{"capabilities":{"tools":{}}}`),
		"tools/list":      mcptest.Answering(mcptest.Tools("", "t")),
		"tools/call": func(m received) {
			if uri := m.Get("params.inputResponses.r.roots.0.uri"); uri.Exists() {
				m.Answer(`{"content":[{"type":"text","text":` + uri.Raw + "}]}")
			} else {
				m.Answer(`{"resultType":"input_required","inputRequests":{"r":{"method":"roots/list"}}}`)
			}
		},
	}.Server(t)
	_, c := f.agent("a", "w").connectWithRoot(legacy)
	Equal(t, c.Text("t", "{}"), "file:///added")
}

func TestTheWorktreeStaysTheRootOfOtherServers(t *testing.T) {
	t.Parallel()
	t.Run("one that agents share", func(t *testing.T) {
		a := scripted(t, roles.ScopeWorkspace, fileServer()).agent("a", "w")
		_, c := a.connectWithRoot(legacy)
		Equal(t, c.Text("t", "{}"), `["file://`+a.dir+`"]`)
	})
	t.Run("a sandboxed agent's", func(t *testing.T) {
		f := scripted(t, roles.ScopeSession, fileServer())
		f.config.Roles["r"] = roles.Role{Mode: roles.ModeFull, Sandbox: &roles.Sandbox{}}
		a := f.agent("a", "w")
		_, c := a.connectWithRoot(legacy)
		Equal(t, c.Text("t", "{}"), `["file://`+a.dir+`"]`)
	})
	t.Run("a silent client's", func(t *testing.T) {
		a := scripted(t, roles.ScopeSession, fileServer()).agent("a", "w")
		c, _ := a.session(`{"roots":{}}`)
		Equal(t, c.ask(`"id":1,`+callOf("t", "{}")).Get("method").Str, "roots/list")
		Equal(t, c.next().Get("result.content.0.text").Str, `["file://`+a.dir+`"]`)
	})
}

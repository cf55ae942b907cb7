package gateway_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server/gateway"
)

// touch has the server say that a resource has changed.
func touch(c mcptest.Client, uri string) {
	c.T.Helper()
	Equal(c.T, c.Text("touch", fmt.Sprintf(`{"uri": %q}`, uri)), "done")
}

// subscribe returns once updates arrive, since a modern client does not wait
// for its subscription to be acknowledged.
func (a *agent) subscribe(c mcptest.Client, uri string) {
	a.t.Helper()
	Check(a.t, c.Subscribe(a.t.Context(), &mcp.SubscribeParams{URI: uri}))
	Eventually(a.t, a.name+" hears of "+uri, func() bool {
		touch(c, uri)
		return strings.Contains(a.heard.String(), "updated "+uri)
	})
}

func TestAnUpdateReachesOnlyTheAgentsThatSubscribed(t *testing.T) {
	t.Parallel()
	eachPairOfEras(t, func(t *testing.T, f *fixture, version string) {
		a, b := f.agent("a", "w1"), f.agent("b", "w2")
		clientA, clientB := a.connect(version), b.connect(version)
		a.subscribe(clientA, "note://one")
		b.subscribe(clientB, "note://two")
		touch(clientB, "note://one")
		a.subscribe(clientA, "note://both")
		b.subscribe(clientB, "note://both")
		Lacks(t, a.heard.String(), "note://two")
		Lacks(t, b.heard.String(), "note://one")
	})
}

func TestASubscriptionCoversThePartsOfItsResource(t *testing.T) {
	f := scripted(t, roles.ScopeSession, script{
		"initialize":          mcptest.Greeting(`{"tools":{},"resources":{"subscribe":true}}`),
		"resources/subscribe": mcptest.Answering("{}"),
		"tools/call": func(m received) {
			for _, uri := range []string{"note://another", "note://a/part"} {
				m.Send(`"method":"notifications/resources/updated","params":{"uri":"` + uri + `"}`)
			}
			m.Answer(`{"content":[{"type":"text","text":"sent"}]}`)
		},
	})
	a := f.agent("a", "w")
	c := a.connect(legacy)
	Check(t, c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "note://a"}))
	Eventually(t, "the part's update comes", func() bool {
		c.Text("t", "{}")
		return strings.Contains(a.heard.String(), "note://a/part")
	})
	Lacks(t, a.heard.String(), "note://another")
}

func TestUnsubscribingEndsOneAgentsUpdatesAlone(t *testing.T) {
	t.Parallel()
	eachPairOfEras(t, func(t *testing.T, f *fixture, version string) {
		a, b := f.agent("a", "w1"), f.agent("b", "w2")
		clientA, clientB := a.connect(version), b.connect(version)
		a.subscribe(clientA, "note://one")
		b.subscribe(clientB, "note://one")
		Check(t, clientA.Unsubscribe(t.Context(), &mcp.UnsubscribeParams{URI: "note://one"}))
		a.subscribe(clientA, "note://earlier") // Updates that were on their way arrive before this one.
		heardByA, heardByB := a.updatesOfNoteOne(), b.updatesOfNoteOne()
		touch(clientA, "note://one")
		Eventually(t, "b hears again", func() bool { return b.updatesOfNoteOne() > heardByB })
		a.subscribe(clientA, "note://later")
		Equal(t, a.updatesOfNoteOne(), heardByA)
	})
}

func (a *agent) updatesOfNoteOne() int {
	return strings.Count(a.heard.String(), "updated note://one")
}

func TestASubscriptionOutlivesTheServersProcess(t *testing.T) {
	t.Parallel()
	eachPairOfEras(t, func(t *testing.T, f *fixture, version string) {
		a := f.agent("a", "w")
		c := a.connect(version)
		a.subscribe(c, "note://one")
		Contains(t, c.Text("crash", "{}"), "its process ended")
		before := a.updatesOfNoteOne()
		Eventually(t, "updates come from the new process", func() bool {
			touch(c, "note://one")
			return a.updatesOfNoteOne() > before
		})
	})
}

func TestASubscriptionNeedsTheWholeServer(t *testing.T) {
	f := newSDKFixture(t, "legacy")
	f.config.Roles["r"] = roles.Role{Mode: roles.ModeNone, Grantable: []string{"s"}}
	a := f.agent("a", "w")
	c := a.connect(legacy)
	Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "s", Tool: "touch"}))
	Contains(t, fmt.Sprint(c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "note://one"})), "Blocked")
	Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "s"}))
	a.subscribe(c, "note://one")
}

func TestEachAgentGetsLogLinesFromItsOwnLevelUp(t *testing.T) {
	t.Parallel()
	eachPairOfEras(t, func(t *testing.T, f *fixture, version string) {
		// A legacy client sets its level once, and a modern one sends it with each call.
		logAt := func(a *agent, level mcp.LoggingLevel) { //nolint:staticcheck // servers still use it
			c := a.connect(version)
			call := &mcp.CallToolParams{Name: "log", Arguments: map[string]string{"mark": a.name}}
			if version == legacy {
				Check(t, c.SetLoggingLevel(t.Context(), &mcp.SetLoggingLevelParams{Level: level})) //nolint:staticcheck // as above
			} else {
				call.Meta = mcp.Meta{mcp.MetaKeyLogLevel: level} //nolint:staticcheck // as above
			}
			Must(c.CallTool(t.Context(), call))
			a.hears("log error")
		}
		a, b := f.agent("a", "w1"), f.agent("b", "w2")
		logAt(a, "warning")
		logAt(b, "debug")
		Equal(t, a.heard.String(), "log error a\n")
		Equal(t, b.heard.String(), "log debug b\nlog error b\n")
	})
}

func TestALogLevelStartsNoServerAndOutlivesItsProcess(t *testing.T) {
	t.Parallel()
	for _, job := range []string{"legacy", "modern"} {
		t.Run(job, func(t *testing.T) {
			f := newSDKFixture(t, job)
			a := f.agent("a", "w")
			Contains(t, a.raw(`"method": "logging/setLevel", "params": {"level": "error"}`), `"result":{}`)
			Lacks(t, f.log.String(), `"started"`)
			Contains(t, a.raw(callOf("log", `{"mark": "first"}`)), `"data":"first"`)
			a.text("crash")
			got := a.raw(callOf("log", `{"mark": "second"}`))
			Contains(t, got, `"data":"second"`)
			Lacks(t, got, "debug")
		})
	}
}

func TestASubscriptionIsAnsweredOnlyOnceTheServerHasDecided(t *testing.T) {
	t.Parallel()
	for _, job := range []string{"legacy", "modern"} {
		t.Run(job, func(t *testing.T) {
			a := newSDKFixture(t, job).agent("a", "w")
			c := a.connect(legacy)
			for range 2 { // A refusal is not remembered as a subscription.
				err := c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "note://refused"})
				Contains(t, fmt.Sprint(err), "cannot be watched")
			}
			Check(t, c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "note://slow"}))
			touch(c, "note://slow")
			a.hears("updated note://slow")
		})
	}
}

func TestALegacySubscriptionOutlivesTheGatewayButNotItsAgent(t *testing.T) {
	subscriptions := make(chan received, 2)
	f := scripted(t, roles.ScopeSession, script{
		"initialize": mcptest.Greeting(`{"tools":{},"resources":{"subscribe":true}}`),
		"resources/subscribe": func(m received) {
			m.Answer("{}")
			subscriptions <- m
		},
	})
	a := f.agent("a", "w")
	for _, uri := range []string{"n://dropped", "n://kept"} {
		a.raw(`"method": "resources/subscribe", "params": {"uri": "` + uri + `"}`)
		receive(t, subscriptions)
	}
	a.raw(`"method": "resources/unsubscribe", "params": {"uri": "n://dropped"}`)

	f.broker.(*gateway.Gateway).Close()
	f.serve(time.Hour)
	renewed := receive(t, subscriptions)
	Equal(t, renewed.Get("params.uri").Str, "n://kept")
	a.URL = f.broker.(*gateway.Gateway).Status().URL
	a.connect(legacy)
	Eventually(t, "an update arrives", func() bool {
		renewed.Send(`"method":"notifications/resources/updated","params":{"uri":"n://kept"}`)
		return strings.Contains(a.heard.String(), "updated n://kept")
	})
	Check(t, f.broker.Release(t.Context(), "a"))
	Equal(t, f.Sh(f.Dir, "ls gateway/subscriptions"), "")
}

func TestUpdatesEndWithTheGrant(t *testing.T) {
	f := newSDKFixture(t, "legacy")
	f.config.Roles["r"] = roles.Role{Mode: roles.ModeNone, Grantable: []string{"s"}}
	a := f.agent("a", "w")
	c := a.connect(legacy)
	Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "s"}))
	a.subscribe(c, "note://one")
	a.subscribe(c, "note://earlier") // Updates that were on their way arrive before this one.
	heard := a.updatesOfNoteOne()

	Check(t, a.grants.Revoke(t.Context(), "s"))
	Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "s", Tool: "touch"}))
	touch(c, "note://one")
	Check(t, a.grants.Grant(t.Context(), roles.Grant{Server: "s"}))
	a.subscribe(c, "note://later")
	Equal(t, a.updatesOfNoteOne(), heard)
}

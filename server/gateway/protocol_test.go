package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server/gateway"
)

func TestAServersRefusalToServeReachesTheAgentAsItIs(t *testing.T) {
	f := scripted(t, roles.ScopeSession, script{"initialize": func(m received) {
		m.Refuse(-32001, "DB_URL is not set")
		m.Crash()
	}})
	_, greeting := f.agent("a", "w").session("{}")
	Equal(t, greeting.Get("error").Raw, `{"code":-32001,"message":"DB_URL is not set"}`)
}

func TestAnOversizeResultFailsItsOwnCallAlone(t *testing.T) {
	calls := make(chan received, 1)
	f := scripted(t, roles.ScopeShared, script{"tools/call": into(calls)})
	const limit = 1 << 20
	f.broker.(*gateway.Gateway).LimitOutput(limit)
	answers := make(chan string)
	call := func(name string) received {
		a := f.agent(name, name)
		go func() { answers <- a.raw(callOf("t", "{}")) }()
		return receive(t, calls)
	}
	modest, greedy := call("modest"), call("greedy")
	greedy.Answer(`{"text":"` + strings.Repeat("x", limit) + `"}`)
	Contains(t, receive(t, answers), "the result is too large", "128 MiB")
	modest.Answer(`{"text":"served"}`)
	Contains(t, receive(t, answers), "served")
}

func TestACallerThatGivesUpLeavesTheStartToOthers(t *testing.T) {
	greetings := make(chan received, 10)
	f := scripted(t, roles.ScopeShared, script{"initialize": into(greetings)})
	hasty, patient := f.agent("hasty", "w1"), f.agent("patient", "w2")
	c := talk{Wire: hasty.bridge(), t: t}
	call := `"method":"tools/call","params":{"name":"t",` + modernMeta + "}"
	c.say(`"id":0,` + call)
	greeting := receive(t, greetings)
	for id := range 8 {
		c.say(fmt.Sprintf(`"method":"notifications/cancelled","params":{"requestId":%d}`, id))
		Eventually(t, "the call has ended", func() bool { return strings.Count(f.log.String(), `"msg":"call"`) > id })
		c.say(fmt.Sprintf(`"id":%d,%s`, id+1, call))
		Eventually(t, "the next call waits", func() bool { return f.broker.(*gateway.Gateway).CallsInFlight() == 1 })
	}
	mcptest.Greeting(`{"tools":{}}`)(greeting)
	Equal(t, patient.text("t"), "served")
	Equal(t, len(greetings), 0)
	Equal(t, c.next().Get("id").Int(), 8) // Nothing was said of the cancelled calls.
}

func TestHTTPStatusesAreTheSpecifications(t *testing.T) {
	a := scripted(t, roles.ScopeSession, nil).agent("a", "w")
	call := `"method":"tools/call","params":{"name":"é",` + modernMeta + "}"
	for _, c := range []struct {
		members, header, value, want string
	}{
		{call, "Mcp-Protocol-Version", modern, "200 0"},
		{call, "Mcp-Name", "=?base64?w6k=?=", "200 0"},
		{call, "Mcp-Protocol-Version", legacy, "400 -32020"},
		{call, "Mcp-Method", "prompts/get", "400 -32020"},
		{call, "Mcp-Name", "other", "400 -32020"},
		{strings.Replace(call, modern, "2099-01-01", 1), "Accept", "*/*", "400 -32022"},
		{`"method":"ping"`, "Mcp-Protocol-Version", "1999-01-01", "400 -32022"},
		{`"method":"ping"`, "Mcp-Protocol-Version", modern, "400 -32602"},
		{`"method":"no/such","params":{` + modernMeta + "}", "Mcp-Method", "no/such", "404 -32601"},
		{`"method":"no/such"`, "Mcp-Protocol-Version", legacy, "200 -32601"}, // A 404 would mean that its session has ended.
	} {
		status, body := a.post(c.members, c.header, c.value)
		Equal(t, fmt.Sprint(c.value, " ", status, " ", gjson.Get(body, "error.code").Int()), c.value+" "+c.want)
	}
}

func TestTheBridgeDoesNotOpenACancelledListenAgain(t *testing.T) {
	f := scripted(t, roles.ScopeSession, nil)
	c := talk{Wire: f.agent("a", "w").bridge(), t: t}
	listen := `"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},` + modernMeta + "}"
	acknowledged := func(m gjson.Result) int64 { return m.Get(`params._meta.io\.modelcontextprotocol/subscriptionId`).Int() }
	Equal(t, acknowledged(c.ask(`"id":7,`+listen)), 7)
	Equal(t, acknowledged(c.ask(`"id":8,`+listen)), 8)
	c.say(`"method":"notifications/cancelled","params":{"requestId":7}`)
	c.ask(`"id":9,"method":"ping"`)
	f.broker.(*gateway.Gateway).EndStreams() // The other listen comes back, and the first would have before it.
	Equal(t, acknowledged(c.next()), 8)
	Equal(t, c.ask(`"id":10,"method":"ping"`).Get("id").Int(), 10)
}

func TestAServerCanWithdrawItsQuestionOrLeaveItOpenAfterTheCall(t *testing.T) {
	calls, answers := make(chan received, 1), make(chan received, 1)
	a := scripted(t, roles.ScopeShared, script{
		"": into(answers),
		"tools/call": func(m received) {
			m.Send(`"id":"q","method":"elicitation/create","params":{"message":"Who?"}`)
			calls <- m
		},
	}).agent("a", "w")
	c, _ := a.session(`{"elicitation":{}}`)
	withdrawn := c.ask(`"id":1,` + callOf("t", "{}")).Get("id").Raw
	call := receive(t, calls)
	call.Send(`"method":"notifications/cancelled","params":{"requestId":"q","reason":"too slow"}`)
	Equal(t, c.next().Get("[method,params.requestId,params.reason]").Raw, `["notifications/cancelled",`+withdrawn+`,"too slow"]`)
	c.say(`"id":` + withdrawn + `,"result":{"action":"too late"}`)

	call.Send(`"id":"r","method":"elicitation/create","params":{"message":"Sign in?"}`)
	call.Answer("{}")
	open := c.next().Get("id").Raw
	Equal(t, c.next().Get("id").Int(), 1)
	c.say(`"id":` + open + `,"result":{"action":"accept"}`)
	Equal(t, receive(t, answers).Get("[id,result.action]").Raw, `["r","accept"]`)
}

func TestAnAgentsOwnServerHearsAllThatItsClientCanDo(t *testing.T) {
	greetings, notes := make(chan received, 2), make(chan received, 1)
	a := scripted(t, roles.ScopeSession, script{
		"initialize": func(m received) {
			greetings <- m
			mcptest.Greeting(`{"tools":{}}`)(m)
		},
		"tools/call":      func(m received) { m.Send(`"id":1,"method":"x/show"`) },
		"notifications/x": into(notes),
	}).agent("a", "w")
	const declared = `{"sampling":{"tools":{}},"experimental":{"x":{"n":1.10}},"extensions":{"ui":{}},"roots":{}}`
	c, _ := a.session(declared)
	Equal(t, c.ask(`"id":1,`+callOf("t", "{}")).Get("method").Str, "x/show")
	for range 2 { // One start is for the catalogue, and one for the call.
		Equal(t, receive(t, greetings).Get("params.capabilities").Raw, declared)
	}
	c.say(`"method":"notifications/x","params":{"n":1}`)
	Equal(t, receive(t, notes).Get("params.n").Int(), 1)
}

func TestOnlyAModernCallIsCancelledByHangingUp(t *testing.T) {
	calls, cancels := make(chan received, 1), make(chan received, 2)
	a := scripted(t, roles.ScopeSession, script{
		"notifications/cancelled": into(cancels),
		"tools/call": func(m received) {
			m.Send(`"method":"notifications/progress","params":{"progressToken":` + m.Get("params._meta.progressToken").Raw + "}")
			calls <- m
		},
	}).agent("a", "w")
	hangUpOn := func(members string) string {
		Check(t, a.send(t.Context(), members).Body.Close())
		return receive(t, calls).Get("id").Raw
	}
	legacyID := hangUpOn(callOf("t", "{}"))
	modernID := hangUpOn(`"id": 2, "method":"tools/call","params":{"name":"t",` + modernMeta + "}")
	Equal(t, receive(t, cancels).Get("params.requestId").Raw, modernID)
	Equal(t, len(cancels), 0)
	a.raw(`"id": null, "method":"notifications/cancelled","params":{"requestId":1}`)
	Equal(t, receive(t, cancels).Get("params.requestId").Raw, legacyID)
}

func TestACancelThatOvertakesItsCallOrEndsItsSessionStillCounts(t *testing.T) {
	calls := make(chan received, 1)
	a := scripted(t, roles.ScopeSession, script{"tools/call": into(calls)}).agent("a", "w")
	a.post(`"id":null,"method":"notifications/cancelled","params":{"requestId":1}`, "Mcp-Session-Id", "x")
	answers := make(chan string, 1)
	call := func() {
		_, body := a.post(callOf("t", "{}"), "Mcp-Session-Id", "x")
		answers <- body
	}
	call()
	Contains(t, receive(t, answers), "cancelled")
	go call()
	receive(t, calls)
	end := Must(http.NewRequestWithContext(context.Background(), http.MethodDelete, a.URL+"/s", nil))
	end.Header.Set("Mcp-Session-Id", "x")
	response, err := mcptest.Bearer(a.Token).RoundTrip(end)
	Check(t, err)
	Check(t, response.Body.Close())
	Contains(t, receive(t, answers), "cancelled")
}

func TestACrashedServerComesBackForItsSubscribersWithNoCall(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		subscriptions := make(chan received, 1)
		a := scripted(t, roles.ScopeShared, script{
			"initialize": mcptest.Greeting(`{"tools":{},"resources":{"subscribe":true}}`),
			"resources/subscribe": func(m received) {
				m.Answer("{}")
				subscriptions <- m
			},
		}).agent("a", "w")
		Check(t, a.connect(version).Subscribe(t.Context(), &mcp.SubscribeParams{URI: "n://1"}))
		receive(t, subscriptions).Crash()
		renewed := receive(t, subscriptions)
		Eventually(t, "an update arrives", func() bool {
			renewed.Send(`"method":"notifications/resources/updated","params":{"uri":"n://1"}`)
			return strings.Contains(a.heard.String(), "updated n://1")
		})
	})
}

func TestAStreamWorksBehindAHostsWrapperThatHidesTheConnection(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	a := f.agent("a", "w")
	type flushingWriter interface {
		http.ResponseWriter
		http.Flusher
	}
	wrapped := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.broker.(http.Handler).ServeHTTP(struct{ flushingWriter }{w.(flushingWriter)}, r)
	}))
	t.Cleanup(wrapped.Close)
	a.URL = wrapped.URL
	a.connect(legacy).Text("grow", "{}")
	a.hears("changed")
}

package gateway_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
)

type (
	script   = mcptest.Script
	received = mcptest.Received
)

// modernMeta is the member of params that makes a request a modern one.
const modernMeta = `"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}, "progressToken": "t"}`

// scripted is a fixture whose legacy server has the tool t, and then these steps.
func scripted(t *testing.T, scope roles.Scope, steps script) *fixture {
	f := newFixture(t, scope)
	all := script{
		"initialize": mcptest.Greeting(`{"tools":{}}`),
		"tools/list": mcptest.Answering(mcptest.Tools("", "t")),
		"tools/call": mcptest.Answering(`{"content":[{"type":"text","text":"served"}]}`),
	}
	maps.Copy(all, steps)
	f.server = all.Server(t)
	return f
}

// names returns the names in one list, as JSON.
func (a *agent) names(kind string) string {
	return gjson.Get(a.raw(`"method": "`+kind+`/list"`), "result."+kind+".#.name").Raw
}

// post sends members with headers, which are names and values in turn.
func (a *agent) post(members string, headers ...string) (status int, body string) {
	request := Must(http.NewRequest(http.MethodPost, a.URL+"/s", strings.NewReader(`{"jsonrpc":"2.0","id":1,`+members+"}")))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := mcptest.Bearer(a.Token).RoundTrip(request)
	Check(a.t, err)
	defer response.Body.Close()
	return response.StatusCode, string(Must(io.ReadAll(response.Body)))
}

// talk is a raw client.
type talk struct {
	mcptest.Wire
	t *testing.T
}

// bridge starts the stdio bridge to the agent's server.
func (a *agent) bridge() mcptest.Wire {
	cmd := a.Command("/", helper, "coppice-helper", "gateway", "bridge", a.URL+"/s")
	cmd.Env = a.Env.With("COPPICE_GATEWAY_TOKEN=" + a.Token)
	return mcptest.OverStdio(a.t, cmd)
}

// session opens a legacy session over HTTP, and returns the server's greeting too.
func (a *agent) session(capabilities string) (talk, gjson.Result) {
	c := talk{Wire: mcptest.OverHTTP(a.t, a.URL+"/s", a.Token), t: a.t}
	return c, c.initialize(capabilities)
}

func (c talk) initialize(capabilities string) gjson.Result {
	return c.ask(fmt.Sprintf(`"id":0,"method":"initialize","params":{"protocolVersion":%q,"capabilities":%s}`, legacy, capabilities))
}

func (c talk) say(members string) { c.Send(`{"jsonrpc":"2.0",` + members + "}") }

func (c talk) ask(members string) gjson.Result {
	c.t.Helper()
	c.say(members)
	return c.next()
}

func (c talk) next() gjson.Result {
	c.t.Helper()
	return gjson.Parse(receive(c.t, c.Received))
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return value
}

// into returns a step that hands each message to the test.
func into(messages chan received) func(received) {
	return func(m received) { messages <- m }
}

package gateway_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
)

func TestAnEmptyCatalogueHoldsOnlyForTheAgentsOfItsTime(t *testing.T) {
	var loggedIn atomic.Bool
	var starts atomic.Int64
	f := scripted(t, roles.ScopeSession, script{
		"notifications/initialized": func(received) { starts.Add(1) },
		"tools/list": func(m received) {
			if loggedIn.Load() {
				m.Answer(mcptest.Tools("", "search"))
			} else {
				m.Answer(mcptest.Tools(""))
			}
		},
	})
	early := f.agent("early", "w")
	Equal(t, early.connect(legacy).Names(), nil)
	Equal(t, starts.Load(), 1)
	loggedIn.Store(true)
	Equal(t, f.agent("later", "w").names("tools"), `["search"]`)
	Equal(t, early.names("tools"), `["search"]`)
	f.serve(time.Hour)
	Equal(t, f.agent("last", "w").names("tools"), `["search"]`)
	Equal(t, starts.Load(), 2)
}

func TestResourcesComeFromTheCatalogueOnlyWhileAClientConnects(t *testing.T) {
	var name atomic.Value
	name.Store("old")
	f := scripted(t, roles.ScopeSession, script{
		"initialize":     mcptest.Greeting(`{"tools":{},"resources":{}}`),
		"resources/list": func(m received) { m.Answer(`{"resources":[{"uri":"n://1","name":"` + name.Load().(string) + `"}]}`) },
	})
	a := f.agent("a", "w")
	a.session("{}")
	name.Store("new")
	Equal(t, a.names("resources"), `["old"]`)
	Contains(t, a.raw(`"method": "resources/templates/list"`), "no such method")
	Equal(t, a.names("resources"), `["new"]`)
	name.Store("newer") // A running server is asked, though it announces nothing.
	a.session("{}")
	Equal(t, a.names("resources"), `["newer"]`)
}

func TestABusyServersLastListIsServedAndThenCorrected(t *testing.T) {
	var busy atomic.Bool
	waiting := make(chan received, 1)
	f := scripted(t, roles.ScopeShared, script{"tools/list": func(m received) {
		if busy.Load() {
			waiting <- m
		} else {
			m.Answer(mcptest.Tools("", "t"))
		}
	}})
	a := f.agent("a", "w")
	Equal(t, a.text("t"), "served")
	c := a.connect(legacy)
	busy.Store(true)
	Equal(t, c.Names(), []string{"t"})
	receive(t, waiting).Answer(mcptest.Tools("", "t", "late"))
	a.hears("changed")
}

func TestAToolWithArrayOutputWorksInBothEras(t *testing.T) {
	f := newFixture(t, roles.ScopeSession)
	f.server = script{
		"server/discover": mcptest.Answering(`{"resultType":"complete","capabilities":{"tools":{}}}`),
		"tools/list":      mcptest.Answering(`{"tools":[{"name":"users","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}}]}`),
		"tools/call":      mcptest.Answering(`{"resultType":"complete","content":[],"structuredContent":["ann"]}`),
	}.Server(t)
	a := f.agent("a", "w")
	Contains(t, a.raw(`"method": "tools/list", "params": {`+modernMeta+"}"), `"outputSchema":{"type":"array"}`)
	Contains(t, a.raw(`"method": "tools/call", "params": {"name": "users", `+modernMeta+"}"), `"structuredContent":["ann"]`)

	c := a.connect(legacy)
	Equal(t, Must(c.ListTools(t.Context(), nil)).Tools[0].OutputSchema, nil)
	Equal(t, Must(c.CallTool(t.Context(), &mcp.CallToolParams{Name: "users"})).StructuredContent, nil)
	Equal(t, c.Text("users", "{}"), `["ann"]`)
}

// taskServer has a tool that works only as a task.
func taskServer(calls chan received) script {
	return script{
		"initialize": mcptest.Greeting(`{"tools":{},"tasks":{"list":{},"requests":{"tools":{"call":{}}}}}`),
		"tools/list": mcptest.Answering(`{"tools":[{"name":"slow","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}},` +
			`{"name":"t","inputSchema":{"type":"object"},"execution":{"taskSupport":"optional"}}]}`),
		"tools/call": func(m received) {
			calls <- m
			m.Answer(`{"task":{"taskId":"k"}}`)
		},
		"tasks/list": mcptest.Answering(`{"tasks":[{"taskId":"k"}]}`),
	}
}

func TestAnAgentsOwnServerKeepsItsTasks(t *testing.T) {
	calls := make(chan received, 1)
	a := scripted(t, roles.ScopeSession, taskServer(calls)).agent("a", "w")
	c := talk{Wire: a.bridge(), t: t}
	Equal(t, c.initialize("{}").Get("result.capabilities.tasks.list").Raw, "{}")
	Equal(t, a.names("tools"), `["slow","t"]`)
	Equal(t, c.ask(`"id":1,"method":"tools/call","params":{"name":"slow","task":{},"_meta":{"progressToken":"mine"}}`).Get("result.task.taskId").Str, "k")
	Equal(t, c.ask(`"id":2,"method":"tasks/list"`).Get("result.tasks.#").Int(), 1)

	call := receive(t, calls)
	Equal(t, call.Get("params.task").Raw, "{}")
	Eventually(t, "progress arrives after the answer", func() bool { // The bridge opens its stream in its own time.
		call.Send(`"method":"notifications/progress","params":{"progress":1,"progressToken":` + call.Get("params._meta.progressToken").Raw + "}")
		select {
		case m := <-c.Received:
			return gjson.Get(m, "params.progressToken").Str == "mine"
		default:
			return false
		}
	})
	Lacks(t, a.raw(`"method": "tools/list", "params": {`+modernMeta+"}"), "slow")
}

func TestASharedServerOffersNeitherTasksNorTheToolsThatNeedThem(t *testing.T) {
	calls := make(chan received, 1)
	a := scripted(t, roles.ScopeShared, taskServer(calls)).agent("a", "w")
	c, greeting := a.session("{}")
	Lacks(t, greeting.Raw, "tasks")
	Equal(t, a.names("tools"), `["t"]`)
	Equal(t, c.ask(`"id":1,"method":"tasks/list"`).Get("error.code").Int(), -32601)
	c.ask(`"id":2,"method":"tools/call","params":{"name":"t","task":{}}`)
	Equal(t, receive(t, calls).Get("params").Raw, `{"name":"t"}`)
}

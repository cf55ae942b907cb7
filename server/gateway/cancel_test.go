package gateway_test

import (
	"io"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
)

// cancelACall leaves the server a cancelled call that it never answers.
func (a *agent) cancelACall() {
	stream := a.hang(a.t.Context())
	a.raw(`"id": null, "method":"notifications/cancelled","params":{"requestId":1}`)
	Contains(a.t, string(Must(io.ReadAll(stream))), "cancelled")
}

func TestACancelledCallDoesNotHoldUpAnotherAgentsQuestions(t *testing.T) {
	a, b := sharers(t)
	c := b.connect(legacy)
	first := processIn(b.text("whoami"))
	a.cancelACall()
	Equal(t, processIn(b.text("whoami")), first) // A server that has never asked anything is left alone.
	Contains(t, c.Text("elicit", "{}"), "cannot tie this request to one agent")

	for range 3 {
		Contains(t, c.Text("elicit", "{}"), `"who":"b"`)
		a.cancelACall()
	}
	expectEnd(t, first)
}

func TestAServerIsNotReplacedUnderACallNorWhereItMayKeepState(t *testing.T) {
	t.Parallel()
	for _, scope := range []roles.Scope{roles.ScopeShared, roles.ScopeWorkspace} {
		t.Run(string(scope), func(t *testing.T) {
			f := newFixture(t, scope)
			a, b := f.agent("a", "w"), f.agent("b", "w")
			c := b.connect(legacy)
			Contains(t, c.Text("elicit", "{}"), `"who":"b"`)
			first := b.text("whoami")
			if scope == roles.ScopeShared {
				b.hang(t.Context())
			}
			a.cancelACall()
			Contains(t, c.Text("elicit", "{}"), "cannot tie this request to one agent")
			Equal(t, b.text("whoami"), first)
		})
	}
}

func TestACancellationKeepsItsReason(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		calls, cancels := make(chan received, 1), make(chan received, 1)
		a := scripted(t, roles.ScopeShared, script{"tools/call": into(calls), "notifications/cancelled": into(cancels)}).agent("a", "w")
		c := talk{Wire: a.bridge(), t: t}
		if version == legacy {
			c.initialize("{}")
			c.say(`"id":"mine",` + callOf("t", "{}"))
		} else {
			c.say(`"id":"mine","method":"tools/call","params":{"name":"t",` + modernMeta + "}")
		}
		id := receive(t, calls).Get("id").Raw
		c.say(`"method":"notifications/cancelled","params":{"requestId":"mine","reason":"the user left","x":1.10}`)
		Equal(t, receive(t, cancels).Get("params.[requestId,reason,x]").Raw, "["+id+`,"the user left",1.10]`)
		Equal(t, c.ask(`"id":2,"method":"ping"`).Get("id").Int(), 2) // The cancelled call got no answer.
	})
}

package gateway_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server/gateway"
)

// sharers are two agents on one process, where the most can go wrong.
func sharers(t *testing.T, env ...string) (a, b *agent) {
	f := newFixture(t, roles.ScopeShared)
	f.server.Env = map[string]string{}
	for _, name := range env {
		f.server.Env[name] = "1"
	}
	return f.agent("a", "w1"), f.agent("b", "w2")
}

func TestEqualIdsAndProgressTokensNeverCross(t *testing.T) {
	a, b := sharers(t)
	var all sync.WaitGroup
	for i := range 40 {
		from, mark := []*agent{a, b}[i%2], fmt.Sprintf(`{\"n\":%d}`, i)
		all.Go(func() {
			got := from.raw(callOf("progress", strings.ReplaceAll(mark, `\`, "")))
			Contains(t, got, mark, `"progressToken":"t"`, `"id":1,`)
			Equal(t, strings.Count(got, "data: "), 2)
		})
	}
	all.Wait()
}

func TestACancelOrADeadCallerEndsThatCallAlone(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		a, b := sharers(t)
		b.hang(t.Context())
		ctx, cancel := context.WithCancel(t.Context())
		go func() { a.hears("progress"); cancel() }()
		_, err := a.connect(version).CallTool(ctx, &mcp.CallToolParams{Name: "hang", Meta: mcp.Meta{"progressToken": "t"}})
		Is(t, err, context.Canceled)
		Eventually(t, "the server is told", func() bool { return b.text("cancelled") == "1" })
		a.hang(t.Context())
		Check(t, a.process.Process.Kill())
		Eventually(t, "the server is told", func() bool {
			a.broker.(*gateway.Gateway).Sweep()
			return b.text("cancelled") == "2"
		})
	})
}

func TestAQuestionOrLogLineThatCouldBeEithersGoesToNeither(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, version string) {
		a, b := sharers(t)
		c := a.connect(version)
		b.connect(version)
		Contains(t, c.Text("elicit", "{}"), `"who":"a"`)
		Contains(t, a.raw(callOf("log", `"for a"`)), "for a")
		stream := b.hang(t.Context())
		Contains(t, c.Text("elicit", "{}"), "cannot tie this request to one agent")
		Lacks(t, a.raw(callOf("log", `"for a"`)), "for a")
		a.text("crash")
		Lacks(t, string(Must(io.ReadAll(stream)))+b.heard.String(), "for a", "elicit")
	})
}

func TestAKilledServerFailsItsCallsAndComesBackWithoutReplayingThem(t *testing.T) {
	a, b := sharers(t)
	server, child := processIn(a.text("whoami")), processIn(a.text("child"))
	stream := a.hang(t.Context())
	server.Signal(syscall.SIGKILL)
	Contains(t, string(Must(io.ReadAll(stream))), "its process ended")
	Equal(t, fmt.Sprint(b.text("count"), " ", a.starts()), "1 2")
	expectEnd(t, child)
}

func TestRawJSONSurvives(t *testing.T) {
	a, _ := sharers(t)
	const odd = `{"z":9007199254740993,"a":1.10}`
	Contains(t, a.raw(callOf("raw", odd)), `{"content":[{"type":"hologram","depth":3}],"structuredContent":`+odd+`,"x-extra":9007199254740993}`)
	Contains(t, a.raw(`"method": "tools/list", "id": 9007199254740995`), `"x-extra":9007199254740993`, `"id":9007199254740995`)
}

func TestALargeResultArrivesAndAnAgentThatStopsReadingStallsNobody(t *testing.T) {
	a, b := sharers(t)
	unread := a.send(t.Context(), callOf("big", "{}"))
	defer unread.Body.Close()
	Equal(t, b.text("count"), "1")
	if size := Must(io.Copy(io.Discard, unread.Body)); size < 32<<20 {
		t.Errorf("%d bytes arrived", size)
	}
}

func TestAJunkLineOrABadSchemaTakesNothingElseDown(t *testing.T) {
	a, b := sharers(t, "PROBE_BAD_SCHEMA")
	a.text("count")
	a.text("junk")
	c := b.connect(legacy)
	Equal(t, fmt.Sprint(c.Text("count", "{}"), " ", len(c.Names())), "2 18")
}

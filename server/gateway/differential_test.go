package gateway_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/coppice/coppice/internal/mcptest"
	"github.com/coppice/coppice/roles"
)

// sdkRequests suit the servers of newSDKServer.
var sdkRequests = []string{
	mcptest.Call("log", `{"mark":"m$N"}`), mcptest.Call("touch", `{"uri":"note://$N"}`), mcptest.Call("elicit", "{}"), mcptest.Call("absent", `{"v":$VALUE}`),
	`resources/read "uri":"note://one"`, `resources/read "uri":"note://$N"`, `prompts/get "name":"absent"`, "no/such",
	"tools/list", "resources/list", "resources/templates/list",
}

var probeRequests = slices.Concat(mcptest.Lists, []string{
	mcptest.Call("raw", `{"v":$VALUE}`), mcptest.Call("echo", `{"v":$VALUE}`), mcptest.Call("progress", `{"v":$VALUE}`), mcptest.Call("log", `[$VALUE]`),
	mcptest.Call("count", "{}"), mcptest.Call("elicit", "{}"), mcptest.Call("sample", "{}"), mcptest.Call("roots", "{}"),
	mcptest.Call("grow", "{}"), mcptest.Call("junk", "{}"), mcptest.Call("burst", "{}"),
	`resources/read "uri":"probe://note"`, `prompts/get "name":"greet"`, "ping", `no/such "v":$VALUE`,
})

func TestAClientSeesTheSameDirectlyAndThroughTheGateway(t *testing.T) {
	t.Parallel()
	for job, conversation := range map[string]mcptest.Conversation{
		"probe":  {Version: "2025-06-18", Requests: probeRequests},
		"legacy": {Version: legacy, Requests: append([]string{`logging/setLevel "level":"debug"`, `logging/setLevel "level":"error"`, "ping"}, sdkRequests...)},
		"modern": {Version: modern, Requests: append([]string{`tools/call "name":"elicit","requestState":"s$N","inputResponses":{"q":{"action":"accept","content":{"who":"me"}}}`}, sdkRequests...)},
	} {
		for seed, way := range []string{"http", "bridge"} {
			t.Run(fmt.Sprint(job, " over ", way), func(t *testing.T) {
				f := newFixture(t, roles.ScopeSession)
				if job != "probe" {
					f.server = sdkServer(job)
				}
				a := f.agent("a", "w")
				relayed := mcptest.OverHTTP(t, a.URL+"/s", a.Token)
				if way == "bridge" {
					relayed = a.bridge()
				}
				c := conversation
				c.Seed = uint64(seed)
				c.Length = 80
				c.Root = f.Path("added")
				c.Compare(t, mcptest.OverStdio(t, f.Command(a.dir, f.server.Command, f.server.Args...)), relayed)
			})
		}
	}
}

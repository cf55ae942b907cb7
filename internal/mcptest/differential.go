package mcptest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcplist"
	"github.com/coppice/coppice/internal/testenv"
)

const (
	clientInfo         = `{"name":"differential","version":"1"}`
	clientCapabilities = `{"elicitation":{"form":{}},"sampling":{"tools":{}},"experimental":{"x":{"n":1}},"roots":{}}`
	// answerPatience turns a request that is never answered into a failure.
	answerPatience = time.Minute
)

// awkwardValues are JSON that a relay would change if it decoded it.
var awkwardValues = []string{
	`9007199254740993`, `1.10`, `-0`, `1e400`, `null`, `""`, `"<&> é \u2028 \ud83d\ude00 \" \\ \n"`, `[[],{}]`, `{"id":1,"_meta":{"b":2,"a":1}}`,
}

// Conversation is a seeded series of requests.
type Conversation struct {
	Seed    uint64
	Length  int
	Version string
	// Root is the directory that the client offers a server that asks.
	Root string
	// Requests are those to draw from: a method, and after a space the members of
	// its params, if any. $VALUE stands for awkward JSON, and $N for a number.
	Requests []string
}

// Call returns one of [Conversation.Requests] that calls a tool.
func Call(tool, arguments string) string {
	return fmt.Sprintf(`tools/call "name":%q,"arguments":%s`, tool, arguments)
}

// Lists are the [Conversation.Requests] for all that a server may list.
var Lists = []string{"tools/list", "prompts/list", "resources/list", "resources/templates/list"}

// Compare holds the conversation on both wires, and fails at the first request
// for which the client sees a difference that the manual does not name.
func (c Conversation) Compare(t testing.TB, direct, relayed Wire) {
	t.Helper()
	random := rand.New(rand.NewPCG(c.Seed, 0))
	compare := func(request string) {
		t.Helper()
		want := c.exchange(t, direct, request)
		got := c.exchange(t, relayed, request)
		if got != want {
			t.Fatalf("seed %d, %s\ndirect:\n%.3000s\nrelayed:\n%.3000s", c.Seed, request, want, got)
		}
	}
	if c.Version == mcplist.Modern {
		compare(c.request(random, 0, "server/discover"))
	} else {
		const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":%q,"capabilities":%s,"clientInfo":%s}}`
		compare(fmt.Sprintf(initialize, c.Version, clientCapabilities, clientInfo))
		direct.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		relayed.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	for number := 1; number <= c.Length; number++ {
		compare(c.request(random, number, c.Requests[random.IntN(len(c.Requests))]))
	}
}

// request fills in a template, and gives it an id and a progress token of either type.
func (c Conversation) request(random *rand.Rand, number int, template string) string {
	method, members, _ := strings.Cut(template, " ")
	value := awkwardValues[random.IntN(len(awkwardValues))]
	members = strings.NewReplacer("$VALUE", value, "$N", fmt.Sprint(1+random.IntN(9))).Replace(members)
	ids := []string{fmt.Sprint(number), fmt.Sprintf(`"r-%d"`, number)}
	meta := `"progressToken":` + ids[random.IntN(len(ids))]
	if c.Version == mcplist.Modern {
		const modern = `,"%[1]sprotocolVersion":%[2]q,"%[1]sclientInfo":%[3]s,"%[1]sclientCapabilities":%[4]s`
		meta += fmt.Sprintf(modern, "io.modelcontextprotocol/", c.Version, clientInfo, clientCapabilities)
		if random.IntN(2) == 0 {
			meta += `,"io.modelcontextprotocol/logLevel":"warning"`
		}
	}
	params := strings.TrimPrefix(members+`,"_meta":{`+meta+"}", ",")
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":{%s}}`, ids[random.IntN(len(ids))], method, params)
}

// exchange makes a request, and returns all that the client sees up to its answer.
func (c Conversation) exchange(t testing.TB, wire Wire, request string) string {
	t.Helper()
	wire.Send(request)
	var seen []string
	for {
		var text string
		select {
		case text = <-wire.Received:
		case <-time.After(answerPatience):
			t.Fatalf("no answer to %s after %q", request, seen)
		}
		method := gjson.Get(text, "method").Str
		id := gjson.Get(text, "id").Raw
		switch {
		case method == "":
			return strings.Join(append(seen, normalised(text)), "\n")
		case method == "roots/list": // Through the gateway a server starts later, and so asks later.
			wire.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"roots":[{"uri":%q}]}}`, id, "file://"+c.Root))
		case strings.HasSuffix(method, "/list_changed"): // Over HTTP this is on a stream of its own.
		case id != "":
			wire.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"accept","content":{"who":"me"},"x":1.10}}`, id))
			seen = append(seen, normalised(text))
		default:
			seen = append(seen, normalised(text))
		}
	}
}

// members is a JSON object whose values stay as they were written.
type members map[string]json.RawMessage

// edit changes the object under a key, if there is one.
func (m members) edit(key string, change func(members)) {
	var child members
	if json.Unmarshal(m[key], &child) == nil && child != nil {
		change(child)
		m[key] = testenv.Must(json.Marshal(child))
	}
}

// normalised sorts a message's outer keys, and takes out what the gateway is
// meant to change. All else must be the same, byte for byte.
func normalised(text string) string {
	var m members
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		return text
	}
	if m["method"] != nil {
		delete(m, "id") // A server's request gets an id of the gateway's.
	}
	m.edit("params", func(members) {})
	m.edit("result", func(result members) {
		// Nothing may be cached, any list can change, and both eras are spoken.
		delete(result, "ttlMs")
		delete(result, "cacheScope")
		delete(result, "supportedVersions")
		result.edit("capabilities", func(capabilities members) {
			for _, list := range mcplist.All {
				capabilities.edit(list.Capability, func(kind members) { delete(kind, "listChanged") })
			}
		})
	})
	return string(testenv.Must(json.Marshal(m)))
}

//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// call is one turn of the scripted model. before, if set, runs first.
type call struct {
	tool, input string
	before      func()
	// status, if set, is the HTTP error that the request gets in place of a turn.
	status int
	// problem is added to that error's message.
	problem string
}

// Each turn reports this usage.
const (
	inputPerTurn  = 100
	outputPerTurn = 10
)

// subagentMark, in its first message, tells a subagent's conversation.
const subagentMark = "SUBAGENT_MARK"

// model makes the calls in its script, one a turn, and then says DONE. It
// speaks just enough of each vendor's API.
type model struct {
	*httptest.Server
	mu       sync.Mutex
	scripts  map[bool][]call
	requests map[bool][]gjson.Result
	turns    int
	// awaited must be on offer before the script begins, and done is set once
	// it has ended.
	awaited string
	done    bool
	// named has a script for each conversation whose first message holds its key.
	named map[string][]call
}

func newModel(t testing.TB) *model {
	m := &model{}
	m.script()
	m.Server = httptest.NewServer(m)
	t.Cleanup(m.Close)
	return m
}

func (m *model) script(calls ...call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts, m.requests = map[bool][]call{false: calls}, map[bool][]gjson.Result{}
}

// then adds to the script, and keeps the requests so far.
func (m *model) then(calls ...call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts[false] = append(m.scripts[false], calls...)
}

// lastRequest returns the whole conversation, as the model last got it.
func (m *model) lastRequest() string {
	seen := m.seen(false)
	if len(seen) == 0 {
		return ""
	}
	return seen[len(seen)-1].Raw
}

func (m *model) scriptSubagent(calls ...call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts[true] = calls
}

// awaitTool is for the terminal interface, which does not wait for its servers.
func (m *model) awaitTool(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.awaited = name
}

func (m *model) finished() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.done
}

// seen returns the requests so far, of the agent or of its subagent.
func (m *model) seen(subagent bool) []gjson.Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests[subagent]
}

// results returns what Claude Code told the model of each call, in order.
func (m *model) results(subagent bool) (texts []string) {
	seen := m.seen(subagent)
	if len(seen) == 0 {
		return nil
	}
	for _, result := range seen[len(seen)-1].Get(`messages.#.content.#(type=="tool_result")#.content|@flatten`).Array() {
		if result.IsArray() {
			result = result.Get("0.text")
		}
		texts = append(texts, result.Str)
	}
	return texts
}

// scriptFor is for one of several agents, whose first message holds name.
func (m *model) scriptFor(name string, calls ...call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.named == nil {
		m.named = map[string][]call{}
	}
	m.named[name] = calls
}

// nameOf returns "" if the request has no script of its own, or none left.
func (m *model) nameOf(request gjson.Result) string {
	for name, script := range m.named {
		if len(script) > 0 && strings.Contains(request.Get("messages.0").Raw, name) {
			return name
		}
	}
	return ""
}

func (m *model) next(request gjson.Result) (c call, turn int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turns++
	if request.Get("tools.0").Exists() { // requests for titles and the like have none
		prompts := request.Get("messages.0").Raw + request.Get(`input.#(role=="user")#`).Raw
		subagent := strings.Contains(prompts, subagentMark)
		m.requests[subagent] = append(m.requests[subagent], request)
		if !strings.Contains(request.Get("tools").Raw, m.awaited) {
			c = call{tool: "Bash", input: `{"command":"sleep 0.2"}`}
		} else if name := m.nameOf(request); name != "" {
			c = m.named[name][0]
			m.named[name] = m.named[name][1:]
		} else if script := m.scripts[subagent]; len(script) > 0 {
			c, m.scripts[subagent] = script[0], script[1:]
		} else {
			m.done = true
		}
	}
	return c, m.turns
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.Method != http.MethodPost || strings.Contains(strings.ToLower(r.URL.Path), "count") {
		fmt.Fprint(w, `{"input_tokens": 100, "totalTokens": 100}`)
		return
	}
	c, turn := m.next(gjson.ParseBytes(body))
	if c.before != nil {
		c.before()
	}
	if c.status != 0 {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(c.status)
		fmt.Fprintf(w, `{"type":"error","error":{"code":%d,"type":"scripted_error","message":"SCRIPTED_FAILURE%s"}}`, c.status, c.problem)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	event := func(kind, members string) { fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, members) }
	switch {
	case strings.HasSuffix(r.URL.Path, "/responses"): // Codex
		event("response.output_item.done", `,"item":`+codexItem(c, turn))
		usage := fmt.Sprintf(`{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d}`, inputPerTurn, outputPerTurn, inputPerTurn+outputPerTurn)
		event("response.completed", `,"response":{"id":"r","usage":`+usage+`}`)
	case strings.Contains(r.URL.Path, "GenerateContent"): // Gemini
		part := `{"text":"DONE"}`
		if c.tool != "" {
			part = fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, c.tool, c.input)
		}
		usage := fmt.Sprintf(`{"promptTokenCount":%d,"candidatesTokenCount":%d}`, inputPerTurn, outputPerTurn)
		fmt.Fprintf(w, `data: {"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}],"usageMetadata":%s}`+"\n\n", part, usage)
	default:
		block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"DONE"}`, "end_turn"
		if c.tool != "" {
			block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d","name":%q,"input":{}}`, turn, c.tool)
			delta, stop = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%s}`, jsonc.Marshal(c.input)), "tool_use"
		}
		event("message_start", fmt.Sprintf(`,"message":{"id":"msg_%d","type":"message","role":"assistant","model":"m","content":[],"usage":{"input_tokens":%d,"output_tokens":1}}`, turn, inputPerTurn))
		event("content_block_start", `,"index":0,"content_block":`+block)
		event("content_block_delta", `,"index":0,"delta":`+delta)
		event("content_block_stop", `,"index":0`)
		event("message_delta", fmt.Sprintf(`,"delta":{"stop_reason":%q},"usage":{"output_tokens":%d}`, stop, outputPerTurn))
		event("message_stop", "")
	}
}

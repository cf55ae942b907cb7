// Command probe is an MCP server of the 2025 era for tests. It writes its JSON
// by hand, so that it can misbehave and can send what an SDK would not.
//
//	probe NAME [LOG]
//	probe --relay ADDRESS
//
// The second form only joins its stdio to a test that listens there.
//
// Each start adds "NAME PID" to LOG. These variables change it if they are set:
//
//	PROBE_STUBBORN    it keeps running after its stdin ends
//	PROBE_GROWN       it lists the tool "grown" from the start
//	PROBE_BAD_SCHEMA  it lists a tool whose schema clients refuse
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// longestLine is the size of the largest message that the probe reads.
	longestLine = 64 << 20
	// stubbornFor outlasts any test, yet ends a probe that a failed test has left.
	stubbornFor = 10 * time.Minute
)

// probe is the server's state. Each request is answered in its own goroutine.
type probe struct {
	name string
	// stdoutMu keeps the lines of stdout whole. No other lock is taken under it.
	stdoutMu sync.Mutex
	// counter counts the calls of the tool "count".
	counter atomic.Int64
	// grown is set once the tool "grow" has been called.
	grown atomic.Bool
	// hanging holds the ids of the calls of the tool "hang", and cancelled counts
	// those that the client has cancelled.
	hanging   sync.Map
	cancelled atomic.Int64
	// lastQuestionID numbers the probe's requests to its client, and questions
	// maps the id of each open one to the channel that takes its answer.
	lastQuestionID atomic.Int64
	questions      sync.Map
}

func main() {
	if os.Args[1] == "--relay" {
		relay(os.Args[2])
		return
	}
	p := &probe{name: os.Args[1]}
	if len(os.Args) > 2 {
		p.logStart(os.Args[2])
	}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, longestLine)
	for lines.Scan() {
		p.receive(gjson.Parse(lines.Text()))
	}
	if os.Getenv("PROBE_STUBBORN") != "" {
		time.Sleep(stubbornFor)
	}
}

// relay copies both ways, until either side has finished.
func relay(address string) {
	test, err := net.Dial("tcp", address)
	if err != nil {
		panic(err)
	}
	go func() {
		_, _ = io.Copy(test, os.Stdin)
		_ = test.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(os.Stdout, test)
}

// logStart adds a line to a file, from which a test counts the starts.
func (p *probe) logStart(path string) {
	log, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		panic(err)
	}
	fmt.Fprintln(log, p.name, os.Getpid())
}

// receive handles one message from the client, without blocking.
func (p *probe) receive(message gjson.Result) {
	method := message.Get("method").Str
	id := message.Get("id")
	switch {
	case method == "notifications/cancelled":
		_, wasHanging := p.hanging.LoadAndDelete(message.Get("params.requestId").Raw)
		if wasHanging {
			p.cancelled.Add(1)
		}
	case method == "": // This answers one of the probe's questions.
		waiting, ok := p.questions.LoadAndDelete(id.Raw)
		if ok {
			waiting.(chan gjson.Result) <- message
		}
	case id.Exists():
		go p.answer(message)
	}
}

// answer answers one request.
func (p *probe) answer(request gjson.Result) {
	idMember := `"id":` + request.Get("id").Raw
	var result string
	switch request.Get("method").Str {
	case "initialize":
		result = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true},"resources":{},"prompts":{},"logging":{}},"serverInfo":{"name":"probe","version":"1"}}`
	case "tools/list":
		result = `{"tools":[` + p.listTools() + `]}`
	case "resources/list":
		result = `{"resources":[{"uri":"probe://note","name":"note"}]}`
	case "resources/templates/list":
		result = `{"resourceTemplates":[]}`
	case "resources/read":
		result = `{"contents":[{"uri":"probe://note","text":"note of ` + p.name + `"}]}`
	case "prompts/list":
		result = `{"prompts":[{"name":"greet"}]}`
	case "prompts/get":
		result = `{"messages":[]}`
	case "tools/call":
		result = p.callTool(request)
		if result == noAnswer {
			return
		}
	case "ping", "logging/setLevel":
		result = "{}"
	default:
		p.send(idMember + `,"error":{"code":-32601,"message":"method not found"}`)
		return
	}
	p.send(idMember + `,"result":` + result)
}

// send writes a JSON-RPC message that has these members.
func (p *probe) send(members string) {
	p.stdoutMu.Lock()
	defer p.stdoutMu.Unlock()
	fmt.Println(`{"jsonrpc":"2.0",` + members + "}")
}

// notify sends the notification "notifications/" + name.
func (p *probe) notify(name, params string) {
	p.send(`"method":"notifications/` + name + `","params":` + params)
}

// ask sends the client a request, and returns the JSON of its result or error.
func (p *probe) ask(method, params string) string {
	id := fmt.Sprint(p.lastQuestionID.Add(1))
	answers := make(chan gjson.Result, 1)
	p.questions.Store(id, answers)
	p.send(`"id":` + id + `,"method":"` + method + `","params":` + params)
	answer := <-answers
	if result := answer.Get("result"); result.Exists() {
		return result.Raw
	}
	return answer.Get("error").Raw
}

// quote returns text as a JSON string.
func quote(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

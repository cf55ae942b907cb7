// Command probe is an MCP server of the 2025 era for tests. It writes its JSON
// by hand, so that it can misbehave and can send what an SDK would not.
//
//	probe NAME [LOG]
//
// Each start adds "NAME PID" to LOG.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

var tools = strings.Fields("echo drop whoami env count raw big junk crash hang cancelled progress log elicit sample roots child grow")

type probe struct {
	name               string
	out                sync.Mutex
	counter, cancelled atomic.Int64
	grown              atomic.Bool
	asked              atomic.Int64
	answers, hanging   sync.Map
}

func main() {
	p := &probe{name: os.Args[1]}
	if len(os.Args) > 2 {
		log, err := os.OpenFile(os.Args[2], os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			panic(err)
		}
		fmt.Fprintln(log, p.name, os.Getpid())
	}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		message := gjson.Parse(lines.Text())
		switch method := message.Get("method").Str; {
		case method == "notifications/cancelled":
			if _, known := p.hanging.LoadAndDelete(message.Get("params.requestId").Raw); known {
				p.cancelled.Add(1)
			}
		case method == "":
			if waiting, ok := p.answers.LoadAndDelete(message.Get("id").Raw); ok {
				waiting.(chan gjson.Result) <- message
			}
		case message.Get("id").Exists():
			go p.answer(message)
		}
	}
	if os.Getenv("PROBE_STUBBORN") != "" {
		time.Sleep(10 * time.Minute)
	}
}

func quote(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func (p *probe) send(members string) {
	p.out.Lock()
	defer p.out.Unlock()
	fmt.Println(`{"jsonrpc":"2.0",` + members + "}")
}

func (p *probe) ask(method, params string) string {
	id, answer := fmt.Sprint(p.asked.Add(1)), make(chan gjson.Result, 1)
	p.answers.Store(id, answer)
	p.send(`"id":` + id + `,"method":"` + method + `","params":` + params)
	return (<-answer).Get("[result,error].0").Raw
}

func (p *probe) answer(request gjson.Result) {
	id, result := `"id":`+request.Get("id").Raw, "{}"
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
		if result = p.call(request); result == "" {
			return
		}
	case "ping", "logging/setLevel":
	default:
		p.send(id + `,"error":{"code":-32601,"message":"method not found"}`)
		return
	}
	p.send(id + `,"result":` + result)
}

func (p *probe) listTools() string {
	var list []string
	for _, name := range tools {
		list = append(list, `{"name":"`+name+`","description":"A probe.","inputSchema":{"type":"object","properties":{}},"x-extra":9007199254740993}`)
	}
	if p.grown.Load() || os.Getenv("PROBE_GROWN") != "" {
		list = append(list, `{"name":"grown","inputSchema":{"type":"object"}}`)
	}
	if os.Getenv("PROBE_BAD_SCHEMA") != "" {
		list = append(list, `{"name":"bad","inputSchema":{"type":"string"}}`)
	}
	return strings.Join(list, ",")
}

func (p *probe) call(request gjson.Result) (result string) {
	args, text := request.Get("params.arguments"), ""
	notify := func(method, params string) { p.send(`"method":"notifications/` + method + `","params":` + params) }
	progress := func() {
		notify("progress", `{"progress":1,"progressToken":`+request.Get("params._meta.progressToken").Raw+`,"message":`+quote(args.Raw)+`}`)
	}
	switch request.Get("params.name").Str {
	case "whoami":
		dir, _ := os.Getwd()
		text = fmt.Sprint(os.Getpid(), " ", dir)
	case "env":
		text = os.Getenv(args.Get("name").Str)
	case "count":
		text = fmt.Sprint(p.counter.Add(1))
	case "raw":
		return `{"content":[{"type":"hologram","depth":3}],"structuredContent":` + args.Raw + `,"x-extra":9007199254740993}`
	case "big":
		text = strings.Repeat("x", 32<<20)
	case "junk":
		fmt.Println("Listening on stdio...")
	case "crash":
		os.Exit(3)
	case "hang":
		p.hanging.Store(request.Get("id").Raw, true)
		progress()
		return ""
	case "cancelled":
		text = fmt.Sprint(p.cancelled.Load())
	case "progress":
		progress()
	case "log":
		notify("message", `{"level":"error","data":`+args.Raw+`}`)
	case "elicit":
		text = p.ask("elicitation/create", `{"message":"Who?","requestedSchema":{"type":"object","properties":{"who":{"type":"string"}}}}`)
	case "sample":
		text = p.ask("sampling/createMessage", `{"messages":[{"role":"user","content":{"type":"text","text":"Who?"}}],"maxTokens":9}`)
	case "roots":
		text = p.ask("roots/list", "{}")
	case "child":
		child := exec.Command("sleep", "600")
		if err := child.Start(); err != nil {
			panic(err)
		}
		text = fmt.Sprint(child.Process.Pid)
	case "grow":
		p.grown.Store(true)
		notify("tools/list_changed", "{}")
	default:
		text = p.name + " got " + args.Raw
	}
	return `{"content":[{"type":"text","text":` + quote(text) + `}]}`
}

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/tidwall/gjson"
)

// tools are the names that the probe always lists. callTool says what each does.
var tools = strings.Fields("echo drop whoami env count raw big junk crash hang cancelled progress log elicit sample roots child grow")

const (
	// noAnswer is the result of a call that is never to be answered.
	noAnswer = ""
	// extraMember shows whether a relay keeps JSON as it is. No SDK knows the
	// key, and a float64 would round the number.
	extraMember = `"x-extra":9007199254740993`
	// bigTextSize is twice the size of the largest message that the SDK reads.
	bigTextSize = 32 << 20
	// burstLength is how many notifications the tool "burst" sends without a pause.
	burstLength = 300
	// crashStatus is the exit status of the tool "crash".
	crashStatus = 3
)

// listTools returns the definitions of the tools, with commas between them.
func (p *probe) listTools() string {
	var list []string
	for _, name := range tools {
		list = append(list, `{"name":"`+name+`","description":"A probe.","inputSchema":{"type":"object","properties":{}},`+extraMember+`}`)
	}
	if p.grown.Load() || os.Getenv("PROBE_GROWN") != "" {
		list = append(list, `{"name":"grown","inputSchema":{"type":"object"}}`)
	}
	if os.Getenv("PROBE_BAD_SCHEMA") != "" {
		list = append(list, `{"name":"bad","inputSchema":{"type":"string"}}`)
	}
	return strings.Join(list, ",")
}

// callTool runs a tool and returns the JSON of its result, or noAnswer.
func (p *probe) callTool(request gjson.Result) string {
	args := request.Get("params.arguments")
	text := ""
	switch request.Get("params.name").Str {
	case "whoami":
		dir, _ := os.Getwd()
		text = fmt.Sprint(os.Getpid(), " ", dir)
	case "env":
		text = os.Getenv(args.Get("name").Str)
	case "count": // The count shows which agents share a process.
		text = fmt.Sprint(p.counter.Add(1))
	case "raw": // An SDK could not decode this result without changing it.
		return `{"content":[{"type":"hologram","depth":3}],"structuredContent":` + args.Raw + `,` + extraMember + `}`
	case "big":
		text = strings.Repeat("x", cmp.Or(int(args.Get("bytes").Int()), bigTextSize))
	case "junk": // Some real servers print a banner among their messages.
		fmt.Println("Listening on stdio...")
	case "crash":
		os.Exit(crashStatus)
	case "hang": // The progress tells a test that the call has arrived.
		p.hanging.Store(request.Get("id").Raw, true)
		p.reportProgress(request)
		return noAnswer
	case "cancelled":
		text = fmt.Sprint(p.cancelled.Load())
	case "progress":
		p.reportProgress(request)
	case "burst":
		for range burstLength {
			p.reportProgress(request)
		}
	case "log":
		p.notify("message", `{"level":"error","data":`+args.Raw+`}`)
	case "elicit":
		text = p.ask("elicitation/create", `{"message":"Who?","requestedSchema":{"type":"object","properties":{"who":{"type":"string"}}}}`)
	case "sample":
		text = p.ask("sampling/createMessage", `{"messages":[{"role":"user","content":{"type":"text","text":"Who?"}}],"maxTokens":9}`)
	case "roots":
		text = p.ask("roots/list", "{}")
	case "child": // A test checks that the child ends when the probe does.
		child := exec.Command("sleep", "600")
		if err := child.Start(); err != nil {
			panic(err)
		}
		text = fmt.Sprint(child.Process.Pid)
	case "grow":
		p.grown.Store(true)
		p.notify("tools/list_changed", "{}")
	default: // "echo", "drop" and any other name echo their arguments.
		text = p.name + " got " + args.Raw
	}
	return `{"content":[{"type":"text","text":` + quote(text) + `}]}`
}

// reportProgress sends progress for a call. Its message is the call's arguments,
// so that a test can tell which call it came from.
func (p *probe) reportProgress(request gjson.Result) {
	token := request.Get("params._meta.progressToken").Raw
	args := request.Get("params.arguments").Raw
	p.notify("progress", `{"progress":1,"progressToken":`+token+`,"message":`+quote(args)+`}`)
}

package mcptest

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

// Script says what a server does with the messages of each method. The key ""
// takes the answers to its own requests. Any other request is refused.
type Script map[string]func(m Received)

// Received is a message that a scripted server has read.
type Received struct {
	gjson.Result
	connection net.Conn
}

// Send writes a message that has these members.
func (m Received) Send(members string) {
	_, _ = fmt.Fprintln(m.connection, `{"jsonrpc":"2.0",`+members+"}") // The client may have gone.
}

// Answer sends a result. The id comes last, where the TypeScript SDK puts it.
func (m Received) Answer(result string) { m.Send(`"result":` + result + `,"id":` + m.Get("id").Raw) }

// Refuse sends an error.
func (m Received) Refuse(code int, text string) {
	m.Send(fmt.Sprintf(`"id":%s,"error":{"code":%d,"message":%q}`, m.Get("id").Raw, code, text))
}

// Crash ends the server's process.
func (m Received) Crash() { _ = m.connection.Close() }

// Answering returns a step that always gives this result.
func Answering(result string) func(Received) { return func(m Received) { m.Answer(result) } }

// Greeting returns a legacy server's step for initialize.
func Greeting(capabilities string) func(Received) {
	return Answering(`{"protocolVersion":"2025-11-25","capabilities":` + capabilities + `,"serverInfo":{"name":"scripted","version":"1"}}`)
}

// Tools returns a page of tools with these names. more is other members, each after a comma.
func Tools(more string, names ...string) string {
	tools := make([]string, len(names))
	for i, name := range names {
		tools[i] = fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, name)
	}
	return `{"tools":[` + strings.Join(tools, ",") + "]" + more + "}"
}

// Server returns a server called "s". It is a real process, whose stdio leads
// to the script. The steps run one at a time, so they can share variables.
func (s Script) Server(t testing.TB) mcpcfg.Server {
	listener := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	var oneAtATime sync.Mutex
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go s.play(connection, &oneAtATime)
		}
	}()
	probe := testenv.Build(t, testenv.Module+"/internal/mcptest/probe")
	return mcpcfg.Server{Name: "s", Command: probe, Args: []string{"--relay", listener.Addr().String()}}
}

func (s Script) play(connection net.Conn, oneAtATime *sync.Mutex) {
	defer connection.Close()
	lines := bufio.NewReader(connection)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		m := Received{Result: gjson.Parse(line), connection: connection}
		oneAtATime.Lock()
		if step := s[m.Get("method").Str]; step != nil {
			step(m)
		} else if m.Get("id").Exists() && m.Get("method").Exists() {
			m.Refuse(-32601, "no such method")
		}
		oneAtATime.Unlock()
	}
}

package mcptest

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/testenv"
)

// Wire is a client's end of a connection, with no SDK to tidy up what passes.
type Wire struct {
	// Send writes one message.
	Send func(message string)
	// Received has the messages that came, in their order.
	Received <-chan string
}

// OverStdio starts a server, which runs until the test ends.
func OverStdio(t testing.TB, cmd *exec.Cmd) Wire {
	stdin := testenv.Must(cmd.StdinPipe())
	stdout := testenv.Must(cmd.StdoutPipe())
	testenv.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	received := make(chan string)
	go readMessages(t, stdout, received)
	send := func(message string) { testenv.Must(fmt.Fprintln(stdin, message)) }
	return Wire{Send: send, Received: received}
}

// OverHTTP posts each message, in the session that the server opens if it does.
func OverHTTP(t testing.TB, url, token string) Wire {
	received := make(chan string)
	session := ""
	send := func(message string) {
		request := testenv.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(message)))
		request.Header.Set("Mcp-Session-Id", session)
		response := testenv.Must(Bearer(token).RoundTrip(request)) //nolint:bodyclose // The goroutine closes it.
		if opened := response.Header.Get("Mcp-Session-Id"); opened != "" {
			session = opened
		}
		go func() {
			defer response.Body.Close()
			readMessages(t, response.Body, received)
		}()
	}
	return Wire{Send: send, Received: received}
}

// readMessages takes plain lines and events alike.
func readMessages(t testing.TB, from io.Reader, to chan<- string) {
	lines := bufio.NewReader(from)
	for {
		line, err := lines.ReadString('\n')
		message := strings.TrimPrefix(line, "data: ")
		if gjson.Get(message, "jsonrpc").Exists() {
			select {
			case to <- message:
			case <-t.Context().Done():
				return
			}
		}
		if err != nil {
			return
		}
	}
}

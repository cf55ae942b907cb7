package doctor

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/mcplist"
)

// largestAnswer is the most that is read of one response from a remote server.
const largestAnswer = 128 << 20

// conversation carries raw requests to a server, one at a time.
type conversation interface {
	// ask is an [mcplist.Client.Ask].
	ask(ctx context.Context, method, params string) (string, error)
	notify(ctx context.Context, method string) error
	close()
}

// streamConversation is over stdio or SSE, where all answers come on one stream.
type streamConversation struct {
	connection mcp.Connection
	lastID     float64
}

func (c *streamConversation) ask(ctx context.Context, method, params string) (string, error) {
	c.lastID++
	id, err := jsonrpc.MakeID(c.lastID)
	if err != nil {
		return "", err
	}
	if err := c.connection.Write(ctx, &jsonrpc.Request{ID: id, Method: method, Params: json.RawMessage(params)}); err != nil {
		return "", err
	}
	for {
		received, err := c.connection.Read(ctx)
		if err != nil {
			return "", err
		}
		switch m := received.(type) {
		case *jsonrpc.Request:
			c.reply(ctx, m)
		case *jsonrpc.Response:
			if m.ID != id {
				continue
			}
			if refusal, ok := errors.AsType[*jsonrpc.Error](m.Error); ok {
				return "", mcplist.Refusal{Raw: string(jsonc.Marshal(refusal))}
			}
			return string(m.Result), m.Error
		}
	}
}

// reply answers a server's own request, for which it may be waiting.
func (c *streamConversation) reply(ctx context.Context, request *jsonrpc.Request) {
	if !request.IsCall() {
		return
	}
	response := &jsonrpc.Response{ID: request.ID}
	if request.Method == "ping" {
		response.Result = json.RawMessage("{}")
	} else {
		response.Error = &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "the doctor only lists tools"}
	}
	_ = c.connection.Write(ctx, response) // The next read reports a broken connection.
}

func (c *streamConversation) notify(ctx context.Context, method string) error {
	return c.connection.Write(ctx, &jsonrpc.Request{Method: method})
}

func (c *streamConversation) close() { _ = c.connection.Close() }

// httpConversation is over Streamable HTTP, where each request is a POST.
type httpConversation struct {
	client *http.Client
	url    string
	lastID int
	// session and version are what a legacy server gave at initialize.
	session, version string
}

func (c *httpConversation) ask(ctx context.Context, method, params string) (string, error) {
	c.lastID++
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, c.lastID, method, params)
	response, err := c.send(ctx, http.MethodPost, body)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	c.session = cmp.Or(response.Header.Get("Mcp-Session-Id"), c.session)
	answer := readAnswer(response)
	switch {
	case answer.Get("error").IsObject():
		return "", mcplist.Refusal{Raw: answer.Get("error").Raw}
	case !answer.Get("result").Exists():
		return "", fmt.Errorf("it gave no answer to %s, with the status %s", method, response.Status)
	case method == "initialize":
		c.version = answer.Get("result.protocolVersion").Str
	}
	return answer.Get("result").Raw, nil
}

// readAnswer returns the JSON-RPC answer in a body or in an event stream, if there is one.
func readAnswer(response *http.Response) gjson.Result {
	body := io.LimitReader(response.Body, largestAnswer)
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		data, _ := io.ReadAll(body) // What is cut short is not valid.
		return validJSON(data)
	}
	lines := bufio.NewReader(body)
	var event []byte
	for {
		line, err := lines.ReadBytes('\n')
		if data, isData := bytes.CutPrefix(line, []byte("data:")); isData {
			event = append(event, data...)
		}
		if len(bytes.TrimSpace(line)) > 0 && err == nil {
			continue
		}
		m := validJSON(event)
		if err != nil || m.Get("result").Exists() || m.Get("error").Exists() {
			return m
		}
		event = nil
	}
}

func validJSON(data []byte) gjson.Result {
	if !json.Valid(data) {
		return gjson.Result{}
	}
	return gjson.ParseBytes(data)
}

func (c *httpConversation) notify(ctx context.Context, method string) error {
	response, err := c.send(ctx, http.MethodPost, fmt.Sprintf(`{"jsonrpc":"2.0","method":%q}`, method))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// close ends the session, if the server keeps one.
func (c *httpConversation) close() {
	if c.session == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), exitGrace)
	defer cancel()
	if response, err := c.send(ctx, http.MethodDelete, ""); err == nil {
		_ = response.Body.Close()
	}
}

func (c *httpConversation) send(ctx context.Context, httpMethod, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, httpMethod, c.url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	version := c.version
	if gjson.Get(body, "params._meta").Exists() {
		version = mcplist.Modern
	}
	for name, value := range map[string]string{
		"Content-Type":         "application/json",
		"Accept":               "application/json, text/event-stream",
		"Mcp-Session-Id":       c.session,
		"Mcp-Protocol-Version": version,
		"Mcp-Method":           gjson.Get(body, "method").Str,
	} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return c.client.Do(request)
}

package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

const largestRequest = 16 << 20

// Serve runs srv on a stream such as stdio until in ends or ctx is done.
// Unlike the SDK's transport it answers a request that comes with no
// handshake, answers every request before it stops, and survives a line that
// is not JSON, so a server can be tried with echo and a pipe.
func Serve(ctx context.Context, srv *mcp.Server, in io.Reader, out io.Writer) error {
	s := &stream{out: out, pending: map[string]bool{}}
	s.answered.L = &s.mu
	reader, writer := io.Pipe()
	defer reader.Close()
	first := make(chan gjson.Result, 1)
	go func() { writer.CloseWithError(s.forward(in, writer, first)) }()

	opts := &mcp.ServerSessionOptions{}
	select {
	case <-ctx.Done():
		return nil
	case request := <-first:
		method := request.Get("method").Str
		if method != "initialize" && method != "server/discover" && method != "ping" && !request.Get(`params._meta.io\.modelcontextprotocol/protocolVersion`).Exists() {
			opts.State = &mcp.ServerSessionState{InitializeParams: &mcp.InitializeParams{ProtocolVersion: "2025-06-18"}, InitializedParams: &mcp.InitializedParams{}}
		}
	}
	session, err := srv.Connect(ctx, &mcp.IOTransport{Reader: reader, Writer: s}, opts)
	if err != nil {
		return err
	}
	defer s.settle("")
	defer context.AfterFunc(ctx, func() { _ = reader.Close() })()
	if err := session.Wait(); !errors.Is(err, io.EOF) && ctx.Err() == nil {
		return err
	}
	return nil
}

// stream holds back the end of the input until its requests are answered.
type stream struct {
	mu       sync.Mutex
	answered sync.Cond
	pending  map[string]bool
	writing  sync.Mutex
	out      io.Writer
}

func (s *stream) forward(in io.Reader, to io.Writer, first chan<- gjson.Result) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, largestRequest)
	for started := false; lines.Scan(); {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		message := gjson.ParseBytes(line)
		if len(line) == 0 {
			continue
		} else if !json.Valid(line) || !message.IsArray() && message.Get("jsonrpc").Str != "2.0" {
			_, _ = s.Write([]byte(`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"each line must be one JSON-RPC 2.0 message"}}` + "\n"))
			continue
		}
		if !started {
			first <- message
			started = true
		}
		s.note(message)
		if _, err := to.Write(append(bytes.Clone(line), '\n')); err != nil {
			return err
		}
	}
	close(first)
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.pending) > 0 {
		s.answered.Wait()
	}
	return lines.Err()
}

func (s *stream) note(message gjson.Result) {
	switch method, id := message.Get("method").Str, message.Get("id"); {
	case method == "notifications/cancelled" && message.Get("params.requestId").Exists():
		s.settle(key(message.Get("params.requestId")))
	case method != "" && method != "subscriptions/listen" && id.Type != gjson.Null: // a listen never ends
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending[key(id)] = true
	}
}

// key follows the SDK, which answers with numbers rounded.
func key(id gjson.Result) string {
	if id.Type == gjson.Number {
		return "n" + strconv.FormatInt(int64(id.Num), 10)
	}
	return "s" + id.Str
}

// settle marks one request as answered or, given "", all.
func (s *stream) settle(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.pending, id); id == "" {
		clear(s.pending)
	}
	s.answered.Broadcast()
}

func (s *stream) Write(line []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if message := gjson.ParseBytes(line); !message.Get("method").Exists() {
		defer s.settle(key(message.Get("id")))
	}
	return s.out.Write(line)
}

func (s *stream) Close() error { return nil }

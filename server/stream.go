package server

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"strconv"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	// maxRequestBytes limits one line of input.
	maxRequestBytes = 16 << 20
	// byteOrderMark is what some programs put at the start of their output.
	byteOrderMark = "\uFEFF"
	// parseErrorReply answers a line that is not a JSON-RPC message.
	parseErrorReply = `{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"each line must be one JSON-RPC 2.0 message"}}` + "\n"
)

// stream stands between a client and the SDK, and sees the messages both ways.
// The SDK stops as soon as its input ends, so the stream holds back the end of
// the input until every request is answered.
type stream struct {
	// outMu guards out, so that lines do not mix. Take it before pendingMu.
	outMu sync.Mutex
	out   io.Writer

	// pendingMu guards pending, and is the lock of pendingShrank.
	pendingMu sync.Mutex
	// pending holds the [pendingKey] of each request that awaits its answer.
	pending       map[string]bool
	pendingShrank *sync.Cond
}

func newStream(out io.Writer) *stream {
	s := &stream{out: out, pending: map[string]bool{}}
	s.pendingShrank = sync.NewCond(&s.pendingMu)
	return s
}

// forward copies the client's messages to the SDK, and itself answers the lines
// that are not messages. It also sends the first message to first. When in
// ends, it closes first and waits until no request is pending.
func (s *stream) forward(in io.Reader, sdk io.Writer, first chan<- gjson.Result) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxRequestBytes)
	sentFirst := false
	for lines.Scan() {
		line := bytes.TrimPrefix(lines.Bytes(), []byte(byteOrderMark))
		line = bytes.TrimSpace(line)
		if len(line) == 0 {
			continue
		}
		message, ok := parseMessage(line)
		if !ok {
			_, _ = s.Write([]byte(parseErrorReply))
			continue
		}
		if !sentFirst {
			first <- message
			sentFirst = true
		}
		s.track(message)
		if _, err := sdk.Write(append(bytes.Clone(line), '\n')); err != nil {
			return err
		}
	}
	close(first)
	s.awaitAnswers()
	return lines.Err()
}

// parseMessage accepts one JSON-RPC 2.0 message, or a batch.
func parseMessage(line []byte) (message gjson.Result, ok bool) {
	if !json.Valid(line) {
		return gjson.Result{}, false
	}
	message = gjson.ParseBytes(line)
	return message, message.IsArray() || message.Get("jsonrpc").Str == "2.0"
}

// track updates the pending requests for a message from the client.
func (s *stream) track(message gjson.Result) {
	method := message.Get("method").Str
	id := message.Get("id")
	cancelledID := message.Get("params.requestId")
	switch {
	case method == "notifications/cancelled" && cancelledID.Exists():
		s.removePending(cancelledID)
	case method == "subscriptions/listen":
		// This request never ends, so there is no answer to wait for.
	case method != "" && id.Type != gjson.Null:
		s.addPending(id)
	}
}

// pendingKey matches a request's id with its answer's. It drops the fraction of
// a number, as the SDK does. The prefix keeps 1 apart from "1".
func pendingKey(id gjson.Result) string {
	if id.Type == gjson.Number {
		return "n" + strconv.FormatInt(int64(id.Num), 10)
	}
	return "s" + id.Str
}

func (s *stream) addPending(id gjson.Result) {
	s.pendingMu.Lock()
	defer s.pendingMu.Unlock()
	s.pending[pendingKey(id)] = true
}

func (s *stream) removePending(id gjson.Result) {
	s.pendingMu.Lock()
	defer s.pendingMu.Unlock()
	delete(s.pending, pendingKey(id))
	s.pendingShrank.Broadcast()
}

// abandonPending lets [stream.forward] return once the session has ended, since
// no more answers will come.
func (s *stream) abandonPending() {
	s.pendingMu.Lock()
	defer s.pendingMu.Unlock()
	clear(s.pending)
	s.pendingShrank.Broadcast()
}

// awaitAnswers blocks until no request is pending.
func (s *stream) awaitAnswers() {
	s.pendingMu.Lock()
	defer s.pendingMu.Unlock()
	for len(s.pending) > 0 {
		s.pendingShrank.Wait()
	}
}

// Write sends one message to the client. A request stays pending until its
// answer is written, so that the session cannot end in the middle of it.
func (s *stream) Write(line []byte) (int, error) {
	s.outMu.Lock()
	defer s.outMu.Unlock()
	message := gjson.ParseBytes(line)
	isAnswer := !message.Get("method").Exists()
	if isAnswer {
		defer s.removePending(message.Get("id"))
	}
	return s.out.Write(line)
}

// Close leaves the output open, because it belongs to the caller of [Serve].
func (s *stream) Close() error { return nil }

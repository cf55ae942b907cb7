package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/coppice/coppice/internal/jsonc"
)

// exchange is one HTTP request from an agent, and its response. Only the
// request's own goroutine changes it or writes to the response.
type exchange struct {
	g    *Gateway
	link *link
	w    http.ResponseWriter
	// cancel ends the request.
	cancel context.CancelFunc
	// session is the id that a legacy client sent, or "".
	session   string
	abilities abilities

	// request is the body of a POST, and params is its parsed params.
	request message
	params  object
	// modern is set if the request is of the modern era.
	modern bool
	// streaming is set once the response has become an event stream.
	streaming bool
}

// locked calls do under Gateway.mu.
func (x *exchange) locked(do func()) {
	x.g.mu.Lock()
	defer x.g.mu.Unlock()
	do()
}

// servePost reads the one message in a POST, and answers it if it is a request.
func (x *exchange) servePost(ctx context.Context, r *http.Request) {
	const mebibyte = 1 << 20
	body, err := io.ReadAll(http.MaxBytesReader(x.w, r.Body, largestMessage))
	if err != nil {
		http.Error(x.w, fmt.Sprintf("a message may have %d MiB", largestMessage/mebibyte), http.StatusRequestEntityTooLarge)
		return
	}
	m, ok := parseMessage(body)
	if !ok {
		x.finish(http.StatusBadRequest, failure(codeParse, "the body must be one JSON-RPC message").answering("null"))
		return
	}
	x.request = m
	x.params = parseObject(m.params)
	if !m.isRequest() {
		x.acceptWithoutReply()
		return
	}

	meta := x.params.child("_meta")
	version := meta.text(metaVersion)
	if version > modernVersion {
		x.finish(http.StatusBadRequest, unsupportedVersion(version).answering(m.id))
		return
	}
	if version == modernVersion {
		x.modern = true
		x.abilities = parseAbilities(meta.child(metaCapabilities))
	}

	// A cancellation arrives in a POST of its own, and finds the request here.
	key := x.session + m.id
	x.locked(func() { x.link.cancels[key] = x.cancel })
	defer x.locked(func() { delete(x.link.cancels, key) })
	answer := x.answer(ctx)
	x.finish(http.StatusOK, answer.answering(m.id))
}

// supportedVersions returns a JSON array of the versions that the gateway
// speaks, newest first.
func supportedVersions() string {
	versions := append([]string{modernVersion}, legacyVersions...)
	return string(jsonc.Marshal(versions))
}

// unsupportedVersion returns the error that tells a client which versions it
// can fall back to.
func unsupportedVersion(requested string) message {
	m := failure(codeBadVersion, "unsupported protocol version")
	data := objectOf("supported", supportedVersions()).with("requested", quote(requested))
	m.failure = parseObject(m.failure).with("data", data.String()).String()
	return m
}

// acceptWithoutReply takes the answer to a server's question, or a notification.
// A cancellation is the only notification that has any effect.
func (x *exchange) acceptWithoutReply() {
	x.locked(func() {
		wasAnswer := x.link.answerQuestion(x.request.id, x.request)
		if wasAnswer || x.request.method != "notifications/cancelled" {
			return
		}
		key := x.session + x.params.get("requestId")
		if cancel := x.link.cancels[key]; cancel != nil {
			cancel()
		}
	})
	x.w.WriteHeader(http.StatusAccepted)
}

// emit sends a message to the client at once, as an event.
func (x *exchange) emit(m message) {
	x.writeToStream("event: message\ndata: " + m.String() + "\n\n")
}

// emitKeepAlive sends a comment, which clients ignore.
func (x *exchange) emitKeepAlive() {
	x.writeToStream(": ok\n\n")
}

// writeToStream makes the response an event stream, if it is not one yet, and
// sends text on it. If the client has gone, it cancels the request.
func (x *exchange) writeToStream(text string) {
	if !x.streaming {
		x.streaming = true
		x.w.Header().Set("Content-Type", "text/event-stream")
		x.w.Header().Set("Cache-Control", "no-cache")
	}
	_, _ = io.WriteString(x.w, text)
	if err := http.NewResponseController(x.w).Flush(); err != nil {
		x.cancel()
	}
}

// finish sends the answer. If no event came before, it sends plain JSON, which
// is quicker than a stream.
func (x *exchange) finish(status int, m message) {
	if x.streaming {
		if m.hasOutcome() { // A listen request ends without one.
			x.emit(m)
		}
		return
	}
	text := m.String()
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	x.w.WriteHeader(status)
	_, _ = io.WriteString(x.w, text)
}

package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/coppice/coppice/roles"
)

// exchange is one HTTP request from an agent, and its response. Only the
// request's own goroutine changes it or writes to the response.
type exchange struct {
	g    *Gateway
	link *link
	w    http.ResponseWriter
	// cancel ends the request.
	cancel context.CancelCauseFunc
	// connection ends when the client hangs up.
	connection context.Context
	// session is the id that a legacy client sent, or "".
	session   string
	abilities abilities

	// request is the body of a POST, and params and meta are parsed parts of it.
	request message
	params  object
	meta    object
	// modern is set if the request is of the modern era.
	modern bool
	// streaming is set once the response has become an event stream.
	streaming bool
	// usedServer is set if the request was a call, and not part of connecting.
	usedServer bool
	// afterAnswer, if set, is work that the client need not wait for.
	afterAnswer func()
}

// servePost reads the one message in a POST, and answers it if it is a request.
func (x *exchange) servePost(ctx context.Context, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(x.w, r.Body, largestMessage))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		x.finish(http.StatusRequestEntityTooLarge, tooLarge("request").answering("null"))
		return
	}
	m, ok := parseMessage(body)
	if !ok || err != nil {
		x.finish(http.StatusBadRequest, failure(codeParse, "the body must be one JSON-RPC message").answering("null"))
		return
	}
	x.request = m
	x.params = parseObject(m.params)
	x.meta = x.params.child("_meta")
	if !m.isRequest() {
		x.acceptWithoutReply()
		return
	}

	version := x.meta.text(metaVersion)
	if refusal, ok := x.checkHeaders(r.Header, version); !ok {
		x.finish(http.StatusBadRequest, refusal.answering(m.id))
		return
	}
	if version == modernVersion {
		x.modern = true
		x.abilities = parseAbilities(x.meta.child(metaCapabilities))
		// A modern client cancels by hanging up. A legacy one has to say so.
		stopWatching := context.AfterFunc(x.connection, func() { x.cancel(errHungUp) })
		defer stopWatching()
	}

	answer := cancelledAnswer()
	if x.link.openRequest(x) {
		defer x.link.closeRequest(x)
		answer = x.answer(ctx)
	}
	x.finish(x.statusOf(answer), answer.answering(m.id))
	if x.afterAnswer != nil {
		x.afterAnswer()
	}
}

// cancelledAnswer ends the POST of a request that its client has given up.
func cancelledAnswer() message {
	return failure(codeInternal, "the call was cancelled")
}

// acceptWithoutReply takes the answer to a server's question, or a notification.
func (x *exchange) acceptWithoutReply() {
	switch x.request.method {
	case "":
		x.link.answerQuestion(x.request.id, x.request)
	case "notifications/cancelled":
		key := requestKey{session: x.session, id: x.params.get("requestId")}
		x.link.cancelRequest(key, cancelledByClient{params: x.params})
	case "notifications/initialized":
		// The gateway greets the server itself.
	case methodRootsChanged:
		if p := x.link.slot.running(); p != nil && p.rootsClient != nil {
			p.sendWithoutWaiting(x.request)
		}
	default:
		x.notifyOwnServer()
	}
	x.closeConnectionAfterwards()
	x.w.WriteHeader(http.StatusAccepted)
}

// notifyOwnServer passes a notification to a server that runs for this agent
// alone. A shared one could not tell whose it is.
func (x *exchange) notifyOwnServer() {
	p := x.link.slot.running()
	// Some servers carry out a call that has no id, and it would have skipped the role's tool list.
	isNotification := isNotificationMethod(x.request.method)
	if p != nil && isNotification && p.slot.scope == roles.ScopeSession && x.link.permission().allowsWholeServer() {
		p.sendWithoutWaiting(x.request)
	}
}

// closeConnectionAfterwards is for the requests with which a client connects. It
// may then be idle for hours, and each connection that it keeps costs a
// goroutine and its buffers.
func (x *exchange) closeConnectionAfterwards() {
	x.w.Header().Set("Connection", "close")
}

// emit sends a message to the client at once, as an event.
func (x *exchange) emit(m message) {
	x.writeToStream(m.event())
}

// emitKeepAlive sends a comment, which clients ignore.
func (x *exchange) emitKeepAlive() {
	x.writeToStream([]byte(keepAliveComment))
}

// writeToStream makes the response an event stream, if it is not one yet, and
// sends data on it. A write that fails ends x.connection.
func (x *exchange) writeToStream(data []byte) {
	if !x.streaming {
		x.streaming = true
		markAsStream(x.w.Header())
	}
	_, _ = x.w.Write(data)
	_ = http.NewResponseController(x.w).Flush()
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
	if !x.usedServer {
		x.closeConnectionAfterwards()
	}
	data := m.framed("", "")
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	x.w.WriteHeader(status)
	_, _ = x.w.Write(data)
	_ = http.NewResponseController(x.w).Flush()
}

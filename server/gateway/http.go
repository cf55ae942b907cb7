package gateway

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/state"
)

const (
	sessionHeader = "Mcp-Session-Id"
	// keepAlive is well within the time for which clients bear silence.
	keepAlive = 15 * time.Second
)

func isLoopback(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// fromThisMachine also keeps out web pages, which can reach loopback under a
// name of their own.
func fromThisMachine(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	return isLoopback(r.RemoteAddr) && isLoopback(r.Host) && (origin == "" || origin == "http://"+r.Host)
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// ServeHTTP serves the server that the path's last element names, to the agent
// that the bearer token names.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !fromThisMachine(r) {
		http.Error(w, "the gateway serves only programs on this machine", http.StatusForbidden)
		return
	}
	a := g.authenticate(bearer(r))
	if a == nil {
		http.Error(w, "the token is missing, or its agent has ended", http.StatusUnauthorized)
		return
	}
	name, _ := url.PathUnescape(path.Base(r.URL.EscapedPath()))
	l := a.links[name]
	if l == nil {
		g.log.Info("denied", "agent", a.id, "role", a.policy.Agent.Role, "server", name, "reason", "not one of the agent's servers")
		http.Error(w, "this agent has no such server", http.StatusForbidden)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(a.lifetime, func() {
		cancel()
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second)) // it may have stopped reading
	})()
	x := &exchange{g: g, link: l, w: w, session: r.Header.Get(sessionHeader), cancel: cancel}
	x.abilities = sessionAbilities(x.session)
	switch r.Method {
	case http.MethodPost:
		x.servePost(ctx, r)
	case http.MethodGet:
		x.serveStream(ctx, &stream{abilities: x.abilities, kinds: listKinds})
	case http.MethodDelete: // a session holds nothing
		w.WriteHeader(http.StatusNoContent)
	default:
		http.Error(w, "use POST or GET", http.StatusMethodNotAllowed)
	}
}

// newSession puts all that a legacy session has to remember in its id, so that
// it outlives the gateway.
func newSession(o abilities) string {
	return fmt.Sprintf("%t-%t-%t-%s", o.elicitation, o.urlElicitation, o.sampling, state.NewID())
}

func sessionAbilities(session string) abilities {
	parts := strings.Split(session+"--", "-")
	return abilities{parts[0] == "true", parts[1] == "true", parts[2] == "true"}
}

// exchange is one HTTP request from an agent.
type exchange struct {
	g         *Gateway
	link      *link
	w         http.ResponseWriter
	cancel    context.CancelFunc
	session   string
	abilities abilities

	request message
	params  object
	modern  bool
	// streaming is set once the answer has become an event stream.
	streaming bool
}

func (x *exchange) servePost(ctx context.Context, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(x.w, r.Body, largestMessage))
	if err != nil {
		http.Error(x.w, fmt.Sprintf("a message may have %d MiB", largestMessage>>20), http.StatusRequestEntityTooLarge)
		return
	}
	m, ok := parseMessage(body)
	if !ok {
		x.finish(http.StatusBadRequest, failure(codeParse, "the body must be one JSON-RPC message").answering("null"))
		return
	}
	x.request, x.params = m, parseObject(m.params)
	if m.method == "" || m.id == "" {
		x.acceptWithoutReply()
		return
	}
	meta := x.params.child("_meta")
	switch version := meta.text(metaVersion); {
	case version > modernVersion:
		refusal := parseObject(failure(codeBadVersion, "unsupported protocol version").failure)
		data := object{{"supported", supportedVersions()}, {"requested", quote(version)}}
		x.finish(http.StatusBadRequest, message{id: m.id, failure: refusal.with("data", data.String()).String()})
		return
	case version == modernVersion:
		x.modern, x.abilities = true, parseAbilities(meta.child(metaCapabilities))
	}
	key := x.session + m.id
	x.locked(func() { x.link.cancels[key] = x.cancel })
	defer x.locked(func() { delete(x.link.cancels, key) })
	x.finish(http.StatusOK, x.answer(ctx).answering(m.id))
}

func (x *exchange) locked(do func()) {
	x.g.mu.Lock()
	defer x.g.mu.Unlock()
	do()
}

// acceptWithoutReply takes a notification, or the answer to a server's request.
func (x *exchange) acceptWithoutReply() {
	x.locked(func() {
		l, m := x.link, x.request
		if answered := l.questions[m.id]; answered != nil {
			delete(l.questions, m.id)
			answered(m)
		} else if cancel := l.cancels[x.session+x.params.get("requestId")]; cancel != nil && m.method == "notifications/cancelled" {
			cancel()
		}
	})
	x.w.WriteHeader(http.StatusAccepted)
}

// emit writes an event, or with "" only keeps the connection alive.
func (x *exchange) emit(data string) {
	if !x.streaming {
		x.streaming = true
		x.w.Header().Set("Content-Type", "text/event-stream")
		x.w.Header().Set("Cache-Control", "no-cache")
	}
	if data == "" {
		_, _ = io.WriteString(x.w, ": ok\n\n")
	} else {
		_, _ = io.WriteString(x.w, "event: message\ndata: "+data+"\n\n")
	}
	if http.NewResponseController(x.w).Flush() != nil {
		x.cancel()
	}
}

// finish answers in plain JSON where nothing came before, which is quicker.
func (x *exchange) finish(status int, m message) {
	text := m.String()
	if x.streaming {
		if m.result+m.failure != "" {
			x.emit(text)
		}
		return
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	x.w.WriteHeader(status)
	_, _ = io.WriteString(x.w, text)
}

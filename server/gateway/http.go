package gateway

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"time"
)

const (
	// sessionHeader carries a legacy client's session id.
	sessionHeader = "Mcp-Session-Id"
	// keepAlive is how often something is written on a quiet response. It is well
	// within the time for which clients bear silence.
	keepAlive = 15 * time.Second
	// lastWriteTimeout is how long a write may take once its agent has ended. The
	// client may have stopped reading, and the write would then block for ever.
	lastWriteTimeout = time.Second
)

// ServeHTTP serves the server that the path's last element names, to the agent
// that the bearer token names.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l := g.authorize(w, r)
	if l == nil {
		return
	}
	// A request outlives its connection, unless the protocol says otherwise.
	ctx, cancel := context.WithCancelCause(l.agent.lifetime)
	defer cancel(nil)
	stopWatchingAgent := context.AfterFunc(l.agent.lifetime, func() {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(lastWriteTimeout))
	})
	defer stopWatchingAgent()

	session := r.Header.Get(sessionHeader)
	x := &exchange{
		g:          g,
		link:       l,
		w:          w,
		cancel:     cancel,
		connection: r.Context(),
		session:    session,
		abilities:  sessionAbilities(session),
	}
	switch r.Method {
	case http.MethodPost:
		x.servePost(ctx, r)
	case http.MethodGet:
		x.serveStream(ctx, &stream{abilities: x.abilities, kinds: listKinds})
	case http.MethodDelete:
		l.endSession(session)
		w.WriteHeader(http.StatusNoContent)
	default:
		http.Error(w, "use POST or GET", http.StatusMethodNotAllowed)
	}
}

// authorize returns the link that a request is for. If the request may not use
// one, it writes the refusal and returns nil.
func (g *Gateway) authorize(w http.ResponseWriter, r *http.Request) *link {
	if !fromThisMachine(r) {
		http.Error(w, "the gateway serves only programs on this machine", http.StatusForbidden)
		return nil
	}
	a := g.authenticate(bearer(r))
	if a == nil {
		http.Error(w, "the token is missing, or its agent has ended", http.StatusUnauthorized)
		return nil
	}
	// The path is split before it is unescaped, since a name may have a slash.
	name, _ := url.PathUnescape(path.Base(r.URL.EscapedPath()))
	l := a.links[name]
	if l == nil {
		g.log.Info("denied", "agent", a.id, "role", a.policy.Agent.Role, "server", name, "reason", "not one of the agent's servers")
		http.Error(w, "this agent has no such server", http.StatusForbidden)
		return nil
	}
	return l
}

// fromThisMachine reports whether a local program sent the request. It checks
// Host and Origin to keep out web pages, which can reach loopback under a name
// of their own.
func fromThisMachine(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	originAllowed := origin == "" || origin == "http://"+r.Host
	return isLoopback(r.RemoteAddr) && isLoopback(r.Host) && originAllowed
}

// isLoopback takes a host with or without a port.
func isLoopback(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	if host == "localhost" {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

// bearer returns the request's token.
func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

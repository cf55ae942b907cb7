package gateway

import (
	"slices"
	"sync"
	"time"

	"github.com/coppice/coppice/mcpcfg"
)

// earlyCancelsKept is how many cancellations of unknown requests a link remembers.
const earlyCancelsKept = 16

// link is one agent's use of one server. It holds all that is the agent's own,
// so that the slot and its process can be shared.
type link struct {
	agent *agent
	// server is the definition, with the agent's variables expanded.
	server mcpcfg.Server
	slot   *slot
	// identity is equal for the same server in any worktree of one project, so
	// that those worktrees can share a catalogue.
	identity string
	// grantable is set if the role gives the server only by a grant.
	grantable bool
	created   time.Time
	// oldestUsable is the time before which a catalogue is too old for this agent.
	oldestUsable time.Time

	// mu guards the fields below. Only a mailbox's lock is taken under it.
	mu sync.Mutex
	// streams are those that the agent's clients have open.
	streams []*stream
	// subscribed holds the URIs of the resources that a legacy client subscribed to.
	subscribed []string
	// logLevel is what a legacy client set with logging/setLevel, or "".
	logLevel string
	// requests are the agent's open ones.
	requests map[*exchange]requestKey
	// earlyCancels name requests that were not open when they were cancelled. Each
	// message has a POST of its own, so a cancellation can overtake its request.
	earlyCancels []requestKey
	// questions are those that the agent has yet to answer, by the id that the
	// gateway gave them.
	questions map[string]openQuestion
	// parked are the calls that wait for a modern client's answer, by the
	// requestState that it was given.
	parked map[string]*parkedCall
	// shown is what the agent was last answered from while no server ran.
	shown shownCatalogue
	// own is what a session's server said at its last start for this agent, or nil.
	// Once it is set, no other agent's start concerns this one.
	own *catalogue
	// promptedAt is when a client was last greeted, or told that resources changed.
	promptedAt time.Time
	// announcedGrants is the permission.grantsKey that the agent last heard of.
	announcedGrants string
}

// requestKey is how a cancellation names a request.
type requestKey struct {
	session string
	id      string
}

// newLink returns a link that has no slot yet. projectDir is the same for all
// worktrees of a project.
func newLink(a *agent, server mcpcfg.Server, projectDir string) *link {
	general := server.Rewrite(func(text string) string { return inAnyWorktree(text, a.dir) })
	return &link{
		agent:     a,
		server:    server,
		identity:  general.Fingerprint() + projectDir,
		created:   time.Now(),
		requests:  map[*exchange]requestKey{},
		questions: map[string]openQuestion{},
		parked:    map[string]*parkedCall{},
	}
}

// openRequest lets a cancellation find the request. It reports false if one
// has come already.
func (l *link) openRequest(x *exchange) bool {
	key := requestKey{session: x.session, id: x.request.id}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.earlyCancels, key); i >= 0 {
		l.earlyCancels = slices.Delete(l.earlyCancels, i, i+1)
		return false
	}
	l.requests[x] = key
	return true
}

func (l *link) closeRequest(x *exchange) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.requests, x)
}

// cancelRequest ends one request, now or when it arrives.
func (l *link) cancelRequest(key requestKey, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.streams {
		if key.session == "" && !s.isLegacy() && s.listenID == key.id {
			s.end()
		}
	}
	for x, open := range l.requests {
		if open == key {
			x.cancel(cause)
			return
		}
	}
	if key.session == "" {
		return // Only within a session is an id never used again.
	}
	l.earlyCancels = append(l.earlyCancels, key)
	if len(l.earlyCancels) > earlyCancelsKept {
		l.earlyCancels = slices.Delete(l.earlyCancels, 0, 1)
	}
}

// endSession cancels the requests that a legacy client leaves behind.
func (l *link) endSession(session string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for x, open := range l.requests {
		if session != "" && open.session == session {
			x.cancel(nil)
		}
	}
}

func (l *link) setLogLevel(level string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logLevel = level
}

func (l *link) currentLogLevel() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.logLevel
}

// subscriptions returns the resources whose updates the agent waits for, in either era.
func (l *link) subscriptions() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	uris := slices.Clone(l.subscribed)
	for _, s := range l.streams {
		uris = append(uris, s.uris...)
	}
	return uris
}

func (l *link) addStream(s *stream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams = append(l.streams, s)
}

func (l *link) removeStream(s *stream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams = slices.DeleteFunc(l.streams, func(other *stream) bool { return other == s })
}

// openStreams returns a copy, which the caller can use without the lock.
func (l *link) openStreams() []*stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.streams)
}

// noteGrants reports whether the agent is to be told that its grants changed.
// With no stream open nobody would hear, so the change waits for one.
func (l *link) noteGrants(grantsKey string) (announce bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if grantsKey == l.announcedGrants || len(l.streams) == 0 {
		return false
	}
	l.announcedGrants = grantsKey
	return true
}

// setPrompted records when a client was given cause to list resources, and
// returns the time before.
func (l *link) setPrompted(at time.Time) (previous time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	previous = l.promptedAt
	l.promptedAt = at
	return previous
}

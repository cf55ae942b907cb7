package gateway

import (
	"slices"
	"sync"
	"time"
)

// startsToTrust is how many starts must give the same lists, each with a value of
// its own for a variable, before that variable is ignored. Two would not tell a
// task's id from a switch.
const startsToTrust = 3

// sharing decides which agents share the catalogue of one session-scoped server.
// Nothing says which variables a server reads, so it begins with a guess: agents
// share if their [variables] are equal. The server's starts then correct the
// guess, in either direction.
type sharing struct {
	// mu guards the fields below. No other lock is taken under it.
	mu sync.Mutex
	// recent are the latest starts, each of another agent.
	recent []sighting
	// ignored are the variables that were seen to make no difference, such as a
	// host's own id for each agent.
	ignored map[string]bool
	// disputes hold, by key, a start that contradicted the stored catalogue.
	disputes map[string]sighting
	// personalUntil is set once agents with equal variables were seen to get other
	// lists. An agent that is launched before then shares with nobody.
	personalUntil time.Time
}

// sighting is what one agent's start of the server showed.
type sighting struct {
	agentID   string
	variables variables
	// offer is the [catalogue.offer].
	offer string
}

func newSharing() *sharing {
	return &sharing{ignored: map[string]bool{}, disputes: map[string]sighting{}}
}

// groupOf returns a text that is equal for the agents that share a catalogue.
func (s *sharing) groupOf(l *link) string {
	own := l.agent.variables()
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.created.Before(s.personalUntil) {
		return l.agent.id + l.agent.secret
	}
	return own.digest(s.ignored)
}

// dispute records a start that contradicted the catalogue under a key. Either the
// server has changed, or it tells the agents apart. The next agent's start will show which.
func (s *sharing) dispute(key string, seen sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disputes[key] = seen
}

// settle ends the dispute about a key, if there is one and this start is another
// agent's. It reports false while the dispute lasts.
func (s *sharing) settle(key string, seen sighting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, isDisputed := s.disputes[key]
	if !isDisputed {
		return true
	}
	if first.agentID == seen.agentID {
		return false
	}
	delete(s.disputes, key)
	if first.offer != seen.offer {
		s.personalUntil = time.Now().Add(catalogueLifetime)
	}
	return true
}

// learn finds the variables that differ from agent to agent to no effect.
func (s *sharing) learn(seen sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent = slices.DeleteFunc(s.recent, func(earlier sighting) bool {
		return earlier.agentID == seen.agentID || earlier.offer != seen.offer
	})
	s.recent = append(s.recent, seen)
	if len(s.recent) < startsToTrust {
		return
	}
	for name := range seen.variables {
		values := map[string]bool{}
		for _, start := range s.recent {
			values[start.variables[name]] = true
		}
		if len(values) == startsToTrust {
			s.ignored[name] = true
		}
	}
	s.recent = slices.Delete(s.recent, 0, 1)
}

package gateway

import "github.com/coppice/coppice/roles"

// replaceIfHeldUp gives an agent's call a new process, where another agent's
// cancelled call would get its questions refused.
//
// A server need neither stop nor answer a cancelled call, and nothing that it
// writes shows that it has stopped. Only the end of the process does. That costs a
// start, so it is kept for a server that is known to ask questions. It also loses
// the server's state, which only the shared scope says that there is none of.
func (x *exchange) replaceIfHeldUp() {
	s := x.link.slot
	if s.scope != roles.ScopeShared || !s.asksQuestions.Load() {
		return
	}
	old := s.running()
	if old == nil || !old.hasCancelledCallOfOtherThan(x.link) {
		return
	}
	starting := s.beginReplacing(old)
	if starting == nil {
		return
	}
	go func() {
		old.stop() // The server may hold a lock or a port that the next one needs.
		x.g.runStartup(starting, x.link, x.abilities)
	}()
}

// hasCancelledCallOfOtherThan reports whether the server may still be at work on a
// call that another agent has cancelled.
func (p *process) hasCancelledCallOfOtherThan(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.calls {
		if c.abandoned() && c.link != nil && c.link != l {
			return true
		}
	}
	return false
}

// beginReplacing takes a process out of the slot, and returns the start that the
// caller has to carry out. It returns nil while anyone waits for that process.
func (s *slot) beginReplacing(old *process) *startup {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != old || s.starting != nil || s.calls > 0 {
		return nil
	}
	s.process = nil
	s.unprovenStarts = 0 // The server has not failed.
	s.starting = newStartup()
	return s.starting
}

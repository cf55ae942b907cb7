package gateway

// LimitOutput lowers the limit on a server's message. Call it before any server starts.
func (g *Gateway) LimitOutput(bytes int) { g.outputLimit = bytes }

// CallsInFlight also counts those that wait for a start, which Status leaves out.
func (g *Gateway) CallsInFlight() (calls int) {
	for _, s := range g.allSlots() {
		calls += s.callsInFlight()
	}
	return calls
}

// EndStreams ends every stream, as a restart of the gateway would.
func (g *Gateway) EndStreams() {
	for _, a := range g.allAgents() {
		for _, l := range a.links {
			for _, s := range l.openStreams() {
				s.end()
			}
		}
	}
}

// CountFailedStarts spares a test the waits that so many real ones would take.
func (g *Gateway) CountFailedStarts(starts int) {
	for _, s := range g.allSlots() {
		s.mu.Lock()
		s.unprovenStarts += starts
		s.mu.Unlock()
	}
}

// Sweep spares a test the wait for the next one.
func (g *Gateway) Sweep() { g.sweep() }

package gateway

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/coppice/coppice/internal/pause"
)

const (
	// immediateStarts go without a delay: the first start, and one restart.
	immediateStarts = 2
	// backOffUnit is doubled for each unproven start, to give the delay before
	// the next. mostDoublings keeps that from overflowing.
	backOffUnit   = 100 * time.Millisecond
	mostDoublings = 10
	// longestBackOff lets a server that has been mended come back soon.
	longestBackOff = 30 * time.Second
	// longestWaitInCall is the most that a call waits for its turn to start the
	// server. Beyond that it fails at once, and says when to try again.
	longestWaitInCall = 2 * time.Second
)

// acquire returns a link's process, started if need be. A sweep leaves the
// process alone until release is called, unless its only agent ends.
func (g *Gateway) acquire(ctx context.Context, l *link, client abilities) (p *process, release func(), err error) {
	s := l.slot
	g.mu.Lock()
	s.calls++
	p = s.running()
	g.mu.Unlock()
	release = func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		s.calls--
		s.lastUsed = time.Now()
	}
	if p != nil {
		return p, release, nil
	}
	p, err = g.startOnce(ctx, l, client)
	if err != nil {
		release()
		return nil, nil, err
	}
	return p, release, nil
}

// startOnce puts a process in the link's slot, unless another call has done so
// while this one waited for its turn.
func (g *Gateway) startOnce(ctx context.Context, l *link, client abilities) (*process, error) {
	s := l.slot
	select {
	case s.starting <- struct{}{}:
		defer func() { <-s.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if p := g.runningProcess(s); p != nil {
		return p, nil
	}
	p, err := g.start(ctx, l, client)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	s.process = p
	g.mu.Unlock()
	return p, nil
}

// runningProcess is [slot.running] for a caller that does not hold Gateway.mu.
func (g *Gateway) runningProcess(s *slot) *process {
	g.mu.Lock()
	defer g.mu.Unlock()
	return s.running()
}

// start starts a process of a link's server, and updates the catalogue from
// what it says. It does not put the process in the slot.
func (g *Gateway) start(ctx context.Context, l *link, client abilities) (*process, error) {
	s := l.slot
	if err := g.backOff(ctx, s); err != nil {
		return nil, err
	}
	p, err := g.spawnAndHandshake(ctx, s, client)
	g.mu.Lock()
	s.lastError = err
	g.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("%s did not start: %w", s.name, err)
	}
	g.log.Info("started", "server", s.name, "scope", s.scope, "pid", p.pid)
	g.updateCatalogue(l, client, p.catalogue())
	return p, nil
}

// spawnAndHandshake returns a process that is ready for calls. If the handshake
// fails, the error quotes the server's stderr, which usually says why.
func (g *Gateway) spawnAndHandshake(ctx context.Context, s *slot, client abilities) (*process, error) {
	p, err := g.spawn(s)
	if err != nil {
		return nil, err
	}
	if err := p.handshake(ctx, s.clientCapabilities(client)); err != nil {
		p.stop()
		return nil, fmt.Errorf("%w%s", err, p.stderr.suffix())
	}
	return p, nil
}

// backOff waits until the slot may be started again, and counts the start. It
// keeps a server that fails at once from being started in a tight loop.
func (g *Gateway) backOff(ctx context.Context, s *slot) error {
	g.mu.Lock()
	wait := s.untilNextStart()
	if wait > longestWaitInCall {
		cause := cmp.Or(s.lastError, errExited) // With no error, it started and then crashed.
		g.mu.Unlock()
		return fmt.Errorf("%s keeps failing, and can be tried again in %s: %w", s.name, wait.Round(time.Second), cause)
	}
	s.unprovenStarts++
	s.lastStart = time.Now().Add(wait)
	g.mu.Unlock()
	return pause.For(ctx, wait)
}

// untilNextStart returns how long the next start has yet to wait. The caller
// holds Gateway.mu.
func (s *slot) untilNextStart() time.Duration {
	if s.unprovenStarts < immediateStarts {
		return 0
	}
	doublings := min(s.unprovenStarts, mostDoublings)
	delay := min(backOffUnit<<doublings, longestBackOff)
	return max(time.Until(s.lastStart.Add(delay)), 0)
}

// resetBackOff records that a server has been seen to work.
func (g *Gateway) resetBackOff(s *slot) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s.unprovenStarts = 0
}

package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/roles"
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

// startup is one start of a slot's process. It belongs to the slot and not to
// the call that caused it, so a caller that gives up takes nothing from others.
type startup struct {
	// done is closed once process or err is set.
	done    chan struct{}
	process *process
	err     error
	// questions are the server's roots/list, for a request that waits to pass on.
	questions *mailbox
}

func newStartup() *startup {
	return &startup{done: make(chan struct{}), questions: newMailbox()}
}

// acquire returns the process for an agent's request. See [Gateway.acquire].
func (x *exchange) acquire(ctx context.Context) (*process, error) {
	return x.g.acquire(ctx, x.link, x.abilities, x.askDuringStart)
}

// acquire returns a link's process, started if need be. A sweep leaves the
// process alone until the slot is released, unless its only agent ends. ask gets
// the start's questions, and can end the wait with an error.
func (g *Gateway) acquire(ctx context.Context, l *link, client abilities, ask func(message) error) (*process, error) {
	p, starting, isNew := l.slot.hold()
	if p != nil {
		return p, nil
	}
	if isNew {
		go g.runStartup(starting, l, client)
	}
	if err := starting.wait(ctx, ask); err != nil {
		l.slot.release()
		return nil, err
	}
	return starting.process, nil
}

func (s *startup) wait(ctx context.Context, ask func(message) error) error {
	for {
		select {
		case <-s.done:
			return s.err
		case <-ctx.Done():
			return ctx.Err()
		case <-s.questions.ready:
			question, ok := s.questions.take()
			if !ok || !question.isRequest() {
				continue
			}
			if err := ask(question); err != nil {
				return err
			}
		}
	}
}

// runStartup starts the slot's process, and gives it the subscriptions of the one before.
func (g *Gateway) runStartup(starting *startup, l *link, client abilities) {
	s := l.slot
	var roots *rootsClient
	if s.asksForRoots(client) {
		roots = &rootsClient{link: l, duringStart: starting.questions}
	}
	starting.process, starting.err = g.start(s.lifetime, l, client, roots)
	if starting.err == nil {
		c := starting.process.catalogue()
		if s.scope == roles.ScopeSession {
			l.keepOwnCatalogue(c)
		}
		g.updateCatalogue(l, client, c)
		l.replaceShown(c)
		starting.process.renewSubscriptions()
	}
	s.finishStartup(starting, client)
	close(starting.done)
	l.failQuestionsIn(starting.questions, "nobody waits for the start")
	if starting.err == nil {
		starting.process.announceEarlyChanges()
	}
}

// start starts a process of a link's server. It does not put the process in the
// slot. The process ends with lifetime at the latest. roots may be nil.
func (g *Gateway) start(lifetime context.Context, l *link, client abilities, roots *rootsClient) (*process, error) {
	s := l.slot
	wait, err := s.scheduleStart()
	if err != nil {
		return nil, err
	}
	if err := pause.For(lifetime, wait); err != nil {
		return nil, err
	}
	p, err := g.spawnAndHandshake(lifetime, s, client, roots)
	s.setLastError(err)
	if err != nil {
		return nil, fmt.Errorf("%s did not start: %w", s.name, err)
	}
	g.log.Info("started", "server", s.name, "scope", s.scope, "pid", p.pid)
	return p, nil
}

// spawnAndHandshake returns a process that is ready for calls. If the handshake
// fails, the error quotes the server's stderr, which usually says why.
func (g *Gateway) spawnAndHandshake(lifetime context.Context, s *slot, client abilities, roots *rootsClient) (*process, error) {
	p, err := g.spawn(lifetime, s, roots)
	if err != nil {
		return nil, err
	}
	if err := p.handshake(s.clientCapabilities(client)); err != nil {
		p.stop()
		return nil, fmt.Errorf("%w%s", err, p.stderr.suffix())
	}
	return p, nil
}

// scheduleStart counts a start, and returns how long it has to wait. That keeps
// a server that fails at once from being started in a tight loop.
func (s *slot) scheduleStart() (wait time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unprovenStarts >= immediateStarts {
		doublings := min(s.unprovenStarts, mostDoublings)
		delay := min(backOffUnit<<doublings, longestBackOff)
		wait = max(time.Until(s.lastStart.Add(delay)), 0)
	}
	if wait > longestWaitInCall {
		cause := cmp.Or(s.lastError, errExited) // With no error, it started and then crashed.
		retry := fmt.Sprintf("%s keeps failing, and can be tried again in %s: ", s.name, wait.Round(time.Second))
		return 0, errors.New(retry + cause.Error())
	}
	s.unprovenStarts++
	s.lastStart = time.Now().Add(wait)
	return wait, nil
}

func (s *slot) setLastError(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastError = err
}

// resetBackOff records that the server has been seen to work.
func (s *slot) resetBackOff() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unprovenStarts = 0
}

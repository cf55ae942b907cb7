package sessions

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/journal"
)

// A keeper writes its agent's last event. Where it cannot, because it was killed or
// there is none, whoever follows the events must notice.
const (
	// glancePoll is how often the processes are looked for, which is nearly free.
	glancePoll = 250 * time.Millisecond
	// askPoll is how often a launcher is asked about an agent with no process here.
	askPoll = time.Second
	// recheckPoll is how often one with a process is looked at properly. A glance
	// takes a zombie, or a later process with its pid, for alive.
	recheckPoll = 10 * time.Second
)

// rollCall knows the agents that were alive when it last looked.
type rollCall struct {
	manager *Manager
	living  map[string]sighting
	glanced time.Time
}

type sighting struct {
	pid int
	at  time.Time
}

func newRollCall(m *Manager, ids []string) *rollCall {
	r := &rollCall{manager: m, living: map[string]sighting{}}
	for _, id := range ids {
		r.living[id] = sighting{}
	}
	return r
}

// note learns of agents from their events.
func (r *rollCall) note(event journal.Event) {
	_, isKnown := r.living[event.Session]
	if event.Status.Activity == ActivityExited || !isKnown {
		r.living[event.Session] = sighting{} // It is looked at next time, as it may run again by now.
	}
}

// settleDead has the end of each agent that has died recorded.
func (r *rollCall) settleDead(ctx context.Context) {
	if time.Since(r.glanced) < glancePoll {
		return
	}
	r.glanced = time.Now()
	for id, last := range r.living {
		if !last.isDue() {
			continue
		}
		record, session, err := r.manager.read(ctx, id)
		if record.ID != id || err == nil && !session.Active() {
			delete(r.living, id)
		} else {
			r.living[id] = sighting{pid: record.Handle.PID, at: time.Now()}
		}
	}
}

func (s sighting) isDue() bool {
	if s.pid == 0 {
		return time.Since(s.at) > askPoll
	}
	return errors.Is(syscall.Kill(s.pid, 0), syscall.ESRCH) || time.Since(s.at) > recheckPoll
}

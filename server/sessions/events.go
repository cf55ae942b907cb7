package sessions

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/worktree"
)

// ErrBadPosition is a position whose events are no longer kept, or never were.
var ErrBadPosition = journal.ErrBadPosition

// EventKind says what an [Event] tells of.
type EventKind string

// The kinds of event.
const (
	// EventActivity is a new activity, detail or question.
	EventActivity EventKind = journal.ActivityChanged
	// EventUsage is a change in the usage alone.
	EventUsage EventKind = journal.UsageChanged
	// EventDelivered is a message that the agent has taken, and EventDropped one that
	// it never will.
	EventDelivered EventKind = journal.MessageDelivered
	EventDropped   EventKind = journal.MessageDropped
)

// Event is one change in one agent.
type Event struct {
	// Position grows with each of a project's events. Save it once the event has been
	// dealt with, and give it as [EventOptions.After] to carry on. Or use a bookmark.
	Position int64     `json:"position"`
	Time     time.Time `json:"time"`
	Kind     EventKind `json:"kind"`
	// Session is the agent's id.
	Session string `json:"session_id"`
	Name    string `json:"name,omitempty"`
	Ticket  string `json:"ticket,omitempty"`
	// Message is the [Receipt.Message], and Problem says why it was dropped.
	Message string `json:"message,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Progress is the agent's after the change.
	Progress
}

// EventOptions configure [Manager.Events].
type EventOptions struct {
	// Session picks one agent's events. Empty means those of all.
	Session string
	// After is the position of the last event that was dealt with. Zero means none.
	After int64
	// Bookmark is a name under which the position is saved for you, each time that the
	// loop goes on to the next event. The events then start after that position, or
	// after After if that is later. One reader at a time can have a bookmark.
	Bookmark string
	// Follow waits for more events until ctx is done, and then yields its error.
	Follow bool
}

// eventPoll is how often a follower looks for new events.
const eventPoll = 50 * time.Millisecond

// Events yields the project's events in order. They are stored as they happen,
// whether or not a host runs, and about the last 256 MiB of them are kept. An error
// is the last thing yielded.
func (m *Manager) Events(ctx context.Context, opts *EventOptions) iter.Seq2[Event, error] {
	o := *cmp.Or(opts, &EventOptions{})
	return func(yield func(Event, error) bool) {
		read := m.readEvents
		if o.Bookmark != "" {
			read = m.readFromBookmark
		}
		err := read(ctx, o, func(event Event) bool { return yield(event, nil) })
		if err != nil {
			yield(Event{}, err)
		}
	}
}

func (m *Manager) readEvents(ctx context.Context, o EventOptions, each func(Event) (more bool)) error {
	watched := m.records.IDs()
	if o.Session != "" {
		record, err := m.find(o.Session)
		if err != nil {
			return err
		}
		o.Session = record.ID
		watched = []string{record.ID}
	}
	living := newRollCall(m, watched)
	reader := m.journal.ReadFrom(o.After)
	for {
		living.settleDead(ctx)
		events, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		for _, stored := range events {
			if o.Session != "" && stored.Session != o.Session {
				continue
			}
			living.note(stored)
			if !each(eventOf(stored)) {
				return nil
			}
		}
		if len(events) > 0 {
			continue
		}
		if !o.Follow {
			return nil
		}
		if err := pause.For(ctx, eventPoll); err != nil {
			return err
		}
	}
}

func eventOf(stored journal.Event) Event {
	return Event{
		Position: stored.Position,
		Time:     stored.Time,
		Kind:     EventKind(stored.Kind),
		Session:  stored.Session,
		Name:     stored.Name,
		Ticket:   stored.Ticket,
		Message:  stored.Message,
		Problem:  stored.Problem,
		Progress: progressOf(stored.Status),
	}
}

// Position returns the position of the project's last event. Events after it are
// those that happen from now on.
func (m *Manager) Position(ctx context.Context) (int64, error) { return m.journal.End(ctx) }

// WaitFor returns a session once it has one of the activities, which may be at once.
// An agent with messages still queued does not count as idle. If the agent exits and
// that was not asked for, the session comes with [ErrEnded].
func (m *Manager) WaitFor(ctx context.Context, id string, wanted ...Activity) (Session, error) {
	isUnknown := func(activity Activity) bool { return !slices.Contains(activities, activity) }
	if len(wanted) == 0 || slices.ContainsFunc(wanted, isUnknown) {
		return Session{}, fault.Errorf(worktree.ErrInvalid, "cannot wait for %q: the activities are %q", wanted, activities)
	}
	isOver := func(p Progress) bool {
		hasMoreToDo := p.Activity == ActivityIdle && p.Queued > 0
		return slices.Contains(wanted, p.Activity) && !hasMoreToDo || p.Activity == ActivityExited
	}
	position, err := m.Position(ctx)
	if err != nil {
		return Session{}, err
	}
	session, err := m.Get(ctx, id)
	if err != nil {
		return session, err
	}
	if session.Foreground && !isOver(session.Progress) {
		err = m.Wait(ctx, session.ID) // It has no events, and nothing but its end can be seen.
		session.Activity = ActivityExited
	} else if !isOver(session.Progress) {
		session, err = m.awaitEvent(ctx, session, position, isOver)
	}
	if err == nil && !slices.Contains(wanted, session.Activity) {
		err = fault.Errorf(ErrEnded, "session %s has ended: %s", id, session.Detail)
	}
	return session, err
}

// awaitEvent goes by events, so that it cannot miss an activity that was brief.
func (m *Manager) awaitEvent(ctx context.Context, session Session, after int64, isOver func(Progress) bool) (Session, error) {
	options := EventOptions{Session: session.ID, After: after, Follow: true}
	err := m.readEvents(ctx, options, func(event Event) bool {
		if event.Time.Before(session.Started) {
			return true // It is of an earlier run, or of an earlier agent with this id.
		}
		session.Progress = event.Progress
		return !isOver(event.Progress)
	})
	if err != nil {
		return session, err
	}
	now, err := m.Get(ctx, session.ID)
	if now.Activity != session.Activity || now.Queued > session.Queued {
		now.Progress = session.Progress
	}
	return now, err
}

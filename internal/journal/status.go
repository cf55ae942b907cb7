// Package journal stores what agents do: each one's status, queue and log, and
// one sequence of events for the whole project.
//
// An agent's keeper is the only writer while it runs. Nothing here needs a host
// to be running.
package journal

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// Journal is a project's.
type Journal struct {
	records agents.Store
	events  string
}

// In returns the journal in a repository's state directory.
func In(stateDir string) Journal {
	return Journal{records: agents.In(stateDir), events: filepath.Join(stateDir, "events", "v1")}
}

// Exit is how a process ended: with a code, or by a signal.
type Exit struct {
	Code   *int   `json:"code,omitempty"`
	Signal string `json:"signal,omitempty"`
}

// Status is the last that was stored of one run of an agent.
type Status struct {
	drivers.Status
	// Mark is the run's. A status with another mark than the record's is that of
	// an earlier run.
	Mark string `json:"mark"`
	// Since is when the activity began, and Updated when anything last changed.
	Since   time.Time `json:"since"`
	Updated time.Time `json:"updated"`
	// Exit is nil until it has ended, and stays so if nobody saw how.
	Exit *Exit `json:"exit,omitempty"`
	// Client is the process that the keeper runs.
	Client proc.ID `json:"client,omitzero"`
	// Queued counts the messages that the agent has yet to hear.
	Queued int `json:"queued,omitempty"`
}

var statusFormat = state.Format[Status]{Version: 1}

func (j Journal) statusPath(id string) string { return j.records.File(id, "status.json") }

// Status returns the zero value for an agent that has none. One that a power cut
// has damaged is taken from the agent's last event.
func (j Journal) Status(ctx context.Context, id string) (Status, error) {
	status, err := statusFormat.Read(j.statusPath(id))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Status{}, nil
	case errors.Is(err, state.ErrDamaged):
		return j.lastStatus(ctx, id)
	}
	return status, err
}

func (j Journal) lastStatus(ctx context.Context, id string) (last Status, err error) {
	reader := j.ReadFrom(0)
	for {
		events, err := reader.next(ctx)
		if err != nil || len(events) == 0 {
			return last, err
		}
		for _, event := range events {
			if event.Session == id {
				last = event.Status
			}
		}
	}
}

// Store stores an agent's status, with the events that led to it.
func (j Journal) Store(ctx context.Context, id string, status Status, events ...Event) error {
	unlock, err := j.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return j.store(id, status, events)
}

// store writes the events first. If this process dies in between, an end is told
// twice, which is better than never.
func (j Journal) store(id string, status Status, events []Event) error {
	if err := j.append(events); err != nil {
		return err
	}
	return statusFormat.Write(j.statusPath(id), status)
}

// Settle records the end of a run that has died without recording it. Of any
// number of processes that notice, one does.
func (j Journal) Settle(ctx context.Context, record agents.Record, exit *Exit, detail string) (Status, error) {
	unlock, err := j.lock(ctx)
	if err != nil {
		return Status{}, err
	}
	defer unlock()
	status, err := j.Status(ctx, record.ID)
	if err != nil || status.Mark == record.Mark && status.Activity == drivers.ActivityExited {
		return status, err
	}
	current, err := j.records.Get(record.ID)
	if err != nil || current.Mark != record.Mark {
		return status, err // It has been resumed or forgotten meanwhile.
	}
	status = status.Ended(exit, detail)
	status.Mark = record.Mark
	return status, j.store(record.ID, status, []Event{NewEvent(record, ActivityChanged, status)})
}

// Ended returns the status of the same run once it has ended.
func (s Status) Ended(exit *Exit, detail string) Status {
	s.Activity = drivers.ActivityExited
	s.Detail = detail
	s.Question = nil
	s.ToolDeadline = time.Time{}
	s.Exit = exit
	s.Since = time.Now().UTC()
	s.Updated = s.Since
	return s
}

// Message is one that an agent has yet to hear.
type Message struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

type queue struct {
	Messages []Message `json:"messages"`
}

var queueFormat = state.Format[queue]{Version: 1, Durable: true}

func (j Journal) queuePath(id string) string { return j.records.File(id, "queue.json") }

// Queue returns an agent's waiting messages, oldest first. They outlive a run.
func (j Journal) Queue(id string) ([]Message, error) {
	stored, err := queueFormat.ReadOrZero(j.queuePath(id))
	return stored.Messages, err
}

// SetQueue replaces them.
func (j Journal) SetQueue(id string, messages []Message) error {
	return queueFormat.Write(j.queuePath(id), queue{Messages: messages})
}

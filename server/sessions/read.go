package sessions

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/journal"
)

// find returns the record with an id or, failing that, the latest with that name.
func (m *Manager) find(idOrName string) (agents.Record, error) {
	notFound := fault.Errorf(ErrNotFound, "there is no session %q", idOrName)
	if plainName(idOrName) != idOrName {
		return agents.Record{}, notFound
	}
	found, err := m.records.Get(idOrName)
	if errors.Is(err, fs.ErrNotExist) {
		err = notFound
		for _, id := range m.records.IDs() {
			record, _ := m.records.Get(id) // One that cannot be read has no name.
			if record.Name == idOrName && record.Started.After(found.Started) {
				found = record
				err = nil
			}
		}
	}
	if err == nil && found.State == agents.Prepared {
		return agents.Record{}, notFound
	}
	return found, err
}

// read returns an agent's record, and its session as it is now.
func (m *Manager) read(ctx context.Context, idOrName string) (agents.Record, Session, error) {
	record, err := m.find(idOrName)
	if err != nil {
		return record, Session{}, err
	}
	session := sessionOf(record)
	alive, err := m.isAlive(ctx, record)
	if err != nil {
		return record, session, err
	}
	// This comes second, so that the status of an agent found dead is its last.
	status, err := m.statusOf(ctx, record, alive)
	if err != nil {
		return record, session, err
	}
	session = m.describe(record, status)
	// A keeper outlives its client by a moment.
	clientHasEnded := status.Activity == ActivityExited && record.State == agents.Running
	if session.Active() && (!alive || clientHasEnded) {
		session.State = Exited
	}
	return record, session, nil
}

func (m *Manager) describe(record agents.Record, status journal.Status) Session {
	session := sessionOf(record)
	session.Progress = progressOf(status)
	session.LastSign = m.lastSign(record, status)
	if m.isBuiltIn(record.Launcher) && status.Mark == record.Mark && status.Client.PID != 0 {
		// A host that signals the agent, or reads its log, means the client's and not the keeper's.
		session.Handle.PID = status.Client.PID
		session.Handle.Start = status.Client.Start
		session.Handle.Log = m.records.LogPath(record.ID)
	}
	return session
}

// statusOf returns the status of a record's run, and records its end if nobody has.
func (m *Manager) statusOf(ctx context.Context, record agents.Record, alive bool) (journal.Status, error) {
	status, err := m.journal.Status(ctx, record.ID)
	if err != nil {
		return status, err
	}
	isThisRun := status.Mark == record.Mark && status.Activity != ""
	switch {
	case isThisRun && (alive || status.Activity == ActivityExited):
		return status, nil
	case alive:
		return firstStatus(record, status), nil
	}

	unseen := "it ended unseen, as in a reboot"
	if record.Adopted {
		unseen = "it has ended, and only its window's owner can know how"
	}
	if record.State == agents.Running && !record.Foreground {
		settled, err := m.journal.Settle(ctx, record, nil, unseen)
		if err == nil && settled.Mark == record.Mark {
			return settled, nil
		}
	}
	// Its end cannot be stored, or came before ends were stored.
	ended := status.Ended(nil, "")
	ended.Since = record.Started
	ended.Updated = status.Updated
	return ended, nil
}

// firstStatus is that of a run which no keeper has described.
func firstStatus(record agents.Record, earlier journal.Status) journal.Status {
	status := journal.Status{Mark: record.Mark, Since: record.Started, Updated: record.Started}
	status.Usage = earlier.Usage
	status.Activity = ActivityStarting
	if record.Watched || record.State == agents.Starting {
		return status
	}
	status.Activity = ActivityUnknown
	status.Detail = "it is not watched"
	status.Usage.Missing = "the usage of a run that was not watched"
	return status
}

func (m *Manager) lastSign(record agents.Record, status journal.Status) time.Time {
	log, err := os.Stat(m.records.LogPath(record.ID))
	if err == nil && log.ModTime().After(status.Updated) {
		return log.ModTime().UTC()
	}
	return status.Updated
}

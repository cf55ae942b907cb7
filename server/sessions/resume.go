package sessions

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
)

// ErrRunning is a session that cannot be resumed, because it runs.
var ErrRunning = fault.New("running", "the agent is running", "Send it a message, or stop it first.")

// optionsFormat holds what an agent was spawned with. The file is private, as the
// agent's environment and servers may hold secrets.
var optionsFormat = state.Format[SpawnOptions]{Version: 1, Durable: true}

func (m *Manager) optionsPath(id string) string { return m.records.File(id, "options.json") }

// ResumeOptions configure [Manager.Resume].
type ResumeOptions struct {
	// Prompt is the agent's next message. Without one, an agent that is headless or
	// unattended is told to carry on, and any other waits.
	Prompt string
}

// Resume starts an agent again after a crash, a stop or a reboot. It keeps its id,
// its conversation, its options and its queued messages, and its usage adds up. What
// the earlier run left behind is ended first.
//
// If the client no longer has the conversation, the agent starts afresh with its
// first prompt, and a warning says so. An agent that runs is [ErrRunning].
func (m *Manager) Resume(ctx context.Context, id string, opts *ResumeOptions) (Session, error) {
	record, err := m.find(id)
	if err != nil {
		return Session{}, err
	}
	unlock, err := state.TryLock(m.records.File(record.ID, "resume.lock"))
	if err != nil {
		return Session{}, err
	}
	if unlock == nil {
		return Session{}, fault.Errorf(ErrRunning, "session %s is being resumed already", id)
	}
	defer unlock()

	record, session, err := m.read(ctx, record.ID)
	if err != nil {
		return Session{}, err
	}
	if session.Active() {
		return Session{}, fault.Errorf(ErrRunning, "session %s is running", id)
	}
	spawnOptions, err := optionsFormat.Read(m.optionsPath(record.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return Session{}, fault.Hint(fault.Errorf(ErrCannotStart, "how session %s was started is not on record", id), "Spawn another agent in its worktree.")
	}
	if err != nil {
		return Session{}, err
	}
	wt, err := m.worktreeOf(ctx, record)
	if err != nil {
		return Session{}, err
	}
	if session.State != Stopped {
		if err := m.stop(ctx, record, session); err != nil {
			return Session{}, err
		}
	}

	record.State = agents.Stopped
	carryOn := &agents.CarryOn{Conversation: session.Conversation, Prompt: cmp.Or(opts, &ResumeOptions{}).Prompt}
	return m.run(ctx, wt, spawnOptions, &agents.Resume{Previous: record}, carryOn)
}

// Takeover has a new session take over from one that has ended. Unlike a resume,
// it has an id, options and usage of its own.
type Takeover struct {
	// Session is the earlier one. Its conversation and its waiting messages carry over.
	Session string
	// Prompt is the next message in that conversation. Where there is none to carry
	// on, it follows the new session's own prompt.
	Prompt string
}

// takeOver returns what a successor starts from.
func (m *Manager) takeOver(ctx context.Context, o SpawnOptions) (*agents.CarryOn, error) {
	carryOn := &agents.CarryOn{Prompt: o.TakesOver.Prompt}
	_, earlier, err := m.read(ctx, o.TakesOver.Session)
	switch {
	case errors.Is(err, ErrNotFound):
		return carryOn, nil // It has been forgotten, or ran in another clone.
	case err != nil:
		return nil, err
	case earlier.Active():
		return nil, fault.Errorf(ErrRunning, "session %s is running", earlier.ID)
	}
	// Each driver checks that the conversation is one of its own client's.
	carryOn.Conversation = earlier.Conversation
	waiting, _ := m.journal.Queue(earlier.ID) // A damaged queue has nothing to carry over.
	for _, message := range waiting {
		carryOn.Prompt += "\n\n" + message.Text
	}
	return carryOn, nil
}

// worktreeOf finds an agent's worktree whatever its branch now is, or by its branch
// if it has moved.
func (m *Manager) worktreeOf(ctx context.Context, record agents.Record) (worktree.Worktree, error) {
	wt, err := m.project.Find(ctx, record.Path)
	if errors.Is(err, worktree.ErrNotFound) && record.Branch != "" {
		wt, err = m.project.Find(ctx, record.Branch)
	}
	if errors.Is(err, worktree.ErrNotFound) {
		gone := fault.Errorf(worktree.ErrNotFound, "the worktree of session %s, %s, has gone", record.ID, record.Path)
		return wt, fault.Hint(gone, "Restore it, and then resume.")
	}
	return wt, err
}

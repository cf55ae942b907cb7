package sessions

import (
	"context"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/keeper"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/workspace"
)

// Answer answers the question that an agent waits at: it allows or denies a tool,
// picks a choice, or accepts a plan. A person at the window may have been quicker.
// That is [ErrNotAsked], and the answer never lands on a later question.
//
// Set Answer.Question to the [Question]'s ID. Where a person types the answer and
// gives none, it means the question last given to [Manager.NoteShown], or else the
// agent's first.
//
// Inside an agent it is [workspace.ErrInsideAgent], so that no agent decides what
// it, or another, may do.
func (m *Manager) Answer(ctx context.Context, id string, answer Answer) error {
	if m.records.IsInsideAgent(ctx, m.project.Options().Env) {
		return workspace.ErrInsideAgent
	}
	record, err := m.find(id)
	if err != nil {
		return err
	}
	if answer.Question == "" {
		answer.Question = m.lastShown(record)
	}
	_, err = m.call(ctx, record, keeper.Request{Op: keeper.OpAnswer, Answer: answer})
	return err
}

// shown is the question that a person has last seen.
type shown struct {
	Question string `json:"question"`
}

var shownFormat = state.Format[shown]{Version: 1}

func (m *Manager) shownPath(id string) string { return m.records.File(id, "shown.json") }

// NoteShown records that a person has been shown an agent's question, for an
// [Answer] that names none. A nil question changes nothing.
func (m *Manager) NoteShown(id string, question *Question) {
	record, err := m.find(id)
	if question != nil && err == nil && m.lastShown(record) != question.ID {
		// If this fails, such an answer is refused, which is safe.
		_ = shownFormat.Write(m.shownPath(record.ID), shown{Question: question.ID})
	}
}

func (m *Manager) lastShown(record agents.Record) string {
	last, err := shownFormat.Read(m.shownPath(record.ID))
	if err != nil {
		return keeper.QuestionID(record.Mark, 1)
	}
	return last.Question
}

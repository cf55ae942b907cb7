package sessions

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/keeper"
	"github.com/coppice/coppice/internal/tty"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

var (
	// ErrEnded is an agent that no longer runs.
	ErrEnded = keeper.ErrEnded
	// ErrUndeliverable is a message that cannot safely reach its agent.
	ErrUndeliverable = keeper.ErrUndeliverable
	// ErrNotAsked is an answer to a question that is over, or was never asked.
	ErrNotAsked = keeper.ErrNotAsked
	// ErrUnsupported is something that the agent's client has no way to do.
	ErrUnsupported = drivers.ErrUnsupported
)

// Delivery says how far a message has come.
type Delivery string

const (
	// Delivered is a message that the agent has taken.
	Delivered Delivery = "delivered"
	// Queued is a message that waits until the agent can take it. It needs no host
	// for that, and outlives the agent until a resume. An [Event] tells its fate.
	Queued Delivery = "queued"
)

// Receipt is what became of a message so far.
type Receipt struct {
	Delivery Delivery `json:"delivery"`
	// Message is the id that its events have.
	Message string `json:"message,omitempty"`
}

// Send is [Manager.Deliver] without the receipt.
func (m *Manager) Send(ctx context.Context, id, text string) error {
	_, err := m.Deliver(ctx, id, text)
	return err
}

// Deliver gives an agent a message of up to 100,000 bytes, as words, or fails. The
// text never answers a dialog, never becomes a command, and never joins what a
// person has half typed. Messages arrive once each, and in order.
//
// A known client gets the text after a short marker. A plain script gets it typed as
// it is. Control characters are left out for both.
func (m *Manager) Deliver(ctx context.Context, id, text string) (Receipt, error) {
	if len(text) > keeper.LongestMessage || !utf8.ValidString(text) {
		tooLong := fault.Errorf(worktree.ErrInvalid, "a message must be UTF-8, of at most %d bytes", keeper.LongestMessage)
		return Receipt{}, fault.Hint(tooLong, "Put it in a file, and send the file's path.")
	}
	text = tty.Plain(text)
	record, err := m.find(id)
	if err != nil {
		return Receipt{}, err
	}
	if record.Watched {
		response, err := m.call(ctx, record, keeper.Request{Op: keeper.OpSend, Text: text})
		switch {
		case err == nil && response.Delivered:
			return Receipt{Delivery: Delivered, Message: response.Message}, nil
		case err == nil:
			return Receipt{Delivery: Queued, Message: response.Message}, nil
		case errors.Is(err, ErrEnded):
			return Receipt{}, m.explainEnded(record, err)
		case !errors.Is(err, ErrNoTerminal):
			return Receipt{}, err
		}
		// It is a script that was started as headless, and may still have a window.
	}
	if err := m.typeUnwatched(ctx, record, text); err != nil {
		return Receipt{}, err
	}
	return Receipt{Delivery: Delivered}, nil
}

// explainEnded makes [ErrEnded] also match what is returned for an agent with no keeper.
func (m *Manager) explainEnded(record agents.Record, ended error) error {
	_, also := terminalOf[Keyboard](m, record)
	if also == nil {
		also = ErrNotFound
	}
	return fault.Errorf(errors.Join(ErrEnded, also), "%v", ended)
}

// call sends a request to an agent's keeper.
func (m *Manager) call(ctx context.Context, record agents.Record, request keeper.Request) (keeper.Response, error) {
	if !record.Watched {
		unwatched := fault.Errorf(ErrUnsupported, "session %s is not watched", record.ID)
		return keeper.Response{}, fault.Hint(unwatched, "Use its window. To watch agents, give the project a Helper.")
	}
	response, err := keeper.Call(ctx, record.LaunchDir, request)
	if !errors.Is(err, ErrEnded) {
		return response, err
	}
	session, _ := m.Get(ctx, record.ID) // Without it, the error only says less.
	if session.State == Starting {
		return response, fault.Errorf(worktree.ErrBusy, "session %s is still starting", record.ID)
	}
	return response, fault.Errorf(ErrEnded, "session %s has ended", record.ID)
}

// Interrupt ends an agent's turn, as Esc does, and does nothing to one that is idle.
// A headless agent then exits, unless messages wait for it, and can be resumed.
func (m *Manager) Interrupt(ctx context.Context, id string) error {
	record, err := m.find(id)
	if err != nil {
		return err
	}
	_, err = m.call(ctx, record, keeper.Request{Op: keeper.OpInterrupt})
	return err
}

var reportable = []Activity{ActivityWorking, ActivityWaiting, ActivityIdle, ActivityFailed}

// Report is how an agent that is no known client says what it is doing. Call it
// inside the agent. A nil env means the process's. A Result or Usage that is left
// empty stays as it was last reported. Messages wait while the agent is waiting.
func Report(ctx context.Context, env []string, status Status) error {
	if !slices.Contains(reportable, status.Activity) {
		return fault.Errorf(worktree.ErrInvalid, "an agent can report working, waiting, idle or failed, and not %q", status.Activity)
	}
	cost := status.Usage.Cost()
	if cost < 0 || math.IsNaN(cost) || math.IsInf(cost, 0) || status.Usage.InputTokens < 0 || status.Usage.OutputTokens < 0 {
		return fault.Errorf(worktree.ErrInvalid, "tokens and cost must be numbers, and not negative")
	}
	policy := environ.Or(env).Get(environ.Policy)
	_, err := keeper.Call(ctx, agents.LaunchDir(filepath.Dir(policy)), keeper.Request{Op: keeper.OpReport, Report: status})
	if policy == "" || errors.Is(err, ErrEnded) {
		return fault.Hint(fault.Errorf(ErrNotFound, "this is not inside an agent that is watched"), "Report from a program that was spawned as a session.")
	}
	return err
}

package sessions

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/coppice/coppice/internal/fault"
)

// ErrNoTerminal is a session that cannot be attached to or typed into.
var ErrNoTerminal = fault.New("no_terminal", "the session has no terminal", "Read its log, or spawn it with the tmux launcher.")

// terminal is a launcher whose commands have a screen, as those of [Tmux] do.
type terminal interface {
	Capture(context.Context, Handle) (string, error)
	Send(context.Context, Handle, string) error
	AttachCommand(context.Context, Handle) ([]string, error)
}

// terminal also returns the handle with [ErrNoTerminal], for its log.
func (m *Manager) terminal(ctx context.Context, id string) (terminal, Handle, error) {
	record, s, err := m.read(ctx, id)
	if err != nil {
		return nil, Handle{}, err
	}
	if s.State == Stopped {
		return nil, s.Handle, fault.Hint(fault.Errorf(ErrNoTerminal, "session %s has been stopped", id), "Read its log, or spawn another.")
	}
	if s.Foreground {
		return nil, s.Handle, fault.Hint(fault.Errorf(ErrNoTerminal, "session %s runs in the foreground", id), "Use the terminal that it was started in.")
	}
	t, ok := m.launchers[s.Launcher].(terminal)
	if !ok {
		return nil, s.Handle, ErrNoTerminal
	}
	return t, exactHandle(record), nil
}

// Output returns what an agent has shown or logged.
func (m *Manager) Output(ctx context.Context, id string) (string, error) {
	t, h, err := m.terminal(ctx, id)
	if err == nil {
		return t.Capture(ctx, h)
	}
	if !errors.Is(err, ErrNoTerminal) {
		return "", err
	}
	log, err := os.ReadFile(h.Log)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(log), err
}

// Send types text to an agent and presses Enter.
func (m *Manager) Send(ctx context.Context, id, text string) error {
	t, h, err := m.terminal(ctx, id)
	if err != nil {
		return err
	}
	return t.Send(ctx, h, text)
}

// AttachCommand returns the command that shows an agent in a terminal.
func (m *Manager) AttachCommand(ctx context.Context, id string) ([]string, error) {
	t, h, err := m.terminal(ctx, id)
	if err != nil {
		return nil, err
	}
	return t.AttachCommand(ctx, h)
}

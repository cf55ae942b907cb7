package sessions

import (
	"context"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/keeper"
	"github.com/coppice/coppice/internal/lazy"
)

// ErrNoTerminal is a session that cannot be attached to or typed into.
var ErrNoTerminal = keeper.ErrNoTerminal

// Screen is a [Launcher] that can read its commands' terminals.
type Screen interface {
	// Capture returns the terminal's text, scrollback included.
	Capture(context.Context, Handle) (string, error)
}

// Keyboard is a [Launcher] that can type into its commands' terminals.
type Keyboard interface {
	// Send types text and presses Enter, whatever the terminal shows.
	Send(ctx context.Context, handle Handle, text string) error
}

// Attacher is a [Launcher] whose commands a person can go to.
type Attacher interface {
	// AttachCommand returns the command that shows the terminal in the caller's own.
	AttachCommand(context.Context, Handle) ([]string, error)
}

// terminalOf returns an agent's launcher as one of the three interfaces above.
func terminalOf[T any](m *Manager, record agents.Record) (terminal T, err error) {
	if record.State == agents.Stopped {
		return terminal, fault.Hint(fault.Errorf(ErrNoTerminal, "session %s has been stopped", record.ID), "Read its log, or resume it.")
	}
	if record.Foreground {
		return terminal, fault.Hint(fault.Errorf(ErrNoTerminal, "session %s runs in the foreground", record.ID), "Use the terminal that it was started in.")
	}
	terminal, ok := m.launchers[record.Launcher].(T)
	if !ok {
		return terminal, ErrNoTerminal
	}
	return terminal, nil
}

// AttachCommand returns the command that shows an agent in a terminal.
func (m *Manager) AttachCommand(ctx context.Context, id string) ([]string, error) {
	record, err := m.find(id)
	if err != nil {
		return nil, err
	}
	attacher, err := terminalOf[Attacher](m, record)
	if err != nil {
		return nil, err
	}
	return attacher.AttachCommand(ctx, exactHandle(record))
}

// These tell the known clients' screens, for an agent that has no keeper.
var (
	showsDialog = lazy.Regexp(`(?im)^[\s│]*[❯›●] *\d\. |esc to cancel|enter to (confirm|continue|select)|allow once`)
	showsClient = lazy.Regexp(`(?m)^[❯›]|Type your message|Ask anything|ctrl\+p commands`)
)

// screenLines is how many of a capture's last lines are taken to be on the screen.
const screenLines = 30

// typeUnwatched types to an agent whose activity is unknown, with what care its
// screen allows.
func (m *Manager) typeUnwatched(ctx context.Context, record agents.Record, text string) error {
	if record.Adopted {
		return m.typeAdopted(ctx, record, text)
	}
	keyboard, err := terminalOf[Keyboard](m, record)
	if err != nil {
		return err
	}
	if screen, canRead := keyboard.(Screen); canRead {
		atPrompt, err := showsPrompt(ctx, screen, record)
		if err != nil {
			return err
		}
		if atPrompt {
			text = asWords(text)
		}
	}
	return keyboard.Send(ctx, exactHandle(record), text)
}

// showsPrompt reports whether the screen has a known client's prompt. A dialog is an error.
func showsPrompt(ctx context.Context, screen Screen, record agents.Record) (bool, error) {
	shown, err := screen.Capture(ctx, exactHandle(record))
	if err != nil {
		return false, err
	}
	shown = lastLines(shown, screenLines)
	if showsDialog().MatchString(shown) {
		return false, fault.Errorf(ErrUndeliverable, "session %s shows a dialog, which the text would answer", record.ID)
	}
	return showsClient().MatchString(shown), nil
}

// asWords keeps a client from taking text for a command, or its end for a continuation.
func asWords(text string) string { return "[message] " + text + " " }

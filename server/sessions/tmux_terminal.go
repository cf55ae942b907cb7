package sessions

import (
	"context"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/state"
)

// Capture returns the window's text, scrollback included.
func (t Tmux) Capture(ctx context.Context, h Handle) (string, error) {
	screen, err := t.inPane(ctx, h, "capture-pane", "-p", "-J", "-S", "-")
	return strings.TrimRight(screen, " \n") + "\n", err
}

// Send pastes text into the window and presses Enter, whatever the window shows.
// [Manager.Send] is the safe way to give an agent a message.
func (t Tmux) Send(ctx context.Context, h Handle, text string) error {
	if err := t.pasteText(ctx, h, text); err != nil {
		return err
	}
	return t.pressEnter(ctx, h)
}

func (t Tmux) pasteText(ctx context.Context, h Handle, text string) error {
	// In copy mode, as when someone has scrolled back, the keys would go to tmux.
	err := t.inLivePane(ctx, h, "copy-mode", "-q")
	if err != nil || text == "" {
		return err
	}
	if err := t.paste(ctx, h, text, "-p"); err != nil {
		return err
	}
	return pause.For(ctx, enterPause)
}

// pressEnter pastes the key, since send-keys would also reach synchronized panes.
func (t Tmux) pressEnter(ctx context.Context, h Handle) error { return t.paste(ctx, h, "\r") }

func (t Tmux) paste(ctx context.Context, h Handle, text string, flags ...string) error {
	buffer := "coppice-" + state.NewID()
	if _, err := t.run(ctx, t.socketOf(h), text, "load-buffer", "-b", buffer, "-"); err != nil {
		return err
	}
	return t.inLivePane(ctx, h, "paste-buffer", append(flags, "-d", "-b", buffer)...)
}

// inLivePane is for input. Pasting into a dead pane crashes some versions of tmux.
func (t Tmux) inLivePane(ctx context.Context, h Handle, command string, args ...string) error {
	if !h.process().Alive() {
		return fault.Errorf(ErrNotFound, "session %s has ended", h.ID)
	}
	_, err := t.inPane(ctx, h, command, args...)
	return err
}

// AttachCommand returns the command that shows the window in a terminal.
func (t Tmux) AttachCommand(ctx context.Context, h Handle) ([]string, error) {
	pane, err := t.pane(ctx, h)
	if err != nil {
		return nil, err
	}
	insideThatServer := strings.HasPrefix(environ.Or(t.Env).Get("TMUX"), h.Address+",")
	if insideThatServer {
		return t.argv(h.Address, "switch-client", "-t", pane)
	}
	return t.argv(h.Address, "attach-session", "-t", pane)
}

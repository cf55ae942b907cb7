package sessions

import (
	"context"
	"os"
	"strings"
	"syscall"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/tty"
)

// typeAdopted types to an adopted agent. Its pane usually has a shell too, which runs
// whatever the agent leaves unread. So only a known client gets a message, and only
// while its own interface has the keyboard.
func (m *Manager) typeAdopted(ctx context.Context, record agents.Record, text string) error {
	tmux, err := terminalOf[Tmux](m, record)
	if err != nil {
		return err
	}
	handle := exactHandle(record)
	check := func() error { return checkHasKeyboard(ctx, tmux, record) }
	if err := check(); err != nil {
		return err
	}
	atPrompt, err := showsPrompt(ctx, tmux, record)
	if err != nil {
		return err
	}
	if !atPrompt {
		return fault.Errorf(ErrUndeliverable, "session %s does not show its prompt", record.ID)
	}
	if err := tmux.pasteText(ctx, handle, asWords(text)); err != nil {
		return err
	}
	// The client may have gone during the paste. A shell does nothing with that until Enter.
	if err := check(); err != nil {
		return err
	}
	return tmux.pressEnter(ctx, handle)
}

func checkHasKeyboard(ctx context.Context, tmux Tmux, record agents.Record) error {
	agent := record.Handle.Process()
	if !agent.Alive() {
		return fault.Hint(fault.Errorf(ErrEnded, "session %s has ended", record.ID), "Start an agent in its window, and adopt that.")
	}
	if record.Client == "" {
		unknown := fault.Errorf(ErrUndeliverable, "session %s is no known client, and a shell could get the text that it leaves unread", record.ID)
		return fault.Hint(unknown, "Start it with Spawn, or type in its window.")
	}
	path, err := tmux.inPane(ctx, exactHandle(record), "display-message", "-p", "#{pane_tty}")
	if err != nil {
		return err
	}
	terminal, err := os.OpenFile(strings.TrimSpace(path), os.O_RDONLY|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer terminal.Close()
	inFront, _ := proc.Foreground(agent.PID) // With none, it is not in front.
	group, err := syscall.Getpgid(agent.PID)
	if err != nil || inFront.PID != group || tty.ReadsLines(terminal) {
		return fault.Errorf(ErrUndeliverable, "the interface of session %s does not have its window's keyboard", record.ID)
	}
	return nil
}

package sessions

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/tty"
	"github.com/coppice/coppice/worktree"
)

// LogOptions configure [Manager.Logs].
type LogOptions struct {
	// Tail starts at that many lines before the end. Zero means at the beginning.
	Tail int
	// Follow goes on until the agent has ended.
	Follow bool
}

// Logs copies an agent's log to w. For a known client that is the conversation, and
// for any other program its output. A log keeps at least its last 32 MiB, and at
// most 64.
func (m *Manager) Logs(ctx context.Context, id string, w io.Writer, opts *LogOptions) error {
	opts = cmp.Or(opts, &LogOptions{})
	if opts.Tail < 0 {
		return fault.Errorf(worktree.ErrInvalid, "a tail of %d lines is not possible", opts.Tail)
	}
	record, err := m.find(id)
	if err != nil {
		return err
	}
	if !record.Watched {
		// Its log is written only when it is stopped.
		screen, err := m.capture(ctx, record)
		if err == nil {
			_, err = io.WriteString(w, lastLines(screen, opts.Tail))
		}
		if !errors.Is(err, ErrNoTerminal) {
			return err
		}
	}

	log, err := m.journal.ReadLog(record.ID, opts.Tail)
	if err != nil {
		return err
	}
	defer log.Close()
	for opts.Follow {
		session, err := m.Get(ctx, record.ID)
		if err != nil {
			return err
		}
		if !session.Active() {
			break
		}
		if err := log.CopyTo(w); err != nil {
			return err
		}
		if err := pause.For(ctx, waitPoll); err != nil {
			return err
		}
	}
	return log.CopyTo(w)
}

// Output returns what an agent's window shows or, if it has none, its whole log.
// [Manager.Logs] needs less memory.
func (m *Manager) Output(ctx context.Context, id string) (string, error) {
	record, err := m.find(id)
	if err != nil {
		return "", err
	}
	screen, err := m.capture(ctx, record)
	if !errors.Is(err, ErrNoTerminal) {
		return screen, err
	}
	var log strings.Builder
	err = m.Logs(ctx, record.ID, &log, nil)
	return log.String(), err
}

// capture returns [ErrNoTerminal] also for a window that has gone.
func (m *Manager) capture(ctx context.Context, record agents.Record) (string, error) {
	screen, err := terminalOf[Screen](m, record)
	if err != nil {
		return "", err
	}
	shown, err := screen.Capture(ctx, exactHandle(record))
	if errors.Is(err, ErrNotFound) {
		return "", ErrNoTerminal
	}
	return shown, err
}

// lastLines returns all of text if count is 0.
func lastLines(text string, count int) string {
	lines := slices.Collect(strings.Lines(text))
	if count > 0 {
		lines = lines[max(len(lines)-count, 0):]
	}
	return strings.Join(lines, "")
}

// PlainText returns text without escape codes, and with no control characters but
// tabs and line ends. Use it before showing an agent's words in a terminal.
func PlainText(text string) string { return tty.Plain(text) }

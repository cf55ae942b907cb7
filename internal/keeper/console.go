package keeper

import (
	"context"
	"os"
	"os/exec"
	"time"
)

const (
	// captureLimit keeps a tmux that hangs from holding up the client's hooks.
	captureLimit = 2 * time.Second
	// drawTime is how long tmux may take to draw output. A capture that is made
	// sooner is not used again.
	drawTime = 100 * time.Millisecond
)

// console is the keeper as its watch sees it.
type console struct{ k *keeper }

func (c console) PID() int {
	if c.k.client == nil {
		return 0
	}
	return c.k.client.id.PID
}

func (c console) state() terminalState {
	if c.k.terminal == nil {
		return terminalState{}
	}
	return c.k.terminal.state()
}

func (c console) Title() string      { return c.state().shown.Title }
func (c console) LastKey() time.Time { return c.state().lastKey }
func (c console) Log(line string)    { c.k.output.narrate(line) }
func (c console) Heard(text string)  { c.k.heard(text) }
func (c console) Lost()              { c.k.handedOver = false }

// Screen asks tmux, which has drawn it. A program that only prints lines has no
// screen to read.
func (c console) Screen() string {
	state := c.state()
	pane := os.Getenv("TMUX_PANE")
	if pane == "" || !state.shown.FullScreen && !state.shown.TakesPastes {
		return ""
	}
	if c.k.capturedAt.Sub(state.lastOutput) > drawTime {
		return c.k.screen
	}
	ctx, cancel := context.WithTimeout(context.Background(), captureLimit)
	defer cancel()
	began := time.Now()
	screen, err := exec.CommandContext(ctx, "tmux", "-u", "capture-pane", "-p", "-t", pane).Output()
	if err != nil {
		return ""
	}
	c.k.screen = string(screen)
	c.k.capturedAt = began
	return c.k.screen
}

func (c console) Type(text string) bool {
	if c.k.terminal == nil {
		return false
	}
	// A client that has stopped reading gives no receipt, which the watch notices.
	typed, _ := c.k.terminal.enter(text)
	return typed
}

func (c console) Press(keys string) {
	if c.k.terminal != nil {
		_ = c.k.terminal.press(keys) // The watch sees whether they had any effect.
	}
}

package drivers_test

import (
	"os"
	"time"
)

// standInConsole is a keeper and a window, of which a test can take any signal away.
// The end-to-end tests show that the real clients give those signals.
type standInConsole struct {
	title, screen string
	lastKey       time.Time
	// keys has all that was pressed or typed.
	keys   string
	losses int
}

func (c *standInConsole) PID() int           { return os.Getpid() }
func (c *standInConsole) Title() string      { return c.title }
func (c *standInConsole) Screen() string     { return c.screen }
func (c *standInConsole) LastKey() time.Time { return c.lastKey }
func (c *standInConsole) Press(keys string)  { c.keys += keys }
func (c *standInConsole) Log(string)         {}
func (c *standInConsole) Heard(string)       {}
func (c *standInConsole) Lost()              { c.losses++ }

func (c *standInConsole) Type(text string) bool {
	c.keys += text
	return true
}

// hookRun is one run of a client's hook.
type hookRun struct {
	payload, reply string
	held           bool
}

func (h *hookRun) Payload() []byte { return []byte(h.payload) }
func (h *hookRun) Hold()           { h.held = true }
func (h *hookRun) Waiting() bool   { return h.held }

func (h *hookRun) Reply(output []byte) {
	h.reply = string(output)
	h.held = false
}

package driverstest

import (
	"os"
	"slices"
	"time"

	"github.com/coppice/coppice/worktree/workspace/drivers"
)

const (
	signalCommand = "/opt/signal-command"
	// model has a provider, as some clients need.
	model        = "made-up/model"
	instructions = "Follow the made-up instructions."
	conversation = "01234567-89ab-7def-8123-456789abcdef"
)

// noise is what a hook or a line of output may hold once a client has changed.
var noise = []string{`{}`, `{"made_up_field":[1]}`, `{"cut short`}

// checkOptions sees that each option which the driver says that it supports reaches the client.
func (tr *trial) checkOptions(supporter drivers.Supporter) {
	support := supporter.Supports(tr.request)
	if support.Model {
		tr.request.Model = model
	}
	if support.Instructions {
		tr.request.Instructions = instructions
	}
	tr.run()
	for _, option := range []string{tr.request.Model, tr.request.Instructions} {
		if !tr.mentions(option) { // An empty one is in any text.
			tr.t.Errorf("the driver says that it supports the option, but %q is in no argument, variable or file", option)
		}
	}
}

func (tr *trial) checkResume(resumer drivers.Resumer) {
	tr.request.Resume = conversation
	if resumer.CanResume(tr.request) {
		tr.t.Error("CanResume is true of a conversation that the client never had, so the agent would fail and not start afresh")
	}
	tr.run()
	if !tr.mentions(conversation) {
		tr.t.Error("the conversation to resume is in no argument, variable or file")
	}
}

// checkWatch follows a client that gives no signal which the driver could know.
func (tr *trial) checkWatch(watcher drivers.Watcher) {
	env := slices.Clone(tr.request.Env)
	for name, value := range tr.invocation.Env {
		env = append(env, name+"="+value)
	}
	headless := tr.request.Headless || tr.invocation.Headless
	window := &silentConsole{}
	watch := watcher.Watch(drivers.Run{
		Dir:      tr.request.Dir,
		StateDir: tr.request.StateDir,
		Env:      env,
		Argv:     append([]string{tr.driver.Client().Name}, tr.invocation.Args...),
		Headless: headless,
		Prompted: true,
		Console:  window,
	})
	if status := watch.Look(); status.Activity != drivers.ActivityStarting {
		tr.t.Errorf("the activity is %q before the client has given any sign: keep it at Starting", status.Activity)
	}

	for _, text := range noise {
		hook := &hookRun{payload: text}
		watch.Signal(hook)
		if hook.held {
			tr.t.Errorf("the watch holds the signal %s, so the client would wait for good", text)
		}
		if headless && watch.Line([]byte(text)) {
			tr.t.Errorf("the watch takes the line %s, which is then lost from the log: return false", text)
		}
	}
	if status := watch.Look(); status.Activity != drivers.ActivityStarting && status.Activity != drivers.ActivityUnknown {
		tr.t.Errorf("the activity is %q after signals that mean nothing, which is a guess", status.Activity)
	}
	if window.keys != "" {
		tr.t.Errorf("the watch has sent the keys %q unasked, which could answer a dialog", window.keys)
	}
	if continuer, ok := watch.(drivers.Continuer); ok && headless && continuer.Continue("More.") != nil {
		tr.t.Error("Continue gives a command, though the client has named no conversation: return nil")
	}
}

// silentConsole is a client that has drawn nothing, and set no title.
type silentConsole struct {
	// keys has all that was pressed or typed.
	keys string
}

func (*silentConsole) PID() int            { return os.Getpid() }
func (*silentConsole) Title() string       { return "" }
func (*silentConsole) Screen() string      { return "" }
func (*silentConsole) LastKey() time.Time  { return time.Time{} }
func (*silentConsole) Log(string)          {}
func (*silentConsole) Heard(string)        {}
func (*silentConsole) Lost()               {}
func (c *silentConsole) Press(keys string) { c.keys += keys }

func (c *silentConsole) Type(text string) bool {
	c.keys += text
	return true
}

// hookRun is one run of the command in Request.Signal.
type hookRun struct {
	payload string
	held    bool
}

func (h *hookRun) Payload() []byte { return []byte(h.payload) }
func (h *hookRun) Hold()           { h.held = true }
func (h *hookRun) Reply([]byte)    { h.held = false }
func (h *hookRun) Waiting() bool   { return h.held }

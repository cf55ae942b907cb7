package drivers

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
)

const (
	// replyPatience is how long a client at rest may take to turn to a message that it has stored.
	replyPatience = 2 * time.Second
	// openCodeReminder starts a turn for a message that the last turn left unread.
	openCodeReminder = "Carry on with the message above."
)

// openCodeLink is the way to the plugin, which keeps a signal waiting for the next command.
type openCodeLink struct {
	pid int
	// started is when the plugin was loaded.
	started  time.Time
	listener Signal
	pending  []openCodeCommand
}

// openCodeCommand is a prompt, or else a request to opencode's API.
type openCodeCommand struct {
	// ID comes back in a record if the client refuses the command.
	ID string `json:"id,omitempty"`
	// Session is where Text goes. Empty means a new one.
	Session string          `json:"session,omitempty"`
	Text    string          `json:"text,omitempty"`
	Path    string          `json:"path,omitempty"`
	Body    json.RawMessage `json:"body,omitempty"`
}

func (l *openCodeLink) send(commands ...openCodeCommand) {
	l.pending = append(l.pending, commands...)
	if len(l.pending) == 0 || l.listener == nil || !l.listener.Waiting() {
		return
	}
	l.listener.Reply(jsonc.Marshal(l.pending[0]))
	l.listener = nil
	l.pending = l.pending[1:]
}

func (l *openCodeLink) close() {
	if l.listener != nil {
		l.listener.Reply(nil)
	}
}

// Signal implements [Watch]. Most signals only wake the keeper to read the records.
func (w *openCodeWatch) Signal(signal Signal) {
	w.records.readNew(w.take)
	payload := gjson.ParseBytes(signal.Payload())
	if payload.Get("listens").Bool() && w.isOurs(int(payload.Get("pid").Int())) {
		signal.Hold()
		w.link.listener = signal
		w.link.send()
	}
}

// openCodeMessage is the message that was last handed over. opencode stores one at
// once, and the model reads it at its next step. But the turn may end before that.
type openCodeMessage struct {
	// command is the id of the command that is under way, and said is its text.
	command, said string
	// text is the keeper's, and stored is as much of that as the conversation holds.
	text, stored string
	// id is opencode's for what was said, and at is when it was stored.
	id string
	at time.Time
	// refusal is the client's reason not to store it.
	refusal string
}

// stillToSay leaves out of text what the conversation holds already.
func (m openCodeMessage) stillToSay(text string) string {
	rest := strings.TrimPrefix(text, strings.TrimSpace(m.stored))
	return cmp.Or(strings.TrimSpace(rest), openCodeReminder)
}

// Deliver implements [Watch]. The message goes to the client's API, so it cannot
// reach a dialog or a person's draft.
func (w *openCodeWatch) Deliver(text string) (bool, error) {
	if reason := w.sent.refusal; reason != "" {
		w.sent = openCodeMessage{}
		return false, fault.Errorf(ErrInvalid, "opencode refused the message: %s", reason)
	}
	if !w.canTakeMessage() {
		return false, nil
	}
	said := w.sent.stillToSay(text)
	w.sent = openCodeMessage{command: state.NewID(), said: said, text: text, stored: w.sent.stored}
	w.prompt(w.sent.command, said)
	return true, nil
}

func (w *openCodeWatch) canTakeMessage() bool {
	activity := w.activity()
	if w.link.started.IsZero() || w.own.isPending() || activity == ActivityStarting || activity == ActivityWaiting {
		return false
	}
	// A headless client is sure of another step only while a tool runs.
	return !w.Headless || len(w.calls) > 0
}

func (w *openCodeWatch) prompt(id, text string) {
	command := openCodeCommand{ID: id, Session: w.conversation, Text: text}
	if w.window.wantsNew && len(w.busy) == 0 {
		command.Session = ""
	}
	w.link.send(command)
}

func (w *openCodeWatch) noteStored(id, text string) {
	if w.sent.command != "" && strings.Contains(text, markerOf(w.sent.said)) {
		w.sent.id = id
		w.sent.at = time.Now()
		w.sent.stored = w.sent.text
	}
}

// noteReply takes the model's step as the receipt. A step names the last prompt
// that it has read, and opencode's ids rise with time.
func (w *openCodeWatch) noteReply(lastPrompt string) {
	if w.sent.id != "" && lastPrompt >= w.sent.id {
		w.acknowledge()
	}
}

func (w *openCodeWatch) acknowledge() {
	text := w.sent.stored
	w.sent = openCodeMessage{}
	w.Console.Heard(text)
}

// followMessage notices a message that a turn has left unread. A headless client
// exits instead, and is started again.
func (w *openCodeWatch) followMessage() {
	if w.sent.command == "" || w.sent.id == "" || len(w.busy) > 0 || w.Headless {
		return
	}
	if min(time.Since(w.sent.at), time.Since(w.rested)) < replyPatience {
		return
	}
	if w.sent.said == openCodeReminder {
		w.acknowledge() // No turn can begin, but the first that does will read it.
		return
	}
	w.sent.command = ""
	w.Console.Lost()
}

// takeRefusal follows a command that the client has not carried out.
func (w *openCodeWatch) takeRefusal(command, reason string) {
	switch {
	case command == "":
	case command == w.sent.command && w.sent.id == "":
		w.sent.refusal = reason
		w.Console.Lost()
	case command == ownPromptID && w.own.sent:
		w.narrator.problem(reason)
		w.fail(FailureOther, reason)
	}
	for _, request := range w.requests {
		if request.ID == command {
			request.answered = false // Its dialog still shows.
			w.narrator.problem("opencode refused the answer: " + reason)
		}
	}
}

// openCodeOwnPrompt is text that opencode has no other way to take: the first prompt
// of a resumed interface, or the reason for which a plan was sent back.
type openCodeOwnPrompt struct {
	text string
	// sent is set from when it is sent until its turn begins.
	sent bool
}

const ownPromptID = "own"

func (p openCodeOwnPrompt) isPending() bool { return p.text != "" || p.sent }

// sendOwnPrompt waits for the window, which would miss a dialog that opened before it did.
func (w *openCodeWatch) sendOwnPrompt() {
	if w.own.text == "" || w.link.started.IsZero() || len(w.busy) > 0 || w.window.dialog != nil {
		return
	}
	if w.window.ready.IsZero() && time.Since(w.link.started) < promptPatience {
		return
	}
	w.prompt(ownPromptID, w.own.text)
	w.own = openCodeOwnPrompt{sent: true}
}

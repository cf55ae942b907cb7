package drivers

import (
	"encoding/json"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/lazy"
)

const (
	// inboxLimit bounds a write to the client's inbox.
	inboxLimit = 2 * time.Second
	// receiptPatience is how long an idle client may take to show that it has a
	// message. The inbox drops messages with no word, such as past its rate limit.
	receiptPatience = 6 * time.Second
	// enterPatience is how long typed text may stay in the box before Enter is pressed again.
	enterPatience = 1500 * time.Millisecond
)

// claudeMessage is the message that was last handed over.
type claudeMessage struct {
	// marker is its first words, by which it is recognised.
	marker string
	typed  bool
	at     time.Time
	// lost is set once it has been given up on, and tries counts such times.
	lost  bool
	tries int
}

// markerOf returns the start of a message, which no other has.
func markerOf(text string) string {
	marker, _, _ := strings.Cut(text, "]")
	return marker
}

// Deliver implements [Watch]. Typing is preferred, since the model is told that a
// message in the inbox is from another session and not from its user. But only the
// inbox is safe while a dialog may open, or a person has a draft.
func (w *claudeWatch) Deliver(text string) (bool, error) {
	message := &claudeMessage{marker: markerOf(text), at: time.Now()}
	if w.sent != nil && w.sent.marker == message.marker {
		message.tries = w.sent.tries + 1
	}
	switch {
	case w.canType():
		message.typed = true
		if !w.Console.Type(withoutMentions(text)) {
			return false, nil
		}
	case w.canUseInbox():
		// The inbox drops a text that it has seen before.
		if !w.post(text + strings.Repeat(".", message.tries)) {
			return false, nil
		}
	default:
		return false, nil
	}
	w.sent = message
	return true, nil
}

// fileMention is what the client replaces with a file's text, past its own permissions.
var fileMention = lazy.Regexp(`(^|\s)@(\S*[/.:~"])`)

func withoutMentions(text string) string { return fileMention().ReplaceAllString(text, `$1\@$2`) }

func (w *claudeWatch) isAtRest() bool {
	fileAgrees := !w.file.exists || w.file.status == "idle"
	return !w.Headless && (w.activity == ActivityIdle || w.activity == ActivityFailed) && fileAgrees
}

// isUntouched leaves out the keys that answered a dialog at start-up.
func (w *claudeWatch) isUntouched() bool { return w.Console.LastKey().Before(w.ready) }

func (w *claudeWatch) canType() bool {
	if !w.isAtRest() {
		return false
	}
	screen := w.Console.Screen()
	if screen == "" {
		// With no screen to read, the box is known to be empty only if nobody has touched it.
		return w.Console.LastKey().IsZero() && w.turn.stopped
	}
	text, found := claudeBox(screen)
	return found && (text == "" || boxHint().MatchString(text) && w.isUntouched())
}

func (w *claudeWatch) canUseInbox() bool {
	isEnding := w.Headless && w.turn.stopped
	// A message behind a dialog would be put in the box, or dropped, if a person said no.
	// A client that has only just come to rest may be about to show an empty box.
	cannotBeTyped := w.isAtRest() && (time.Since(w.changed) > enterPatience || !w.isUntouched())
	canTake := w.activity == ActivityWorking && !isEnding || cannotBeTyped
	return canTake && w.file.inbox != "" && !w.holdsMessages
}

var (
	// boxPattern finds the input box, which lies between two rules.
	boxPattern = lazy.Regexp(`(?m)^─{4,}.*\n❯(.*(?:\n[^─\n].*|\n)*?)\n─{4,}`)
	// boxHint is the suggestion that an untouched box shows.
	boxHint = lazy.Regexp(`^Try ".*"$`)
)

// claudeBox returns the text in the input box, if the screen shows that.
func claudeBox(screen string) (text string, found bool) {
	boxes := boxPattern().FindAllStringSubmatch(screen, -1)
	if len(boxes) == 0 {
		return "", false
	}
	return strings.TrimSpace(boxes[len(boxes)-1][1]), true
}

// post writes to the inbox, which gives no reply.
func (w *claudeWatch) post(text string) bool {
	conn, err := net.DialTimeout("unix", w.file.inbox, inboxLimit)
	if err != nil {
		return false
	}
	defer conn.Close()
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	line := struct {
		Type    string  `json:"type"`
		Message message `json:"message"`
	}{Type: "user", Message: message{Role: "user", Content: text}}
	_ = conn.SetDeadline(time.Now().Add(inboxLimit)) // A socket takes one.
	return json.NewEncoder(conn).Encode(line) == nil
}

func (w *claudeWatch) noteReceipt(prompt string) {
	if w.sent != nil && strings.Contains(prompt, w.sent.marker) {
		w.sent = nil
	}
}

// clearReturnedPrompt empties the box after an interrupt. Early in a turn, the client
// puts the prompt back there, where it would pass for a person's draft.
func (w *claudeWatch) clearReturnedPrompt() {
	if !w.interrupted || !w.isAtRest() {
		return
	}
	box, _ := claudeBox(w.Console.Screen())
	lastKey := w.Console.LastKey()
	cannotBeADraft := w.isUntouched() || strings.HasPrefix(box, "[message ") && lastKey.Before(w.turn.began)
	isOurs := box != "" && !boxHint().MatchString(box) && cannotBeADraft
	if isOurs {
		w.Console.Press("\x03") // Only once, as a second Ctrl-C would end the client.
	}
	if isOurs || time.Since(w.changed) > enterPatience {
		w.interrupted = false
	}
}

// followMessage notices a message that a client at rest has not taken.
func (w *claudeWatch) followMessage() {
	if w.sent == nil || w.sent.lost || !w.isAtRest() {
		return
	}
	waited := min(time.Since(w.sent.at), time.Since(w.changed))
	if waited < enterPatience {
		return
	}
	box, _ := claudeBox(w.Console.Screen())
	// Long text is shown as a note that it was pasted.
	isInBox := strings.HasPrefix(box, w.sent.marker) || w.sent.typed && strings.HasPrefix(box, "[Pasted text")
	switch {
	case isInBox && w.Console.LastKey().Before(w.sent.at):
		w.Console.Press("\r")
		w.sent.at = time.Now()
	case isInBox:
		// A person has had a hand in it, so it is theirs to send or to delete.
	case waited > receiptPatience:
		w.sent.lost = true
		w.Console.Lost()
	}
}

// Continue implements [Continuer].
func (w *claudeWatch) Continue(prompt string) []string {
	if w.history.transcript.path == "" {
		return nil
	}
	argv := slices.DeleteFunc(slices.Clone(withoutPrompt(w.Argv)), func(arg string) bool { return strings.HasPrefix(arg, resumeFlag) })
	w.file = claudeStatusFile{}
	w.turn = claudeTurn{}
	w.sent = nil
	w.set(ActivityWorking, "")
	return append(argv, resumeFlag+w.history.conversation, "--", withoutMentions(prompt))
}

// withoutPrompt returns a command without the prompt at its end. The project's own
// command may have a "--" further up.
func withoutPrompt(argv []string) []string {
	beforePrompt := len(argv) - 2
	if beforePrompt > 0 && argv[beforePrompt] == "--" {
		return argv[:beforePrompt]
	}
	return argv
}

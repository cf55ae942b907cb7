package drivers

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// codexTries is how often a message is typed before it is given up on. A hook of
// the user's may refuse it each time.
const codexTries = 3

// codexMessage is the text that was last typed.
type codexMessage struct {
	text string
	// marker is its first words, by which it is recognised.
	marker string
	at     time.Time
	// turns is how many the main thread had had by then.
	turns int
}

// Deliver implements [Watch]. A message is typed, and only between turns: during
// one, a dialog could open in time to take the Enter. "codex queue" waits for the
// turn's end too, and would put the text on a command line.
func (w *codexWatch) Deliver(text string) (bool, error) {
	if w.lostMarker == markerOf(text) && w.losses >= codexTries {
		return false, fault.Errorf(ErrUnsupported, "the message was typed %d times, and Codex did not take it", codexTries)
	}
	return w.denial == "" && w.typePrompt(text), nil
}

func (w *codexWatch) typePrompt(text string) bool {
	if w.sent != nil || !w.isAtRest() || !w.boxIsEmpty() || !w.Console.Type(text) {
		return false
	}
	w.sent = &codexMessage{text: text, marker: markerOf(text), at: time.Now(), turns: w.main.turns}
	return true
}

// isAtRest reports whether the window shows the main thread, with no turn anywhere.
func (w *codexWatch) isAtRest() bool {
	if !w.showsMainAtRest() {
		return false
	}
	isBusy := w.main.inTurn || w.lacksRecord() || slices.ContainsFunc(w.threads, (*codexThread).isBusySubagent)
	return !isBusy && w.question == nil && !w.awaitsFirstPrompt()
}

func (w *codexWatch) boxIsEmpty() bool {
	screen := w.Console.Screen()
	if screen == "" {
		// With no screen to read, the box is known to be empty only if nobody has touched it.
		return w.Console.LastKey().IsZero() && w.main.turns > 0 && w.main.failure == ""
	}
	text, _ := codexBox(screen)
	return text == codexBoxHint
}

func (w *codexWatch) noteReceipt(prompt string) {
	w.Console.Heard(prompt)
	if w.sent != nil && strings.Contains(prompt, w.sent.marker) {
		w.sent = nil
	}
}

// isPassingOnDenial is true from a denial until the turn that it starts, unless
// something holds that up, such as a person's draft.
func (w *codexWatch) isPassingOnDenial() bool {
	isTyped := w.sent != nil && w.sent.marker == markerOf(denialMarker)
	return isTyped || w.denial != "" && time.Since(w.titleSince) < codexLag
}

// followMessage types a denial, and notices a message that a client at rest has not taken.
func (w *codexWatch) followMessage() {
	if w.denial != "" && w.typePrompt(w.denial) {
		w.denial = ""
	}
	if w.sent == nil || !w.isAtRest() {
		return
	}
	waited := min(time.Since(w.sent.at), time.Since(w.titleSince))
	if waited < enterPatience {
		return
	}
	box, _ := codexBox(w.Console.Screen())
	// Long text is shown as a note that it was pasted.
	isInBox := strings.Contains(box, w.sent.marker) || strings.HasPrefix(box, "[Pasted Content")
	switch {
	case isInBox && w.Console.LastKey().Before(w.sent.at):
		w.Console.Press("\r")
		w.sent.at = time.Now()
	case isInBox:
		// A person has had a hand in it, so it is theirs to send or to delete.
	case w.main.turns > w.sent.turns && !w.main.hasPrompt && w.main.result != "":
		w.noteReceipt(w.sent.text) // The model has replied, though the rollout has no prompt.
	case waited > receiptPatience:
		w.loseMessage()
	}
}

func (w *codexWatch) loseMessage() {
	if w.lostMarker != w.sent.marker {
		w.lostMarker = w.sent.marker
		w.losses = 0
	}
	w.losses++
	w.sent = nil
	w.Console.Lost()
}

// Continue implements [Continuer]. The prompt goes to the client's input, from a
// private file, so that it is on no command line.
func (w *codexWatch) Continue(prompt string) []string {
	if w.main == nil || w.main.rollout.path == "" {
		return nil
	}
	argv := withoutPrompt(w.Argv)
	if w.Resumed != "" {
		argv = argv[:len(argv)-len([]string{"resume", w.Resumed})]
	}
	file := filepath.Join(w.StateDir, "message")
	if !takesResume(argv[slices.Index(argv, "exec")+1:]) || state.WriteFile(file, []byte(prompt)) != nil {
		return nil
	}
	w.main.result = ""
	w.main.failure = ""
	withInput := []string{"/bin/sh", "-c", `exec "$@" <"$0"`, file}
	return slices.Concat(withInput, argv, []string{"resume", w.main.id, "-"})
}

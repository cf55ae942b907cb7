package drivers

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/tty"
)

// geminiEnterTries is how often Enter is pressed again. The client puts a prompt that
// it cannot send back in the box.
const geminiEnterTries = 3

// geminiMessage is text that was typed, and has not been heard.
type geminiMessage struct {
	text string
	// isDenial means that it is no message of the keeper's.
	isDenial bool
	// typed is when it was pasted, and entered when Enter was last pressed.
	typed, entered time.Time
	tries          int
}

// Deliver implements [Watch]. The client has no way in but its keyboard, so a message
// waits until the turn has ended and the box is empty. A headless one gets it by
// [geminiWatch.Continue].
func (w *geminiWatch) Deliver(text string) (bool, error) {
	switch {
	case w.Headless, w.activity == ActivityStarting:
		return false, nil
	case w.lacksTitle(), !w.window.everRead:
		return false, fault.Errorf(ErrUnsupported, "the client's title or screen cannot be read, so the text might answer a dialog")
	case len(w.denials) > 0:
		return false, nil // They go first.
	}
	return w.typeIfSafe(text), nil
}

func (w *geminiWatch) isAtRest() bool { return w.window.title == titleReady && !w.turn.running }

func (w *geminiWatch) typeIfSafe(text string) bool {
	if w.sent != nil || !w.isAtRest() || !w.window.screen.hasEmptyBox() {
		return false
	}
	if !w.Console.Type(withoutFileReferences(text)) {
		return false
	}
	w.sent = &geminiMessage{text: text, typed: time.Now(), entered: time.Now()}
	return true
}

// withoutFileReferences keeps the client from taking @name for a file to read, or an
// agent to call. It passes the backslash on to the model, so that is explained.
func withoutFileReferences(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	return strings.ReplaceAll(text, "@", `\@`) + `(A backslash was put before each at sign above. Read the text without them.) `
}

func (w *geminiWatch) hear(prompt string) {
	w.Console.Heard(prompt)
	if w.sent != nil && strings.Contains(prompt, markerOf(w.sent.text)) {
		w.sent = nil
	}
}

// followMessage types the denials when it can, and notices text that was not taken.
func (w *geminiWatch) followMessage() {
	if len(w.denials) > 0 && w.typeIfSafe(strings.Join(w.denials, "\n")+" ") {
		w.sent.isDenial = true
		w.denials = nil
	}
	sent := w.sent
	if sent == nil {
		return
	}
	hasHooks := !w.firstHook.IsZero()
	if !hasHooks && w.turn.running {
		w.hear(sent.text)
		return
	}
	screen := w.window.screen
	waited := min(time.Since(sent.entered), time.Since(w.window.titleSince))
	if !w.isAtRest() || waited < enterPatience || screen.hasQueuedPrompt() {
		return
	}
	// Long text is shown as a note that it was pasted.
	isInBox := strings.HasPrefix(screen.box(), markerOf(sent.text)) || strings.HasPrefix(screen.box(), "[Pasted Text")
	switch {
	case isInBox && w.Console.LastKey().Before(sent.typed) && sent.tries < geminiEnterTries:
		w.Console.Press("\r")
		sent.entered = time.Now()
		sent.tries++
	case !screen.hasEmptyBox():
		// It is now a person's to send or to delete.
	case !hasHooks:
		w.hear(sent.text) // That it has left the box is all that can be known.
	case waited > receiptPatience:
		w.sent = nil
		if !sent.isDenial {
			w.Console.Lost()
		}
	}
}

// noteDenial keeps the reason for later. The dialog takes none, and its no ends the
// turn unless another tool has run.
func (w *geminiWatch) noteDenial(request *geminiRequest, reason string) {
	const longestSubject = 200
	subject := tty.Line(describeQuestion(&request.Question), longestSubject)
	denial := "[denied] " + subject + "\n" + tty.Plain(cmp.Or(reason, "The user said no."))
	if !slices.Contains(w.denials, denial) {
		w.denials = append(w.denials, denial)
	}
}

// isTellingDenials keeps an agent that is about to carry on from counting as idle.
func (w *geminiWatch) isTellingDenials() bool {
	if w.sent != nil && w.sent.isDenial {
		return time.Since(w.sent.typed) < receiptPatience
	}
	return len(w.denials) > 0 && w.window.screen.hasEmptyBox()
}

// attachDenials has a hook add them to what the model is about to be sent anyway.
func (w *geminiWatch) attachDenials(signal Signal) {
	if len(w.denials) == 0 {
		return
	}
	output := map[string]string{"additionalContext": strings.Join(w.denials, "\n")}
	signal.Reply(jsonc.Marshal(map[string]map[string]string{"hookSpecificOutput": output}))
	w.denials = nil
}

package drivers

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/tty"
)

// Codex shows no dialog while a PermissionRequest hook waits. So only a headless
// agent is answered through that hook. In a window the hook just describes the
// call, and the answer is a key, which is pressed only at that very call's dialog.

const (
	// keyLag is how long a key may take to show on the screen.
	keyLag = time.Second
	// denialMarker starts the prompt that tells the agent of a denial.
	denialMarker = "[denied]"
)

// codexQuestions is the part of a watch that knows of dialogs.
type codexQuestions struct {
	requests []*codexAsk
	// question is what the agent waits at. request is its hook's, if the call is known.
	question *Question
	request  *codexAsk
	// words are those of the dialog, as the screen showed it at readAt.
	words  string
	readAt time.Time
	// boxLost is since when a client at rest has shown neither its box nor a known dialog, or zero.
	boxLost time.Time

	// answeredWords are those of the dialog that was last answered, at answeredAt.
	answeredWords string
	answeredAt    time.Time
	// escape is an Esc that has yet to end the turn.
	escape *codexEscape
	// denial has yet to be typed.
	denial string
}

// codexAsk is one PermissionRequest hook.
type codexAsk struct {
	Question
	asked        time.Time
	fromSubagent bool
	// hook waits for the answer, in a headless run.
	hook Signal
}

// Signal implements [Watch].
func (w *codexWatch) Signal(signal Signal) {
	payload := gjson.ParseBytes(signal.Payload())
	if payload.Get("hook_event_name").Str != "PermissionRequest" || w.Headless && !w.Asks {
		return
	}
	input := payload.Get("tool_input")
	request := &codexAsk{
		Question:     Question{ID: state.NewID(), Kind: AskPermission, Tool: payload.Get("tool_name").Str, Input: input.Raw, Text: subjectOf(input)},
		asked:        time.Now(),
		fromSubagent: payload.Get("agent_id").Exists(),
	}
	if w.Headless {
		signal.Hold()
		request.hook = signal
	}
	w.requests = append(w.requests, request)
}

func (w *codexWatch) forget(request *codexAsk) {
	w.requests = slices.DeleteFunc(w.requests, func(other *codexAsk) bool { return other == request })
}

// followQuestions finds what the agent waits at, if anything.
func (w *codexWatch) followQuestions() {
	switch {
	case w.Headless:
		w.followHooks()
	case w.title.asks() && w.titleLost.IsZero():
		// The title blinks for as long as the dialog is open, so looks never stop.
		if w.question == nil || w.dialogMayHaveChanged() {
			w.readApproval()
		}
	case w.title.works():
		w.show(nil, "")
		w.boxLost = time.Time{}
	default:
		w.readOwnDialog()
		if !slices.ContainsFunc(w.threads, func(t *codexThread) bool { return t.inTurn }) {
			w.requests = slices.DeleteFunc(w.requests, func(r *codexAsk) bool { return time.Since(r.asked) > codexLag })
		}
	}
}

// readOwnDialog goes by the screen. The title says nothing of the client's own
// dialogs, such as those at its start.
func (w *codexWatch) readOwnDialog() {
	screen := w.Console.Screen()
	words := codexDialog(screen)
	w.show(nil, words)
	if _, hasBox := codexBox(screen); hasBox || words != "" || screen == "" {
		w.boxLost = time.Time{}
	} else if w.boxLost.IsZero() {
		w.boxLost = time.Now()
	}
}

func (w *codexWatch) followHooks() {
	w.requests = slices.DeleteFunc(w.requests, func(request *codexAsk) bool { return !request.hook.Waiting() })
	w.question = nil
	if len(w.requests) > 0 {
		w.request = w.requests[0]
		w.question = &w.request.Question
	}
}

func (w *codexWatch) dialogMayHaveChanged() bool {
	const rereadAfter = 30 * time.Second
	causes := []time.Time{w.titleSince, w.answeredAt, w.Console.LastKey()}
	for _, request := range w.requests {
		causes = append(causes, request.asked)
	}
	lastCause := slices.MaxFunc(causes, time.Time.Compare)
	return w.readAt.Sub(lastCause) < codexLag || time.Since(w.readAt) > rereadAfter
}

// readApproval reads the dialog that the title tells of.
func (w *codexWatch) readApproval() {
	began := time.Now()
	lastKey := w.Console.LastKey()
	if time.Since(lastKey) < keyLag {
		return // The screen may not show yet what a person's key has done.
	}
	screen := w.Console.Screen()
	words := codexDialog(screen)
	request, _ := w.requestShownOn(screen)

	isAskedAgain := request != nil && request.asked.After(w.answeredAt)
	isStillDrawn := words == w.answeredWords && !isAskedAgain && time.Since(w.answeredAt) < codexLag
	isBeingDrawn := request == nil && min(time.Since(w.titleSince), time.Since(w.answeredAt)) < keyLag
	if isStillDrawn || isBeingDrawn {
		return
	}
	// The key may have closed the dialog, and the next may look the same.
	if request != nil && lastKey.After(w.readAt) {
		w.question = nil
	}
	w.show(request, cmp.Or(words, "see its window"))
	w.readAt = began
}

// requestShownOn returns nil unless the dialog can be about one call only. Calls
// that run side by side do not get their dialogs in the order of their hooks.
func (w *codexWatch) requestShownOn(screen string) (shown *codexAsk, allowKey string) {
	readings := codexApprovals(screen)
	if len(readings) != 1 {
		return nil, ""
	}
	for _, request := range w.requests {
		if !readings[0].couldBeAbout(request.Question) {
			continue
		}
		if shown != nil && (shown.Input != request.Input || shown.fromSubagent != request.fromSubagent) {
			return nil, ""
		}
		shown = request
	}
	return shown, readings[0].allowKey
}

// show sets the dialog that is open. With no words, none is.
func (w *codexWatch) show(request *codexAsk, words string) {
	if w.request != request && (request != nil || words == "") {
		w.forget(w.request) // A person has answered it.
	}
	isSame := w.question != nil && request == w.request && (request != nil || words == w.words)
	w.request = request
	w.words = words
	switch {
	case words == "":
		w.question = nil
	case isSame:
	case request == nil:
		w.question = &Question{ID: state.NewID(), Kind: AskDialog, Text: words}
	default:
		w.question = new(request.Question)
		w.question.ID = state.NewID()
	}
}

// Answer implements [Watch].
func (w *codexWatch) Answer(answer Answer) error {
	request := w.request
	if w.Headless {
		request.reply(answer)
		w.forget(request)
		return nil
	}
	shown, allowKey := w.requestShownOn(w.Console.Screen())
	if shown != request || w.Console.LastKey().After(w.readAt) {
		w.readAt = time.Time{} // If the dialog is still there, it comes back as a new question.
		return fault.Errorf(ErrNotAsked, "the dialog has changed, or a person has pressed a key at it")
	}
	if answer.Allow {
		w.Console.Press(allowKey)
	} else {
		w.pressEscape(!request.fromSubagent)
		w.denial = denialOf(request, answer.Message)
	}
	w.noteAnswered()
	return nil
}

// noteAnswered keeps the dialog from being answered again while it is still drawn.
func (w *codexWatch) noteAnswered() {
	w.answeredWords = w.words
	w.answeredAt = time.Now()
	w.show(nil, "")
}

func (r *codexAsk) reply(answer Answer) {
	type decision struct {
		Behavior string `json:"behavior"`
		Message  string `json:"message,omitempty"`
	}
	type output struct {
		Event    string   `json:"hookEventName"`
		Decision decision `json:"decision"`
	}
	reply := output{Event: "PermissionRequest", Decision: decision{Behavior: "allow"}}
	if !answer.Allow {
		reply.Decision = decision{Behavior: "deny", Message: cmp.Or(answer.Message, "The user said no.")}
	}
	r.hook.Reply(jsonc.Marshal(map[string]output{"hookSpecificOutput": reply}))
}

// denialOf returns the prompt that has the agent go on, since a no ends its turn.
func denialOf(request *codexAsk, reason string) string {
	call := tty.Line(describeCall(request.Tool, gjson.Parse(request.Input)), lineLength)
	return denialMarker + " The user said no to " + call + "\n\n" + cmp.Or(tty.Plain(reason), "Carry on without it.") + " "
}

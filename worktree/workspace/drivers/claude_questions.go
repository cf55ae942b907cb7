package drivers

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
)

// claudeRequest is one PermissionRequest hook. The dialog shows while the hook
// waits, and the first answer wins. The hook's reply counts for its own dialog
// alone, so a late one does nothing.
type claudeRequest struct {
	Question
	toolID string
	asked  time.Time
	// hook is nil if it was not kept waiting.
	hook Signal
}

// isAbandoned reports whether the client has ended the hook, as it does on a person's no.
func (r *claudeRequest) isAbandoned() bool { return r.hook != nil && !r.hook.Waiting() }

func (w *claudeWatch) ask(signal Signal, payload gjson.Result) {
	if w.Headless && !w.Asks {
		return // The client refuses the tool, and goes on.
	}
	input := payload.Get("tool_input")
	request := &claudeRequest{Question: claudeQuestion(payload.Get("tool_name").Str, input), asked: time.Now()}
	request.toolID = w.toolAskedAbout(request.Tool, input)

	// Without the file nothing would show that a person has answered first.
	w.file.read(w)
	if w.file.exists || w.Headless {
		signal.Hold()
		request.hook = signal
	}
	w.requests = append(w.requests, request)
	w.set(ActivityWaiting, "")
	w.dialog = nil
}

// toolAskedAbout finds a request's call, whose id the hook is not given.
func (w *claudeWatch) toolAskedAbout(name string, input gjson.Result) string {
	for _, tool := range w.turn.tools {
		isTaken := slices.ContainsFunc(w.requests, func(r *claudeRequest) bool { return r.toolID == tool.id })
		if !isTaken && tool.name == name && subjectOf(tool.input) == subjectOf(input) {
			return tool.id
		}
	}
	return ""
}

func claudeQuestion(tool string, input gjson.Result) Question {
	question := Question{ID: state.NewID(), Kind: AskPermission, Tool: tool, Input: input.Raw, Text: subjectOf(input)}
	switch tool {
	case "ExitPlanMode":
		question.Kind = AskPlan
		question.Text = input.Get("plan").Str
	case "AskUserQuestion":
		question.Kind = AskChoice
		question.Text = input.Get("questions.0.question").Str
		for _, asked := range input.Get("questions").Array() {
			question.Items = append(question.Items, Item{
				Text:     asked.Get("question").Str,
				Choices:  jsonc.Strings(asked.Get("options.#.label")),
				Multiple: asked.Get("multiSelect").Bool(),
			})
		}
	}
	return question
}

// describeQuestion gives the detail of a waiting agent.
func describeQuestion(question *Question) string {
	detail := string(question.Kind)
	if question.Kind == AskPermission {
		detail += " for " + question.Tool
	}
	if question.Text != "" {
		detail += ": " + question.Text
	}
	return detail
}

// question returns the dialog that shows, which is the oldest.
func (w *claudeWatch) question() *Question {
	if len(w.requests) > 0 {
		return &w.requests[0].Question
	}
	return cmp.Or(w.dialog, &Question{Kind: AskDialog})
}

// endRequests lets the hooks of requests that are over go, with no decision.
func (w *claudeWatch) endRequests(isOver func(*claudeRequest) bool) {
	had := len(w.requests)
	w.requests = slices.DeleteFunc(w.requests, func(request *claudeRequest) bool {
		if !isOver(request) {
			return false
		}
		request.release()
		return true
	})
	if had > 0 && len(w.requests) == 0 && w.activity == ActivityWaiting {
		// The time stays that of the dialog, so the file's next word still counts as later.
		w.activity = ActivityWorking
		w.turn.wasBusy = true
	}
}

func (w *claudeWatch) dropRequests() {
	for _, request := range w.requests {
		request.release()
	}
	w.requests = nil
}

func (r *claudeRequest) release() {
	if r.hook != nil {
		r.hook.Reply(nil)
	}
}

// Answer implements [Watch].
func (w *claudeWatch) Answer(answer Answer) error {
	request := w.requests[0]
	if request.hook == nil {
		return fault.Errorf(ErrUnsupported, "this client keeps no status file, so its dialogs must be answered in its window")
	}
	type output struct {
		Event    string         `json:"hookEventName"`
		Decision claudeDecision `json:"decision"`
	}
	reply := output{Event: "PermissionRequest", Decision: request.decide(answer)}
	request.hook.Reply(jsonc.Marshal(map[string]output{"hookSpecificOutput": reply}))

	w.requests = w.requests[1:]
	w.turn.answered = time.Now()
	w.settleTool(request.toolID, reply.Decision.Behavior == "allow")
	if len(w.requests) == 0 {
		w.set(ActivityWorking, "")
		w.turn.wasBusy = true
	}
	return nil
}

// settleTool starts an allowed call's clock, and forgets a denied one.
func (w *claudeWatch) settleTool(id string, allowed bool) {
	if !allowed {
		w.endTool(id)
	}
	for i := range w.turn.tools {
		if w.turn.tools[i].id == id {
			w.turn.tools[i].began = time.Now()
		}
	}
}

type claudeDecision struct {
	Behavior string `json:"behavior"`
	Message  string `json:"message,omitempty"`
	// UpdatedInput is needed for a plan or a question, or the decision is ignored.
	UpdatedInput json.RawMessage `json:"updatedInput,omitempty"`
}

func (r *claudeRequest) decide(answer Answer) claudeDecision {
	input := gjson.Parse(r.Input)
	switch {
	case len(answer.Choices) > 0:
		answers := map[string]string{}
		for i, item := range r.Items {
			answers[item.Text] = answer.Choices[i]
		}
		answered := map[string]json.RawMessage{"questions": json.RawMessage(input.Get("questions").Raw), "answers": jsonc.Marshal(answers)}
		return claudeDecision{Behavior: "allow", UpdatedInput: jsonc.Marshal(answered)}
	case !answer.Allow:
		return claudeDecision{Behavior: "deny", Message: cmp.Or(answer.Message, "The user said no.")}
	case r.Kind == AskPlan:
		return claudeDecision{Behavior: "allow", UpdatedInput: json.RawMessage(cmp.Or(r.Input, "{}"))}
	}
	return claudeDecision{Behavior: "allow"}
}

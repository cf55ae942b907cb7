package drivers

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
)

// openCodeRequest is a dialog of a tool's. An answer names it by opencode's own id,
// so a late one does nothing.
type openCodeRequest struct {
	Question
	session, callID string
	// takesOwnWords means that a question may be answered with any text.
	takesOwnWords bool
	// answered is set until the client says that the dialog is over.
	answered bool
}

func (w *openCodeWatch) ask(kind string, asked gjson.Result) {
	if w.Headless {
		return // The client answers for itself.
	}
	request := &openCodeRequest{session: asked.Get("sessionID").Str, callID: asked.Get("tool.callID").Str}
	call := cmp.Or(w.findCall(request.callID), &openCodeCall{input: asked.Get("metadata")})
	if kind == "permission.asked" {
		request.Question = openCodePermission(asked, call)
	} else {
		request.Question = openCodeQuestion(asked, call)
		request.takesOwnWords = !asked.Get("questions.#(custom==false)").Exists()
	}
	request.ID = asked.Get("id").Str
	request.Input = call.input.Raw
	w.requests = append(w.requests, request)
}

func openCodePermission(asked gjson.Result, call *openCodeCall) Question {
	permission := asked.Get("permission").Str
	question := Question{Kind: AskPermission, Tool: cmp.Or(call.tool, permission), Text: subjectOf(call.input)}
	// These two are asked on top of the tool's own permission.
	if permission == "external_directory" || permission == "doom_loop" {
		question.Text += " (" + permission + ": " + strings.Join(jsonc.Strings(asked.Get("patterns")), ", ") + ")"
	}
	return question
}

func openCodeQuestion(asked gjson.Result, call *openCodeCall) Question {
	question := Question{Kind: AskChoice, Tool: call.tool, Text: asked.Get("questions.0.question").Str}
	if call.tool == "plan_exit" {
		question.Kind = AskPlan
		return question
	}
	for _, item := range asked.Get("questions").Array() {
		question.Items = append(question.Items, Item{
			Text:     item.Get("question").Str,
			Choices:  jsonc.Strings(item.Get("options.#.label")),
			Multiple: item.Get("multiple").Bool(),
		})
	}
	return question
}

// endRequest also starts the call's clock, which stood still behind the dialog.
func (w *openCodeWatch) endRequest(id string) {
	i := slices.IndexFunc(w.requests, func(request *openCodeRequest) bool { return request.ID == id })
	if i < 0 {
		return
	}
	if call := w.findCall(w.requests[i].callID); call != nil {
		call.began = time.Now()
	}
	w.requests = slices.Delete(w.requests, i, i+1)
}

// openRequest returns the oldest request that has no answer, or nil.
func (w *openCodeWatch) openRequest() *openCodeRequest {
	for _, request := range w.requests {
		if !request.answered {
			return request
		}
	}
	return nil
}

// openCodeDialogTitle finds a dialog's first line, which ends with the key that closes it.
var openCodeDialogTitle = lazy.Regexp(`(\S+(?: \S+)*) {2,}esc(?: {2}|\s*\n)`)

func (w *openCodeWatch) question() *Question {
	if request := w.openRequest(); request != nil {
		return &request.Question
	}
	dialog := w.window.dialog
	if title := openCodeDialogTitle().FindStringSubmatch(w.Console.Screen()); title != nil {
		dialog.Text = title[1]
	}
	return dialog
}

// Answer implements [Watch].
func (w *openCodeWatch) Answer(answer Answer) error {
	request := w.openRequest()
	reason := cmp.Or(answer.Message, "The user said no.")
	switch {
	case request.Kind == AskPermission && answer.Allow:
		w.link.send(request.reply(openCodeReply{Reply: "once"}))
	case request.Kind == AskPermission:
		// With no reason, the client would end the turn.
		w.link.send(request.reply(openCodeReply{Reply: "reject", Message: reason}))
	case request.Kind == AskPlan && answer.Allow:
		w.link.send(request.reply(openCodeReply{Answers: [][]string{{"Yes"}}}))
	case len(answer.Choices) > 0:
		w.link.send(request.reply(openCodeReply{Answers: request.labels(answer.Choices)}))
	case request.takesOwnWords && request.Kind == AskChoice:
		declined := [][]string{{"The user will not choose. " + reason}}
		w.link.send(request.reply(openCodeReply{Answers: slices.Repeat(declined, len(request.Items))}))
	default:
		// Any words would be taken for a yes. A dismissal ends the turn, so the reason starts another.
		w.link.send(request.dismissal())
		w.own.text = answer.Message
	}
	request.answered = true
	return nil
}

type openCodeReply struct {
	Reply   string     `json:"reply,omitempty"`
	Message string     `json:"message,omitempty"`
	Answers [][]string `json:"answers,omitempty"`
}

func (r *openCodeRequest) reply(body openCodeReply) openCodeCommand {
	path := "/question/" + r.ID + "/reply"
	if r.Kind == AskPermission {
		path = "/permission/" + r.ID + "/reply"
	}
	return openCodeCommand{ID: r.ID, Path: path, Body: jsonc.Marshal(body)}
}

// dismissal is what a person's Esc does.
func (r *openCodeRequest) dismissal() openCodeCommand {
	if r.Kind == AskPermission {
		return r.reply(openCodeReply{Reply: "reject"})
	}
	return openCodeCommand{ID: r.ID, Path: "/question/" + r.ID + "/reject"}
}

// labels takes apart the choices that are joined for an item that allows several.
func (r *openCodeRequest) labels(choices []string) (labels [][]string) {
	for i, item := range r.Items {
		if slices.Contains(item.Choices, choices[i]) {
			labels = append(labels, []string{choices[i]})
		} else {
			labels = append(labels, strings.Split(choices[i], ", "))
		}
	}
	return labels
}

// Interrupt implements [Watch].
func (w *openCodeWatch) Interrupt() error {
	if len(w.busy) == 0 && w.window.dialog != nil {
		return fault.Errorf(ErrUnsupported, "the agent is in no turn, and only a person at its window can close that dialog")
	}
	w.own.text = ""
	// The window would go on showing a dialog whose turn has been ended.
	for _, request := range w.requests {
		w.link.send(request.dismissal())
		request.answered = true
	}
	for _, session := range slices.Sorted(maps.Keys(w.busy)) {
		w.link.send(openCodeCommand{Path: "/session/" + session + "/abort"})
	}
	return nil
}

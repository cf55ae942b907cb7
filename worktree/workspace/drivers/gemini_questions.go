package drivers

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
)

const (
	// geminiKeyTime is how long a person's key may take to close a dialog.
	geminiKeyTime = time.Second
	// geminiAnswerTime is how long a dialog may outlast our key before it counts as open again.
	geminiAnswerTime = 10 * time.Second
)

// geminiRequest is the dialog of one tool. No hook can answer it, so keys do.
//
// The client opens a dialog only once its Notification hook has returned, and would
// show several in an order of its own. So each hook is held until the dialog before it
// has closed. That tells which one shows, and keeps a late key off the next.
type geminiRequest struct {
	Question
	// tool is nil if the call is not known.
	tool *geminiTool
	hook Signal
	// released is when the hook was let go, and shown is set once the title has followed.
	released time.Time
	shown    bool

	// keys are the rest of an answer. pressed is when the last was sent, and frame
	// what the dialog then showed.
	keys    []string
	pressed time.Time
	frame   string
}

func (w *geminiWatch) ask(signal Signal, payload gjson.Result) {
	if w.Headless || payload.Get("notification_type").Str != "ToolPermission" {
		return
	}
	w.readWindow()
	w.followRequests()
	if w.window.title == titleNone {
		return // Nothing would show when the dialog has closed.
	}
	signal.Hold()
	request := w.newRequest(payload.Get("details"))
	request.hook = signal
	w.requests = append(w.requests, request)
	w.followRequests()
}

// newRequest gives no input where the details fit calls that differ.
func (w *geminiWatch) newRequest(details gjson.Result) *geminiRequest {
	request := &geminiRequest{Question: Question{ID: state.NewID(), Kind: AskPermission, Tool: details.Get("title").Str}}
	request.Text = cmp.Or(details.Get("command").Str, details.Get("filePath").Str, details.Get("prompt").Str)
	calls := slices.DeleteFunc(slices.Clone(w.turn.tools), func(tool *geminiTool) bool { return !tool.fits(details) })
	if len(calls) > 0 && !slices.ContainsFunc(calls, func(tool *geminiTool) bool { return tool.name != calls[0].name }) {
		request.Tool = calls[0].name
	}
	if len(calls) > 0 && !slices.ContainsFunc(calls, func(tool *geminiTool) bool { return tool.input.Raw != calls[0].input.Raw }) {
		request.tool = calls[0]
		request.Input = calls[0].input.Raw
		request.Text = subjectOf(calls[0].input)
	}

	input := gjson.Parse(request.Input)
	switch details.Get("type").Str {
	case "":
		request.Kind = AskDialog // Nothing says what its keys would do.
	case "exit_plan_mode":
		request.Kind = AskPlan
		request.Text = w.readPlan(input.Get("plan_filename").Str)
	case "ask_user":
		request.Kind = AskChoice
		request.Text = input.Get("questions.0.question").Str
		request.Items = geminiItems(input)
	}
	return request
}

// fits reports whether a dialog with these details could be about the call.
func (t *geminiTool) fits(details gjson.Result) bool {
	switch kind := details.Get("type").Str; kind {
	case "exec":
		return t.input.Get("command").Str == details.Get("command").Str
	case "edit":
		return filepath.Base(t.input.Get("file_path").Str) == filepath.Base(details.Get("filePath").Str) && t.name != "read_file"
	case "mcp":
		return t.mcp.Get("server_name").Str == details.Get("serverName").Str && t.mcp.Get("tool_name").Str == details.Get("toolName").Str
	case "ask_user", "exit_plan_mode":
		return t.name == kind
	}
	return true
}

func geminiItems(input gjson.Result) (items []Item) {
	for _, asked := range input.Get("questions").Array() {
		item := Item{Text: asked.Get("question").Str}
		switch asked.Get("type").Str {
		case "text": // It has no choices, so only a denial's message can answer it.
		case "yesno":
			item.Choices = []string{"Yes", "No"}
		default:
			item.Choices = jsonc.Strings(asked.Get("options.#.label"))
			item.Multiple = asked.Get("multiSelect").Bool()
		}
		items = append(items, item)
	}
	return items
}

// readPlan returns a plan's text, or the name of its file if that cannot be read.
func (w *geminiWatch) readPlan(name string) string {
	project := filepath.Dir(filepath.Dir(w.chats.subagentDir))
	dir := filepath.Join(project, filepath.Base(w.conversation), "plans")
	if custom := w.settings.Get("general.plan.directory").Str; filepath.IsAbs(custom) {
		dir = custom
	} else if custom != "" {
		dir = filepath.Join(w.Dir, custom)
	}
	if !filepath.IsLocal(name) {
		return name
	}
	text, _ := jsonc.ReadText(filepath.Join(dir, name))
	return cmp.Or(string(text), name)
}

// followRequests notices that the first dialog has opened or closed, and lets the next open.
func (w *geminiWatch) followRequests() {
	if len(w.requests) > 0 && w.hasClosed(w.requests[0]) {
		if tool := w.requests[0].tool; tool != nil {
			tool.began = time.Now()
		}
		w.requests = w.requests[1:]
	}
	if len(w.requests) == 0 {
		return
	}
	request := w.requests[0]
	if request.released.IsZero() {
		request.hook.Reply(nil)
		request.released = time.Now()
		return
	}
	request.shown = request.shown || w.window.title == titleAsks && w.showsToolDialog()
	w.pressNextKey(request)
}

// showsToolDialog takes the title's word where there is no screen to read.
func (w *geminiWatch) showsToolDialog() bool {
	return w.window.screen == "" || geminiToolDialog().MatchString(w.window.screen.lastFrame())
}

func (w *geminiWatch) hasClosed(request *geminiRequest) bool {
	switch {
	case request.released.IsZero(), w.window.title == titleAsks:
		return false
	case request.shown:
		return true
	}
	// A key may have closed it between two looks.
	hasRun := request.tool != nil && !slices.Contains(w.turn.tools, request.tool)
	wasKeyed := w.Console.LastKey().After(request.released) || !request.pressed.IsZero()
	return hasRun || wasKeyed && time.Since(request.released) > doubtfulIdleHold
}

// openRequest returns the dialog that waits for an answer, or nil.
func (w *geminiWatch) openRequest() *geminiRequest {
	if len(w.requests) == 0 || !w.requests[0].shown || !w.requests[0].pressed.IsZero() || !w.turn.interrupted.IsZero() {
		return nil
	}
	return w.requests[0]
}

func (w *geminiWatch) dropRequests() {
	for _, request := range w.requests {
		request.hook.Reply(nil)
	}
	w.requests = nil
}

// Answer implements [Watch].
func (w *geminiWatch) Answer(answer Answer) error {
	request := w.openRequest()
	lastKey := w.Console.LastKey()
	wasTouched := request != nil && lastKey.After(request.released)
	switch {
	case request == nil || w.window.screen == "" || !w.showsToolDialog():
		return fault.Errorf(ErrUnsupported, "the dialog cannot be seen on the agent's screen, so it must be answered in its window")
	case wasTouched && time.Since(lastKey) < geminiKeyTime:
		return fault.Hint(fault.Errorf(ErrInvalid, "a person at the window may just have answered"), "Look at the agent again in a second.")
	case wasTouched && request.Kind != AskPermission && (answer.Allow || len(answer.Choices) > 0):
		// The cursor may be on another item, or in a field of text.
		return fault.Hint(fault.Errorf(ErrInvalid, "a person at the window has begun to answer"), "Leave it to them, or deny it with a message.")
	}

	switch {
	case len(answer.Choices) > 0:
		request.keys = geminiChoiceKeys(request.Items, answer.Choices)
	case !answer.Allow:
		request.keys = []string{"\x1b"}
		w.noteDenial(request, answer.Message)
	case request.Kind == AskPlan && !slices.Contains(w.Argv, "--approval-mode=auto_edit"):
		request.keys = []string{"2"} // The first choice would also allow every edit.
	default:
		request.keys = []string{"1"}
	}
	w.press(request)
	return nil
}

// geminiChoiceKeys picks each choice by its number.
func geminiChoiceKeys(items []Item, choices []string) (keys []string) {
	for i, item := range items {
		for n, choice := range item.Choices {
			isAmongSeveral := item.Multiple && strings.Contains(", "+choices[i]+", ", ", "+choice+", ")
			if isAmongSeveral || !item.Multiple && n == slices.Index(item.Choices, choices[i]) {
				keys = append(keys, strconv.Itoa(n+1))
			}
		}
		if item.Multiple {
			// Done comes after a field for other words, and after "All of the above".
			done := len(item.Choices) + 2
			if len(item.Choices) > 1 {
				done++
			}
			keys = append(keys, strconv.Itoa(done))
		}
	}
	if len(items) > 1 {
		keys = append(keys, "\r") // It submits the page that reviews them.
	}
	return keys
}

func (w *geminiWatch) press(request *geminiRequest) {
	w.Console.Press(request.keys[0])
	request.keys = request.keys[1:]
	request.pressed = time.Now()
	request.frame = w.window.screen.lastFrame()
}

// pressNextKey waits until the dialog shows that it has taken the key before.
func (w *geminiWatch) pressNextKey(request *geminiRequest) {
	if request.pressed.IsZero() {
		return
	}
	waited := time.Since(request.pressed)
	personTookOver := len(request.keys) > 0 && w.Console.LastKey().After(request.pressed)
	hasMovedOn := w.window.screen != "" && w.showsToolDialog() && w.window.screen.lastFrame() != request.frame
	switch {
	case personTookOver, waited > geminiAnswerTime:
		// It is a new question, which is part answered and so only a person's to finish.
		if request.Kind == AskChoice {
			request.Question = Question{Kind: AskDialog, Text: request.Text}
		}
		request.ID = state.NewID()
		request.keys = nil
		request.pressed = time.Time{}
	case len(request.keys) > 0 && hasMovedOn && waited > geminiDrawTime:
		w.press(request)
	}
}

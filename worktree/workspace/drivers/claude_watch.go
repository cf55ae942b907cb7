package drivers

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
)

// claudeWatch follows Claude Code by its hooks. They are silent on Esc and on a
// person's answer, so its status file corrects them. Its transcript gives the log
// and the tokens.
type claudeWatch struct {
	Run
	narrator narrator
	began    time.Time

	activity Activity
	detail   string
	// changed is when the activity was last set, or confirmed by a hook.
	changed time.Time
	failure Failure
	result  string

	// hasHooks is set once a hook has run. The user may have turned them off.
	hasHooks bool
	// ready is when the client first gave a sign.
	ready time.Time
	// turn is what is known of the present turn, or of the last.
	turn claudeTurn
	// interrupted is set from an interrupt until the box has been seen to.
	interrupted bool
	// holdsMessages is set in the mode that keeps messages from the inbox waiting.
	holdsMessages bool

	file     claudeStatusFile
	history  claudeHistory
	requests []*claudeRequest
	// dialog is one of the client's own, or one that no hook told of.
	dialog *Question
	sent   *claudeMessage
}

type claudeTurn struct {
	began time.Time
	tools []claudeTool
	// wasBusy is set once the status file has caught up with the turn's start.
	wasBusy bool
	// stopped is set once the Stop hook has run, and background describes what still ran then.
	stopped    bool
	background string
	// answered is when a host last answered a dialog.
	answered time.Time
}

// claudeTool is a call that has begun.
type claudeTool struct {
	id, name string
	input    gjson.Result
	began    time.Time
}

// Watch implements [Watcher].
func (Claude) Watch(run Run) Watch {
	w := &claudeWatch{Run: run, narrator: narrator{console: run.Console}, began: time.Now(), activity: ActivityStarting}
	w.history.configDir = claudeDir(run.Env)
	if run.Resumed != "" {
		w.history.follow(run.Resumed, "", true)
	}
	return w
}

func (w *claudeWatch) set(activity Activity, detail string) {
	if activity == ActivityWorking && w.activity != ActivityWorking && w.activity != ActivityWaiting {
		w.failure = ""
	}
	if activity != ActivityWaiting {
		w.dialog = nil
	}
	if activity == ActivityIdle || activity == ActivityFailed || activity == ActivityUnknown {
		w.turn.tools = nil
		w.dropRequests()
	}
	w.activity = activity
	w.detail = detail
	w.changed = time.Now()
}

// Signal implements [Watch].
func (w *claudeWatch) Signal(signal Signal) {
	payload := gjson.ParseBytes(signal.Payload())
	event := payload.Get("hook_event_name").Str
	conversation := payload.Get("session_id").Str
	if event == "" {
		w.history.setCost(conversation, payload.Get("cost.total_cost_usd")) // It is the status line.
		return
	}
	w.hasHooks = true
	w.ready = cmp.Or(w.ready, time.Now())
	if mode := payload.Get("permission_mode").Str; mode != "" {
		w.holdsMessages = mode == "bypassPermissions"
	}

	switch event {
	case "SessionStart":
		w.startConversation(conversation, payload)
	case "UserPromptSubmit":
		w.startTurn(payload.Get("prompt").Str)
	case "PreToolUse":
		w.startTool(payload)
	case "PostToolUse", "PostToolUseFailure":
		w.endTool(payload.Get("tool_use_id").Str)
	case "PermissionRequest":
		w.ask(signal, payload)
	case "Stop":
		w.endTurn(payload)
	case "StopFailure":
		w.fail(payload.Get("error").Str, payload.Get("last_assistant_message").Str)
	}
}

func (w *claudeWatch) startConversation(conversation string, payload gjson.Result) {
	source := payload.Get("source").Str
	w.readTranscript()
	w.history.follow(conversation, payload.Get("transcript_path").Str, source == "resume")
	awaitsPrompt := w.activity == ActivityStarting && (w.Prompted || w.Headless)
	if source != "compact" && !awaitsPrompt {
		w.set(ActivityIdle, "")
	}
}

func (w *claudeWatch) startTurn(prompt string) {
	w.Console.Heard(prompt)
	w.noteReceipt(prompt)
	if slices.Contains(w.Argv, streamFlag) {
		w.narrator.prompt(prompt) // The stream leaves prompts out.
	}
	w.turn.stopped = false
	w.turn.background = ""
	if w.activity == ActivityWorking || w.activity == ActivityWaiting && w.turn.wasBusy {
		return // The prompt joins the turn that is under way.
	}
	w.turn = claudeTurn{began: time.Now()}
	w.interrupted = false
	w.result = ""
	w.set(ActivityWorking, "")
}

func (w *claudeWatch) startTool(payload gjson.Result) {
	w.turn.tools = append(w.turn.tools, claudeTool{
		id:    payload.Get("tool_use_id").Str,
		name:  payload.Get("tool_name").Str,
		input: payload.Get("tool_input"),
		began: time.Now(),
	})
	if !payload.Get("agent_id").Exists() {
		w.turn.stopped = false
	}
	if w.activity != ActivityWaiting { // A subagent may work on behind a dialog.
		w.set(ActivityWorking, "")
	}
}

func (w *claudeWatch) endTool(id string) {
	i := slices.IndexFunc(w.turn.tools, func(tool claudeTool) bool { return tool.id == id })
	if i < 0 {
		return
	}
	w.turn.tools = slices.Delete(w.turn.tools, i, i+1)
	w.endRequests(func(request *claudeRequest) bool { return request.toolID == id })
}

func (w *claudeWatch) endTurn(payload gjson.Result) {
	w.result = cmp.Or(payload.Get("last_assistant_message").Str, w.result)
	w.turn.stopped = true
	w.turn.background = ""
	tasks := payload.Get("background_tasks").Array()
	if len(tasks) > 0 {
		w.turn.background = "background " + tasks[0].Get("type").Str + ": " + tasks[0].Get("description").Str
		return
	}
	w.turn.tools = nil
	w.dropRequests()
	// A hook of the user's may yet have the turn go on, which only the file shows.
	if !w.file.exists && !w.Headless {
		w.set(ActivityIdle, "")
	}
}

var claudeFailures = map[string]Failure{
	"authentication_failed": FailureLogin,
	"billing_error":         FailureCredit,
	"rate_limit":            FailureRateLimit,
}

func (w *claudeWatch) fail(kind, text string) {
	w.set(ActivityFailed, cmp.Or(text, kind))
	w.failure = cmp.Or(claudeFailures[kind], w.failure, FailureOther)
}

// Line implements [Watch].
func (w *claudeWatch) Line(text []byte) bool {
	line := gjson.ParseBytes(text)
	kind := line.Get("type").Str
	// Output that the caller asked for is theirs, and stays as it is.
	isOurs := kind != "" && slices.Contains(w.Argv, streamFlag)
	if isOurs {
		w.narrate(line)
	}
	switch {
	case kind == "result":
		w.takeResult(line)
	case kind == "system" && line.Get("subtype").Str == "init":
		w.history.follow(line.Get("session_id").Str, "", false)
		w.set(ActivityWorking, "")
	case kind == "system" && line.Get("subtype").Str == "api_retry":
		w.set(ActivityWorking, "retrying after "+line.Get("error").Str)
	case kind == "assistant" && w.activity != ActivityWaiting && w.activity != ActivityFailed:
		w.set(ActivityWorking, "")
	}
	return isOurs
}

// takeResult goes by is_error, since the subtype and the exit code can each say
// success of a run that failed.
func (w *claudeWatch) takeResult(line gjson.Result) {
	w.history.setCost(line.Get("session_id").Str, line.Get("total_cost_usd"))
	text := line.Get("result").Str
	reason := line.Get("terminal_reason").Str
	if !line.Get("is_error").Bool() {
		w.result = cmp.Or(text, w.result)
	} else if !strings.HasPrefix(reason, "aborted") {
		w.fail("", cmp.Or(text, reason, line.Get("subtype").Str))
	}
}

// Look implements [Watch].
func (w *claudeWatch) Look() Status {
	w.file.read(w)
	w.readTranscript()
	w.endRequests((*claudeRequest).isAbandoned)
	if w.file.exists {
		w.followFile()
	} else {
		w.doWithoutFile()
	}
	w.clearReturnedPrompt()
	w.followMessage()

	status := Status{
		Activity: w.activity,
		Detail:   w.detail,
		Failure:  w.failure,
		Result:   w.result,
		Usage:    w.history.usage(),
	}
	if !w.ready.IsZero() || w.activity == ActivityWorking {
		status.Conversation = w.history.conversation
	}
	if w.result != "" && status.Usage.InputTokens == 0 {
		status.Usage.Missing = "the tokens, which the client's transcript does not give"
	}
	switch {
	case w.activity == ActivityWaiting:
		status.Question = w.question()
		status.Detail = describeQuestion(status.Question)
	case w.activity == ActivityWorking:
		w.describeWork(&status)
	case w.mayBeAtUnseenMenu():
		status.Activity = ActivityUnknown
		status.Detail = "a person may have opened a menu, and the client keeps no status file"
	}
	return status
}

func (w *claudeWatch) describeWork(status *Status) {
	status.Detail = cmp.Or(w.detail, w.turn.background)
	for _, tool := range w.turn.tools {
		status.Detail = describeCall(tool.name, tool.input)
		if deadline := tool.deadline(w.Env); deadline.After(status.ToolDeadline) {
			status.ToolDeadline = deadline
		}
	}
}

// Interrupt implements [Watch].
func (w *claudeWatch) Interrupt() error {
	if w.ready.IsZero() {
		return fault.Errorf(ErrUnsupported, "the agent is in no turn, and only a person at its window can close that dialog")
	}
	w.interrupted = true
	w.Console.Press("\x1b")
	if !w.file.exists {
		w.set(ActivityUnknown, "it was interrupted, and the client keeps no status file")
	}
	return nil
}

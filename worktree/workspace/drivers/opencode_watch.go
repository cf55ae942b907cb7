package drivers

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// openCodeWatch follows opencode by the records that its plugins write. opencode
// calls a conversation a session, and gives each subagent one of its own.
type openCodeWatch struct {
	Run
	narrator narrator
	records  recordFile
	link     openCodeLink
	window   openCodeWindow
	history  openCodeHistory

	conversation string
	// isSubagent has an entry for each session that has been described.
	isSubagent map[string]bool
	// busy has the sessions that are in a turn, and the error that each is retrying after.
	busy map[string]string
	// rested is when a session last ended a turn.
	rested time.Time
	// hasWorked is set once a turn has begun.
	hasWorked bool
	// doubts say why a session's activity is not known, until its next status.
	doubts map[string]string
	// hasStrayError means that the turn's last news is an error that names no session.
	hasStrayError bool
	calls         []openCodeCall
	requests      []*openCodeRequest

	failure Failure
	problem string
	result  string

	sent openCodeMessage
	own  openCodeOwnPrompt
}

// openCodeWindow is what the terminal interface shows.
type openCodeWindow struct {
	// ready is when it first showed that it was ready, or last closed a dialog.
	ready   time.Time
	session string
	// wantsNew is set when a person has left the conversation for the home screen.
	wantsNew bool
	dialog   *Question
}

// Watch implements [Watcher].
func (OpenCode) Watch(run Run) Watch {
	prompt, _ := os.ReadFile(filepath.Join(run.StateDir, openCodePromptFile)) // Most runs have none.
	return &openCodeWatch{
		Run:          run,
		narrator:     narrator{console: run.Console},
		records:      recordFile{path: filepath.Join(run.StateDir, openCodeRecordsFile)},
		history:      newOpenCodeHistory(),
		conversation: run.Resumed,
		isSubagent:   map[string]bool{},
		busy:         map[string]string{},
		doubts:       map[string]string{},
		own:          openCodeOwnPrompt{text: string(prompt)},
	}
}

// isOurs tells the agent from an opencode that it has started, which inherits its plugins.
func (w *openCodeWatch) isOurs(pid int) bool {
	if pid == w.link.pid {
		return true
	}
	if w.link.pid != 0 {
		if _, err := proc.Identify(w.link.pid); err == nil {
			return false
		}
	}
	w.changeProcess(pid)
	return true
}

func (w *openCodeWatch) changeProcess(pid int) {
	w.link.close()
	w.link = openCodeLink{pid: pid}
	w.forgetWork()
}

func (w *openCodeWatch) forgetWork() {
	clear(w.busy)
	clear(w.doubts)
	w.calls = nil
	w.requests = nil
}

func (w *openCodeWatch) take(record gjson.Result) {
	pid := record.Get("pid")
	if !pid.Exists() || !w.isOurs(int(pid.Int())) {
		return
	}
	session := record.Get("sessionID").Str
	kind := record.Get("type").Str
	if !isReadableInOpenCode(record) {
		w.takeUnreadable(kind, session)
		return
	}
	switch kind {
	case "started":
		w.link.started = time.Now()
		w.forgetWork() // A reload ends every turn.
		if !w.Headless {
			w.Console.Log("") // This keeps the interface's drawing out of the log.
		}
	case "window":
		w.takeWindow(record.Get("sessionID"), record.Get("dialog").Bool())
	case "session.created", "session.updated":
		w.isSubagent[session] = record.Get("parentID").Str != ""
		if kind == "session.created" {
			w.follow(session)
		}
	case "session.status":
		w.takeStatus(session, record.Get("status"))
	case "session.error":
		w.takeError(session, record.Get("error"))
	case "message.updated":
		w.takeMessage(session, record)
	case "part":
		w.hasStrayError = false
		w.takePart(record.Get("part"))
	case "call":
		w.startCall(session, record.Get("callID").Str, record.Get("tool").Str, record.Get("input"))
	case "permission.asked", "question.asked":
		w.ask(kind, record)
	case "permission.replied", "question.replied", "question.rejected":
		w.endRequest(record.Get("requestID").Str)
	case "refused":
		w.takeRefusal(record.Get("id").Str, record.Get("reason").Str)
	}
}

// follow makes a session the agent's conversation, unless that is in a turn.
func (w *openCodeWatch) follow(session string) {
	_, isBusy := w.busy[w.conversation]
	if !isBusy && !w.isSubagent[session] {
		w.conversation = session
		w.window.wantsNew = false
	}
}

func (w *openCodeWatch) takeWindow(session gjson.Result, hasDialog bool) {
	window := &w.window
	if window.ready.IsZero() || window.dialog != nil {
		window.ready = time.Now()
	}
	if !hasDialog {
		window.dialog = nil
	} else if window.dialog == nil {
		window.dialog = &Question{ID: state.NewID(), Kind: AskDialog}
	}
	if !session.Exists() || session.Str == window.session {
		return
	}
	window.session = session.Str
	window.wantsNew = session.Str == ""
	if session.Str != "" {
		w.follow(session.Str)
	}
}

func (w *openCodeWatch) takeStatus(session string, status gjson.Result) {
	delete(w.doubts, session)
	delete(w.doubts, "") // An event that named no session may have been of this one.
	if status.Get("type").Str == "idle" {
		delete(w.busy, session)
		w.rested = time.Now()
		// A dialog that an interruption ends is not announced.
		w.requests = slices.DeleteFunc(w.requests, func(r *openCodeRequest) bool { return r.session == session })
		w.calls = slices.DeleteFunc(w.calls, func(call openCodeCall) bool { return call.session == session })
		return
	}
	if _, wasBusy := w.busy[session]; !wasBusy {
		w.follow(session)
		if session == w.conversation {
			w.beginTurn()
		}
	}
	w.busy[session] = status.Get("message").Str
	if status.Get("type").Str == "retry" {
		w.narrator.problem("retrying after " + w.busy[session])
	}
}

func (w *openCodeWatch) beginTurn() {
	w.hasWorked = true
	w.own.sent = false
	w.result = ""
	w.failure = ""
	w.hasStrayError = false
}

// takeError only logs an error of a subagent or of a plugin, since the turn goes on.
func (w *openCodeWatch) takeError(session string, problem gjson.Result) {
	name := problem.Get("name").Str
	if name == "MessageAbortedError" {
		w.narrator.problem("interrupted")
		w.hasStrayError = false
		return
	}
	text := cmp.Or(problem.Get("data.message").Str, name)
	w.narrator.problem(text)
	switch session {
	case "":
		w.hasStrayError = len(w.busy) > 0
	case w.conversation:
		w.fail(openCodeFailure(problem), text)
	}
}

// fail keeps a turn's first error, since later ones only follow from it.
func (w *openCodeWatch) fail(kind Failure, text string) {
	w.hasWorked = true
	w.own.sent = false
	if w.failure == "" {
		w.failure = kind
		w.problem = text
	}
}

// outOfCredit matches what the providers that do not use status 402 say instead.
var outOfCredit = lazy.Regexp(`(?i)credit balance|insufficient[ _](quota|balance|credits)`)

func openCodeFailure(problem gjson.Result) Failure {
	const unauthorized, paymentRequired, tooManyRequests = 401, 402, 429
	status := problem.Get("data.statusCode").Int()
	switch {
	case status == paymentRequired, outOfCredit().MatchString(problem.Get("data.[message,responseBody]").Raw):
		return FailureCredit
	case status == unauthorized, problem.Get("name").Str == "ProviderAuthError":
		return FailureLogin
	case status == tooManyRequests:
		return FailureRateLimit
	}
	return FailureOther
}

// Look implements [Watch].
func (w *openCodeWatch) Look() Status {
	w.records.readNew(w.take)
	w.sendOwnPrompt()
	w.followMessage()

	status := Status{
		Activity: w.activity(),
		Failure:  w.failure,
		Result:   w.result,
		Usage:    w.history.usage(),
	}
	if status.Activity != ActivityStarting || w.isReady() {
		status.Conversation = w.conversation
	}
	hasEndedWell := !w.rested.IsZero() && w.failure == ""
	if hasEndedWell && status.Usage.InputTokens == 0 {
		status.Usage.Missing = "the tokens and the cost, which the client has not reported"
	}
	switch status.Activity {
	case ActivityWaiting:
		status.Question = w.question()
		status.Detail = describeQuestion(status.Question)
	case ActivityWorking:
		w.describeWork(&status)
	case ActivityFailed:
		status.Detail = w.problem
	case ActivityUnknown:
		status.Detail = w.doubt()
	}
	return status
}

func (w *openCodeWatch) activity() Activity {
	switch {
	case w.openRequest() != nil:
		return ActivityWaiting
	case w.doubt() != "":
		return ActivityUnknown
	case len(w.busy) > 0:
		return ActivityWorking // One of the client's own dialogs does not hold up a turn.
	case w.window.dialog != nil:
		return ActivityWaiting
	case !w.hasWorked && (!w.isReady() || w.awaitsFirstPrompt()):
		return ActivityStarting
	case w.own.isPending():
		return ActivityWorking
	case w.failure != "":
		return ActivityFailed
	case w.Headless:
		return ActivityWorking // It exits when it is done.
	}
	return ActivityIdle
}

// isReady needs both plugins. Without the server's, nothing would show a turn.
func (w *openCodeWatch) isReady() bool { return !w.window.ready.IsZero() && !w.link.started.IsZero() }

// awaitsFirstPrompt ends in time, since the client leaves a prompt in its box if it has no model.
func (w *openCodeWatch) awaitsFirstPrompt() bool {
	return w.Prompted && time.Since(w.window.ready) < promptPatience
}

func (w *openCodeWatch) describeWork(status *Status) {
	for _, call := range w.calls {
		status.Detail = describeCall(call.tool, call.input)
		if deadline := call.deadline(w.Env); deadline.After(status.ToolDeadline) {
			status.ToolDeadline = deadline
		}
	}
	var problem string
	for _, retrying := range w.busy {
		problem = max(problem, retrying) // The choice must not vary between looks.
	}
	if problem != "" {
		status.Detail = "retrying after " + problem
	}
}

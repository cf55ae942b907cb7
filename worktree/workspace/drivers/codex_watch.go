package drivers

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/state"
)

// codexLag is how far the title, the screen and the rollout may trail one another.
const codexLag = 3 * time.Second

// codexWatch follows Codex by its rollout, which has its turns, words and tokens.
// The title says which rollout that is, and whether a dialog is open. In a headless
// run the output names the rollout.
type codexWatch struct {
	Run
	home  string
	began time.Time
	// ownsStream means that the launch asked for JSON, and not the caller.
	ownsStream bool

	// threads are all that this run has had, and main is the one that takes prompts.
	threads []*codexThread
	main    *codexThread
	// conversation is the last main thread that had a rollout.
	conversation string
	// hasWorked means that the title or the output has shown a turn of the main thread.
	hasWorked bool
	// retrying is the error that a headless client is trying to get past.
	retrying string

	// title is the last that could be read, and titleSince when it became so.
	title      codexTitle
	titleSince time.Time
	// titleLost is when it could no longer be read, or zero.
	titleLost time.Time

	codexQuestions
	// sent was typed, and has no receipt yet.
	sent *codexMessage
	// lostMarker is that of the message that was last lost, and losses how often it was.
	lostMarker string
	losses     int
}

// Watch implements [Watcher].
func (Codex) Watch(run Run) Watch {
	w := &codexWatch{
		Run:        run,
		home:       codexHomeIn(run.Env),
		began:      time.Now().Truncate(time.Millisecond), // as in a rollout
		ownsStream: state.Exists(filepath.Join(run.StateDir, codexOwnStream)),
	}
	if run.Resumed != "" {
		resumed := w.thread(run.Resumed)
		resumed.find(w.home)
		resumed.skipEarlierRuns()
	}
	return w
}

// Line implements [Watch]. The stream has no kinds of error, and no tokens until
// its end, so it only stands in for a rollout that is missing.
func (w *codexWatch) Line(text []byte) bool {
	line := gjson.ParseBytes(text)
	kind := line.Get("type").Str
	if id := line.Get("thread_id").Str; kind == "thread.started" && id != "" {
		w.main = w.thread(id)
		w.conversation = id
		w.hasWorked = true
	}
	if w.main == nil || kind == "" {
		return false
	}
	w.readRollouts()
	narrator := w.narratorOf(w.main)
	hasRollout := w.main.turns > 0
	switch item := line.Get("item"); {
	case kind == "error":
		w.retrying = line.Get("message").Str
		narrator.problem(w.retrying)
	case kind == "turn.failed" && w.main.failure == "":
		w.main.endTurn(line.Get("error"))
	case item.Get("type").Str == "error":
		narrator.problem(item.Get("message").Str)
	case item.Get("type").Str == "agent_message" && !hasRollout:
		w.main.result = item.Get("text").Str
		narrator.words(w.main.result)
	case item.Exists() && !hasRollout:
		return false
	}
	return w.ownsStream
}

// Look implements [Watch].
func (w *codexWatch) Look() Status {
	if !w.Headless {
		w.readTitle()
	}
	w.readRollouts()
	if w.main != nil && w.main.rollout.path != "" {
		w.conversation = w.main.id
	}
	w.followQuestions()
	w.followEscape()
	w.followMessage()

	status := Status{Conversation: w.conversation, Usage: w.usage()}
	status.Activity, status.Detail = w.activity()
	if w.main != nil {
		status.Result = w.main.result
		status.Failure = w.main.failure
	}
	switch status.Activity {
	case ActivityWaiting:
		status.Question = w.question
	case ActivityWorking:
		w.describeCalls(&status)
	}
	return status
}

func (w *codexWatch) readTitle() {
	title := parseCodexTitle(w.Console.Title())
	if title.state == "" {
		w.titleLost = cmp.Or(w.titleLost, time.Now())
		return
	}
	w.titleLost = time.Time{}
	if title != w.title {
		w.title = title
		w.titleSince = time.Now()
	}
	shown := w.thread(title.thread)
	if shown != w.main && !shown.isSubagent {
		w.main = shown
		w.hasWorked = false
	}
	w.hasWorked = w.hasWorked || title.works() && shown == w.main
}

// activity returns that and its detail.
func (w *codexWatch) activity() (Activity, string) {
	switch {
	case w.question != nil:
		return ActivityWaiting, describeQuestion(w.question)
	case w.main == nil:
		return ActivityStarting, ""
	case w.Headless && w.main.failure != "":
		return ActivityFailed, w.main.problem
	case w.Headless:
		return ActivityWorking, w.retrying
	}
	return w.activityInWindow()
}

func (w *codexWatch) activityInWindow() (Activity, string) {
	titleIsSettled := time.Since(w.titleSince) > codexLag
	switch {
	case !w.titleLost.IsZero() && time.Since(w.titleLost) > codexLag: // It also goes just before an exit.
		return ActivityUnknown, "the client's title no longer gives its state"
	case w.title.works(), w.title.asks():
		return ActivityWorking, ""
	case titleIsSettled && (w.lacksRecord() || w.lacksEnd()):
		return ActivityUnknown, "its turn is over, and the client has left no record of how it ended"
	case w.main.inTurn, w.lacksRecord(), w.isPassingOnDenial():
		return ActivityWorking, ""
	case slices.ContainsFunc(w.threads, (*codexThread).isBusySubagent):
		return ActivityWorking, "a subagent"
	case w.main.failure != "":
		return ActivityFailed, w.main.problem
	case w.awaitsFirstPrompt():
		return ActivityStarting, ""
	case w.main.awaitsReply:
		return ActivityUnknown, "its turn is over, and the client has left no record of a reply or an error"
	case w.lacksSubagent():
		return ActivityUnknown, "it has started a subagent, of which the client has left no record"
	case !w.boxLost.IsZero() && time.Since(w.boxLost) > codexLag:
		return ActivityUnknown, "the client may be at a dialog: its screen does not show its input box"
	}
	return ActivityIdle, ""
}

// lacksSubagent reports whether one was started, and no rollout tells of any.
func (w *codexWatch) lacksSubagent() bool {
	isOnRecord := func(t *codexThread) bool { return t.isSubagent && t.turns > 0 }
	return w.main.hasSpawned && !slices.ContainsFunc(w.threads, isOnRecord)
}

// lacksRecord reports whether a turn has been seen of which the rollout says nothing.
func (w *codexWatch) lacksRecord() bool { return w.hasWorked && w.main.turns == 0 }

// lacksEnd reports whether the rollout leaves a turn open that the title has ended.
func (w *codexWatch) lacksEnd() bool {
	return w.showsMainAtRest() && w.main.inTurn && time.Since(w.main.turnBegan) > codexLag
}

// showsMainAtRest goes by the title alone. A person can have the window show a subagent.
func (w *codexWatch) showsMainAtRest() bool {
	return w.title.isReady() && w.titleLost.IsZero() && w.thread(w.title.thread) == w.main
}

func (t *codexThread) isBusySubagent() bool {
	isAboutToStart := t.turns == 0 && time.Since(t.named) < codexLag
	return t.isSubagent && (t.inTurn || isAboutToStart)
}

// awaitsFirstPrompt is true of a client that has yet to send the prompt of its command line.
func (w *codexWatch) awaitsFirstPrompt() bool {
	hasHadTurn := slices.ContainsFunc(w.threads, func(t *codexThread) bool { return t.turns > 0 })
	isOverdue := w.title.isReady() && time.Since(w.titleSince) > promptPatience
	return w.Prompted && !hasHadTurn && !isOverdue
}

func (w *codexWatch) describeCalls(status *Status) {
	for _, thread := range w.threads {
		for _, call := range thread.calls {
			status.Detail = describeCall(call.tool, call.input)
			if deadline := call.deadline(); deadline.After(status.ToolDeadline) {
				status.ToolDeadline = deadline
			}
		}
	}
}

func (w *codexWatch) usage() (usage Usage) {
	for _, thread := range w.threads {
		usage = usage.Plus(thread.usage)
	}
	switch {
	case usage != Usage{}:
		usage.Missing = "the cost, which Codex does not report"
	case w.main == nil:
	case w.main.result != "", w.lacksRecord() && w.title.isReady():
		usage.Missing = "the tokens, of which Codex has left no record, and the cost"
	}
	return usage
}

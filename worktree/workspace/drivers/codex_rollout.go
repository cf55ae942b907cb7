package drivers

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
)

// Codex writes each thread, a subagent's too, to a file that it calls a rollout. The
// format is not documented, so all must still be safe without it.

// codexIDLength is that of a thread's id, which ends its rollout's name.
const codexIDLength = len("01234567-89ab-cdef-0123-456789abcdef")

// findRollout returns the file of the thread whose id starts with id, or "".
func findRollout(home, id string) string {
	// An id starts with the time at which it was made, and the file is under that day.
	const timeLength = len("01234567-89ab")
	if len(id) < timeLength {
		return ""
	}
	milliseconds, err := strconv.ParseInt(strings.Replace(id[:timeLength], "-", "", 1), 16, 64)
	if err != nil {
		return ""
	}
	for _, shift := range []int{0, -1, 1} { // The client may have had another time zone.
		day := time.UnixMilli(milliseconds).AddDate(0, 0, shift)
		dir := filepath.Join(home, "sessions", day.Format("2006/01/02"))
		for _, name := range state.Names(dir, ".jsonl") {
			if strings.HasPrefix(idOfRollout(name), id) {
				return filepath.Join(dir, name+".jsonl")
			}
		}
	}
	return ""
}

func idOfRollout(path string) string {
	name := strings.TrimSuffix(path, ".jsonl")
	return name[max(len(name)-codexIDLength, 0):]
}

// codexThread is what one rollout says of this run.
type codexThread struct {
	// id may be only the start of one, until the rollout has been found.
	id      string
	rollout recordFile
	// named is when the watch first heard of the thread.
	named      time.Time
	isSubagent bool

	// turns counts those that have begun, and inTurn means that the last has not ended.
	turns     int
	inTurn    bool
	turnBegan time.Time
	calls     []codexCall
	result    string
	// hasPrompt means that the last turn's prompt is on record.
	hasPrompt bool
	// awaitsReply means that the model has been given something, and has not answered.
	awaitsReply bool
	// hasSpawned means that the last turn has started a subagent.
	hasSpawned bool
	// failure and problem tell of the error that ended the last turn.
	failure Failure
	problem string
	usage   Usage
}

// codexCall is a tool call that has no result yet.
type codexCall struct {
	id, tool string
	input    gjson.Result
	began    time.Time
}

// thread returns the thread whose id starts with id, and follows it from now on.
func (w *codexWatch) thread(id string) *codexThread {
	for _, thread := range w.threads {
		if strings.HasPrefix(thread.id, id) || strings.HasPrefix(id, thread.id) {
			return thread
		}
	}
	thread := &codexThread{id: id, named: time.Now()}
	w.threads = append(w.threads, thread)
	return thread
}

// find looks for the rollout, which the client makes only at the first prompt.
func (t *codexThread) find(home string) {
	if t.rollout.path != "" {
		return
	}
	t.rollout.path = findRollout(home, t.id)
	if t.rollout.path != "" {
		t.id = idOfRollout(t.rollout.path)
	}
}

// skipEarlierRuns saves reading a resumed rollout, which can be very long.
func (t *codexThread) skipEarlierRuns() {
	if info, err := os.Stat(t.rollout.path); err == nil {
		t.rollout.offset = info.Size()
	}
}

func (w *codexWatch) readRollouts() {
	// A record can add a subagent to the list.
	for i := 0; i < len(w.threads); i++ {
		thread := w.threads[i]
		thread.find(w.home)
		thread.rollout.readNew(func(record gjson.Result) {
			// A person can open an old conversation, whose past is not this run's.
			if record.Get("timestamp").Time().Before(w.began) {
				return
			}
			w.retrying = ""
			w.takeRecord(thread, record.Get("type").Str, record.Get("payload"))
		})
	}
}

func (w *codexWatch) takeRecord(thread *codexThread, kind string, payload gjson.Result) {
	narrator := w.narratorOf(thread)
	switch cmp.Or(payload.Get("type").Str, kind) {
	case "task_started":
		thread.startTurn()
	case "task_complete":
		thread.endTurn(payload.Get("error"))
		if thread.failure != "" {
			narrator.problem(thread.problem)
		}
	case "turn_aborted":
		thread.endTurn(gjson.Result{})
		thread.awaitsReply = false
		narrator.problem("interrupted")
	case "token_usage_record":
		thread.count(payload)
		thread.awaitsReply = false
	case "function_call", "custom_tool_call":
		call := codexCallIn(payload)
		thread.calls = append(thread.calls, call)
		narrator.call(call.tool, call.input)
	case "function_call_output", "custom_tool_call_output":
		output := codexText(payload.Get("output"))
		thread.endCall(payload.Get("call_id").Str, output)
		narrator.result(withoutBookkeeping(output))
	case "item_completed":
		w.takeItem(thread, payload.Get("item"))
	}
}

func (w *codexWatch) takeItem(thread *codexThread, item gjson.Result) {
	text := codexText(item.Get("content"))
	switch item.Get("type").Str {
	case "UserMessage":
		w.narratorOf(thread).prompt(text)
		w.noteReceipt(text)
		thread.hasPrompt = true
		thread.awaitsReply = true
	case "AgentMessage":
		w.narratorOf(thread).words(text)
		thread.result = text
		thread.awaitsReply = false
	}
	// The two keys belong to the two versions of Codex's subagents.
	subagents := slices.Concat(item.Get("receiver_thread_ids").Array(), item.Get("agent_thread_id").Array())
	for _, id := range subagents {
		if id.Str != "" && w.thread(id.Str) != w.main {
			w.thread(id.Str).isSubagent = true
		}
	}
}

// narratorOf leaves subagents out of the log, and all of it where the caller asked
// for the client's own output.
func (w *codexWatch) narratorOf(thread *codexThread) narrator {
	if thread.isSubagent || w.Headless && !w.ownsStream {
		return narrator{console: unlogged{w.Console}}
	}
	return narrator{console: w.Console}
}

// unlogged is a console that keeps no log.
type unlogged struct{ Console }

func (unlogged) Log(string) {}

func (t *codexThread) startTurn() {
	t.turns++
	t.inTurn = true
	t.turnBegan = time.Now()
	t.result = ""
	t.failure = ""
	t.hasPrompt = false
	t.awaitsReply = false
	t.hasSpawned = false
}

func (t *codexThread) endCall(id, output string) {
	t.awaitsReply = true
	i := slices.IndexFunc(t.calls, func(call codexCall) bool { return call.id == id })
	if i < 0 {
		return
	}
	// A refusal to start a subagent is in plain words.
	if t.calls[i].tool == "spawn_agent" && gjson.Valid(output) {
		t.hasSpawned = true
	}
	t.calls = slices.Delete(t.calls, i, i+1)
}

// endTurn takes the turn's error, which need not exist.
func (t *codexThread) endTurn(problem gjson.Result) {
	t.inTurn = false
	t.calls = nil
	if problem.IsObject() {
		t.failure = codexFailure(problem.Get("codex_error_info"))
		t.problem = problem.Get("message").Str
	}
}

// codexFailure reads a kind of error. That is a name, or an object with an HTTP status.
func codexFailure(info gjson.Result) Failure {
	status := info.Get("*.http_status_code").Int()
	switch {
	case info.Str == "unauthorized", status == http.StatusUnauthorized:
		return FailureLogin
	case info.Str == "usage_limit_exceeded", status == http.StatusPaymentRequired:
		return FailureCredit
	case info.Str == "rate_limit_exceeded", status == http.StatusTooManyRequests:
		return FailureRateLimit
	}
	return FailureOther
}

// count adds one request. The client's own totals include earlier runs.
func (t *codexThread) count(record gjson.Result) {
	if record.Get("thread_id").Str != t.id {
		return // A fork starts with a copy of its parent's records.
	}
	t.usage.InputTokens += record.Get("usage.input_tokens").Int()
	t.usage.OutputTokens += record.Get("usage.output_tokens").Int()
}

func codexCallIn(payload gjson.Result) codexCall {
	call := codexCall{id: payload.Get("call_id").Str, tool: payload.Get("name").Str, began: time.Now()}
	if server := payload.Get("namespace").Str; strings.HasPrefix(server, "mcp__") {
		call.tool = server + "__" + call.tool
	}
	call.input = gjson.Parse(payload.Get("arguments").Str)
	if payload.Get("input").Exists() { // Some tools take plain text, such as a patch.
		call.input = gjson.Parse(`{"command":` + payload.Get("input").Raw + `}`)
	}
	return call
}

// deadline is when the client stops waiting for the call. It is zero where the
// call names no limit.
func (c codexCall) deadline() time.Time {
	limit := cmp.Or(c.input.Get("timeout_ms").Int(), c.input.Get("yield_time_ms").Int())
	if limit <= 0 {
		return time.Time{}
	}
	return c.began.Add(time.Duration(limit) * time.Millisecond).UTC()
}

// codexText returns the words in content that is a string or a list of parts.
func codexText(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var texts []string
	for _, text := range content.Get("#.text").Array() {
		texts = append(texts, text.Str)
	}
	return strings.Join(texts, "\n")
}

var codexBookkeeping = lazy.Regexp(`\A(?:Chunk ID: .*\n)?Wall time: .*\n(?:Process exited with code 0\n|(Process .*\n))?(?:Original token count: .*\n)?(?:Output:\n?)?`)

// withoutBookkeeping drops the lines that Codex puts above a tool's output, but
// for the one that tells of a command that failed or still runs.
func withoutBookkeeping(result string) string {
	return codexBookkeeping().ReplaceAllString(result, "$1")
}

package drivers

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/environ"
)

// openCodeHistory is what this run has added to its conversations. opencode also
// announces older messages, when it copies or shortens a conversation.
type openCodeHistory struct {
	began time.Time
	// authors has this run's messages, by id.
	authors map[string]openCodeAuthor
	// taken has the ids of the parts that have been logged and counted.
	taken map[string]bool

	tokens Usage
	cost   float64
	// unpriced is set once a step has used tokens at no cost.
	unpriced bool
}

type openCodeAuthor string

const (
	byUser  openCodeAuthor = "user"
	byModel openCodeAuthor = "assistant"
	// bySummarizer is the model when it compacts the conversation.
	bySummarizer openCodeAuthor = "summary"
)

func newOpenCodeHistory() openCodeHistory {
	return openCodeHistory{began: time.Now(), authors: map[string]openCodeAuthor{}, taken: map[string]bool{}}
}

func (h *openCodeHistory) count(step gjson.Result) {
	tokens := step.Get("tokens")
	input := tokens.Get("input").Int() + tokens.Get("cache.read").Int() + tokens.Get("cache.write").Int()
	h.tokens.InputTokens += input
	h.tokens.OutputTokens += tokens.Get("output").Int() + tokens.Get("reasoning").Int()
	cost := step.Get("cost").Float()
	h.cost += cost
	h.unpriced = h.unpriced || cost == 0 && input > 0
}

// usage does not pass on a cost of zero, which is what opencode gives if it knows no price.
func (h *openCodeHistory) usage() Usage {
	usage := h.tokens
	if h.cost > 0 {
		usage.CostUSD = new(h.cost)
	}
	if h.unpriced {
		usage.Missing = cmp.Or(usage.Missing, "the cost of a model that opencode has no price for")
	}
	return usage
}

func (w *openCodeWatch) takeMessage(session string, message gjson.Result) {
	id := message.Get("id").Str
	isOlder := message.Get("created").Int() < w.history.began.UnixMilli()
	if isOlder || w.history.authors[id] != "" {
		return
	}
	author := openCodeAuthor(message.Get("role").Str)
	if message.Get("isSummary").Bool() {
		author = bySummarizer
	}
	w.history.authors[id] = author
	if author != byUser && session == w.conversation {
		w.failure = "" // The turn has outlived its error, as it does when the context is full.
		if len(w.busy) == 0 {
			w.doubts[""] = "the client does not say when its turns begin and end"
		}
		w.noteReply(message.Get("parentID").Str)
	}
}

func (w *openCodeWatch) takePart(part gjson.Result) {
	id := part.Get("id").Str
	message := part.Get("messageID").Str
	author := w.history.authors[message]
	if author == "" || w.history.taken[id] {
		return
	}
	w.history.taken[id] = true

	kind := part.Get("type").Str
	text := part.Get("text").Str
	isSaid := kind == "text" && part.Get("sessionID").Str == w.conversation && !part.Get("synthetic").Bool()
	switch {
	case kind == "step-finish":
		w.history.count(part)
	case kind == "tool":
		w.endCall(part)
	case isSaid && author == byUser:
		w.narrator.prompt(text)
		w.noteStored(message, text)
	case isSaid && author == byModel:
		w.narrator.words(text)
		w.result = cmp.Or(text, w.result)
	}
}

// Line implements [Watch]. The stream says less than the plugin does, and nothing
// of subagents, so it counts only where there is no plugin.
func (w *openCodeWatch) Line(text []byte) bool {
	line := gjson.ParseBytes(text)
	session := line.Get("sessionID").Str
	if session == "" {
		return false
	}
	w.records.readNew(w.take)
	if w.link.started.IsZero() {
		w.conversation = session
		w.hasWorked = true
		w.history.tokens.Missing = "what any subagents used, since opencode loaded no plugin"
		w.history.authors[line.Get("part.messageID").Str] = byModel
		w.takePart(line.Get("part"))
		if line.Get("type").Str == "error" {
			w.takeError(session, line.Get("error"))
		}
	}
	// Output that the caller asked for is theirs, and stays as it is.
	return slices.Contains(w.Argv, openCodeStreamFlag)
}

// openCodeCall is a tool call that has begun.
type openCodeCall struct {
	session, id, tool string
	input             gjson.Result
	began             time.Time
}

func (w *openCodeWatch) startCall(session, id, tool string, input gjson.Result) {
	w.calls = append(w.calls, openCodeCall{session: session, id: id, tool: tool, input: input, began: time.Now()})
	w.history.taken[id] = true
	if session == w.conversation {
		w.narrator.call(tool, input)
	}
}

// findCall returns nil if the call does not run.
func (w *openCodeWatch) findCall(id string) *openCodeCall {
	i := slices.IndexFunc(w.calls, func(call openCodeCall) bool { return call.id == id })
	if i < 0 {
		return nil
	}
	return &w.calls[i]
}

func (w *openCodeWatch) endCall(part gjson.Result) {
	id := part.Get("callID").Str
	w.calls = slices.DeleteFunc(w.calls, func(call openCodeCall) bool { return call.id == id })
	if part.Get("sessionID").Str != w.conversation {
		return
	}
	if !w.history.taken[id] { // The gate has blocked it, or there is no plugin.
		w.narrator.call(part.Get("tool").Str, part.Get("state.input"))
	}
	w.narrator.result(cmp.Or(part.Get("state.error").Str, part.Get("state.output").Str))
}

// deadline is when the client gives up on a command. It is zero for other tools.
func (c openCodeCall) deadline(env environ.Env) time.Time {
	if c.tool != "bash" {
		return time.Time{}
	}
	const defaultMilliseconds = 120_000
	usersDefault, _ := strconv.ParseInt(env.Get("OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"), 10, 64) // Zero stands for none.
	limit := cmp.Or(c.input.Get("timeout").Int(), usersDefault, defaultMilliseconds)
	return c.began.Add(time.Duration(limit) * time.Millisecond).UTC()
}

package drivers

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/state"
)

// claudeHistory counts what one run uses, over all its conversations. A person
// starts another with /clear or /resume.
type claudeHistory struct {
	configDir    string
	conversation string
	transcript   recordFile
	// subagents have transcripts of their own, by name.
	subagents map[string]*recordFile

	// tokens is keyed by message, since one with several blocks is written for each.
	tokens        map[string]Usage
	input, output int64
	costs         map[string]*claudeCost
	// spentAt is when tokens were last spent, and pricedAt when a cost last came.
	spentAt, pricedAt time.Time
}

// claudeCost is one conversation's. The client's figure includes earlier runs, as
// far as they lived to write theirs down.
type claudeCost struct {
	earlier, total float64
	known          bool
}

// follow moves to a conversation. What a resumed one holds already is passed over.
func (h *claudeHistory) follow(conversation, transcript string, resumed bool) {
	if conversation == "" || conversation == h.conversation {
		return
	}
	if h.costs == nil {
		h.costs = map[string]*claudeCost{}
		h.tokens = map[string]Usage{}
	}
	h.conversation = conversation
	h.transcript = recordFile{path: transcript}
	h.subagents = map[string]*recordFile{}
	cost := &claudeCost{}
	if resumed {
		h.transcript.path = findTranscript(h.configDir, conversation)
		h.transcript.readNew(func(line gjson.Result) {
			if line.Get("type").Str == "cost-state" {
				cost.earlier = line.Get("totalCostUSD").Float()
			}
		})
		h.readSubagents(func(gjson.Result) {})
	}
	if h.costs[conversation] == nil {
		h.costs[conversation] = cost
	}
}

func (h *claudeHistory) readSubagents(each func(gjson.Result)) {
	dir := filepath.Join(strings.TrimSuffix(h.transcript.path, ".jsonl"), "subagents")
	for _, name := range state.Names(dir, ".jsonl") {
		if h.subagents[name] == nil {
			h.subagents[name] = &recordFile{path: filepath.Join(dir, name+".jsonl")}
		}
		h.subagents[name].readNew(each)
	}
}

func (h *claudeHistory) count(line gjson.Result) {
	if line.Get("type").Str == "cost-state" {
		h.setCost(line.Get("sessionId").Str, line.Get("totalCostUSD"))
	}
	counts := line.Get("message.usage")
	if !counts.Exists() {
		return
	}
	id := line.Get("message.id").Str
	usage := Usage{OutputTokens: counts.Get("output_tokens").Int()}
	for _, key := range []string{"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"} {
		usage.InputTokens += counts.Get(key).Int()
	}
	h.input += usage.InputTokens - h.tokens[id].InputTokens
	h.output += usage.OutputTokens - h.tokens[id].OutputTokens
	h.tokens[id] = usage
	if at := line.Get("timestamp").Time(); usage.InputTokens > 0 && at.After(h.spentAt) {
		h.spentAt = at
	}
}

func (h *claudeHistory) setCost(conversation string, total gjson.Result) {
	cost := h.costs[conversation]
	if cost != nil && total.Exists() {
		cost.total = max(cost.total, total.Float())
		cost.known = true
		h.pricedAt = time.Now()
	}
}

func (h *claudeHistory) usage() Usage {
	usage := Usage{InputTokens: h.input, OutputTokens: h.output}
	for _, cost := range h.costs {
		if cost.known {
			usage.CostUSD = new(usage.Cost() + max(cost.total-cost.earlier, 0))
		}
	}
	if h.spentAt.After(h.pricedAt) {
		usage.Missing = "the cost of the last requests, which the client has not reported"
	}
	return usage
}

func (w *claudeWatch) readTranscript() {
	history := &w.history
	if history.conversation == "" {
		return
	}
	if history.transcript.path == "" {
		history.transcript.path = findTranscript(history.configDir, history.conversation)
	}
	if history.transcript.path == "" {
		return
	}
	history.transcript.readNew(func(line gjson.Result) {
		history.count(line)
		w.followTranscript(line)
		if !w.Headless {
			w.narrate(line)
		}
	})
	history.readSubagents(history.count)
}

// followTranscript takes what the hooks leave out.
func (w *claudeWatch) followTranscript(line gjson.Result) {
	for _, block := range line.Get("message.content").Array() {
		if block.Get("type").Str == "tool_result" {
			w.endTool(block.Get("tool_use_id").Str) // A refused call has no hook for its end.
		}
	}
	if w.hasHooks {
		return
	}
	if prompt := claudePrompt(line); prompt != "" {
		w.Console.Heard(prompt)
		w.noteReceipt(prompt)
	}
	text := claudeText(line.Get("message.content"))
	if line.Get("isApiErrorMessage").Bool() {
		w.fail(line.Get("error").Str, text)
	} else if line.Get("type").Str == "assistant" && text != "" {
		w.result = text
	}
}

// claudePrompt returns the text of a line that gives the agent a prompt, or "".
func claudePrompt(line gjson.Result) string {
	if line.Get("attachment.type").Str == "queued_command" {
		return claudeText(line.Get("attachment.prompt"))
	}
	if line.Get("type").Str != "user" {
		return ""
	}
	return claudeText(line.Get("message.content"))
}

// claudeText returns the words in content that is a string or a list of blocks.
func claudeText(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var texts []string
	for _, text := range content.Get(`#(type=="text")#.text`).Array() {
		texts = append(texts, text.Str)
	}
	return strings.Join(texts, "\n")
}

// narrate logs a line of the transcript or of the stream, which have one form.
func (w *claudeWatch) narrate(line gjson.Result) {
	if prompt := claudePrompt(line); prompt != "" {
		w.narrator.prompt(prompt)
	}
	if line.Get("subtype").Str == "api_retry" {
		w.narrator.problem("retrying after " + line.Get("error").Str)
	}
	isAssistant := line.Get("type").Str == "assistant"
	for _, block := range line.Get("message.content").Array() {
		switch kind := block.Get("type").Str; {
		case kind == "text" && isAssistant:
			w.narrator.words(block.Get("text").Str)
		case kind == "tool_use":
			w.narrator.call(block.Get("name").Str, block.Get("input"))
		case kind == "tool_result":
			w.narrator.result(claudeText(block.Get("content")))
		}
	}
}

package drivers

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/jsonc"
)

// geminiWatch follows Gemini CLI. Its hooks tell of prompts, tools and their dialogs,
// but are silent on Esc and on a person's answer, which its title shows. Its chat file
// gives the log, the tokens and the errors. Its own dialogs are only on its screen.
type geminiWatch struct {
	Run
	narrator narrator
	// configDir is the private one, and settings are those that the launch wrote there.
	configDir string
	settings  gjson.Result

	// firstHook and lastHook are zero until a hook has run.
	firstHook, lastHook time.Time
	conversation        string
	// turn is the present one, or the last.
	turn geminiTurn

	chats  geminiChats
	window geminiWindow
	stream geminiStream
	// requests are the dialogs of tools. Only the first may show.
	requests []*geminiRequest
	// denials tell the agent why it was refused a tool. It has yet to get them.
	denials []string
	sent    *geminiMessage
	// earlyPrompt is a hook that waits for a resumed conversation to be restored.
	earlyPrompt Signal
	// activity is the one last reported.
	activity Activity
	wasIdle  bool
}

type geminiTurn struct {
	begun, running bool
	// ending is set once the client has said, by any means, that the turn is over.
	ending bool
	// replied means that the model's last message called no tool.
	replied bool
	// awaitsReply means that the chat file has neither a reply to the prompt, nor a note that it was cancelled.
	awaitsReply bool
	tools       []*geminiTool
	result      string
	// problem is the error that ended it, and failure its kind.
	problem string
	failure Failure
	// interrupted is when Esc was last pressed to end it.
	interrupted time.Time
}

// geminiTool is a call that has begun. The hooks give it no id.
type geminiTool struct {
	name  string
	input gjson.Result
	// mcp names the server and the tool, if it is an MCP call.
	mcp   gjson.Result
	began time.Time
}

// Watch implements [Watcher].
func (Gemini) Watch(run Run) Watch {
	w := &geminiWatch{Run: run, narrator: narrator{console: run.Console}, activity: ActivityStarting}
	w.configDir = filepath.Join(environ.Env(run.Env).Get("GEMINI_CLI_HOME"), ".gemini")
	w.settings, _ = jsonc.Read(filepath.Join(w.configDir, "settings.json")) // Without them the defaults hold.
	w.chats = newGeminiChats()
	for _, path := range findGeminiChats(w.chatHome(), run.Dir, run.Resumed) {
		w.chats.followFromEnd(path)
	}
	return w
}

// Signal implements [Watch].
func (w *geminiWatch) Signal(signal Signal) {
	payload := gjson.ParseBytes(signal.Payload())
	event := payload.Get("hook_event_name").Str
	if event == "" {
		return
	}
	w.lastHook = time.Now()
	w.firstHook = cmp.Or(w.firstHook, w.lastHook)
	w.setConversation(payload.Get("session_id").Str)
	w.chats.follow(payload.Get("transcript_path").Str, w.conversation)
	w.readChats() // What is written there by now came before this hook.

	switch event {
	case "BeforeAgent":
		w.startTurn()
		w.hear(payload.Get("prompt").Str)
		w.attachDenials(signal)
		w.holdPromptIfEarly(signal)
	case "BeforeTool":
		w.turn.tools = append(w.turn.tools, &geminiTool{
			name:  payload.Get("tool_name").Str,
			input: payload.Get("tool_input"),
			mcp:   payload.Get("mcp_context"),
			began: time.Now(),
		})
	case "Notification":
		w.ask(signal, payload)
	case "AfterTool":
		w.endTool(payload.Get("tool_name").Str, payload.Get("tool_input"))
		w.attachDenials(signal)
	case "AfterAgent":
		w.takeResponse(payload.Get("prompt_response").Str)
	}
}

// setConversation logs the change, which also keeps the window's drawing out of the log.
func (w *geminiWatch) setConversation(id string) {
	if id != "" && id != w.conversation {
		w.conversation = id
		w.Console.Log("(conversation " + id + ")")
	}
}

// isRestoring reports whether a resumed client has yet to load its conversation. It notes
// that in the chat file, a moment before it is done.
func (w *geminiWatch) isRestoring() bool {
	switch {
	case w.Headless, w.Resumed == "", w.firstHook.IsZero():
		return false
	case w.chats.restored.IsZero():
		return time.Since(w.firstHook) < 2*promptPatience
	}
	return time.Since(w.chats.restored) < 2*geminiDrawTime
}

// holdPromptIfEarly is needed since the interface submits its first prompt while it is
// still restoring. The model would get that without the conversation.
func (w *geminiWatch) holdPromptIfEarly(signal Signal) {
	if w.isRestoring() {
		signal.Hold()
		w.earlyPrompt = signal
	}
}

func (w *geminiWatch) releasePrompt() {
	if w.earlyPrompt != nil && !w.isRestoring() {
		w.earlyPrompt.Reply(nil)
		w.earlyPrompt = nil
	}
}

func (w *geminiWatch) startTurn() {
	w.dropRequests()
	w.turn = geminiTurn{begun: true, running: true, awaitsReply: true}
}

func (w *geminiWatch) endTurn() {
	w.dropRequests()
	w.turn.running = false
	w.turn.tools = nil
	w.turn.interrupted = time.Time{}
}

// endTool falls back on the name, since a hook or a person may have changed the input.
func (w *geminiWatch) endTool(name string, input gjson.Result) {
	i := slices.IndexFunc(w.turn.tools, func(tool *geminiTool) bool { return tool.name == name && tool.input.Raw == input.Raw })
	if i < 0 {
		i = slices.IndexFunc(w.turn.tools, func(tool *geminiTool) bool { return tool.name == name })
	}
	if i >= 0 {
		w.turn.tools = slices.Delete(w.turn.tools, i, i+1)
	}
}

// takeResponse gets all that the model said in the turn, so the chat file's last
// message makes the better result.
func (w *geminiWatch) takeResponse(text string) {
	w.turn.ending = true
	if text != "[no response text]" {
		w.turn.result = cmp.Or(w.turn.result, text)
	}
}

// geminiFailures has the words by which an error shows its kind. The first match counts.
var geminiFailures = []struct {
	kind  Failure
	words []string
}{
	{kind: FailureCredit, words: []string{`"code":402`, "spending cap", "spend cap", "credits", "billing account", "enable billing"}},
	{kind: FailureRateLimit, words: []string{`"code":429`, "quota", "exhausted", "rate limit", "usage limit"}},
	{kind: FailureLogin, words: []string{`"code":401`, "api key", "api_key", "authenticat", "unauthorized"}},
}

func (w *geminiWatch) fail(kind, text string) {
	w.turn.problem = text
	w.turn.failure = FailureOther
	// The JSON in an error may itself be quoted.
	plain := strings.NewReplacer(`\`, "", ": ", ":").Replace(strings.ToLower(kind + " " + text))
	for _, failure := range geminiFailures {
		if slices.ContainsFunc(failure.words, func(word string) bool { return strings.Contains(plain, word) }) {
			w.turn.failure = failure.kind
			return
		}
	}
}

// Look implements [Watch].
func (w *geminiWatch) Look() Status {
	w.readChats()
	var status Status
	if w.Headless {
		status = w.headlessStatus()
	} else {
		status = w.lookAtWindow()
	}
	w.activity = status.Activity
	w.wasIdle = w.wasIdle || status.Activity == ActivityIdle

	status.Conversation = w.conversation
	status.Result = w.turn.result
	if status.Activity != ActivityStarting {
		status.Usage = w.usage()
	}
	switch status.Activity {
	case ActivityWaiting:
		status.Detail = describeQuestion(status.Question)
	case ActivityWorking:
		w.describeWork(&status)
	case ActivityFailed:
		status.Detail = w.turn.problem
	}
	if w.turn.problem != "" && status.Activity != ActivityWorking {
		status.Failure = w.turn.failure
	}
	return status
}

func (w *geminiWatch) describeWork(status *Status) {
	for _, tool := range w.turn.tools {
		status.Detail = describeCall(tool.name, tool.input)
		if deadline := w.deadline(tool); deadline.After(status.ToolDeadline) {
			status.ToolDeadline = deadline
		}
	}
}

// deadline is when the client gives up on a call that stays silent. It is zero where
// the call has no limit of its own.
func (w *geminiWatch) deadline(tool *geminiTool) time.Time {
	const shellLimit, mcpLimit = 5 * time.Minute, 10 * time.Minute
	switch {
	case tool.name == "run_shell_command":
		seconds := w.settings.Get("tools.shell.inactivityTimeout").Int()
		return tool.began.Add(cmp.Or(time.Duration(seconds)*time.Second, shellLimit)).UTC()
	case tool.mcp.Exists():
		milliseconds := jsonc.Get(w.settings, "mcpServers", tool.mcp.Get("server_name").Str, "timeout").Int()
		return tool.began.Add(cmp.Or(time.Duration(milliseconds)*time.Millisecond, mcpLimit)).UTC()
	}
	return time.Time{}
}

func (w *geminiWatch) usage() Usage {
	usage := w.chats.tokens.Plus(w.stream.beyondChats)
	usage.Missing = "the cost, which Gemini CLI does not report"
	shouldHaveTokens := w.turn.begun && !w.chats.exists || w.turn.result != ""
	if shouldHaveTokens && usage.InputTokens == 0 {
		usage.Missing = "the tokens, which no chat file gives, and " + usage.Missing
	}
	return usage
}

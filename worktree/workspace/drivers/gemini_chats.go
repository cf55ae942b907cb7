package drivers

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// geminiChats reads the client's chat files, whose form is not documented. A message
// is written again, under the same id, whenever it gains tokens, calls or results.
type geminiChats struct {
	// began tells the messages of this run from those of earlier ones.
	began time.Time
	// exists is set once a message has been read.
	exists bool
	// restored is when the client was seen to take up an earlier conversation.
	restored time.Time

	// main has several files after a resume or a /clear.
	main []*recordFile
	// subagents write files of their own, in subagentDir.
	subagentDir string
	subagents   map[string]*recordFile

	tokens Usage
	// counted has each message's tokens, and logged the messages, calls and results in the log.
	counted map[string]Usage
	logged  map[string]bool
}

func newGeminiChats() geminiChats {
	return geminiChats{
		began:     time.Now().Truncate(time.Millisecond),
		subagents: map[string]*recordFile{},
		counted:   map[string]Usage{},
		logged:    map[string]bool{},
	}
}

func (c *geminiChats) follow(path, conversation string) {
	if path == "" {
		return
	}
	c.subagentDir = filepath.Join(filepath.Dir(path), filepath.Base(conversation))
	if !slices.ContainsFunc(c.main, func(file *recordFile) bool { return file.path == path }) {
		c.main = append(c.main, &recordFile{path: path})
	}
}

// followFromEnd passes over what a file holds already.
func (c *geminiChats) followFromEnd(path string) {
	if info, err := os.Stat(path); err == nil {
		c.main = append(c.main, &recordFile{path: path, offset: info.Size()})
	}
}

// isFromThisRun also passes over the lines that are no message, which have no time.
func (c *geminiChats) isFromThisRun(line gjson.Result) bool {
	return !line.Get("timestamp").Time().Before(c.began)
}

// count takes thoughts for output, and the prompts of the API's own tools for input.
func (c *geminiChats) count(message gjson.Result) {
	tokens := message.Get("tokens")
	if !tokens.IsObject() || !c.isFromThisRun(message) {
		return
	}
	usage := Usage{
		InputTokens:  tokens.Get("input").Int() + tokens.Get("tool").Int(),
		OutputTokens: tokens.Get("output").Int() + tokens.Get("thoughts").Int(),
	}
	id := message.Get("id").Str
	c.tokens.InputTokens += usage.InputTokens - c.counted[id].InputTokens
	c.tokens.OutputTokens += usage.OutputTokens - c.counted[id].OutputTokens
	c.counted[id] = usage
}

// isNew reports true only the first time that it is given a key.
func (c *geminiChats) isNew(key string) bool {
	seen := c.logged[key]
	c.logged[key] = true
	return !seen
}

func (w *geminiWatch) readChats() {
	chats := &w.chats
	for _, file := range chats.main {
		file.readNew(func(message gjson.Result) {
			if message.Get("$set.sessionId").Exists() {
				chats.restored = time.Now()
			}
			if !chats.isFromThisRun(message) {
				return
			}
			chats.exists = true
			chats.count(message)
			w.followChat(message)
			if !w.Headless {
				w.narrateChat(message)
			}
		})
	}
	for _, path := range entryPaths(chats.subagentDir) {
		if chats.subagents[path] == nil {
			chats.subagents[path] = &recordFile{path: path}
		}
		chats.subagents[path].readNew(chats.count)
	}
}

// followChat takes what the hooks leave out.
func (w *geminiWatch) followChat(message gjson.Result) {
	turn := &w.turn
	text := geminiText(message.Get("content"))
	switch kind := message.Get("type").Str; {
	case kind == "gemini":
		turn.awaitsReply = false
		turn.replied = !message.Get("toolCalls.0").Exists()
		turn.result = cmp.Or(text, turn.result)
	case kind == "user" && message.Get("content.0.functionResponse").Exists():
		turn.tools = nil // A refused call has no hook for its end.
	case !turn.running:
		// The errors of a person's slash commands are written here too.
	case kind == "error" && !turn.replied:
		w.fail("", text)
	case kind == "info" && text == "Request cancelled.":
		turn.ending = true
		turn.awaitsReply = false
		turn.problem = ""
	}
	if turn.replied && !w.Headless {
		turn.problem = "" // The turn has got past it.
	}
}

// geminiText returns the words in content that is a string or a list of parts.
func geminiText(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, part := range content.Array() {
		if !part.Get("thought").Bool() {
			text.WriteString(part.Get("text").Str)
		}
	}
	return text.String()
}

func (w *geminiWatch) narrateChat(message gjson.Result) {
	text := geminiText(message.Get("content"))
	if text != "" && w.chats.isNew(message.Get("id").Str) {
		switch kind := message.Get("type").Str; {
		case kind == "user" && !strings.HasPrefix(text, "<session_context>"):
			w.narrator.prompt(text)
		case kind == "gemini":
			w.narrator.words(text)
		case kind == "error", text == "Request cancelled.":
			w.narrator.problem(text)
		}
	}
	for _, call := range message.Get("toolCalls").Array() {
		id := call.Get("id").Str
		if w.chats.isNew("call " + id) {
			w.narrator.call(call.Get("name").Str, call.Get("args"))
		}
		response := call.Get("result.0.functionResponse.response")
		if response.Exists() && w.chats.isNew("result "+id) {
			w.narrator.result(untrustedTags.Replace(cmp.Or(response.Get("output").Str, response.Get("error").Str)))
		}
	}
}

// untrustedTags are put round a tool's output, for the model's sake.
var untrustedTags = strings.NewReplacer("<untrusted_context>\n", "", "\n</untrusted_context>", "")

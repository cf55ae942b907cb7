package drivers

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// geminiStream is what a headless client has printed.
type geminiStream struct {
	// words are those of a message that is still coming in.
	words strings.Builder
	// hasStats is set once a process has given its own count of tokens. That covers
	// requests which no chat file holds, and beyondChats is the difference.
	hasStats    bool
	beyondChats Usage
	// earlier is what the processes before this one have used.
	earlier Usage
}

func (w *geminiWatch) headlessStatus() Status {
	switch {
	case w.conversation == "":
		return Status{Activity: ActivityStarting}
	case w.turn.problem != "":
		return Status{Activity: ActivityFailed}
	}
	return Status{Activity: ActivityWorking}
}

// Line implements [Watch].
func (w *geminiWatch) Line(text []byte) bool {
	line := gjson.ParseBytes(text)
	kind := line.Get("type").Str
	switch kind {
	case "init":
		w.startStream(line.Get("session_id").Str)
	case "result":
		w.takeResult(line)
	}
	// Output that the caller asked for is theirs, and stays as it is.
	isOurs := kind != "" && slices.Contains(w.Argv, streamFlag)
	if isOurs {
		w.narrateStream(line)
	}
	return isOurs
}

func (w *geminiWatch) chatHome() string { return filepath.Join(w.configDir, "tmp") }

// startStream does what the hooks would, in case they do not run.
func (w *geminiWatch) startStream(conversation string) {
	w.setConversation(conversation)
	w.turn.begun = true
	for _, path := range findGeminiChats(w.chatHome(), w.Dir, conversation) {
		w.chats.follow(path, conversation)
	}
}

func (w *geminiWatch) takeResult(line gjson.Result) {
	w.readChats()
	stats := line.Get("stats")
	if input := stats.Get("input_tokens").Int(); input > 0 {
		// Only the total has the model's thoughts in it.
		output := max(stats.Get("output_tokens").Int(), stats.Get("total_tokens").Int()-input)
		w.stream.hasStats = true
		w.stream.beyondChats = Usage{
			InputTokens:  max(w.stream.earlier.InputTokens+input-w.chats.tokens.InputTokens, 0),
			OutputTokens: max(w.stream.earlier.OutputTokens+output-w.chats.tokens.OutputTokens, 0),
		}
	}
	kind := line.Get("error.type").Str
	if line.Get("status").Str == "error" && kind != "FatalCancellationError" {
		w.fail(kind, cmp.Or(line.Get("error.message").Str, "the client reported an error"))
	}
}

func (w *geminiWatch) narrateStream(line gjson.Result) {
	if line.Get("role").Str == "assistant" {
		w.stream.words.WriteString(line.Get("content").Str)
		return
	}
	if words := w.stream.words.String(); words != "" {
		w.stream.words.Reset()
		w.turn.result = words
		w.narrator.words(words)
	}
	problem := line.Get("error.message").Str
	switch kind := line.Get("type").Str; {
	case kind == "message":
		w.narrator.prompt(line.Get("content").Str)
	case kind == "tool_use":
		w.narrator.call(line.Get("tool_name").Str, line.Get("parameters"))
	case kind == "tool_result":
		w.narrator.result(cmp.Or(problem, line.Get("output").Str))
	case kind == "error":
		w.narrator.problem(line.Get("message").Str)
	case problem != "":
		w.narrator.problem(problem)
	}
}

// Continue implements [Continuer].
func (w *geminiWatch) Continue(prompt string) []string {
	start := slices.Index(w.Argv, geminiFirstArg)
	if w.conversation == "" || start < 0 {
		return nil
	}
	prompt = withoutFileReferences(prompt)
	firstPrompts, args := takeFlag(withoutFlags(w.Argv[start:], geminiConversationFlags...), "--prompt")
	shortPrompts, args := takeFlag(args, "-p")
	if geminiCanResume(w.chatHome(), w.Dir, w.conversation) {
		args = append(args, resumeFlag+w.conversation)
	} else {
		// Its first turn was interrupted, and it has kept nothing of that.
		prompt = strings.Join(slices.Concat(firstPrompts, shortPrompts, []string{prompt}), "\n\n")
	}
	w.Argv = slices.Concat(w.Argv[:start], args, []string{"--prompt=" + prompt})
	w.stream.earlier = w.usage()
	w.startTurn()
	return w.Argv
}

package drivers

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

const (
	// The file can say idle for a moment when the agent is not. It must go on saying
	// so for idleHold, or for doubtfulIdleHold just where that is known to happen.
	idleHold         = 100 * time.Millisecond
	doubtfulIdleHold = 3 * time.Second
	// promptPatience is how long a ready client may take over its first prompt.
	promptPatience = 10 * time.Second
)

// claudeStatusFile is what the client last wrote in sessions/PID.json. The file is
// not documented, so all must still be safe without it.
type claudeStatusFile struct {
	path string
	// exists means that it gives a status and its time. A file of another shape counts as none.
	exists bool
	// missedSince is when it could no longer be read, or zero.
	missedSince time.Time
	// status is busy, shell, waiting or idle, and since is when it became so.
	status, waitingFor string
	since              time.Time
	// inbox is the socket that takes messages.
	inbox string
}

func (f *claudeStatusFile) read(w *claudeWatch) {
	if f.path == "" {
		f.path = w.findStatusFile()
	}
	text, err := os.ReadFile(f.path)
	if err != nil || !gjson.ValidBytes(text) {
		f.noteMissing(w)
		return
	}
	f.missedSince = time.Time{}
	file := gjson.ParseBytes(text)
	f.status = file.Get("status").Str
	f.waitingFor = file.Get("waitingFor").Str
	f.since = time.UnixMilli(file.Get("statusUpdatedAt").Int())
	f.inbox = file.Get("messagingSocketPath").Str
	f.exists = f.status != "" && file.Get("statusUpdatedAt").Type == gjson.Number
	if f.exists && !w.hasHooks {
		w.ready = cmp.Or(w.ready, time.Now())
		w.history.follow(file.Get("sessionId").Str, "", false)
	}
}

// noteMissing is patient, since the file goes when the client exits, and is not
// written in one step.
func (f *claudeStatusFile) noteMissing(w *claudeWatch) {
	f.missedSince = cmp.Or(f.missedSince, time.Now())
	if !f.exists || time.Since(f.missedSince) < doubtfulIdleHold {
		return
	}
	f.exists = false
	reliedOnIt := w.activity == ActivityWorking || w.activity == ActivityWaiting || !w.hasHooks
	if reliedOnIt && !w.Headless {
		w.set(ActivityUnknown, "the client's status file has gone")
	}
}

// findStatusFile returns "" if there is none yet. Where a script of the project's
// has started the client, the file is found by its conversation.
func (w *claudeWatch) findStatusFile() string {
	dir := filepath.Join(w.history.configDir, "sessions")
	own := strconv.Itoa(w.Console.PID())
	names := []string{own}
	if w.hasHooks && time.Since(w.ready) < promptPatience {
		names = append(names, state.Names(dir, ".json")...)
	}
	for _, name := range names {
		path := filepath.Join(dir, name+".json")
		text, _ := os.ReadFile(path) // A missing one matches nothing.
		file := gjson.ParseBytes(text)
		// A client that was killed leaves its file behind.
		isNew := file.Get("startedAt").Int() >= w.began.UnixMilli()
		isOurs := name == own || file.Get("sessionId").Str == w.history.conversation
		if !isNew || !isOurs {
			continue
		}
		if _, err := proc.Identify(int(file.Get("pid").Int())); err == nil {
			return path
		}
	}
	return ""
}

// followFile takes the file's word where it is later than the hooks'.
func (w *claudeWatch) followFile() {
	before := w.changed
	isLater := w.file.since.After(before)
	switch w.file.status {
	case "busy", "shell":
		w.turn.wasBusy = true
		switch {
		case w.activity == ActivityWaiting && isLater:
			w.leaveDialog()
		case w.activity != ActivityWorking && w.activity != ActivityWaiting && isLater:
			w.set(ActivityWorking, "")
		}
	case "waiting":
		w.enterDialog(isLater)
	case "idle":
		if w.isReallyIdle() {
			w.set(ActivityIdle, "")
		}
	default:
		// A headless client's hooks and output say all that is needed.
		if !w.Headless && (isLater || w.turn.stopped) {
			w.set(ActivityUnknown, "the client's status file has a status that is not known: "+w.file.status)
		}
	}
	// A change that the file told of dates from then, and not from this look. The client
	// may have moved on in between, and its next status must still count as later.
	if isLater && w.changed.After(before) {
		w.changed = w.file.since
	}
}

func (w *claudeWatch) enterDialog(isLater bool) {
	if w.activity == ActivityWaiting || !isLater {
		return
	}
	// The hook that describes a tool's dialog may still be on its way.
	const hookPatience = 400 * time.Millisecond
	if len(w.turn.tools) > 0 && time.Since(w.file.since) < hookPatience {
		return
	}
	// A host can answer before the client has drawn the dialog. The file then tells
	// of that dialog afterwards, until the client has read the answer.
	const answerLag = 3 * time.Second
	if time.Since(w.turn.answered) < answerLag {
		return
	}
	w.set(ActivityWaiting, "")
	w.dialog = &Question{ID: state.NewID(), Kind: AskDialog, Text: w.file.waitingFor}
	if len(w.turn.tools) == 1 {
		w.dialog.Text += " during " + describeCall(w.turn.tools[0].name, w.turn.tools[0].input)
	}
}

// leaveDialog follows a person's yes, which no hook tells of.
func (w *claudeWatch) leaveDialog() {
	w.endRequests(func(request *claudeRequest) bool { return request.asked.Before(w.file.since) })
	if len(w.requests) == 0 {
		w.set(ActivityWorking, "")
	}
}

func (w *claudeWatch) isReallyIdle() bool {
	held := time.Since(w.file.since)
	switch {
	case w.Headless, w.activity == ActivityIdle, w.activity == ActivityFailed:
		return false
	case w.activity == ActivityStarting || w.activity == ActivityWaiting && w.turn.tools == nil && !w.turn.wasBusy:
		return w.file.since.After(w.changed) && !w.awaitsFirstPrompt()
	case w.turn.stopped && w.turn.background == "":
		return true
	case w.turn.background != "" || !w.turn.wasBusy || !w.file.since.After(w.changed):
		return min(held, time.Since(w.changed)) > doubtfulIdleHold
	}
	return held > idleHold
}

func (w *claudeWatch) awaitsFirstPrompt() bool {
	return w.activity == ActivityStarting && w.Prompted && time.Since(w.ready) < promptPatience
}

// dialogFooter is under each of the dialogs that come before the first hook.
var dialogFooter = lazy.Regexp(`(?i)enter to (confirm|continue|select)|esc to (cancel|exit|reject)|❯ *\d\. `)

// doWithoutFile serves before the client has written its file, and if it never does.
func (w *claudeWatch) doWithoutFile() {
	switch {
	case w.ready.IsZero() && !w.Headless:
		w.lookForFirstDialog()
	case w.activity == ActivityStarting && !w.Headless && !w.awaitsFirstPrompt():
		w.set(ActivityIdle, "")
	case (w.activity == ActivityWorking || w.activity == ActivityWaiting) && w.Console.LastKey().After(w.changed):
		w.set(ActivityUnknown, "a person has pressed a key, and the client keeps no status file")
	}
}

// mayBeAtUnseenMenu is true where a person's key has taken the input box away. Only the
// file tells of a menu.
func (w *claudeWatch) mayBeAtUnseenMenu() bool {
	if w.file.exists || w.activity != ActivityIdle || !w.Console.LastKey().After(w.changed) {
		return false
	}
	_, hasBox := claudeBox(w.Console.Screen())
	return !hasBox
}

func (w *claudeWatch) lookForFirstDialog() {
	screen := w.Console.Screen()
	if !dialogFooter().MatchString(screen) {
		if w.activity == ActivityWaiting {
			w.set(ActivityStarting, "")
		}
		return
	}
	text := dialogText(screen)
	if w.dialog == nil || w.dialog.Text != text {
		w.set(ActivityWaiting, "")
		w.dialog = &Question{ID: state.NewID(), Kind: AskDialog, Text: text}
	}
}

// dialogText returns a dialog's words, without its frame and its cursor.
func dialogText(screen string) string {
	words := strings.FieldsFunc(screen, func(r rune) bool {
		isDrawing := r >= '─' && r <= '◿'
		return r == ' ' || r == '\n' || r == '❯' || r == '›' || isDrawing
	})
	return strings.Join(words, " ")
}

// deadline is when the client gives up on the call. It is zero where the call
// has no limit of its own.
func (t claudeTool) deadline(env environ.Env) time.Time {
	const bashLimit, mcpLimit = 2 * time.Minute, time.Hour
	milliseconds := func(text string) time.Duration {
		count, _ := strconv.Atoi(text) // Zero stands for none.
		return time.Duration(count) * time.Millisecond
	}
	switch {
	case t.name == "Bash":
		given := milliseconds(t.input.Get("timeout").Raw)
		return t.began.Add(cmp.Or(given, milliseconds(env.Get("BASH_DEFAULT_TIMEOUT_MS")), bashLimit)).UTC()
	case strings.HasPrefix(t.name, "mcp__"):
		return t.began.Add(cmp.Or(milliseconds(env.Get("MCP_TOOL_TIMEOUT")), mcpLimit)).UTC()
	}
	return time.Time{}
}

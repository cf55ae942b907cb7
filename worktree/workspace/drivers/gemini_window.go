package drivers

import (
	"cmp"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
)

const (
	// geminiDrawTime is how long the screen may trail the client. A dialog counts once
	// it has shown for so long. A busy screen is read no more often.
	geminiDrawTime = 250 * time.Millisecond
	// geminiEscPause keeps two presses of Esc apart. Together they would clear a draft.
	geminiEscPause = time.Second
)

// geminiTitle is the sign at the start of the client's title.
type geminiTitle string

const (
	titleNone    geminiTitle = ""
	titleReady   geminiTitle = "◇"
	titleWorking geminiTitle = "✦"
	titleAsks    geminiTitle = "✋"
)

func readGeminiTitle(title string) geminiTitle {
	sign, _, _ := strings.Cut(title, " ")
	switch geminiTitle(sign) {
	case titleReady, titleWorking, titleAsks:
		return geminiTitle(sign)
	case "⏲": // A command has printed nothing for a long time.
		return titleWorking
	}
	return titleNone
}

// geminiScreen is the text of the client's window, or "" if that cannot be read.
type geminiScreen string

var (
	// geminiFrame finds the top of each frame that is not inside another.
	geminiFrame = lazy.Regexp(`(?m)^ ?╭`)
	// geminiSpinner would make another dialog of each of its steps.
	geminiSpinner = lazy.Regexp(`\p{Braille}`)
	// geminiPromptLine starts the input box, and each earlier prompt too. Its sign shows the mode.
	geminiPromptLine = lazy.Regexp(`(?m)^(?:│ | ?)[>*!] (.*)$`)
	// geminiEmptyBox is the hint in a box that has no text, and takes words.
	geminiEmptyBox = lazy.Regexp(`^(Type your message or @path/to/file|Press 'Esc' for NORMAL mode\.)$`)
	// geminiToolDialog is in each dialog that a tool opens.
	geminiToolDialog = lazy.Regexp(`Allow once|No, suggest changes|Enter to (select|submit) .*Esc to cancel`)
)

// lastFrame returns the words in the frame that is lowest on the screen.
func (s geminiScreen) lastFrame() string {
	text := string(s)
	text = text[:max(strings.LastIndex(text, "╰"), 0)]
	if tops := geminiFrame().FindAllStringIndex(text, -1); len(tops) > 0 {
		text = text[tops[len(tops)-1][0]:]
	}
	return dialogText(geminiSpinner().ReplaceAllString(text, ""))
}

// dialog returns the words of a dialog that has taken the place of the input box, or "".
func (s geminiScreen) dialog() string {
	if !strings.HasSuffix(strings.TrimSpace(string(s)), "╯") {
		return ""
	}
	return s.lastFrame()
}

// box returns the first line in the input box, or "" if there is no box.
func (s geminiScreen) box() string {
	lines := geminiPromptLine().FindAllStringSubmatch(string(s), -1)
	if len(lines) == 0 || s.dialog() != "" {
		return ""
	}
	return strings.Trim(lines[len(lines)-1][1], " │")
}

func (s geminiScreen) hasEmptyBox() bool { return geminiEmptyBox().MatchString(s.box()) }

// hasQueuedPrompt reports whether the client keeps a prompt back until its servers have started.
func (s geminiScreen) hasQueuedPrompt() bool { return strings.Contains(string(s), "Queued (press") }

// geminiWindow is what was last seen of the client's window.
type geminiWindow struct {
	title      geminiTitle
	titleSince time.Time
	screen     geminiScreen
	readAt     time.Time
	// everRead is set once the screen could be read.
	everRead bool
	// unrecognised is since when it has shown neither the box nor a dialog, or zero.
	unrecognised time.Time
	// dialog is one of the client's own. dialogSince is when any last began or ceased to show.
	dialog      *Question
	dialogSince time.Time
}

func (w *geminiWatch) readWindow() {
	window := &w.window
	if title := readGeminiTitle(w.Console.Title()); title != window.title {
		window.title = title
		window.titleSince = time.Now()
	}
	// A client at work draws all the time, and each reading runs a program.
	if window.title == titleWorking && time.Since(window.readAt) < geminiDrawTime {
		return
	}
	window.screen = geminiScreen(w.Console.Screen())
	window.readAt = time.Now()
	window.everRead = window.everRead || window.screen != ""

	text := window.screen.dialog()
	if text != "" || window.screen.box() != "" {
		window.unrecognised = time.Time{}
	} else if window.unrecognised.IsZero() {
		window.unrecognised = time.Now()
	}
	if len(w.requests) > 0 && geminiToolDialog().MatchString(text) {
		text = ""
	}
	if (text == "") != (window.dialog == nil) {
		window.dialogSince = time.Now()
	}
	if text == "" {
		window.dialog = nil
	} else if window.dialog == nil || window.dialog.Text != text {
		window.dialog = &Question{ID: state.NewID(), Kind: AskDialog, Text: text}
	}
}

// lookAtWindow returns the activity of a client that is not headless, and its question.
func (w *geminiWatch) lookAtWindow() Status {
	w.readWindow()
	w.releasePrompt()
	w.followTitle()
	w.followRequests()
	w.followInterrupt()
	w.followMessage()

	window := &w.window
	unseenDialog := Status{Activity: ActivityUnknown, Detail: "the client may be at a dialog: its screen does not show its input box"}
	switch {
	case w.isAtOwnDialog():
		return Status{Activity: ActivityWaiting, Question: window.dialog}
	case w.lacksTitle():
		return Status{Activity: ActivityUnknown, Detail: "the client's title does not show its state"}
	case window.titleSince.IsZero():
		return Status{Activity: ActivityStarting}
	case w.openRequest() != nil:
		return Status{Activity: ActivityWaiting, Question: &w.openRequest().Question}
	case window.title == titleAsks && w.mayBeAtUnseenDialog():
		return unseenDialog
	case w.turn.running, w.isTellingDenials():
		return Status{Activity: ActivityWorking}
	case w.isStarting():
		return Status{Activity: ActivityStarting}
	case w.turn.problem != "":
		return Status{Activity: ActivityFailed}
	case w.mayBeAtUnseenDialog():
		return unseenDialog
	case w.lacksEnd():
		return Status{Activity: ActivityUnknown, Detail: "its turn has ended, and no chat file says whether it failed"}
	}
	return Status{Activity: ActivityIdle}
}

// lacksEnd reports whether a turn may have failed unseen. The hooks say the same of an
// error as of Esc.
func (w *geminiWatch) lacksEnd() bool {
	isUnrecorded := !w.chats.exists || w.turn.awaitsReply
	return w.turn.begun && isUnrecorded && w.turn.result == ""
}

// mayBeAtUnseenDialog is true of a screen that has long shown nothing that is known.
func (w *geminiWatch) mayBeAtUnseenDialog() bool {
	since := w.window.unrecognised
	return !since.IsZero() && time.Since(since) > doubtfulIdleHold
}

// lacksTitle is patient, since the client also clears its title as it exits.
func (w *geminiWatch) lacksTitle() bool {
	missedSince := cmp.Or(w.window.titleSince, w.firstHook, time.Now())
	return w.window.title == titleNone && time.Since(missedSince) > doubtfulIdleHold
}

// isAtOwnDialog is false of a dialog behind which the agent works on, as its hooks show.
func (w *geminiWatch) isAtOwnDialog() bool {
	window := &w.window
	if window.dialog == nil || window.readAt.Sub(window.dialogSince) < geminiDrawTime {
		return false
	}
	worksOn := w.turn.running && window.title != titleAsks && w.lastHook.After(window.dialogSince)
	return !worksOn
}

// followTitle ends a turn once the title says so. The title trails the hooks, so it
// is believed at once only where something else has announced the end.
func (w *geminiWatch) followTitle() {
	switch w.window.title {
	case titleWorking, titleAsks:
		w.turn.begun = true
		w.turn.running = true
	case titleReady:
		held := min(time.Since(w.window.titleSince), time.Since(w.lastHook))
		isAnnounced := w.turn.ending || w.firstHook.IsZero()
		if w.turn.running && (held > doubtfulIdleHold || isAnnounced && held > idleHold) {
			w.readChats() // It may have gained the error since this look began.
			w.endTurn()
		}
	}
}

// isStarting covers the time in which the title says Ready, though the client may yet
// open a dialog or submit its first prompt.
func (w *geminiWatch) isStarting() bool {
	if w.turn.begun || w.wasIdle {
		return false
	}
	if w.window.dialog != nil || w.isRestoring() || w.Prompted && w.window.screen.hasQueuedPrompt() {
		return true
	}
	patience := 2 * geminiDrawTime
	if w.Prompted || w.firstHook.IsZero() {
		patience = promptPatience
	}
	quiet := min(time.Since(w.window.titleSince), time.Since(w.window.dialogSince), time.Since(w.firstHook))
	return quiet < patience
}

// Interrupt implements [Watch].
func (w *geminiWatch) Interrupt() error {
	if w.window.dialog != nil && !geminiToolDialog().MatchString(w.window.dialog.Text) {
		return fault.Errorf(ErrUnsupported, "Esc might answer the client's own dialog, which is for a person at the window")
	}
	w.denials = nil
	if w.turn.running && w.turn.interrupted.IsZero() {
		w.pressEsc()
	}
	return nil
}

func (w *geminiWatch) pressEsc() {
	w.Console.Press("\x1b")
	w.turn.interrupted = time.Now()
	w.turn.awaitsReply = false
	if len(w.requests) > 0 {
		w.requests[0].keys = nil
		w.requests[0].pressed = time.Now()
	}
}

// followInterrupt presses Esc until the turn ends. At a tool's dialog one press only
// refuses that tool, and others may be waiting.
func (w *geminiWatch) followInterrupt() {
	pressed := w.turn.interrupted
	goesOn := w.window.title != titleReady && !w.turn.ending && w.window.dialog == nil
	if !pressed.IsZero() && goesOn && time.Since(pressed) > geminiEscPause {
		w.pressEsc()
	}
}

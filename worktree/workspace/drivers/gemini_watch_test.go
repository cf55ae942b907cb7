package drivers_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

const (
	geminiReady   = "◇  Ready (repo)"
	geminiWorking = "✦  Working… (repo)"
	geminiAsks    = "✋  Action Required (repo)"
	geminiBox     = "────\n >   Type your message or @path/to/file\n────\n workspace\n"
	geminiDialog  = "╭──╮\n│ ● 1. Allow once │\n╰──╯\n"
)

// geminiStandIn is a window of which a test can take any signal away.
type geminiStandIn struct {
	drivers.Console
	watch         drivers.Watch
	title, screen string
	chat          string
	lastKey       time.Time
	// keys has all that was pressed or typed.
	keys string
}

func (g *geminiStandIn) Title() string      { return g.title }
func (g *geminiStandIn) Screen() string     { return g.screen }
func (g *geminiStandIn) LastKey() time.Time { return g.lastKey }
func (g *geminiStandIn) Press(keys string)  { g.keys += keys }
func (g *geminiStandIn) Log(string)         {}
func (g *geminiStandIn) Heard(string)       {}

func (g *geminiStandIn) Type(text string) bool {
	g.keys += text
	return true
}

type geminiHook struct {
	payload string
	held    bool
}

func (h *geminiHook) Payload() []byte { return []byte(h.payload) }
func (h *geminiHook) Hold()           { h.held = true }
func (h *geminiHook) Reply([]byte)    { h.held = false }
func (h *geminiHook) Waiting() bool   { return h.held }

// withGemini runs a test on a clock that does not really wait.
func withGemini(t *testing.T, test func(*testing.T, *geminiStandIn)) {
	synctest.Test(t, func(t *testing.T) {
		g := &geminiStandIn{title: geminiReady, screen: geminiBox, chat: t.TempDir() + "/chat.jsonl"}
		g.watch = drivers.Gemini{}.Watch(drivers.Run{Console: g, Env: []string{"GEMINI_CLI_HOME=" + t.TempDir()}})
		test(t, g)
	})
}

func (g *geminiStandIn) hook(event, members string) *geminiHook {
	hook := &geminiHook{payload: fmt.Sprintf(`{"hook_event_name":%q,"session_id":"c","transcript_path":%q%s}`, event, g.chat, members)}
	g.watch.Signal(hook)
	return hook
}

func (g *geminiStandIn) ask(command string) *geminiHook {
	g.hook("BeforeTool", fmt.Sprintf(`,"tool_name":"run_shell_command","tool_input":{"command":%q}`, command))
	return g.hook("Notification", fmt.Sprintf(`,"notification_type":"ToolPermission","details":{"type":"exec","command":%q}`, command))
}

// show changes the window, and returns the status once that has settled.
func (g *geminiStandIn) show(title, screen string) drivers.Status {
	g.title = title
	g.screen = screen
	g.watch.Look()
	time.Sleep(4 * time.Second)
	return g.watch.Look()
}

func TestGeminiWithoutItsTitleIsUnknownAndGetsNoKeys(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.title = "Gemini CLI (repo)"
		g.hook("BeforeAgent", "")
		Equal(t, g.ask("ls").held, false)
		Equal(t, g.show(g.title, geminiBox).Activity, drivers.Unknown)
		_, err := g.watch.Deliver("[message a] Hello.")
		Is(t, err, drivers.ErrUnsupported)
		Equal(t, g.keys, "")
	})
}

func TestGeminiWithoutItsChatFileIsUnknownAfterATurnThatMayHaveFailed(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.hook("BeforeAgent", "")
		g.hook("AfterAgent", `,"prompt_response":"[no response text]"`)
		status := g.show(geminiReady, geminiBox)
		Equal(t, status.Activity, drivers.Unknown)
		Contains(t, status.Usage.Missing, "the tokens")

		g.hook("BeforeAgent", "")
		g.hook("AfterAgent", `,"prompt_response":"Done."`)
		status = g.show(geminiReady, geminiBox)
		Equal(t, []string{string(status.Activity), status.Result}, []string{"idle", "Done."})
	})
}

func TestGeminiWithoutItsScreenGetsNoKeys(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.screen = ""
		g.hook("SessionStart", "")
		Equal(t, g.show(geminiReady, "").Activity, drivers.Unknown) // It may be at a dialog of its own.
		_, err := g.watch.Deliver("[message a] Hello.")
		Is(t, err, drivers.ErrUnsupported)

		g.hook("BeforeAgent", "")
		g.ask("ls")
		Equal(t, g.show(geminiAsks, "").Detail, "permission for run_shell_command: ls")
		Is(t, g.watch.Answer(drivers.Answer{Allow: true}), drivers.ErrUnsupported)
		Equal(t, g.keys, "")
	})
}

func TestGeminiWithAScreenOfAnotherFormIsUnknown(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.hook("SessionStart", "")
		Equal(t, g.show(geminiReady, "Trust this folder? y/n").Activity, drivers.Unknown)
		Equal(t, Must(g.watch.Deliver("[message a] Hello.")), false)
		Equal(t, g.show(geminiReady, geminiBox).Activity, drivers.Idle)

		g.hook("BeforeAgent", "")
		g.ask("ls")
		Equal(t, g.show(geminiAsks, "Run ls? y/n").Activity, drivers.Unknown)
		Equal(t, g.keys, "")
	})
}

func TestGeminiWithoutHooksHasOnlyAPersonAnswerItsDialogs(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		Equal(t, g.show(geminiWorking, geminiBox).Activity, drivers.Working)
		Equal(t, g.show(geminiAsks, geminiDialog).Question.Kind, drivers.AskDialog)
		Equal(t, g.show(geminiReady, geminiBox).Activity, drivers.Unknown)
	})
}

func TestGeminisNextDialogWaitsUntilTheLastHasClosed(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.hook("BeforeAgent", "")
		Equal(t, g.ask("first").held, false)
		second := g.ask("second")
		Equal(t, g.show(geminiAsks, geminiDialog).Question.Text, "first")
		Equal(t, second.held, true)

		g.lastKey = time.Now()
		Is(t, g.watch.Answer(drivers.Answer{Allow: true}), drivers.ErrInvalid)
		Equal(t, g.keys, "")
		g.title = geminiWorking
		g.watch.Look()
		Equal(t, second.held, false)
		Equal(t, g.show(geminiAsks, geminiDialog).Question.Text, "second")
	})
}

// The client uses the same title for a command that has gone quiet.
func TestGeminisQuietCommandIsNoDialog(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.hook("BeforeAgent", "")
		Equal(t, g.show(geminiAsks, geminiBox).Activity, drivers.Working)
	})
}

func TestGeminisErrorsAreToldApart(t *testing.T) {
	for text, want := range map[string]drivers.Failure{
		`{\"error\": {\"code\": 401}}`:          drivers.FailureLogin,
		"Your project has hit its spending cap": drivers.FailureCredit,
		"Resource has been exhausted":           drivers.FailureRateLimit,
		"Internal error":                        drivers.FailureOther,
	} {
		withGemini(t, func(t *testing.T, g *geminiStandIn) {
			g.hook("BeforeAgent", "")
			line := fmt.Sprintf(`{"id":"e","timestamp":%q,"type":"error","content":%q}`, time.Now().Format(time.RFC3339), text)
			Check(t, os.WriteFile(g.chat, []byte(line+"\n"), 0o600))
			Equal(t, g.show(geminiReady, geminiBox).Failure, want)
		})
	}
}

func TestGeminisOptionsReplaceTheCallersOwn(t *testing.T) {
	w := New(t)
	request := requestForDB(t, w)
	request.Model = "flash"
	request.Resume = "abc"
	request.Args = []string{"-m", "pro", "--session-id=old", "-p", "Go."}
	request.Signal = []string{"signal"}
	invocation := Must(drivers.Gemini{}.Prepare(t.Context(), request))
	Equal(t, strings.Join(invocation.Args, " "), "--skip-trust --model=flash --resume=abc -p Go.")
	Equal(t, invocation.Headless, true)
	Equal(t, drivers.Gemini{}.CanResume(request), false)
}

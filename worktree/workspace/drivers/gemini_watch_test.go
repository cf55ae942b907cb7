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

// geminiStandIn gives a watch what Gemini CLI would.
type geminiStandIn struct {
	standInConsole
	watch drivers.Watch
	chat  string
}

// withGemini runs a test on a clock that does not really wait.
func withGemini(t *testing.T, test func(*testing.T, *geminiStandIn)) {
	synctest.Test(t, func(t *testing.T) {
		g := &geminiStandIn{chat: t.TempDir() + "/chat.jsonl"}
		g.title = geminiReady
		g.screen = geminiBox
		g.watch = drivers.Gemini{}.Watch(drivers.Run{Console: g, Env: []string{"GEMINI_CLI_HOME=" + t.TempDir()}})
		test(t, g)
	})
}

func (g *geminiStandIn) hook(event, members string) *hookRun {
	hook := &hookRun{payload: fmt.Sprintf(`{"hook_event_name":%q,"session_id":"c","transcript_path":%q%s}`, event, g.chat, members)}
	g.watch.Signal(hook)
	return hook
}

func (g *geminiStandIn) ask(command string) *hookRun {
	g.hook("BeforeTool", fmt.Sprintf(`,"tool_name":"run_shell_command","tool_input":{"command":%q}`, command))
	return g.hook("Notification", fmt.Sprintf(`,"notification_type":"ToolPermission","details":{"type":"exec","command":%q}`, command))
}

// record adds a message to the chat file.
func (g *geminiStandIn) record(t *testing.T, kind, text string) {
	earlier, _ := os.ReadFile(g.chat) // At first there is none.
	line := fmt.Sprintf(`{"id":"%d","timestamp":%q,"type":%q,"content":%q}`+"\n", len(earlier), time.Now().Format(time.RFC3339), kind, text)
	Check(t, os.WriteFile(g.chat, append(earlier, line...), 0o600))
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
		Equal(t, g.show(g.title, geminiBox).Activity, drivers.ActivityUnknown)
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
		Equal(t, status.Activity, drivers.ActivityUnknown)
		Contains(t, status.Usage.Missing, "the tokens")

		g.hook("BeforeAgent", "")
		g.hook("AfterAgent", `,"prompt_response":"Done."`)
		status = g.show(geminiReady, geminiBox)
		Equal(t, []string{string(status.Activity), status.Result}, []string{"idle", "Done."})
	})
}

func TestGeminiIsUnknownWhereItsChatFileDoesNotSayHowATurnEnded(t *testing.T) {
	for _, c := range []struct {
		kind, text string
		want       drivers.Activity
	}{
		{kind: "error", text: "Broken.", want: drivers.ActivityFailed},
		{kind: "a_new_name", text: "Broken.", want: drivers.ActivityUnknown},
		{kind: "info", text: "Request cancelled.", want: drivers.ActivityIdle},
		{kind: "info", text: "Some other note.", want: drivers.ActivityUnknown},
	} {
		withGemini(t, func(t *testing.T, g *geminiStandIn) {
			g.hook("BeforeAgent", "")
			g.record(t, "user", "Go.")
			g.record(t, c.kind, c.text)
			g.hook("AfterAgent", `,"prompt_response":"[no response text]"`)
			Equal(t, g.show(geminiReady, geminiBox).Activity, c.want)
		})
	}
}

func TestGeminiSaysWhenItsChatFileGivesNoTokens(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.hook("BeforeAgent", "")
		g.record(t, "gemini", "Done.")
		status := g.show(geminiReady, geminiBox)
		Equal(t, status.Activity, drivers.ActivityIdle)
		Contains(t, status.Usage.Missing, "the tokens")
	})
}

func TestAResumedGeminiGetsItsPromptThoughItNeverSaysThatItIsRestored(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.watch = drivers.Gemini{}.Watch(drivers.Run{Console: g, Resumed: "c", Env: []string{"GEMINI_CLI_HOME=" + t.TempDir()}})
		prompt := g.hook("BeforeAgent", "")
		Equal(t, prompt.held, true)
		time.Sleep(time.Minute)
		g.watch.Look()
		Equal(t, prompt.held, false)
	})
}

// The key that allows a tool would pick the first choice of a question.
func TestOnlyAPersonAnswersADialogWhoseKindGeminiDoesNotGive(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.hook("BeforeAgent", "")
		g.hook("Notification", `,"notification_type":"ToolPermission","details":{"kind":"ask_user"}`)
		Equal(t, g.show(geminiAsks, geminiDialog).Question.Kind, drivers.AskDialog)
	})
}

func TestGeminiWithoutItsScreenGetsNoKeys(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		g.screen = ""
		g.hook("SessionStart", "")
		Equal(t, g.show(geminiReady, "").Activity, drivers.ActivityUnknown) // It may be at a dialog of its own.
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
		Equal(t, g.show(geminiReady, "Trust this folder? y/n").Activity, drivers.ActivityUnknown)
		Equal(t, Must(g.watch.Deliver("[message a] Hello.")), false)
		Equal(t, g.show(geminiReady, geminiBox).Activity, drivers.ActivityIdle)

		g.hook("BeforeAgent", "")
		g.ask("ls")
		Equal(t, g.show(geminiAsks, "Run ls? y/n").Activity, drivers.ActivityUnknown)
		Equal(t, g.keys, "")
	})
}

func TestGeminiWithoutHooksHasOnlyAPersonAnswerItsDialogs(t *testing.T) {
	withGemini(t, func(t *testing.T, g *geminiStandIn) {
		Equal(t, g.show(geminiWorking, geminiBox).Activity, drivers.ActivityWorking)
		Equal(t, g.show(geminiAsks, geminiDialog).Question.Kind, drivers.AskDialog)
		Equal(t, g.show(geminiReady, geminiBox).Activity, drivers.ActivityUnknown)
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
		Equal(t, g.show(geminiAsks, geminiBox).Activity, drivers.ActivityWorking)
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
			g.record(t, "error", text)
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

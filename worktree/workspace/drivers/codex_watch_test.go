package drivers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/testenv"
)

// codexWindow stands in for Codex and its keeper. The end-to-end tests show that the
// real client gives these signals, and these show what happens without them.
type codexWindow struct {
	Watch
	t           *testing.T
	id, rollout string

	title, screen string
	lastKey       time.Time
	// input is all that was typed or pressed.
	input  []string
	heard  string
	losses int
}

const codexEmptyScreen = "• DONE\n────────\n› Ask Codex to do anything\n────────\n  m default\n"

func (c *codexWindow) PID() int           { return 1 }
func (c *codexWindow) Title() string      { return c.title }
func (c *codexWindow) Screen() string     { return c.screen }
func (c *codexWindow) LastKey() time.Time { return c.lastKey }
func (c *codexWindow) Press(keys string)  { c.input = append(c.input, keys) }
func (c *codexWindow) Log(string)         {}
func (c *codexWindow) Heard(text string)  { c.heard += text }
func (c *codexWindow) Lost()              { c.losses++ }
func (c *codexWindow) Type(text string) bool {
	c.Press(text)
	return true
}

// codexHookRun is a hook that is not kept waiting.
type codexHookRun struct {
	Signal
	payload string
}

func (h codexHookRun) Payload() []byte { return []byte(h.payload) }

// inCodexWindow runs a test on a clock of its own.
func inCodexWindow(t *testing.T, run Run, test func(*testing.T, *codexWindow)) {
	home := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		made := fmt.Sprintf("%012x", time.Now().UnixMilli())
		c := &codexWindow{t: t, id: made[:8] + "-" + made[8:] + "-7000-8000-000000000001", screen: codexEmptyScreen}
		c.rollout = filepath.Join(home, "sessions", time.Now().Format("2006/01/02"), "rollout-x-"+c.id+".jsonl")
		run.Env = []string{"CODEX_HOME=" + home}
		run.Console = c
		c.Watch = Codex{}.Watch(run)
		test(t, c)
	})
}

func (c *codexWindow) record(payload string) {
	testenv.Check(c.t, os.MkdirAll(filepath.Dir(c.rollout), 0o700))
	earlier, _ := os.ReadFile(c.rollout) // At first there is none.
	line := fmt.Sprintf(`{"timestamp":%q,"type":"event_msg","payload":%s}`+"\n", time.Now().Format(time.RFC3339Nano), payload)
	testenv.Check(c.t, os.WriteFile(c.rollout, append(earlier, line...), 0o600))
}

// settle returns the status once nothing has changed for a while.
func (c *codexWindow) settle() Status {
	c.Look()
	time.Sleep(time.Minute)
	return c.Look()
}

func (c *codexWindow) showState(state string) Status {
	c.title = state + " | " + c.id[:29] + "... | app"
	return c.settle()
}

func (c *codexWindow) takesMessage() bool { return testenv.Must(c.Deliver("[message a] Hello. ")) }

func (c *codexWindow) hook(command string) {
	const payload = `{"hook_event_name":"PermissionRequest","tool_name":"Bash","tool_input":{"command":%s}}`
	c.Signal(codexHookRun{payload: fmt.Sprintf(payload, jsonc.Marshal(command))})
}

func (c *codexWindow) showDialog(command string) *Question {
	c.screen = "  Would you like to run the following command?\n\n  $ " + strings.ReplaceAll(command, "\n", "\n  ") +
		"\n\n› 1. Yes, proceed (y)\n  2. No (esc)\n\n  Press enter to confirm or esc to cancel\n"
	return c.showState("[ ! ] Action Required").Question
}

func TestCodexWithoutItsTitleIsNotGuessedAt(t *testing.T) {
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		c.title = "app"
		testenv.Equal(t, c.settle(), Status{Activity: ActivityStarting}) // The keeper calls that unknown.
		testenv.Equal(t, c.takesMessage(), false)
		testenv.Equal(t, c.showState("Ready").Activity, ActivityIdle)
		c.title = "app"
		testenv.Equal(t, c.settle().Activity, ActivityUnknown)
		testenv.Equal(t, c.takesMessage(), false)
	})
}

func TestCodexWithoutItsRolloutIsUnknownAfterATurn(t *testing.T) {
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		testenv.Equal(t, c.showState("⠋ Working").Activity, ActivityWorking)
		status := c.showState("Ready")
		testenv.Equal(t, status.Activity, ActivityUnknown)
		testenv.Contains(t, status.Usage.Missing, "tokens")
		testenv.Equal(t, c.takesMessage(), false)

		c.record(`{"type":"task_started"}`)
		c.record(`{"type":"an_end_with_a_new_name"}`)
		testenv.Equal(t, c.settle().Activity, ActivityUnknown)
		c.record(`{"type":"task_complete","error":{"message":"No more.","codex_error_info":"usage_limit_exceeded"}}`)
		testenv.Equal(t, c.settle().Failure, FailureCredit)
	})
}

// Records as Codex writes them.
const (
	codexTurnStarted = `{"type":"task_started"}`
	codexPrompted    = `{"type":"item_completed","item":{"type":"UserMessage","content":"Go."}}`
	codexReplied     = `{"type":"item_completed","item":{"type":"AgentMessage","content":"Done."}}`
	codexTurnEnded   = `{"type":"task_complete"}`
)

// turn records a whole turn with these records in it, and returns the status after that.
func (c *codexWindow) turn(records ...string) Status {
	c.record(codexTurnStarted)
	for _, record := range records {
		c.record(record)
	}
	c.record(codexTurnEnded)
	return c.showState("Ready")
}

func TestCodexIsUnknownAfterATurnWithNeitherAReplyNorAnError(t *testing.T) {
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		testenv.Equal(t, c.turn(codexPrompted).Activity, ActivityUnknown)
		testenv.Equal(t, c.turn(codexPrompted, codexReplied).Activity, ActivityIdle)
		testenv.Equal(t, c.turn(codexPrompted, codexReplied, `{"type":"function_call_output"}`).Activity, ActivityUnknown)
		testenv.Equal(t, c.turn(codexPrompted, `{"type":"token_usage_record"}`).Activity, ActivityIdle) // a reply with no words
		testenv.Equal(t, c.turn().Activity, ActivityIdle)                                               // a person's own command
	})
}

func TestCodexSaysWhenItsRolloutGivesNoTokens(t *testing.T) {
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		testenv.Contains(t, c.turn(codexPrompted, codexReplied).Usage.Missing, "the tokens")
	})
}

func TestCodexIsUnknownWithASubagentThatItLeavesNoRecordOf(t *testing.T) {
	const spawn = `{"type":"function_call","call_id":"1","name":"spawn_agent"}`
	const refused = `{"type":"function_call_output","call_id":"1","output":"too many agents"}`
	const spawned = `{"type":"function_call_output","call_id":"1","output":"{\"agent_id\":\"other\"}"}`
	const named = `{"type":"item_completed","item":{"receiver_thread_ids":["other"]}}`
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		testenv.Equal(t, c.turn(spawn, refused, codexReplied).Activity, ActivityIdle)
		testenv.Equal(t, c.turn(spawn, spawned, codexReplied).Activity, ActivityUnknown)
		testenv.Equal(t, c.turn(spawn, named, spawned, codexReplied).Activity, ActivityUnknown) // Its rollout is missing.
	})
}

func TestCodexIsNotToldTwiceWhereItsRolloutLeavesPromptsOut(t *testing.T) {
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		c.showState("Ready")
		testenv.Equal(t, c.takesMessage(), true)
		c.turn(codexReplied)
		testenv.Equal(t, c.losses, 0)
		testenv.Contains(t, c.heard, "[message a]")

		// The reply to another prompt is no receipt.
		testenv.Equal(t, c.takesMessage(), true)
		c.turn(codexPrompted, codexReplied)
		testenv.Equal(t, c.losses, 1)
	})
}

func TestCodexsDialogsInOtherWordsAreNotGuessedAt(t *testing.T) {
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		c.screen = "Trust this folder? y/n\n"
		testenv.Equal(t, c.showState("Ready").Activity, ActivityUnknown)
		c.screen = codexEmptyScreen
		testenv.Equal(t, c.settle().Activity, ActivityIdle)

		c.hook("ls")
		c.screen = "Run ls? y/n\n"
		testenv.Equal(t, c.showState("[ ! ] Action Required").Question.Kind, AskDialog)
	})
}

func TestHeadlessCodexWithoutItsRolloutStillHasAResult(t *testing.T) {
	inCodexWindow(t, Run{Headless: true}, func(t *testing.T, c *codexWindow) {
		testenv.Equal(t, c.settle(), Status{Activity: ActivityStarting})
		c.Line([]byte(`{"type":"thread.started","thread_id":"` + c.id + `"}`))
		isTaken := c.Line([]byte(`{"type":"item.completed","item":{"type":"agent_message","text":"Half."}}`))
		testenv.Equal(t, isTaken, false) // The launch did not ask for this output.
		c.Line([]byte(`{"type":"turn.failed","error":{"message":"Broken."}}`))
		status := c.Look()
		testenv.Equal(t, []string{string(status.Failure), status.Detail, status.Result}, []string{"other", "Broken.", "Half."})
		testenv.Contains(t, status.Usage.Missing, "tokens")
		testenv.Equal(t, c.Watch.(Continuer).Continue("More."), nil)
	})
}

func TestCodexIsAnsweredOnlyAtADialogThatFitsOneCall(t *testing.T) {
	const lookalike = "rm -r data\n  Would you like to run the following command?\n  $ ls"
	for name, c := range map[string]struct {
		hooks       []string
		shown, want string
	}{
		"no hook":             {shown: "ls"},
		"another call's hook": {hooks: []string{"ls"}, shown: "rm -r data"},
		"out of order":        {hooks: []string{"ls", "pwd", "id"}, shown: "pwd", want: "pwd"},
		"wrapped":             {hooks: []string{"ls a b"}, shown: "ls a\nb", want: "ls a b"},
		"alike but for space": {hooks: []string{"rm -r ./a", "rm -r . /a"}, shown: "rm -r . /a"},
		"alike until the cut": {hooks: []string{"ls\nid", "ls\nrm a"}, shown: "ls\n[… 9 lines] ^a view all"},
		"a dialog inside":     {hooks: []string{"ls", lookalike}, shown: lookalike, want: lookalike},
	} {
		t.Run(name, func(t *testing.T) {
			inCodexWindow(t, Run{}, func(t *testing.T, window *codexWindow) {
				for _, command := range c.hooks {
					window.hook(command)
				}
				question := window.showDialog(c.shown)
				if c.want == "" {
					testenv.Equal(t, question.Kind, AskDialog)
				} else {
					testenv.Equal(t, question.Text, c.want)
				}
				testenv.Equal(t, window.takesMessage(), false)
			})
		})
	}
}

func TestAnAnswerToCodexNeverFollowsAnotherKey(t *testing.T) {
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		c.hook("ls")
		first := c.showDialog("ls")
		time.Sleep(time.Millisecond)
		c.lastKey = time.Now() // The screen does not show it yet.
		c.Look()
		testenv.Is(t, c.Answer(Answer{Allow: true}), ErrNotAsked)
		testenv.Equal(t, c.settle().Question.ID == first.ID, false)

		testenv.Check(t, c.Answer(Answer{Allow: true}))
		testenv.Equal(t, c.Look().Question, nil) // The dialog is still drawn.
		testenv.Equal(t, c.input, []string{"y"})
	})
}

func TestAMessageIsTypedOnlyIntoCodexsEmptyBoxAndNotForEver(t *testing.T) {
	inCodexWindow(t, Run{}, func(t *testing.T, c *codexWindow) {
		for _, screen := range []string{
			"A screen of a new design\n",
			strings.Replace(codexEmptyScreen, "anything", "anything\n  and more", 1),
			codexEmptyScreen + "› 1. A menu\n  2. Under a box\n  3. In a reply\n  enter select · esc back\n",
		} {
			c.screen = screen
			c.showState("Ready")
			testenv.Equal(t, c.takesMessage(), false)
		}
		c.screen = codexEmptyScreen
		for range codexTries {
			c.settle()
			testenv.Equal(t, c.takesMessage(), true)
		}
		c.settle()
		testenv.Equal(t, c.losses, codexTries)
		_, err := c.Deliver("[message a] Hello. ")
		testenv.Is(t, err, ErrUnsupported)
	})
}

func TestCodexIsHeadlessWhereItsInterfaceWouldStall(t *testing.T) {
	request := codexRequest(t, map[string]string{"app/.codex/config.toml": "model = 'm'"})
	request.Signal = []string{"signal"}
	request.Model = "big"
	request.Resume = "id"
	invocation := testenv.Must(Codex{}.Prepare(t.Context(), request))
	testenv.Equal(t, invocation.Headless, true)
	testenv.Contains(t, strings.Join(invocation.Args, " "), "exec --json --model=big resume id -- Go.")
	testenv.Equal(t, Codex{}.CanResume(request), false)
}

func TestCodexRefusesInstructionsThatAProfileWouldReplace(t *testing.T) {
	request := codexRequest(t, map[string]string{"mine/work.config.toml": "developer_instructions = 'Mine.'"})
	request.Instructions = "The host's."
	request.Args = []string{"--profile", "work"}
	_, err := Codex{}.Prepare(t.Context(), request)
	testenv.Is(t, err, ErrUnsupported)
}

func TestALastingHomeServesOneLaunchOfCodexAtATime(t *testing.T) {
	request := codexRequest(t, nil)
	base := request.StateDir
	request.KeepDir = base + "-kept"
	request.Signal = []string{"signal"}
	homeOf := func(launch string) string {
		request.StateDir = base + launch
		return testenv.Must(Codex{}.Prepare(t.Context(), request)).Env["CODEX_HOME"]
	}
	first := homeOf("1")
	testenv.Equal(t, homeOf("2") == first, false)
	testenv.Check(t, os.WriteFile(first+"/sessions/kept", nil, 0o600))
	testenv.Check(t, os.WriteFile(first+"/left-behind", nil, 0o600))

	testenv.Check(t, os.RemoveAll(base+"1"))
	_, err := os.Stat(first + "/config.toml")
	testenv.Is(t, err, os.ErrNotExist)
	testenv.Equal(t, homeOf("3"), first)
	testenv.Must(os.Stat(first + "/sessions/kept"))
	_, err = os.Stat(first + "/left-behind")
	testenv.Is(t, err, os.ErrNotExist)
}

package drivers_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// Records as opencode's plugins write them.
const (
	openCodeStarted = `"type":"started"`
	openCodeShown   = `"type":"window","sessionID":"ses_1","dialog":false`
	openCodeBusy    = `"type":"session.status","sessionID":"ses_1","status":{"type":"busy"}`
	openCodeIdle    = `"type":"session.status","sessionID":"ses_1","status":{"type":"idle"}`
	openCodeStep    = `"type":"part","part":{"id":"prt_1","messageID":"msg_1","type":"step-finish","cost":0,
		"tokens":{"input":1,"output":2,"reasoning":4,"cache":{"read":8,"write":16}}}`
)

func openCodeReply(created time.Time) string {
	return fmt.Sprintf(`"type":"message.updated","id":"msg_1","sessionID":"ses_1","role":"assistant","created":%d`, created.UnixMilli())
}

// openCodeAfter returns the watch of an interface that has written these records.
func openCodeAfter(t *testing.T, records ...string) drivers.Watch {
	dir := t.TempDir()
	writeOpenCodeRecords(t, dir, records...)
	return drivers.OpenCode{}.Watch(drivers.Run{StateDir: dir, Console: &standInConsole{}})
}

func writeOpenCodeRecords(t *testing.T, dir string, records ...string) {
	var lines strings.Builder
	for _, record := range records {
		fmt.Fprintf(&lines, "{\"pid\":%d,%s}\n", os.Getpid(), strings.ReplaceAll(record, "\n", ""))
	}
	Check(t, os.WriteFile(filepath.Join(dir, "records.jsonl"), []byte(lines.String()), 0o600))
}

// A keeper shows an agent that stays at ActivityStarting, with no conversation, as unknown.
func TestOpenCodeWithoutEitherPluginIsNeverTakenForIdle(t *testing.T) {
	const silentOnDialogs = `"type":"window","sessionID":"ses_1"`
	for _, records := range [][]string{nil, {openCodeStarted}, {openCodeShown}, {openCodeStarted, silentOnDialogs}} {
		watch := openCodeAfter(t, records...)
		Equal(t, watch.Look(), drivers.Status{Activity: drivers.ActivityStarting})
		Equal(t, Must(watch.Deliver("[message a] Hello.")), false)
	}
	Equal(t, openCodeAfter(t, openCodeStarted, openCodeShown).Look().Activity, drivers.ActivityIdle)
}

func TestOpenCodeIsUnknownInATurnThatItDidNotAnnounce(t *testing.T) {
	reply := openCodeReply(time.Now().Add(time.Hour))
	Equal(t, openCodeAfter(t, openCodeStarted, openCodeShown, reply).Look().Activity, drivers.ActivityUnknown)
	Equal(t, openCodeAfter(t, openCodeStarted, openCodeShown, openCodeBusy, reply).Look().Activity, drivers.ActivityWorking)
}

// inOpenCodeTurn returns the status after a turn has begun with these records.
func inOpenCodeTurn(t *testing.T, records ...string) drivers.Status {
	begun := []string{openCodeStarted, openCodeShown, openCodeBusy}
	return openCodeAfter(t, append(begun, records...)...).Look()
}

func TestOpenCodeIsUnknownFromAnEventOfAnotherShapeUntilItsNextStatus(t *testing.T) {
	const asked = `"type":"permission.asked","sessionID":"ses_1","id":"per_1","permission":"bash"`
	Equal(t, inOpenCodeTurn(t, asked).Activity, drivers.ActivityWaiting)
	for name, records := range map[string][]string{
		"a new status":             {`"type":"session.status","sessionID":"ses_1","status":{"type":"done"}`},
		"a status of no session":   {`"type":"session.status","status":{"type":"idle"}`},
		"a permission with no id":  {`"type":"permission.asked","sessionID":"ses_1","permission":"bash"`},
		"a question with no items": {`"type":"question.asked","sessionID":"ses_1","id":"que_1"`},
		"a reply to no request":    {asked, `"type":"permission.replied","sessionID":"ses_1"`},
	} {
		t.Run(name, func(t *testing.T) {
			Equal(t, inOpenCodeTurn(t, records...).Activity, drivers.ActivityUnknown)
			Equal(t, inOpenCodeTurn(t, append(records, openCodeBusy)...).Activity, drivers.ActivityWorking)
		})
	}
}

func TestOpenCodeIsUnknownAtAQuestionThatItDidNotAnnounce(t *testing.T) {
	for tool, want := range map[string]drivers.Activity{"question": drivers.ActivityUnknown, "plan_exit": drivers.ActivityUnknown, "bash": drivers.ActivityWorking} {
		synctest.Test(t, func(t *testing.T) {
			call := `"type":"call","sessionID":"ses_1","callID":"1","tool":"` + tool + `"`
			watch := openCodeAfter(t, openCodeStarted, openCodeShown, openCodeBusy, call)
			Equal(t, watch.Look().Activity, drivers.ActivityWorking)
			time.Sleep(time.Minute)
			Equal(t, watch.Look().Activity, want)
		})
	}
}

func TestOpenCodeWorksOnAfterAQuestionThatWaitedLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watch := openCodeAfter(t, openCodeStarted, openCodeShown, openCodeBusy,
			`"type":"call","sessionID":"ses_1","callID":"1","tool":"question"`,
			`"type":"question.asked","sessionID":"ses_1","id":"que_1","questions":[{}],"tool":{"callID":"1"}`)
		Equal(t, watch.Look().Activity, drivers.ActivityWaiting)
		time.Sleep(time.Minute)
		Check(t, watch.Answer(drivers.Answer{}))
		Equal(t, watch.Look().Activity, drivers.ActivityWorking)
	})
}

// A plugin's error names no session either, but the turn goes on after that.
func TestOpenCodeIsUnknownAfterATurnThatEndsAtAnErrorOfNoSession(t *testing.T) {
	const problem = `"type":"session.error","error":{"name":"APIError"}`
	Equal(t, inOpenCodeTurn(t, problem, openCodeIdle).Activity, drivers.ActivityUnknown)
	Equal(t, inOpenCodeTurn(t, problem, openCodeStep, openCodeIdle).Activity, drivers.ActivityIdle)
	Equal(t, openCodeAfter(t, openCodeStarted, openCodeShown, problem).Look().Activity, drivers.ActivityIdle)
}

func TestOpenCodeSaysWhenItsEventsGiveNoTokens(t *testing.T) {
	reply := openCodeReply(time.Now().Add(time.Hour))
	for name, records := range map[string][]string{
		"no step":                {reply, openCodeIdle},
		"a step with no tokens":  {reply, strings.Replace(openCodeStep, `"tokens"`, `"usage"`, 1), openCodeIdle},
		"a message with no time": {strings.Replace(reply, `"created"`, `"made"`, 1), openCodeStep, openCodeIdle},
	} {
		t.Run(name, func(t *testing.T) { Contains(t, inOpenCodeTurn(t, records...).Usage.Missing, "the tokens") })
	}
	Lacks(t, inOpenCodeTurn(t, reply, openCodeStep, openCodeIdle).Usage.Missing, "the tokens")
}

func TestAMessageFailsWhereOpenCodesPluginCannotReachItsAPI(t *testing.T) {
	dir := t.TempDir()
	watch := drivers.OpenCode{}.Watch(drivers.Run{StateDir: dir, Console: &standInConsole{}})
	writeOpenCodeRecords(t, dir, openCodeStarted, openCodeShown)
	plugin := &hookRun{payload: fmt.Sprintf(`{"pid":%d,"listens":true}`, os.Getpid())}
	watch.Signal(plugin)
	Equal(t, Must(watch.Deliver(helloMessage)), true)

	refusal := `"type":"refused","reason":"server is undefined","id":` + gjson.Get(plugin.reply, "id").Raw
	writeOpenCodeRecords(t, dir, openCodeStarted, openCodeShown, refusal)
	watch.Look()
	_, err := watch.Deliver(helloMessage)
	Is(t, err, drivers.ErrInvalid)
}

func TestOpenCodeCountsEachStepOfThisRunOnceAndInventsNoCost(t *testing.T) {
	usage := openCodeAfter(t, openCodeReply(time.Now().Add(time.Hour)), openCodeStep, openCodeStep).Look().Usage
	Equal(t, usage, drivers.Usage{InputTokens: 25, OutputTokens: 6, Missing: "the cost of a model that opencode has no price for"})
	Equal(t, openCodeAfter(t, openCodeReply(time.Now().Add(-time.Hour)), openCodeStep).Look().Usage, drivers.Usage{})
}

func TestOpenCodesErrorsHaveTheirKinds(t *testing.T) {
	for problem, want := range map[string]drivers.Failure{
		`"APIError","data":{"statusCode":429}`:                                             drivers.FailureRateLimit,
		`"APIError","data":{"statusCode":429,"responseBody":"insufficient_quota"}`:         drivers.FailureCredit,
		`"APIError","data":{"statusCode":400,"message":"Your credit balance is too low."}`: drivers.FailureCredit,
		`"ProviderAuthError"`:   drivers.FailureLogin,
		`"UnknownError"`:        drivers.FailureOther,
		`"MessageAbortedError"`: "",
	} {
		record := `"type":"session.error","sessionID":"ses_1","error":{"name":` + problem + `}`
		Equal(t, openCodeAfter(t, openCodeStarted, openCodeBusy, record, openCodeIdle).Look().Failure, want)
	}
}

func TestOpenCodeContinuesWithTheCallersOptionsButNotTheirMessage(t *testing.T) {
	argv := strings.Fields("npm run agent -- run -c first words --agent plan --command review --auto more --format=json -- Go.")
	watch := drivers.OpenCode{}.Watch(drivers.Run{StateDir: t.TempDir(), Argv: argv, Headless: true, Resumed: "ses_1", Console: &standInConsole{}})
	continued := watch.(drivers.Continuer).Continue("Next.")
	Equal(t, strings.Join(continued, " "), "npm run agent -- run --agent plan --auto --format=json --session=ses_1 -- Next.")
}

func TestOpenCodeCanResumeOnlyWhatItsDatabaseHolds(t *testing.T) {
	w := New(t)
	request := drivers.Request{Env: w.Env.With("XDG_DATA_HOME=" + w.Path("data")), Resume: "ses_kept"}
	Equal(t, drivers.OpenCode{}.CanResume(request), false)
	w.Write(w.Path("data/opencode/opencode.db"), strings.Repeat(" ", 1<<20+3)+"ses_kept") // across two reads
	Equal(t, drivers.OpenCode{}.CanResume(request), true)
	request.Resume = "ses_other"
	Equal(t, drivers.OpenCode{}.CanResume(request), false)
}

func TestOpenCodeRefusesOptionsThatItWouldIgnore(t *testing.T) {
	request := requestForDB(t, New(t))
	request.Model = "no-provider"
	_, err := drivers.OpenCode{}.Prepare(t.Context(), request)
	Equal(t, errors.Is(err, drivers.ErrInvalid), true)

	request.Model = ""
	request.Args = []string{"run"}
	Equal(t, Must(drivers.OpenCode{}.Prepare(t.Context(), request)).Headless, true)
	request.Asks = true
	_, err = drivers.OpenCode{}.Prepare(t.Context(), request)
	Equal(t, errors.Is(err, drivers.ErrUnsupported), true)
}

func TestWatchedOpenCodeKeepsTheUsersOwnInterfaceConfig(t *testing.T) {
	w := New(t)
	w.Write(w.Path("own/tui.json"), `{"theme": "mine", "plugin": ["./p.js"]}`)
	request := requestForDB(t, w)
	request.Env = w.Env.With("OPENCODE_TUI_CONFIG=" + w.Path("own/tui.json"))
	request.Signal = []string{"signal"}
	invocation := Must(drivers.OpenCode{}.Prepare(t.Context(), request))
	Contains(t, w.Read(invocation.Env["OPENCODE_TUI_CONFIG"]), `"mine"`, w.Path("own/p.js"), "window.js")
}

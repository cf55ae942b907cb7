package drivers_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

// logOnly is a console on which anything but logging panics.
type logOnly struct{ drivers.Console }

func (logOnly) Log(string) {}

// openCodeAfter returns the watch of an interface that has written these records.
func openCodeAfter(t *testing.T, records ...string) drivers.Watch {
	dir := t.TempDir()
	var lines strings.Builder
	for _, record := range records {
		fmt.Fprintf(&lines, "{\"pid\":%d,%s}\n", os.Getpid(), strings.ReplaceAll(record, "\n", ""))
	}
	Check(t, os.WriteFile(filepath.Join(dir, "records.jsonl"), []byte(lines.String()), 0o600))
	return drivers.OpenCode{}.Watch(drivers.Run{StateDir: dir, Console: logOnly{}})
}

// A keeper shows an agent that stays at Starting, with no conversation, as unknown.
func TestOpenCodeWithoutEitherPluginIsNeverTakenForIdle(t *testing.T) {
	for _, records := range [][]string{nil, {openCodeStarted}, {openCodeShown}} {
		watch := openCodeAfter(t, records...)
		Equal(t, watch.Look(), drivers.Status{Activity: drivers.Starting})
		Equal(t, Must(watch.Deliver("[message a] Hello.")), false)
	}
	Equal(t, openCodeAfter(t, openCodeStarted, openCodeShown).Look().Activity, drivers.Idle)
}

func TestOpenCodeIsUnknownInATurnThatItDidNotAnnounce(t *testing.T) {
	reply := openCodeReply(time.Now().Add(time.Hour))
	Equal(t, openCodeAfter(t, openCodeStarted, openCodeShown, reply).Look().Activity, drivers.Unknown)
	Equal(t, openCodeAfter(t, openCodeStarted, openCodeShown, openCodeBusy, reply).Look().Activity, drivers.Working)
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
	watch := drivers.OpenCode{}.Watch(drivers.Run{StateDir: t.TempDir(), Argv: argv, Headless: true, Resumed: "ses_1", Console: logOnly{}})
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

//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// codexWatchWorld has the role r, and a Codex that gives up at the first error of the API.
func codexWatchWorld(t *testing.T) *world {
	w := codexWorld(t, "developer_instructions = 'USERS_OWN'", "")
	const noRetries = "name = 'mock'\nrequest_max_retries = 0\nstream_max_retries = 0"
	w.editCodexConfig("name = 'mock'", noRetries)
	w.Write(w.root+"/.coppice.json", "{"+codexGlobRole+"}")
	return w
}

func (w *world) editCodexConfig(old, replacement string) {
	w.Write(w.Home+"/.codex/config.toml", strings.Replace(w.Read(w.Home, ".codex/config.toml"), old, replacement, 1))
}

func codexOptions(launcher, prompt string) sessions.SpawnOptions {
	return sessions.SpawnOptions{
		Launcher:      launcher,
		LaunchOptions: workspace.LaunchOptions{Client: "codex", Role: "r", Prompt: prompt, Model: "chosen", Instructions: "HOSTS_OWN"},
	}
}

// codexAsks is a command that needs permission.
func codexAsks(script string) call {
	input := map[string]string{"cmd": script, "sandbox_permissions": "require_escalated", "justification": "It must."}
	return call{tool: "exec_command", input: string(jsonc.Marshal(input))}
}

// submitToCodex is a person's Enter. Straight after other keys, it would count as part of a paste.
func (a *liveAgent) submitToCodex() {
	time.Sleep(time.Second)
	a.press("Enter")
}

// awaitCodexQuestion waits for the permission dialog whose text has text in it.
func (a *liveAgent) awaitCodexQuestion(text string) drivers.Question {
	a.w.T.Helper()
	return *a.until("it asks about "+text, func(s sessions.Session) bool {
		return s.Question != nil && s.Question.Kind == drivers.AskPermission && strings.Contains(s.Detail, text)
	}).Question
}

// checkCodexUsage expects the tokens of all the model's turns but those that had no reply.
func (a *liveAgent) checkCodexUsage(unanswered int) {
	a.w.T.Helper()
	turns := int64(len(a.w.model.seen(false)) - unanswered)
	want := drivers.Usage{InputTokens: turns * inputPerTurn, OutputTokens: turns * outputPerTurn, Missing: "the cost, which Codex does not report"}
	Equal(a.w.T, a.now().Usage, want)
}

func TestCodexIsWatchedAndResumedInAWindow(t *testing.T) {
	w := codexWatchWorld(t)
	w.model.script(codexShell("until [ -e go ]; do sleep 0.1; done; echo went-$((1+1))"))
	a := w.startAgent(codexOptions("tmux", "FIRST"))
	Equal(t, a.send("AT_START"), sessions.Queued)

	working := a.until("the command runs", func(s sessions.Session) bool { return strings.HasPrefix(s.Detail, "exec_command: until") })
	Equal(t, working.Activity, sessions.ActivityWorking)
	Equal(t, working.ToolDeadline.IsZero(), false)
	Lacks(t, a.history(), " idle")
	w.Write(a.dir+"/go", "")
	conversation := a.finishTurn("AT_START").Conversation
	Contains(t, w.model.lastRequest(), `"model":"chosen"`, `USERS_OWN\n\nHOSTS_OWN`)
	Contains(t, a.log(), "> FIRST\n* exec_command: until", "\n  went-2\nDONE\n> [message ", "AT_START\nDONE")

	t.Log("A message is words, whatever it starts with and however long it is.")
	a.send("!touch bang")
	a.finishTurn("!touch bang")
	Equal(t, a.hasFile("bang"), false)
	a.send(strings.Repeat("a long line\n", 3000) + "LONG_END @go")
	a.finishTurn("LONG_END @go")

	t.Log("A message waits for a person's draft.")
	a.press("-l", "half typed")
	a.awaitScreen("› half typed")
	Equal(t, a.send("OVER_DRAFT"), sessions.Queued)
	a.submitToCodex()
	a.finishTurn("OVER_DRAFT")
	Contains(t, w.model.lastRequest(), `"text":"half typed"`)

	t.Log("A message waits for a menu.")
	a.press("-l", "/model")
	a.awaitScreen("› /model")
	a.submitToCodex()
	Equal(t, a.await(sessions.ActivityWaiting).Question.Kind, drivers.AskDialog)
	Equal(t, a.send("AT_MENU"), sessions.Queued)
	a.press("Escape")
	a.finishTurn("AT_MENU")

	t.Log("The host and a person can each end a turn.")
	for i, interrupt := range []func(){func() { Check(t, a.manager.Interrupt(t.Context(), a.id)) }, func() { a.press("Escape") }} {
		held, _ := w.gate()
		w.model.then(held)
		a.send(fmt.Sprint("SLOW_", i))
		a.awaitTold(fmt.Sprint("SLOW_", i))
		a.await(sessions.ActivityWorking)
		interrupt()
		Equal(t, a.await(sessions.ActivityIdle).Result, "")
	}

	t.Log("A failure has its kind, and lasts until the next turn.")
	failures := map[int]drivers.Failure{401: drivers.FailureLogin, 402: drivers.FailureCredit, 429: drivers.FailureRateLimit, 400: drivers.FailureOther}
	for status, failure := range failures {
		w.model.then(call{status: status})
		a.send("Fail.")
		a.until(fmt.Sprint("it fails with ", status), func(s sessions.Session) bool {
			return s.Activity == sessions.ActivityFailed && s.Failure == failure && s.Detail != ""
		})
	}
	a.send("RECOVER")
	Equal(t, a.finishTurn("RECOVER").Failure, "")
	unanswered := 2 + len(failures)
	a.checkCodexUsage(unanswered)

	t.Log("A resume has the conversation, the servers and the gate.")
	Equal(t, a.kill().Exit.Signal, "SIGKILL")
	Equal(t, w.started(), "filesystem")
	a.resume("")
	Equal(t, a.await(sessions.ActivityIdle).Conversation, conversation)
	a.checkCodexUsage(unanswered)
	w.model.awaitTool("whoami")
	w.model.then(call{tool: "mcp__filesystem.drop", input: "{}"})
	a.send("RESUMED")
	a.finishTurn("denies the tool drop")
	Contains(t, w.model.lastRequest(), "FIRST", "RESUMED", `"model":"chosen"`, "HOSTS_OWN")
	Equal(t, w.started(), "filesystem")
	a.checkCodexUsage(unanswered)
	Equal(t, strings.Count(a.log(), "> FIRST"), 1)
	Equal(t, strings.Count(w.model.lastRequest(), "] AT_START"), 1)
	Lacks(t, a.history(), "title", "no record")
}

func TestCodexIsAnsweredInAWindow(t *testing.T) {
	w := codexWatchWorld(t)
	w.editCodexConfig("trust_level = 'trusted'", "")
	w.Write(w.Home+"/.codex/hooks.json", `{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}`)
	a := w.startAgent(codexOptions("tmux", ""))
	answer := func(question drivers.Question, answer sessions.Answer) error {
		answer.Question = question.ID
		return a.manager.Answer(t.Context(), a.id, answer)
	}
	allow := sessions.Answer{Allow: true}

	t.Log("Only a person can answer a dialog at the start.")
	trust := *a.await(sessions.ActivityWaiting).Question
	Contains(t, trust.Text, "Trust this folder?")
	Is(t, answer(trust, allow), sessions.ErrUnsupported)
	w.model.script(codexAsks("touch allowed"), codexAsks("touch by-person"), codexAsks("touch denied"))
	Equal(t, a.send("AT_TRUST"), sessions.Queued)
	a.submitToCodex()
	a.until("it asks about hooks", func(s sessions.Session) bool { return strings.Contains(s.Detail, "1 hook is new") })
	a.press("Down")
	a.submitToCodex()

	t.Log("A message is no answer.")
	first := a.awaitCodexQuestion("touch allowed")
	Equal(t, first.Tool+" "+first.Text, "Bash touch allowed")
	Equal(t, a.send("AT_DIALOG"), sessions.Queued)
	Equal(t, a.now().Question.ID, first.ID)
	Equal(t, a.hasFile("allowed"), false)
	Check(t, answer(first, allow))
	Is(t, answer(first, allow), sessions.ErrNotAsked)

	t.Log("A person answers first, and the late answer does nothing.")
	second := a.awaitCodexQuestion("touch by-person")
	a.press("y")
	third := a.awaitCodexQuestion("touch denied")
	Is(t, answer(second, allow), sessions.ErrNotAsked)
	Check(t, answer(third, sessions.Answer{Message: "!NOT_THAT"}))
	a.finishTurn("AT_DIALOG")
	Contains(t, w.model.lastRequest(), `said no to Bash: touch denied\n\n!NOT_THAT`)
	Equal(t, []bool{a.hasFile("allowed"), a.hasFile("by-person"), a.hasFile("denied")}, []bool{true, true, false})

	t.Log("A command that the window cuts short, a patch and an MCP call can be allowed.")
	long := strings.Repeat(": \"it's\" "+strings.Repeat("wide ", 60)+"\n", 80) + "touch long"
	patch := "apply_patch <<X\n*** Begin Patch\n*** Add File: .codex/patched\n+a\n*** End Patch\nX\n"
	w.model.awaitTool("whoami")
	w.model.then(codexAsks(long), codexShell(patch), call{tool: "mcp__filesystem.echo", input: "{}"})
	a.send("Go on.")
	for _, about := range []string{"wide wide", "for apply_patch", "for mcp__filesystem__echo"} {
		Check(t, answer(a.awaitCodexQuestion(about), allow))
	}
	a.finishTurn("filesystem got")
	Equal(t, a.hasFile("long") && a.hasFile(".codex/patched"), true)

	t.Log("An interrupt ends the turn at each kind of dialog.")
	held, open := w.gate()
	w.model.then(codexAsks("touch interrupted"), call{tool: "mcp__filesystem.echo", input: "{}"}, held)
	for _, about := range []string{"touch interrupted", "for mcp__filesystem__echo"} {
		a.send("Go on.")
		a.awaitCodexQuestion(about)
		Check(t, a.manager.Interrupt(t.Context(), a.id))
		a.await(sessions.ActivityIdle)
	}
	open()
	Equal(t, a.hasFile("interrupted"), false)
	Lacks(t, a.history(), "see its window", "no record")

	t.Log("What the person answered at the start is not asked again.")
	a.kill()
	a.resume("RESUMED")
	a.finishTurn("RESUMED")
}

func TestCodexWorksOnWhileASubagentDoes(t *testing.T) {
	w := codexWatchWorld(t)
	held, open := w.gate()
	asks := codexAsks("touch by-subagent")
	asks.before = held.before
	w.model.script(call{tool: "multi_agent_v1.spawn_agent", input: `{"message":"` + subagentMark + `"}`})
	w.model.scriptSubagent(asks)
	a := w.startAgent(codexOptions("tmux", "FIRST"))

	a.until("only the subagent works", func(s sessions.Session) bool { return s.Detail == "a subagent" && s.Result == "DONE" })
	Is(t, a.manager.Interrupt(t.Context(), a.id), sessions.ErrUnsupported)
	open()
	a.awaitCodexQuestion("touch by-subagent")
	Lacks(t, a.history(), " idle")
	a.answer(sessions.Answer{Allow: true})
	idle := a.await(sessions.ActivityIdle)
	Equal(t, a.hasFile("by-subagent"), true)
	Equal(t, idle.Usage.InputTokens, 4*inputPerTurn)
}

func TestCodexIsWatchedAndResumedHeadless(t *testing.T) {
	w := codexWatchWorld(t)
	w.model.script(codexAsks("touch allowed"), codexAsks("touch denied"))
	opts := codexOptions("process", "FIRST")
	opts.Asks = true
	a := w.startAgent(opts)
	Equal(t, a.send("AT_START"), sessions.Queued)

	first := a.awaitCodexQuestion("touch allowed")
	Equal(t, a.send("!touch bang"), sessions.Queued)
	a.answer(sessions.Answer{Allow: true})
	a.awaitCodexQuestion("touch denied")
	Is(t, a.manager.Answer(t.Context(), a.id, sessions.Answer{Question: first.ID, Allow: true}), sessions.ErrNotAsked)
	a.answer(sessions.Answer{Message: "NOT_THAT"})
	ended := a.await(sessions.ActivityExited)
	Equal(t, *ended.Exit.Code, 0)
	Equal(t, ended.Result, "DONE")
	Contains(t, w.model.lastRequest(), "NOT_THAT", "AT_START", "!touch bang", `"model":"chosen"`, "HOSTS_OWN")
	Equal(t, []bool{a.hasFile("allowed"), a.hasFile("denied"), a.hasFile("bang")}, []bool{true, false, false})
	Contains(t, a.log(), "> FIRST\n* exec_command: touch allowed\n", "\nDONE\n", "] AT_START")
	Lacks(t, a.log(), `{"type"`)
	a.checkCodexUsage(0)

	t.Log("An interrupt lets a message in, and a crash loses no tokens.")
	held, _ := w.gate()
	w.model.then(held, codexShell("echo counted"), held)
	a.resume("SLOW")
	a.awaitTold("SLOW")
	a.await(sessions.ActivityWorking)
	a.send("INSTEAD")
	Check(t, a.manager.Interrupt(t.Context(), a.id))
	a.awaitTold("counted")
	Contains(t, w.model.lastRequest(), "INSTEAD")
	Lacks(t, w.Sh(w.root, fmt.Sprint("ps -ww -o args= -p ", a.now().Handle.PID)), "INSTEAD")
	Equal(t, a.kill().Exit.Signal, "SIGKILL")
	a.checkCodexUsage(2)

	t.Log("A resume has the conversation, the servers and the gate, and can fail.")
	w.started()
	w.model.awaitTool("whoami")
	w.model.then(call{tool: "mcp__filesystem.drop", input: "{}"}, call{status: http.StatusUnauthorized})
	a.resume("")
	failed := a.await(sessions.ActivityExited)
	Equal(t, *failed.Exit.Code, 1)
	Equal(t, failed.Failure, drivers.FailureLogin)
	Contains(t, failed.Detail, "SCRIPTED_FAILURE")
	Equal(t, failed.Conversation, ended.Conversation)
	Contains(t, w.model.lastRequest(), "FIRST", "denies the tool drop")
	Equal(t, w.started(), "filesystem")
	a.checkCodexUsage(3)
}

func TestCodexIsResumedInItsSandboxAfterItsFirstRunCrashed(t *testing.T) {
	for _, launcher := range []string{"tmux", "process"} {
		t.Run(launcher, func(t *testing.T) {
			w, _ := sandboxWorld(t, `{}`)
			held, _ := w.gate()
			w.model.script(held, codexShell(`touch ~/outside || echo home-is-$((0)); touch "$CODEX_HOME/x" || echo config-is-$((0)); mktemp && touch inside`))
			opts := codexOptions(launcher, "FIRST")
			opts.Role = "boxed"
			opts.Unattended = true
			a := w.startAgent(opts)
			a.awaitTold("FIRST")
			a.until("its conversation is known", func(s sessions.Session) bool { return s.Conversation != "" })
			a.kill()

			a.resume("")
			a.until("it has ended its turn", func(s sessions.Session) bool { return s.Result == "DONE" })
			Contains(t, w.model.lastRequest(), "FIRST", "Carry on where you left off", "home-is-0", "config-is-0")
			Equal(t, a.hasFile("inside"), true)

			t.Log("The user's own Codex can resume it too.")
			Check(t, a.manager.Stop(t.Context(), a.id))
			w.run(a.dir, npmBin(t, "codex"), "exec", "--sandbox=read-only", "resume", a.now().Conversation, "BY_USER")
			Contains(t, w.model.lastRequest(), "FIRST", "BY_USER")
		})
	}
}

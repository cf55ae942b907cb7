//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/proc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// watchedGemini is a user who has turned off both signals that a launch needs. Their
// role r has one server, less the tool that only the gate can refuse.
func watchedGemini(t *testing.T) (*world, workspace.LaunchOptions) {
	w, _ := geminiWorld(t, func(*world) string { return `"hooksConfig": {"enabled": false}, "ui": {"hideWindowTitle": true},` })
	w.Write(w.Home+"/.gemini/GEMINI.md", "USERS_OWN_CONTEXT")
	w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["filesystem"], "tools": {"filesystem": {"denied": ["dr*"]}}}}}}`)
	return w, workspace.LaunchOptions{Client: "gemini", Role: "r", Model: "gemini-2.5-pro", Instructions: "Ask @alice first."}
}

func geminiShell(command string) call {
	return call{tool: "run_shell_command", input: fmt.Sprintf(`{"command":%q}`, command)}
}

// geminiBoth makes two calls in one turn, by closing the first one's part early.
func geminiBoth(first, second call) call {
	return call{tool: first.tool, input: fmt.Sprintf(`%s}},{"functionCall":{"name":%q,"args":%s`, first.input, second.tool, second.input)}
}

func (a *liveAgent) awaitDetail(text string) {
	a.w.T.Helper()
	a.until("the detail has "+text, func(s sessions.Session) bool { return strings.Contains(s.Detail, text) })
}

// sendPast sends a message once a person's keys show, and has them undo those later.
func (a *liveAgent) sendPast(keys, shown, undo, text string) {
	a.w.T.Helper()
	a.press(keys)
	a.awaitScreen(shown)
	Equal(a.w.T, a.send(text), sessions.Queued)
	time.Sleep(3 * time.Second) // By now only the screen can hold the message back.
	Lacks(a.w.T, a.screen(), text)
	a.press(undo)
	a.finishTurn(text)
}

// checkGeminiUsage takes the number of requests that got no reply.
func (a *liveAgent) checkGeminiUsage(unanswered int) {
	a.w.T.Helper()
	turns := int64(len(a.w.model.seen(false)) - unanswered)
	usage := a.now().Usage
	Equal(a.w.T, []int64{usage.InputTokens, usage.OutputTokens}, []int64{turns * inputPerTurn, turns * outputPerTurn})
	Equal(a.w.T, usage.CostUSD, nil)
	Equal(a.w.T, usage.Missing, "the cost, which Gemini CLI does not report")
}

func TestGeminiTakesMessagesAndIsResumedInItsWindow(t *testing.T) {
	w, launch := watchedGemini(t)
	w.Write(w.root+"/.gemini/agents/new.md", "---\nname: new\ndescription: Is new.\n---\nHelp.\n")
	w.Write(w.root+"/notes.txt", "FILES_CONTENT")
	w.Sh(w.root, "git add .gemini notes.txt && git commit -m 'Add an agent'")
	a := w.startAgent(sessions.SpawnOptions{LaunchOptions: launch, Launcher: "tmux"})

	// A message at start-up waits behind the client's own dialog.
	Equal(t, a.send("!touch banged"), sessions.Queued)
	question := a.await(sessions.ActivityWaiting).Question
	Equal(t, question.Kind, drivers.AskDialog)
	Contains(t, question.Text, "New Agents Discovered")
	Is(t, a.manager.Interrupt(t.Context(), a.id), drivers.ErrUnsupported)
	a.press("1")
	idle := a.finishTurn("!touch banged")
	Equal(t, a.hasFile("banged"), false)
	Contains(t, w.model.lastRequest(), "Ask @alice first.", "USERS_OWN_CONTEXT")

	a.send("Read @notes.txt and\n" + strings.Repeat("a long line\n", 200) + "ask @new")
	a.finishTurn("notes.txt and")
	Lacks(t, w.model.lastRequest(), "FILES_CONTENT", "explicitly selected")

	// It joins neither a draft nor a shell command that a person has begun.
	a.sendPast("half typed", "> half typed", "C-u", "Over a draft.")
	Lacks(t, w.model.lastRequest(), "half typed")
	a.sendPast("!", "Type your shell command", "Escape", "Over a shell.")

	// No hook tells of Esc, whether it is the host's or a person's.
	for i, interrupt := range []func(){func() { Check(t, a.manager.Interrupt(t.Context(), a.id)) }, func() { a.press("Escape") }} {
		held, open := w.gate()
		w.model.then(held)
		a.send(fmt.Sprint("Think ", i))
		a.awaitTold(fmt.Sprint("Think ", i))
		a.await(sessions.ActivityWorking)
		interrupt()
		Equal(t, a.await(sessions.ActivityIdle).Failure, "")
		open()
	}

	w.model.then(call{status: 401})
	a.send("Fail.")
	failed := a.await(sessions.ActivityFailed)
	Equal(t, failed.Failure, drivers.FailureLogin)
	Contains(t, failed.Detail, "SCRIPTED_FAILURE")

	// The title says Working of the dialog about a spent quota.
	w.model.then(call{status: 429, problem: ": quota, limit: 0"})
	a.send("Spend.")
	Contains(t, a.await(sessions.ActivityWaiting).Detail, "Usage limit reached")
	a.press("2")
	Equal(t, a.await(sessions.ActivityFailed).Failure, drivers.FailureRateLimit)

	Equal(t, a.kill().Exit.Signal, "SIGKILL")
	w.started()
	w.model.then(call{tool: "mcp_filesystem_drop", input: "{}"})
	a.resume("Go on.")
	a.awaitTold("denies the tool drop")
	// The private home has gone, and with it the answer to the first dialog.
	a.awaitDetail("New Agents Discovered")
	a.press("1")
	Equal(t, a.await(sessions.ActivityIdle).Conversation, idle.Conversation)
	Contains(t, w.model.lastRequest(), "Over a draft.", "Go on.", "Ask @alice first.")
	Equal(t, w.started(), "filesystem")
	a.checkGeminiUsage(4)
	Contains(t, a.log(), "] Over a draft.", "\nDONE\n", "! [API Error", "* mcp_filesystem_drop")
	Equal(t, strings.Count(a.log(), "] Over a draft."), 1)
}

func TestGeminisDialogsAreAnswered(t *testing.T) {
	w, launch := watchedGemini(t)
	launch.Prompt = "Begin."
	w.model.script(geminiShell("touch allowed && until test -e go; do sleep 0.1; done"), geminiShell("touch denied"))
	a := w.startAgent(sessions.SpawnOptions{LaunchOptions: launch, Launcher: "tmux"})

	first := a.await(sessions.ActivityWaiting)
	Contains(t, first.Detail, "permission for run_shell_command: touch allowed")
	Lacks(t, a.history(), "idle")
	Equal(t, a.send("No, do not run that."), sessions.Queued)
	a.press("1") // A person is first, and no hook tells of it.
	running := a.await(sessions.ActivityWorking)
	Contains(t, running.Detail, "run_shell_command: touch allowed")
	Equal(t, running.ToolDeadline.IsZero(), false)
	w.Write(a.dir+"/go", "")
	a.awaitDetail("permission for run_shell_command: touch denied")
	late := a.manager.Answer(t.Context(), a.id, sessions.Answer{Question: first.Question.ID, Allow: true})
	Is(t, late, sessions.ErrNotAsked)
	a.answer(sessions.Answer{Message: "Not that file."})
	a.finishTurn("No, do not run that.")
	Contains(t, w.model.lastRequest(), "Not that file.")
	Equal(t, a.hasFile("denied"), false)

	// Two dialogs at once each get their own answer, in whichever order they come.
	w.model.then(geminiBoth(geminiShell("touch wanted"), geminiShell("touch unwanted")))
	a.send("Do both.")
	for range 2 {
		if a.await(sessions.ActivityWaiting).Question.Text == "touch wanted" {
			a.answer(sessions.Answer{Allow: true})
		} else {
			a.answer(sessions.Answer{Message: "One is enough."})
		}
	}
	a.finishTurn("One is enough.")
	Equal(t, []bool{a.hasFile("wanted"), a.hasFile("unwanted")}, []bool{true, false})

	w.model.then(geminiBoth(geminiShell("touch one"), geminiShell("touch two")))
	a.send("Do two more.")
	a.await(sessions.ActivityWaiting)
	Check(t, a.manager.Interrupt(t.Context(), a.id))
	a.await(sessions.ActivityIdle)
	w.model.then(geminiShell("touch three"))
	a.send("Do a third.")
	a.await(sessions.ActivityWaiting)
	a.press("Escape")
	a.await(sessions.ActivityIdle)
	Equal(t, a.hasFile("one") || a.hasFile("two") || a.hasFile("three"), false)

	w.model.then(geminiShell("touch sleeping; sleep 600"))
	a.send("Sleep.")
	a.answer(sessions.Answer{Allow: true})
	Eventually(t, "the command runs", func() bool { return a.hasFile("sleeping") })
	Check(t, a.manager.Interrupt(t.Context(), a.id))
	a.await(sessions.ActivityIdle)

	const options = `"header":"H","type":"choice","options":[{"label":"A","description":"a"},{"label":"B","description":"b"},{"label":"C","description":"c"}]`
	w.model.then(
		call{tool: "ask_user", input: `{"questions":[{"question":"Which?",` + options + `},{"question":"And?","multiSelect":true,` + options + `},{"question":"Sure?","header":"S","type":"yesno"}]}`},
		call{tool: "write_file", input: `{"file_path":"written","content":"42"}`},
		call{tool: "mcp_filesystem_echo", input: `{"text":"hello"}`},
		call{tool: "enter_plan_mode", input: `{"reason":"To plan."}`},
		call{tool: "write_file", input: `{"file_path":"plan.md","content":"Juggle first."}`},
		call{tool: "exit_plan_mode", input: `{"plan_filename":"plan.md"}`})
	a.send("Ask me.")
	Equal(t, a.await(sessions.ActivityWaiting).Question.Items[0], drivers.Item{Text: "Which?", Choices: []string{"A", "B", "C"}})
	a.answer(sessions.Answer{Choices: []string{"B", "A,C", "No"}})
	a.awaitTold(`\"0\":\"B\",\"1\":\"A, C\",\"2\":\"No\"`)
	for _, want := range []string{"write_file: written", `mcp_filesystem_echo: {"text":"hello"}`, "enter_plan_mode", "plan: Juggle first."} {
		Contains(t, a.await(sessions.ActivityWaiting).Detail, want)
		a.answer(sessions.Answer{Allow: true})
	}
	a.finishTurn("Plan approved. Switching to Default mode")
	Equal(t, w.Read(a.dir, "written"), "42")

	// A subagent's dialogs and tokens count too.
	w.model.then(
		call{tool: "invoke_agent", input: `{"agent_name":"generalist","prompt":"Help."}`},
		geminiShell("touch helped"),
		call{tool: "complete_task", input: `{"result":"Helped."}`})
	a.send("Delegate.")
	a.awaitDetail("permission for run_shell_command: touch helped")
	a.answer(sessions.Answer{Allow: true})
	a.finishTurn("Helped.")
	Equal(t, a.hasFile("helped"), true)
	a.checkGeminiUsage(0)
}

func TestHeadlessGeminiIsWatchedAndResumed(t *testing.T) {
	w, launch := watchedGemini(t)
	w.Write(w.Home+"/.gemini/tmp/other/logs.json", "[]") // This user has run the client before.
	w.Write(w.root+"/notes.txt", "FILES_CONTENT")
	w.Sh(w.root, "git add notes.txt && git commit -m 'Add notes'")
	launch.Prompt = "Begin."
	interrupted, _ := w.gate()
	messaged, open := w.gate()
	killed, _ := w.gate()
	w.model.script(call{tool: "mcp_filesystem_echo", input: `{"text":"FORGOTTEN"}`}, interrupted,
		call{tool: "mcp_filesystem_echo", input: "{}"}, messaged, call{tool: "mcp_filesystem_echo", input: `{"text":"AGAIN"}`}, killed)
	a := w.startAgent(sessions.SpawnOptions{LaunchOptions: launch, Launcher: "process"})

	// The client takes an interrupted turn back, so it gets its first prompt again.
	a.awaitTold("FORGOTTEN")
	a.await(sessions.ActivityWorking)
	Equal(t, a.send("!First."), sessions.Queued)
	Check(t, a.manager.Interrupt(t.Context(), a.id))
	Eventually(t, "it is in its next turn", func() bool { return len(w.model.seen(false)) == 4 })
	Contains(t, w.model.lastRequest(), "Begin.", "!First.", "Ask @alice first.")
	a.until("it has used tokens", func(s sessions.Session) bool { return s.Usage.InputTokens == 2*inputPerTurn })

	Equal(t, a.send("Read @notes.txt"), sessions.Queued)
	open()
	a.awaitTold("AGAIN")
	Contains(t, w.model.lastRequest(), "!First.", "notes.txt")
	Lacks(t, w.model.lastRequest(), "FILES_CONTENT")
	// The process that is killed only waits for a second one, which does the work.
	worker := strings.TrimSpace(w.Run(w.root, "pgrep", "-P", strconv.Itoa(a.now().Handle.PID)))
	conversation := a.kill().Conversation

	w.started()
	w.model.then(call{tool: "mcp_filesystem_drop", input: "{}"})
	a.resume("Go on.")
	_, err := proc.Identify(Must(strconv.Atoi(worker)))
	Equal(t, err != nil, true)
	done := a.await(sessions.ActivityExited)
	Equal(t, []string{done.Result, done.Conversation, w.started()}, []string{"DONE", conversation, "filesystem"})
	Equal(t, *done.Exit.Code, 0)
	Contains(t, w.model.lastRequest(), "!First.", "Go on.", "denies the tool drop")
	a.checkGeminiUsage(2)

	w.model.then(call{status: 400, problem: ": API key not valid."})
	a.resume("Fail.")
	failed := a.await(sessions.ActivityExited)
	Equal(t, failed.Failure, drivers.FailureLogin)
	Contains(t, failed.Detail, "SCRIPTED_FAILURE")
	Contains(t, a.log(), "> Begin.", "* mcp_filesystem_echo", "\nDONE\n", "! [API Error")
	Lacks(t, a.log(), `"type":"init"`)
}

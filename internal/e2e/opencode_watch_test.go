//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// opencodeCostPerTurn follows from the prices in [watchedOpenCode].
const opencodeCostPerTurn = 0.2

// watchedOpenCode is a user who must allow each touch, and has a second model with a price.
// The launch has a role, that model and instructions.
func watchedOpenCode(t *testing.T, launcher, prompt string) (*world, sessions.SpawnOptions) {
	w, c := opencodeWorld(t, `"permission": {"bash": {"*": "allow", "touch *": "ask"}},`)
	priced := `"m": {}, "priced": {"cost": {"input": 1000, "output": 10000}}`
	w.Write(w.Home+"/"+c.userFile, strings.Replace(c.userText, `"m": {}`, priced, 1))
	w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["filesystem"], "tools": {"filesystem": {"allowed": ["echo"]}}}}}}`)
	w.Env = w.Env.With(`OPENCODE_PERMISSION={"filesystem_*": "allow"}`) // Only the gate now stops the other tools.
	launch := workspace.LaunchOptions{Client: "opencode", Role: "r", Prompt: prompt, Model: "anthropic/priced", Instructions: "Mind the gap."}
	return w, sessions.SpawnOptions{LaunchOptions: launch, Launcher: launcher}
}

func opencodeBash(command string) call {
	return call{tool: "bash", input: fmt.Sprintf(`{"command":%q,"description":"Run it"}`, command)}
}

// opencodeWaitsFor is a command that runs until the worktree has the file.
func opencodeWaitsFor(file string) call {
	return opencodeBash("until [ -e " + file + " ]; do sleep 0.1; done")
}

func (a *liveAgent) awaitDoing(activity sessions.Activity, detail string) sessions.Session {
	a.w.T.Helper()
	return a.until(string(activity)+": "+detail, func(s sessions.Session) bool {
		return s.Activity == activity && strings.Contains(s.Detail, detail)
	})
}

// checkOpenCodeUsage expects what so many whole turns of the model use.
func checkOpenCodeUsage(t *testing.T, usage sessions.Usage, turns int) {
	t.Helper()
	Equal(t, usage.InputTokens, int64(turns*inputPerTurn))
	Equal(t, usage.OutputTokens, int64(turns*outputPerTurn))
	Equal(t, math.Round(usage.Cost()/opencodeCostPerTurn*100), float64(turns*100))
	Equal(t, usage.Missing, "")
}

// checkOpenCodeLaunch expects the last request to show all that [watchedOpenCode] asks for.
func checkOpenCodeLaunch(t *testing.T, w *world) {
	t.Helper()
	Contains(t, w.model.lastRequest(), `"model":"priced"`, "Mind the gap.", "filesystem got", "Blocked filesystem_drop")
	Equal(t, w.started(), "filesystem")
}

var opencodeRoleCalls = []call{{tool: "filesystem_echo", input: "{}"}, {tool: "filesystem_drop", input: "{}"}}

func TestOpenCodesDialogsAreSeenAndAnswered(t *testing.T) {
	w, options := watchedOpenCode(t, "tmux", "Go.")
	w.model.script(opencodeBash("touch allowed"), opencodeBash("touch denied"), opencodeBash("touch by-person"), opencodeBash("touch escaped"))
	a := w.startAgent(options)

	// A message is no answer, and it waits behind the dialog.
	asked := a.await(sessions.ActivityWaiting)
	Equal(t, asked.Detail, "permission for bash: touch allowed")
	Contains(t, asked.Question.Input, `"command":"touch allowed"`)
	Equal(t, a.send("No, do not run that."), sessions.Queued)
	a.awaitScreen("Allow once")
	Equal(t, a.now().Question.ID, asked.Question.ID)
	Equal(t, a.hasFile("allowed"), false)
	a.answer(sessions.Answer{Allow: true})
	a.awaitDoing(sessions.ActivityWaiting, "touch denied")
	Equal(t, a.hasFile("allowed"), true)
	a.answer(sessions.Answer{Message: "Not that one."})
	a.awaitTold("Not that one.")

	// A person answers first, and the late answer does not land on the next dialog.
	first := a.awaitDoing(sessions.ActivityWaiting, "touch by-person")
	a.awaitScreen("touch by-person")
	a.awaitScreen("Allow once")
	a.press("Enter")
	a.awaitDoing(sessions.ActivityWaiting, "touch escaped")
	late := a.manager.Answer(t.Context(), a.id, sessions.Answer{Question: first.Question.ID, Allow: true})
	Equal(t, errors.Is(late, sessions.ErrNotAsked), true)
	a.awaitScreen("touch escaped")
	a.awaitScreen("Allow once")
	a.press("Escape")
	a.await(sessions.ActivityIdle)
	Contains(t, w.Sh(a.dir, "ls"), "allowed", "by-person")
	Lacks(t, w.Sh(a.dir, "ls"), "denied", "escaped")
	Equal(t, strings.Count(w.model.lastRequest(), "No, do not run that."), 1)

	const which = `{"question":"Which?","header":"Pick","multiple":true,"options":[{"label":"A","description":"a"},{"label":"B","description":"b"},{"label":"C","description":"c"}]}`
	question := call{tool: "question", input: `{"questions":[` + which + `]}`}
	w.model.then(question, question)
	a.send("Ask me.")
	Equal(t, fmt.Sprint(a.await(sessions.ActivityWaiting).Question.Items), "[{Which? [A B C] true}]")
	a.answer(sessions.Answer{Choices: []string{"1, C"}})
	a.awaitTold(`A, C`)
	a.answer(sessions.Answer{Message: "Decide for yourself."})
	a.awaitTold("Decide for yourself.")
	a.await(sessions.ActivityIdle)

	// A subagent's dialog and its work are the agent's.
	w.model.scriptSubagent(opencodeBash("touch by-subagent"), opencodeWaitsFor("go-on"))
	w.model.then(call{tool: "task", input: `{"description":"Look","subagent_type":"general","prompt":"` + subagentMark + `"}`})
	a.send("Delegate.")
	a.awaitDoing(sessions.ActivityWaiting, "touch by-subagent")
	a.answer(sessions.Answer{Allow: true})
	Equal(t, a.awaitDoing(sessions.ActivityWorking, "bash: until").ToolDeadline.IsZero(), false)
	w.Write(a.dir+"/go-on", "")
	idle := a.await(sessions.ActivityIdle)
	Equal(t, idle.Conversation, asked.Conversation)
	Equal(t, idle.Result, "DONE")
	checkOpenCodeUsage(t, idle.Usage, len(w.model.seen(false))+len(w.model.seen(true)))

	// An interruption takes the dialog away too.
	w.model.then(opencodeBash("touch interrupted"))
	a.send("Once more.")
	a.awaitScreen("Allow once")
	a.await(sessions.ActivityWaiting)
	Check(t, a.manager.Interrupt(t.Context(), a.id))
	a.await(sessions.ActivityIdle)
	Eventually(t, "the dialog has gone", func() bool { return !strings.Contains(a.screen(), "Allow once") })
	Equal(t, a.hasFile("interrupted"), false)
	Contains(t, a.log(), "> Go.\n* bash: touch allowed\n", "Not that one.", "* task: Look\n", "\nDONE\n")
	Lacks(t, a.history(), `unknown "the client`, `unknown "the agent`, `unknown "its turn`)
}

func TestOpenCodeIsMessagedInterruptedAndResumed(t *testing.T) {
	w, options := watchedOpenCode(t, "tmux", "")
	w.model.script(opencodeRoleCalls...)
	a := w.startAgent(options)
	Equal(t, a.send("!touch by-shell"), sessions.Queued)
	first := a.await(sessions.ActivityIdle)
	a.awaitScreen("!touch by-shell")
	Contains(t, w.model.lastRequest(), "!touch by-shell")
	Equal(t, a.hasFile("by-shell"), false)
	checkOpenCodeLaunch(t, w)

	a.press("-l", "half typed")
	a.awaitScreen("half typed")
	a.send("/new is just a word")
	a.awaitTold("/new is just a word")
	a.await(sessions.ActivityIdle)
	Lacks(t, w.model.lastRequest(), "half typed")
	Contains(t, a.screen(), "half typed")
	a.press("C-u")

	// A message that an interrupted turn never read still reaches the model, once.
	w.model.then(opencodeWaitsFor("never"))
	a.send("Wait.")
	a.awaitDoing(sessions.ActivityWorking, "bash: until")
	a.send("Sent in mid-turn.")
	a.awaitScreen("Sent in mid-turn.")
	Check(t, a.manager.Interrupt(t.Context(), a.id))
	a.await(sessions.ActivityIdle)
	Equal(t, strings.Count(w.model.lastRequest(), "Sent in mid-turn."), 1)

	// A person's Esc.
	held, _ := w.gate()
	w.model.then(held)
	a.send("Think.")
	a.awaitTold("Think.")
	a.awaitScreen("interrupt")
	a.press("Escape")
	a.awaitScreen("again to interrupt")
	a.press("Escape")
	Equal(t, a.await(sessions.ActivityIdle).Failure, "")

	w.model.then(call{status: http.StatusTooManyRequests}, call{status: http.StatusUnauthorized})
	a.send("Fail.")
	failed := a.await(sessions.ActivityFailed)
	Equal(t, failed.Failure, drivers.FailureLogin)
	Contains(t, failed.Detail, "SCRIPTED_FAILURE")
	Contains(t, a.history(), "retrying after SCRIPTED_FAILURE")
	a.send("Try again.")
	before := a.await(sessions.ActivityIdle)
	Equal(t, before.Failure, "")

	killed := a.kill()
	Equal(t, killed.Exit.Signal, "SIGKILL")
	Equal(t, killed.Result, "DONE")
	w.model.script(opencodeRoleCalls...)
	a.resume("Carry on.")
	resumed := a.await(sessions.ActivityIdle)
	Equal(t, resumed.Conversation, first.Conversation)
	Contains(t, w.model.lastRequest(), "Try again.", "Carry on.")
	Equal(t, strings.Count(w.model.lastRequest(), "Blocked filesystem_drop"), 2)
	checkOpenCodeLaunch(t, w)
	checkOpenCodeUsage(t, resumed.Usage, int(before.Usage.InputTokens/inputPerTurn)+3)

	// A person starts a new conversation, and messages follow them there.
	a.awaitScreen("Carry on.")
	a.press("C-x", "n")
	a.awaitScreen("Ask anything")
	a.press("-l", "a draft at home")
	a.awaitScreen("a draft at home")
	a.send("Start afresh.")
	a.awaitTold("Start afresh.")
	Equal(t, a.await(sessions.ActivityIdle).Conversation != first.Conversation, true)
	Lacks(t, w.model.lastRequest(), "Carry on.", "a draft at home")
	a.awaitScreen("Start afresh.")
	Contains(t, a.screen(), "a draft at home")
}

func TestOpenCodeKeepsToItsPlanningAgentUntilThePlanIsAccepted(t *testing.T) {
	w, options := watchedOpenCode(t, "tmux", "")
	w.Env = w.Env.With("OPENCODE_EXPERIMENTAL_PLAN_MODE=1")
	options.Args = []string{"--agent", "plan"}
	a := w.startAgent(options)
	a.await(sessions.ActivityIdle)
	present := call{tool: "plan_exit", input: "{}"} // Only the planning agent has this tool.
	w.model.script(present, present)
	a.send("Plan it.")
	Equal(t, a.await(sessions.ActivityWaiting).Question.Kind, drivers.AskPlan)
	a.answer(sessions.Answer{Message: "Add tests."})
	a.awaitTold("Add tests.")
	Lacks(t, w.model.lastRequest(), "has been approved")
	a.answer(sessions.Answer{Allow: true})
	a.await(sessions.ActivityIdle)
	Contains(t, w.model.lastRequest(), "has been approved")
}

func TestOpenCodeWaitsAtItsStartUpDialog(t *testing.T) {
	w, _ := opencodeWorld(t, `"enabled_providers": [],`)
	a := w.startAgent(sessions.SpawnOptions{LaunchOptions: workspace.LaunchOptions{Client: "opencode"}, Launcher: "tmux"})
	a.await(sessions.ActivityWaiting)
	dialog := a.awaitDoing(sessions.ActivityWaiting, "dialog: Connect a provider")
	refusal := a.manager.Answer(t.Context(), a.id, sessions.Answer{Question: dialog.Question.ID, Allow: true})
	Equal(t, errors.Is(refusal, drivers.ErrUnsupported), true)
	Equal(t, a.send("Hello."), sessions.Queued)
	Lacks(t, a.screen(), "Hello.")

	// With no provider the message cannot begin a turn, and it does not stay queued for good.
	a.press("Escape")
	a.until("the message is settled", func(s sessions.Session) bool { return s.Queued == 0 && s.Activity != sessions.ActivityWaiting })
	Contains(t, a.await(sessions.ActivityFailed).Detail, "Model not found")
}

func TestHeadlessOpenCodeIsWatchedSteeredAndResumed(t *testing.T) {
	w, options := watchedOpenCode(t, "process", "Go.")
	lastStep, endTurn := w.gate()
	w.model.script(opencodeWaitsFor("go-on"), lastStep, opencodeWaitsFor("never"), opencodeWaitsFor("never-either"))
	a := w.startAgent(options)
	a.await(sessions.ActivityWorking)
	first := a.awaitDoing(sessions.ActivityWorking, "go-on")

	// One message joins the turn. The next comes too late for that, and starts another.
	a.send("!touch by-shell")
	Eventually(t, "the message is stored", func() bool { return strings.Contains(a.log(), "!touch by-shell") })
	w.Write(a.dir+"/go-on", "")
	a.awaitTold("!touch by-shell")
	a.send("Too late.")
	endTurn()
	a.awaitDoing(sessions.ActivityWorking, "never")
	Contains(t, w.model.lastRequest(), "Go.", "Too late.")

	a.send("Left unread.")
	Eventually(t, "the message is stored", func() bool { return strings.Contains(a.log(), "Left unread.") })
	Check(t, a.manager.Interrupt(t.Context(), a.id))
	a.awaitDoing(sessions.ActivityWorking, "never-either")
	Equal(t, strings.Count(w.model.lastRequest(), "Left unread."), 1)
	killed := a.kill()
	Equal(t, killed.Exit.Signal, "SIGKILL")
	checkOpenCodeUsage(t, killed.Usage, 2) // A step is counted when its tools have ended.

	w.started()
	w.model.script(opencodeRoleCalls...)
	a.resume("")
	done := a.await(sessions.ActivityExited)
	Equal(t, *done.Exit.Code, 0)
	Equal(t, done.Result, "DONE")
	Equal(t, done.Conversation, first.Conversation)
	Contains(t, w.model.lastRequest(), "Too late.")
	checkOpenCodeLaunch(t, w)
	checkOpenCodeUsage(t, done.Usage, 5)
	Equal(t, a.hasFile("by-shell"), false)
	Contains(t, a.log(), "> Go.\n* bash: until", "* filesystem_drop\n  Blocked", "\nDONE\n")
	Lacks(t, a.log(), `"sessionID"`)

	// An opencode that the agent starts inherits the plugin, but is not the agent.
	w.model.script(opencodeBash("opencode run Nested </dev/null"), call{}, call{status: http.StatusPaymentRequired})
	a.resume("Fail.")
	failed := a.await(sessions.ActivityExited)
	Contains(t, w.model.seen(false)[1].Raw, "Nested")
	Equal(t, failed.Conversation, first.Conversation)
	checkOpenCodeUsage(t, failed.Usage, 6)
	Equal(t, failed.Failure, drivers.FailureCredit)
	Contains(t, failed.Detail, "exited with code 1", "SCRIPTED_FAILURE")
}

func TestHeadlessOpenCodeWithoutPluginsIsFollowedByItsStream(t *testing.T) {
	w, options := watchedOpenCode(t, "process", "Go.")
	options.Args = []string{"--pure"}
	w.model.script(opencodeBash("echo hello"))
	a := w.startAgent(options)
	done := a.await(sessions.ActivityExited)
	Equal(t, done.Result, "DONE")
	Contains(t, done.Conversation, "ses_")
	Equal(t, done.Usage.InputTokens, int64(2*inputPerTurn))
	Contains(t, done.Usage.Missing, "subagents")
	Contains(t, a.log(), "* bash: echo hello\n  hello\nDONE\n")
}

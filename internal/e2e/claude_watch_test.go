//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
)

// touch is a command that needs permission.
func touch(file string) call {
	return call{tool: "Bash", input: fmt.Sprintf(`{"command":"touch %s"}`, file)}
}

// refusals are enough errors for the client to give up. It tries again after some.
var refusals = slices.Repeat([]call{{status: http.StatusBadRequest}}, 20)

func inWindow(prompt string) sessions.SpawnOptions {
	return sessions.SpawnOptions{LaunchOptions: workspace.LaunchOptions{Role: "worker", Prompt: prompt, PermissionMode: "default"}}
}

// checkUsage compares the session's figures with the number of the model's turns.
func (a *liveAgent) checkUsage(turns int) {
	a.w.T.Helper()
	a.until(fmt.Sprint("the tokens of ", turns, " turns are counted"), func(s sessions.Session) bool {
		return s.Usage.InputTokens == int64(turns*inputPerTurn) && s.Usage.OutputTokens == int64(turns*outputPerTurn)
	})
}

func TestClaudesDialogsAreAnsweredByAnswersAlone(t *testing.T) {
	w := newWorld(t)
	w.model.script(touch("denied"), touch("allowed"))
	a := w.startAgent(inWindow("Go."))

	first := a.await(sessions.ActivityWaiting)
	Equal(t, first.Detail, "permission for Bash: touch denied")
	Equal(t, a.send("No, do not run that."), sessions.Queued)
	a.answer(sessions.Answer{Message: "Not that file."})
	a.awaitTold("Not that file.")

	a.until("it asks again", func(s sessions.Session) bool { return s.Detail == "permission for Bash: touch allowed" })
	late := sessions.Answer{Question: first.Question.ID, Allow: true}
	Is(t, a.manager.Answer(t.Context(), a.id, late), sessions.ErrNotAsked)
	a.answer(sessions.Answer{Allow: true})
	a.awaitTold("No, do not run that.")
	Equal(t, a.await(sessions.ActivityIdle).Result, "DONE")
	Equal(t, []bool{a.hasFile("denied"), a.hasFile("allowed")}, []bool{false, true})
	a.checkUsage(len(w.model.seen(false)))
	Contains(t, a.log(), "> Go.", "* Bash: touch allowed", "DONE")
	Lacks(t, a.log(), "────")

	w.model.then(call{tool: "AskUserQuestion", input: `{"questions":[{"question":"Which colour?","header":"Colour","multiSelect":false,
		"options":[{"label":"Red","description":"r"},{"label":"Mauve","description":"m"}]}]}`})
	a.send("Ask me.")
	Equal(t, a.await(sessions.ActivityWaiting).Question.Items[0].Choices, []string{"Red", "Mauve"})
	a.answer(sessions.Answer{Choices: []string{"2"}})
	a.await(sessions.ActivityIdle)
	results := w.model.results(false)
	Contains(t, results[len(results)-1], "Mauve")
}

func TestClaudesPlanIsSentBackAndThenAccepted(t *testing.T) {
	w := newWorld(t)
	plan := call{tool: "ExitPlanMode", input: "{}"}
	w.model.script(plan, plan)
	opts := inWindow("Plan it.")
	opts.PermissionMode = "plan"
	a := w.startAgent(opts)

	Equal(t, string(a.await(sessions.ActivityWaiting).Question.Kind), "plan")
	a.answer(sessions.Answer{Message: "Think harder."})
	a.awaitTold("Think harder.")
	a.answer(sessions.Answer{Allow: true})
	a.await(sessions.ActivityIdle)
	Contains(t, w.model.results(false)[1], "approved")
}

// No hook tells of any of these, so they pin the client's status file.
func TestClaudesActivityFollowsAPersonAtTheWindow(t *testing.T) {
	w := newWorld(t)
	w.model.script(call{tool: "Bash", input: `{"command":"touch began; until [ -e end ]; do sleep 0.1; done"}`}, touch("refused"))
	a := w.startAgent(inWindow("Go."))
	showsDialog := func(sessions.Session) bool { return strings.Contains(a.screen(), "Do you want to proceed?") }

	question := a.await(sessions.ActivityWaiting).Question
	a.until("the dialog shows", showsDialog)
	Eventually(t, "the person's yes is taken", func() bool {
		a.press("1")
		return a.hasFile("began")
	})
	Contains(t, a.await(sessions.ActivityWorking).Detail, "Bash: touch began")
	Is(t, a.manager.Answer(t.Context(), a.id, sessions.Answer{Question: question.ID}), sessions.ErrNotAsked)
	w.Write(a.dir+"/end", "")

	a.await(sessions.ActivityWaiting)
	a.until("the dialog shows", showsDialog)
	a.press("Escape")
	a.await(sessions.ActivityIdle)
	Equal(t, a.hasFile("refused"), false)

	a.press("C-u", "half typed")
	a.awaitScreen("half typed")
	a.send("! touch shell")
	a.awaitTold("! touch shell")
	a.await(sessions.ActivityIdle)
	Contains(t, w.model.lastRequest(), "Another Claude session") // It came by the inbox.
	Lacks(t, w.model.lastRequest(), "half typed")
	Contains(t, a.screen(), "half typed")
	Equal(t, a.hasFile("shell"), false)

	a.press("C-u", "/model", "Enter")
	Equal(t, string(a.await(sessions.ActivityWaiting).Question.Kind), "dialog")
	Equal(t, a.send("After the menu."), sessions.Queued)
	a.press("Escape")
	a.awaitTold("After the menu.")
	Lacks(t, a.history(), "status file")
}

func TestClaudeIsInterruptedFailsAndWaitsForItsSubagent(t *testing.T) {
	w := newWorld(t)
	held, _ := w.gate()
	w.model.script(held)
	a := w.startAgent(inWindow("Go."))
	a.awaitTold("Go.")
	a.await(sessions.ActivityWorking)
	Check(t, a.manager.Interrupt(t.Context(), a.id))
	a.await(sessions.ActivityIdle)

	w.model.script(refusals...)
	w.Write(w.Path("secret.txt"), "HIDDEN_WORDS")
	a.send("Fail now, @alice, and see @" + w.Path("secret.txt"))
	failed := a.await(sessions.ActivityFailed)
	Contains(t, w.model.lastRequest(), " @alice")
	Lacks(t, w.model.lastRequest(), "HIDDEN_WORDS", "Another Claude session")
	Contains(t, failed.Detail, "SCRIPTED_FAILURE")
	Equal(t, string(failed.Failure), "other")

	held, open := w.gate()
	w.model.script(call{tool: "Agent", input: `{"description":"Look around","subagent_type":"general-purpose","run_in_background":true,"prompt":"` + subagentMark + `"}`})
	w.model.scriptSubagent(held)
	a.send("Delegate.")
	working := a.until("only the subagent runs", func(s sessions.Session) bool { return strings.Contains(s.Detail, "background") })
	Equal(t, working.Activity, sessions.ActivityWorking)
	Equal(t, string(working.Failure), "")
	open()
	a.await(sessions.ActivityIdle)
	Contains(t, w.model.lastRequest(), "task-notification")
}

func TestClaudeWaitsAtAStartUpDialogAndLosesNoMessage(t *testing.T) {
	w := newWorld(t)
	w.Write(w.Home+"/.claude.json", `{"hasCompletedOnboarding": true}`)
	a := w.startAgent(inWindow(""))
	Equal(t, a.send("Early words."), sessions.Queued)

	waiting := a.await(sessions.ActivityWaiting)
	Contains(t, waiting.Question.Text, "trust")
	Is(t, a.manager.Answer(t.Context(), a.id, sessions.Answer{Question: waiting.Question.ID, Allow: true}), sessions.ErrUnsupported)
	Is(t, a.manager.Interrupt(t.Context(), a.id), sessions.ErrUnsupported)
	// The cursor wraps round, so each key must show before the next is chosen. A key can also be ignored.
	Eventually(t, "the person has said yes", func() bool {
		time.Sleep(500 * time.Millisecond)
		screen := a.screen()
		switch {
		case !strings.Contains(screen, "No, exit"):
			return true
		case strings.Contains(screen, "❯ Yes"), strings.Contains(screen, "❯ 1. Yes"):
			a.press("Enter")
		default:
			a.press("Down")
		}
		return false
	})
	a.awaitTold("Early words.")
	Lacks(t, w.model.lastRequest(), "Another Claude session")
}

func TestAKilledClaudeResumesWithItsConversationRoleAndUsage(t *testing.T) {
	w := newWorld(t)
	opts := inWindow("Remember the number 417.")
	opts.Role = "witness"
	opts.ConfigDir = workspace.PerAgent
	opts.Model = "claude-haiku-4-5"
	opts.Instructions = "Speak only of badgers."
	a := w.startAgent(opts)
	a.await(sessions.ActivityIdle)
	before := a.priced(1)
	Contains(t, w.model.lastRequest(), "Speak only of badgers.", `"model":"claude-haiku-4-5`)
	_, err := a.manager.Resume(t.Context(), a.id, nil)
	Is(t, err, sessions.ErrRunning)

	killed := a.kill()
	Equal(t, killed.Exit.Signal, "SIGKILL")
	Equal(t, killed.Result, "DONE")
	w.started()
	Equal(t, len(a.resume("Which number?").Warnings), 0)
	a.awaitTold("Which number?")
	Contains(t, w.model.lastRequest(), "417", "Speak only of badgers.")
	Equal(t, a.await(sessions.ActivityIdle).Conversation, before.Conversation)
	Eventually(t, "its server has started", func() bool { return state.Exists(w.Path("started")) })
	Equal(t, w.started(), "filesystem")
	// The first cost also covers the client's own requests, such as for a title.
	second := a.priced(2).Usage.Cost()
	perTurn := second - before.Usage.Cost()
	turnsSinceSecond := func(s sessions.Session) float64 { return math.Round((s.Usage.Cost() - second) / perTurn) }
	Equal(t, perTurn > 0, true)

	// After a clean end the client remembers that run's cost, which must not count twice.
	Check(t, a.manager.Stop(t.Context(), a.id))
	a.resume("")
	a.send("Once more.")
	Equal(t, turnsSinceSecond(a.priced(3)), 1)

	a.await(sessions.ActivityIdle)
	a.press("/clear", "Enter")
	a.until("the conversation is another", func(s sessions.Session) bool { return s.Conversation != before.Conversation })
	a.send("Afresh.")
	Equal(t, turnsSinceSecond(a.priced(4)) >= 2, true)
}

// priced returns the session once it has the tokens of so many turns, and their cost.
func (a *liveAgent) priced(turns int) sessions.Session {
	a.w.T.Helper()
	a.checkUsage(turns)
	return a.until("the cost is whole", func(s sessions.Session) bool { return s.Usage.Missing == "" })
}

func TestAHeadlessClaudeAsksHearsAndResumes(t *testing.T) {
	w := newWorld(t)
	last, open := w.gate()
	w.model.script(touch("allowed"), last)
	opts := inWindow("Remember the number 417.")
	opts.Launcher = sessions.LauncherProcess
	opts.Asks = true
	a := w.startAgent(opts)

	a.answer(sessions.Answer{Allow: true})
	Eventually(t, "the log shows the call", func() bool { return strings.Contains(a.log(), "* Bash: touch allowed") })
	Eventually(t, "the last turn has begun", func() bool { return len(w.model.seen(false)) == 2 })
	a.send("One more thing.")
	open()
	ended := a.await(sessions.ActivityExited)
	Equal(t, ended.Succeeded(), true)
	Equal(t, ended.Result, "DONE")
	Equal(t, strings.Count(w.model.lastRequest(), "One more thing."), 1)
	Equal(t, a.hasFile("allowed"), true)
	a.checkUsage(3)
	costPerTurn := ended.Usage.Cost() / 3

	a.resume("/clear up: Which number?")
	ended = a.await(sessions.ActivityExited)
	Contains(t, w.model.lastRequest(), "417", "Which number?")
	a.checkUsage(4)
	Equal(t, math.Round(ended.Usage.Cost()/costPerTurn*100), 400)

	w.model.script(refusals...)
	a.resume("Fail.")
	ended = a.await(sessions.ActivityExited)
	Equal(t, ended.Succeeded(), false)
	Contains(t, ended.Detail, "exited with code 1", "SCRIPTED_FAILURE")

	w.model.script()
	Check(t, os.RemoveAll(w.Home+"/.claude/projects"))
	Contains(t, strings.Join(a.resume("").Warnings, "\n"), "starts afresh")
	a.await(sessions.ActivityExited)
	Lacks(t, w.model.lastRequest(), "Which number?")
}

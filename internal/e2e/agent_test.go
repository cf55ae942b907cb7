//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
)

// agentPatience is how long a real client may take over one step on a busy machine.
const agentPatience = 90 * time.Second

// liveAgent is a real client, started as a session of a Go host.
type liveAgent struct {
	w       *world
	manager *sessions.Manager
	socket  string
	id      string
	// dir is its worktree.
	dir string
}

// startAgent starts an agent in the worktree called a. It is stopped when the test ends.
func (w *world) startAgent(opts sessions.SpawnOptions) *liveAgent {
	w.T.Helper()
	ctx := w.T.Context()
	a := &liveAgent{w: w, socket: w.TmuxSocket()}
	project := Must(workspace.Open(ctx, w.root, &workspace.Options{Env: w.Env, Helper: w.coppice}))
	a.manager = sessions.New(project, &sessions.Options{TmuxSocket: a.socket})
	wt := Must(project.Ensure(ctx, "a", nil))
	a.dir = wt.Path
	a.id = Must(a.manager.Spawn(ctx, wt.Worktree, &opts)).ID
	w.T.Cleanup(func() {
		if w.T.Failed() {
			w.T.Logf("events:\n%s\nlog:\n%s\nscreen:\n%s", a.history(), a.log(), a.screen())
		}
		Check(w.T, a.manager.Stop(context.Background(), a.id))
	})
	return a
}

func (a *liveAgent) now() sessions.Session { return Must(a.manager.Get(context.Background(), a.id)) }

// await returns the session once it has the activity.
func (a *liveAgent) await(activity sessions.Activity) sessions.Session {
	a.w.T.Helper()
	ctx, cancel := context.WithTimeout(a.w.T.Context(), agentPatience)
	defer cancel()
	session, err := a.manager.WaitFor(ctx, a.id, activity)
	if err != nil {
		a.w.T.Fatalf("waiting for %s: %v", activity, err)
	}
	return session
}

// until returns the session once it meets a condition.
func (a *liveAgent) until(what string, holds func(sessions.Session) bool) (session sessions.Session) {
	a.w.T.Helper()
	Eventually(a.w.T, what, func() bool {
		session = a.now()
		return holds(session)
	})
	return session
}

// awaitTold waits until the model has been told the text.
func (a *liveAgent) awaitTold(text string) {
	a.w.T.Helper()
	Eventually(a.w.T, "the model is told "+text, func() bool { return strings.Contains(a.w.model.lastRequest(), text) })
}

// finishTurn waits for the end of the turn in which the model is told the text. The
// model can hear a message while the session still shows the idle from before it, so
// this must go through WaitFor, which knows that the message is still queued.
func (a *liveAgent) finishTurn(text string) sessions.Session {
	a.w.T.Helper()
	a.awaitTold(text)
	idle := a.await(sessions.ActivityIdle)
	Equal(a.w.T, idle.Result, "DONE")
	return idle
}

func (a *liveAgent) awaitScreen(text string) {
	a.w.T.Helper()
	Eventually(a.w.T, "the window shows "+text, func() bool { return strings.Contains(a.screen(), text) })
}

func (a *liveAgent) hasFile(name string) bool { return state.Exists(a.dir + "/" + name) }

func (a *liveAgent) send(text string) sessions.Delivery {
	return Must(a.manager.Deliver(a.w.T.Context(), a.id, text)).Delivery
}

// answer answers the question that the agent waits at, or is about to.
func (a *liveAgent) answer(answer sessions.Answer) {
	a.w.T.Helper()
	answer.Question = a.await(sessions.ActivityWaiting).Question.ID
	Check(a.w.T, a.manager.Answer(a.w.T.Context(), a.id, answer))
}

// press is a person at the window. The keys have tmux's names.
func (a *liveAgent) press(keys ...string) {
	panes := strings.Fields(a.w.Run(a.w.root, "tmux", "-S", a.socket, "list-panes", "-a", "-F", "#{pane_id}"))
	a.w.Run(a.w.root, "tmux", append([]string{"-S", a.socket, "send-keys", "-t", panes[len(panes)-1]}, keys...)...)
}

// kill is a crash of the client.
func (a *liveAgent) kill() sessions.Session {
	a.w.T.Helper()
	Check(a.w.T, syscall.Kill(a.now().Handle.PID, syscall.SIGKILL))
	return a.await(sessions.ActivityExited)
}

func (a *liveAgent) resume(prompt string) sessions.Session {
	return Must(a.manager.Resume(a.w.T.Context(), a.id, &sessions.ResumeOptions{Prompt: prompt}))
}

func (a *liveAgent) screen() string {
	screen, _ := a.manager.Output(context.Background(), a.id) // It is empty once the window has gone.
	return screen
}

func (a *liveAgent) log() string {
	var log strings.Builder
	Check(a.w.T, a.manager.Logs(context.Background(), a.id, &log, nil))
	return log.String()
}

// history has a line for each of the agent's events.
func (a *liveAgent) history() string {
	var lines []string
	for event, err := range a.manager.Events(context.Background(), &sessions.EventOptions{Session: a.id}) {
		Check(a.w.T, err)
		usage := fmt.Sprintf("%d in, %d out, $%g", event.Usage.InputTokens, event.Usage.OutputTokens, event.Usage.Cost())
		lines = append(lines, fmt.Sprintf("%s %s %s %q (%s)", event.Time.Format("05.000"), event.Kind, event.Activity, event.Detail, usage))
	}
	return strings.Join(lines, "\n")
}

// gate holds a turn of the model until open is called, or the test ends.
func (w *world) gate() (held call, open func()) {
	ctx, open := context.WithCancel(w.T.Context())
	return call{before: func() { <-ctx.Done() }}, open
}

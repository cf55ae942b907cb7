//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

// escapes would rename the board's window, and make what follows blink.
const escapes = "\x1b]2;renamed\x07\x1b[5m"

// echoAgent reports a cost, and then repeats each message.
const echoAgent = `
"$1" report working --detail 'running the tests' --cost-usd 0.25
seq -f 'step %g' 100
printf '\033]2;renamed\007\033[5mlistening\n'
while read -r message; do echo "heard $message"; done`

// slowCheck holds each landing until the test has written its verdict.
const slowCheck = `
touch "$1.began"
until [ -e "$1" ]; do sleep 0.1; done
printf '\033]2;renamed\007\033[5mthe check says %s\n' "$(cat "$1")"
grep -q pass "$1"`

// liveBoard is `spawner board` in a tmux server of its own. The agents are in another.
type liveBoard struct {
	*world
	foreman                       *tickets.Foreman
	program, socket, agentsSocket string
}

func newBoard(w *world) *liveBoard {
	b := &liveBoard{world: w, program: Build(w.T, Module+"/examples/spawner"), socket: w.TmuxSocket(), agentsSocket: w.TmuxSocket()}
	w.Env = w.Env.With("COPPICE_TMUX_SOCKET=" + b.agentsSocket)
	return b
}

// connect gives the test a foreman, with which it plays the agents' tool calls.
func (b *liveBoard) connect() {
	project := Must(workspace.Open(b.T.Context(), b.root, &workspace.Options{Env: b.Env, Helper: b.program}))
	manager := sessions.New(project, &sessions.Options{TmuxSocket: b.agentsSocket})
	b.foreman = tickets.NewForeman(project, &tickets.Options{Sessions: manager})
	b.T.Cleanup(func() {
		for _, session := range Must(manager.List(context.Background())) {
			Check(b.T, manager.Stop(context.Background(), session.ID))
		}
	})
}

func newScriptedBoard(t *testing.T) *liveBoard {
	w := &world{World: New(t), coppice: Build(t, Module+"/examples/cli")}
	w.root = w.Repo("app")
	w.Env = w.Env.With("TERM=xterm-256color", "LANG=C.UTF-8")
	b := newBoard(w)
	w.Write(w.Path("agent"), echoAgent)
	w.Write(w.Path("check"), slowCheck)
	w.Commit(w.root, ".coppice.json", fmt.Sprintf(`{"agent": {"command": ["sh", %q, %q]}, "hooks": {"pre_merge": [{"run": "sh %s %s"}]},
		"tickets": {"commit": true, "merge": "squash", "review": true}}`, w.Path("agent"), b.program, w.Path("check"), w.Path("verdict")))
	w.cli("trust", "--yes")
	b.connect()
	return b
}

func (b *liveBoard) tmux(args ...string) string {
	b.T.Helper()
	return b.Run(b.root, "tmux", append([]string{"-u", "-S", b.socket}, args...)...)
}

// open starts the board at 80 by 24. Its window outlives it, to show its last words.
func (b *liveBoard) open(env ...string) {
	command := append(append([]string{"env"}, env...), "sh", "-c", `"$0" board; echo "exit $?"; exec cat`, b.program)
	b.tmux(append([]string{"new-session", "-d", "-x", "80", "-y", "24"}, command...)...)
	b.see("? keys", "TITLE")
}

func (b *liveBoard) press(keys ...string) { b.tmux(append([]string{"send-keys"}, keys...)...) }

// see waits for a screen that matches all the patterns. Run with -v to look at each.
func (b *liveBoard) see(patterns ...string) {
	b.T.Helper()
	deadline := time.Now().Add(agentPatience)
	for {
		screen := b.tmux("capture-pane", "-p")
		missing := ""
		for _, pattern := range patterns {
			// A question mark is always meant as it stands.
			if !regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, "?", `\?`)).MatchString(screen) {
				missing = pattern
			}
		}
		if missing == "" {
			b.T.Log("\n" + screen)
			return
		}
		if time.Now().After(deadline) {
			b.T.Fatalf("the screen lacks %q:\n%s", missing, screen)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (b *liveBoard) checkNoEscapePassed() {
	b.T.Helper()
	Lacks(b.T, b.tmux("display-message", "-p", "#{pane_title}"), "renamed")
	Lacks(b.T, b.tmux("capture-pane", "-p", "-e"), "[5m\x1b", "\x1b[5m", ";5m")
}

func (b *liveBoard) create(title string) string {
	return Must(b.foreman.Board().Create(b.T.Context(), title, "The body of "+title)).ID
}

func (b *liveBoard) ticket(id string) tickets.Card { return Must(b.foreman.Card(b.T.Context(), id)) }

// spawn starts an agent, and returns its worktree.
func (b *liveBoard) spawn(id string) string { return b.spawner("spawn", id).Get("path").Str }

func (b *liveBoard) approve(id, dir, text string) {
	b.Write(dir+"/"+id+".txt", text)
	Must(b.foreman.Approve(b.T.Context(), id, "Add the work"))
}

// seeApproved waits until both the row and the diff show the work that is now in review.
// Its text alone proves neither, since the pane also shows what is not yet approved.
func (b *liveBoard) seeApproved(id, text string) {
	b.T.Helper()
	commit := b.ticket(id).Approved.Commit[:10]
	b.see("^>! "+id+" review", "^Approved as commit "+commit, `^\+`+text)
}

func TestTheBoardSteersAgents(t *testing.T) {
	b := newScriptedBoard(t)
	b.open()
	b.see("There are no tickets")
	search := b.create("Add the search API")
	b.see("^>  "+search+" ready", "The body of Add the search API")
	login := b.create("修复登录页面 " + escapes + "for all")
	b.spawn(search)
	b.spawn(login)
	b.see(`\$0.50  2 working`, search+` working working +\d+s \$0.25  Add the search API · running the tests`, "修复登录页面 for all")

	// The other ticket moves to the top, and the keys still mean the selected one.
	Must(b.foreman.AskQuestion(t.Context(), login, "Which "+escapes+"provider?"))
	b.see("1 needs you", "^ ! "+login+" stuck +question.*Which provider?\n>  "+search)
	b.press("2", "m", "use an indx", "Left", "e", "Enter")
	b.see("^listening", "heard use an index")
	b.checkNoEscapePassed()
	b.press("Enter", "g")
	b.see("paused", "^step 1$")
	b.press("G", "Enter", "r")
	b.see("heard use an index", search+" is not stuck")

	b.press("t")
	b.see(`^\[coppice`, "heard use an index")
	b.press("C-b", "d")
	b.see("? keys")

	b.press("s")
	b.see("Stop the agent of " + search)
	b.press("s", "Enter", "n", "?")
	b.see("a +accept", "x +reject", "c +answer", "m +message", "t +attach", "s +stop", "r +retry")
	Equal(t, b.ticket(search).Agent != nil, true)
	b.press("q", "s", "y")
	b.see("Stopped the agent of " + search)
	Equal(t, b.ticket(search).Agent == nil, true)

	b.press("n", "c")
	b.see(`Needs you \(question\): Which provider?`, "Answer "+login)
	b.checkNoEscapePassed()
	b.press("The usual one.", "Enter", "4")
	b.see("Nothing needs you", "comment.*The usual one.")
	Must(b.foreman.AskQuestion(t.Context(), login, "Are you sure?"))
	b.see("1 needs you")
	b.press("r", "y")
	b.see("Nothing needs you", "a person asked for another try")

	// No key falls on the ticket that takes a deleted one's place.
	b.press("/", "SEARCH", "Enter")
	b.see("/SEARCH 1/1", "^>  "+search)
	b.press("Escape")
	b.see(login)
	Check(t, b.foreman.Delete(t.Context(), search))
	b.see(search + " has left the list")
	b.press("s")
	b.see("No ticket is selected")
	b.press("q")
	b.see("exit 0")
}

func TestTheBoardLandsOnlyTheCommitThatItShowed(t *testing.T) {
	b := newScriptedBoard(t)
	id := b.create("Write the answer")
	dir := b.spawn(id)
	b.approve(id, dir, "first "+escapes+"\n")
	b.open()
	b.press("x", "Try again.", "Enter")
	b.see("The stage of "+id+" is now working", "^>  "+id+" working")
	b.approve(id, dir, "second "+escapes+"\n")
	b.see("^>! " + id + " review")
	b.press("a")
	b.see("Read the diff", `^\+second .*renamed`)
	b.checkNoEscapePassed()

	// Other work comes up for review while the question is open.
	b.press("a")
	b.see("Accept .* with commit " + b.ticket(id).Approved.Commit[:10])
	Must(b.foreman.Reject(t.Context(), id, "From elsewhere."))
	b.approve(id, dir, "third\n")
	b.seeApproved(id, "third")
	b.press("y")
	b.see("the work in review is", "Read its diff again")
	b.press("Escape")
	b.see("^a accept")
	b.press("a")
	b.see("The work has changed")

	b.Write(b.Path("verdict"), "fail")
	b.press("a", "y")
	b.see("pre_merge", "gone back to its agent", "^>  "+id+" working")
	b.checkNoEscapePassed()
	b.Sh(b.Dir, "rm verdict verdict.began")

	// The pane follows the worktree, and then shows the same text as approved.
	b.Write(dir+"/"+id+".txt", "fourth\n")
	b.see(`^\+fourth`)
	b.approve(id, dir, "fourth\n")
	b.seeApproved(id, "fourth")
	b.press("a")
	b.see("The work has changed")

	// The board stays live during a landing, and quitting leaves the work in the queue.
	b.press("a", "y")
	Eventually(t, "the check runs", func() bool { return state.Exists(b.Path("verdict.began")) })
	b.press("4", "q")
	b.see("Landing "+id, "a person accepted", "w wait")
	b.press("y")
	b.see("was cut short", "exit 0")
	Equal(t, b.ticket(id).Stage, tickets.StageLanding)
	b.Write(b.Path("verdict"), "pass")
	b.spawner("work")
	Equal(t, b.Git(b.root, "show", "main:"+id+".txt"), "fourth")

	b.Sh(b.Dir, "rm verdict")
	next := b.create("Write another")
	b.approve(next, b.spawn(next), "fifth\n")
	b.open()
	b.press("3")
	b.seeApproved(next, "fifth")
	b.press("a", "y", "q", "w")
	b.see("The board then quits")
	b.Write(b.Path("verdict"), "pass")
	b.see("landed on main", "exit 0")
	Equal(t, b.Git(b.root, "show", "main:"+next+".txt"), "fifth")
}

func TestTheBoardFitsAnyWindow(t *testing.T) {
	b := newScriptedBoard(t)
	for n := range 300 {
		b.create(fmt.Sprintf("Ticket %d %s", n+1, strings.Repeat("宽", n%40)))
	}
	colour := regexp.MustCompile(`\x1b\[(\d+;)*[349]\d[;m]`)
	hasColour := func() bool {
		// tmux itself writes the codes for the default colours.
		screen := strings.NewReplacer("\x1b[39m", "", "\x1b[49m", "").Replace(b.tmux("capture-pane", "-p", "-e"))
		return colour.MatchString(screen)
	}
	b.open()
	b.see("300 ready")
	Equal(t, hasColour(), true)
	b.open("NO_COLOR=yes please")
	b.see("300 ready")
	Equal(t, hasColour(), false)

	b.press("G", "k", "PPage", "NPage", "j", "k", "Tab", "BTab", "c")
	b.see("299/300", "^>.*Ticket 299", "Comment on")
	for _, size := range [][]string{{"1", "1"}, {"5", "3"}, {"30", "6"}, {"200", "50"}, {"40", "12"}} {
		b.tmux("resize-window", "-x", size[0], "-y", size[1])
		b.press("z")
	}
	b.see("^>  ready +Ticket 299 宽+…", "^> zzzzz")

	text := b.Run(b.root, b.program, "board")
	Contains(t, text, "300 ready", "Ticket 300 ")
	Lacks(t, text, "\x1b")
	Equal(t, b.spawner("board", "--once").Get("tickets.#").Int(), int64(300))
}

func TestTheBoardAnswersTheRealClientsDialogs(t *testing.T) {
	b := newBoard(newWorld(t))
	b.connect()
	b.model.script(
		call{tool: "AskUserQuestion", input: `{"questions":[{"question":"Which colour?","header":"Colour","multiSelect":false,
			"options":[{"label":"Red","description":"r"},{"label":"Mauve","description":"m"}]}]}`},
		call{tool: "ExitPlanMode", input: "{}"},
		call{tool: "ExitPlanMode", input: "{}"})
	b.spawn(b.create("Paint it"))
	b.open()
	b.see("dialog", "2. Mauve")
	b.press("c", "2", "Enter")
	b.see(`Needs you \(plan\)`)
	first := Must(b.foreman.Overview(t.Context())).Cards[0].Agent.Question.ID
	b.press("c", "n", "Think harder.", "Enter")
	Eventually(t, "the plan is offered again", func() bool {
		question := Must(b.foreman.Overview(t.Context())).Cards[0].Agent.Question
		return question != nil && question.ID != first
	})
	b.press("q")
	b.open()
	b.press("c")
	b.see("y allow")
	b.press("y")
	Eventually(t, "the script has run", b.model.finished)
	Contains(t, strings.Join(b.model.results(false), "\n"), "Mauve", "Think harder.", "approved")
}

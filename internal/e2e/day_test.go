//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
)

// dayTicket is a ticket whose agent follows a script of its own.
type dayTicket struct {
	w             *world
	id, name, dir string
}

func (w *world) dayTicket(name string, flags ...string) dayTicket {
	id := w.spawner(append([]string{"ticket", "create", name, "--body", "JOB_" + name}, flags...)...).Get("id").Str
	return dayTicket{w: w, id: id, name: name, dir: w.Path("app.worktrees", "ticket-"+id+"-"+name)}
}

func (d dayTicket) does(calls ...call) { d.w.model.scriptFor("JOB_"+d.name, calls...) }

func (d dayTicket) read(file string) call {
	return call{tool: "Read", input: fmt.Sprintf(`{"file_path":%q}`, d.dir+"/"+file)}
}

func (d dayTicket) write(file, text string) call {
	return call{tool: "Write", input: fmt.Sprintf(`{"file_path":%q,"content":%q}`, d.dir+"/"+file, text)}
}

func (d dayTicket) approve() call {
	return call{tool: "mcp__tickets__approve", input: fmt.Sprintf(`{"commit_message":%q}`, d.name)}
}

func (d dayTicket) show() gjson.Result { return d.w.spawner("ticket", "show", d.id) }

func (d dayTicket) history() string { return d.show().Get("history.#.text").Raw }

func (c call) once(what string, w *world, holds func() bool) call {
	c.before = func() { Eventually(w.T, what, holds) }
	return c
}

const daySettings = `{
	"hooks": {
		"pre_merge": [{"run": "! grep -l RED *.txt"}, {"run": "case {{branch}} in *-races) cd {{repo_root}}/../rival && git pull -q --rebase && git push -q; esac"}],
		"on_attention": [{"run": "echo {{need}} {{ticket_title}} >>{{repo_root}}/../calls"}]
	},
	"tickets": {"commit": true, "merge": "squash", "push": "origin", "attempts": 3, "stall": "20s", "budget_usd": 5}
}`

func TestADaysBacklogLandsOnTheRealClientWithNoPerson(t *testing.T) {
	for _, launcher := range []string{"tmux", "process"} {
		t.Run(launcher, func(t *testing.T) {
			w := newWorld(t)
			w.Env = w.Env.With("COPPICE_TMUX_SOCKET=" + w.TmuxSocket())
			w.Commit(w.root, ".coppice.json", daySettings)
			w.Sh(w.Dir, "git clone -q --bare app origin.git; git clone -q origin.git rival")
			w.Git(w.root, "remote", "add", "origin", w.Path("origin.git"))
			w.cli("trust", "--yes")
			w.model.awaitTool("mcp__tickets__approve")
			day := w.writeTheDay()

			said, _ := w.Command(w.root, Build(t, Module+"/examples/spawner"), "work", "--agents", "3", "--launcher", launcher).CombinedOutput()
			t.Log(string(said))
			Contains(t, string(said), "9 done. 1 waiting. Used: $")
			Equal(t, w.Read(w.Dir, "calls"), "question asks\n")
			Contains(t, day["right"].history(), "conflicts with main in shared.txt")
			Contains(t, day["red"].history(), "pre_merge", "red.txt")
			Contains(t, day["crashes"].history(), "SIGKILL")
			Contains(t, day["hangs"].history(), "no activity for 20s")
			Contains(t, day["quits"].history(), "nudged")

			w.spawner("ticket", "comment", day["asks"].id, "Half even.")
			w.spawner("work", "--launcher", launcher)
			Contains(t, w.model.lastRequest(), "Half up or half even?", "A person commented: Half even.")
			w.checkMainWasNeverRed()
		})
	}
}

// writeTheDay makes the tickets, and their agents' scripts.
func (w *world) writeTheDay() map[string]dayTicket {
	day := map[string]dayTicket{}
	for _, name := range strings.Fields("left right hangs library red crashes quits races asks") {
		day[name] = w.dayTicket(name)
	}
	day["caller"] = w.dayTicket("caller", "--after", day["library"].id, "--priority", "9")

	left := day["left"]
	right := day["right"]
	left.does(left.write("shared.txt", "left"), left.approve().once("right has begun", w, func() bool { return state.Exists(right.dir + "/shared.txt") }))
	right.does(right.write("shared.txt", "right"),
		right.approve().once("left has landed", w, func() bool { return state.Exists(w.root + "/shared.txt") }),
		call{tool: "mcp__tickets__syncWithBase", input: "{}"}, right.approve(), right.read("shared.txt"), right.write("shared.txt", "both"), right.approve())

	library := day["library"]
	caller := day["caller"]
	library.does(library.write("library.txt", "ok"), library.approve())
	usesLibrary := caller.write("caller.txt", "ok")
	usesLibrary.before = func() { Equal(w.T, state.Exists(caller.dir+"/library.txt"), true) }
	caller.does(usesLibrary, caller.approve())

	red := day["red"]
	red.does(red.write("red.txt", "RED"), red.approve(), red.write("red.txt", "green"), red.approve())

	crashes := day["crashes"]
	crash := call{before: func() { Check(w.T, syscall.Kill(int(crashes.show().Get("agent.handle.pid").Int()), syscall.SIGKILL)) }}
	crashes.does(crashes.write("crashes.txt", "ok"), crash, crashes.approve())

	hangs := day["hangs"]
	hang, _ := w.gate()
	hangs.does(hangs.write("hangs.txt", "ok"), hang, hangs.approve())

	quits := day["quits"]
	quits.does(quits.write("quits.txt", "ok"), call{}, quits.approve())

	// pre_merge pushes the rival's commit, just before this ticket's own push.
	races := day["races"]
	lateApproval := races.approve()
	lateApproval.before = func() { w.Commit(w.Path("rival"), "rival.txt", "ok") }
	races.does(races.write("races.txt", "ok"), lateApproval)

	asks := day["asks"]
	asks.does(call{tool: "mcp__tickets__askQuestion", input: `{"question":"Half up or half even?"}`}, call{},
		asks.write("asks.txt", "even"), asks.approve())
	return day
}

func (w *world) checkMainWasNeverRed() {
	origin := w.Path("origin.git")
	subjects := strings.Split(w.Git(origin, "log", "--format=%s", "main"), "\n")
	slices.Sort(subjects)
	Equal(w.T, strings.Join(subjects, ", "), "Start, Write .coppice.json, Write rival.txt, asks, caller, crashes, hangs, left, library, quits, races, red, right")
	Lacks(w.T, w.Git(origin, "log", "--patch", "main", "--", "*.txt"), "RED", "<<<<<<<")
	Equal(w.T, w.Read(w.root, "shared.txt"), "both")
}

// Headless, the client reports its cost only at its end, so it must stop itself.
func TestABudgetStopsAHeadlessClaude(t *testing.T) {
	w := newWorld(t)
	w.Write(w.root+"/.coppice.json", `{"tickets": {"attempts": 3, "budget_usd": 0.002}}`)
	spends := w.dayTicket("spends")
	spends.does(slices.Repeat([]call{spends.read("README.md")}, 100)...)
	for run := range 2 {
		_, _ = w.Command(w.root, Build(t, Module+"/examples/spawner"), "work", "--launcher", "process").Output() // A stuck ticket fails it.
		ticket := spends.show()
		Equal(t, ticket.Get("[need,sessions.#]").Raw, fmt.Sprintf(`["limit",%d]`, run+1))
		if cost := ticket.Get("sessions.@reverse.0.usage.cost_usd").Float(); cost < 0.002 || cost > 0.004 {
			t.Errorf("the run cost $%g", cost)
		}
		w.spawner("ticket", "retry", spends.id)
	}
}

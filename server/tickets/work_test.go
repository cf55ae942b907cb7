package tickets_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree"
)

// agentPrelude gives a script its ticket's tools, and the hooks of Claude Code.
const agentPrelude = `
call() { printf '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s","arguments":%s}}\n' "$1" "$2" | "$HELPER" coppice-helper tickets; }
hook() { printf '{"session_id":"c1","hook_event_name":"%s"%s}' "$1" "${2:+,$2}" | "$HELPER" coppice-helper signal "${COPPICE_POLICY%/*}"; }
title=${PWD##*-}
finish() { touch "$title"; call approve "{\"commit_message\":\"$title\"}"; }
first() { mkdir "$HOME/$title" 2>/dev/null; }
for prompt; do :; done
`

const lands = `"commit": true, "merge": "squash"`

// work returns what a run has come to, and all that it said.
func (f *fixture) work(opts tickets.WorkOptions) (tickets.Worked, string, error) {
	var told strings.Builder
	opts.Progress = func(_ tickets.Ticket, what string) { fmt.Fprintln(&told, what) }
	worked, err := f.Work(f.t.Context(), &opts)
	return worked, told.String(), err
}

func TestWorkGoesByOrderAndPriorityPastABadTicket(t *testing.T) {
	f := newFixture(t, agentPrelude+`[ $title != after -o -e early ] && finish`, `"tickets": {`+lands+`},
		"hooks": {"pre_create": [{"run": "case {{branch}} in *-refused) exit 1; esac"}]}`)
	add := func(title string, priority int, after ...string) string {
		return Must(f.Board().Add(t.Context(), tickets.Draft{Title: title, Priority: priority, After: after})).ID
	}
	refused := add("refused", 9)
	add("after", 5, add("early", 0))
	add("late", 0)
	add("urgent", 1)
	f.Write(f.project.StateDir()+"/tickets/broken.json", "{")

	worked, told, err := f.work(tickets.WorkOptions{})
	Check(t, err)
	landed := strings.Fields(f.landed(f.project.Root()))
	Equal(t, landed[:2], []string{"urgent", "early"})
	// A slot is not kept empty during a landing, so late may start while after is still blocked.
	Equal(t, slices.Sorted(slices.Values(landed[2:])), []string{"after", "late"})
	Equal(t, worked.Unfinished, []string{refused})
	Contains(t, told, "broken.json is damaged", "the pre_create hook")
}

func TestACrashIsTriedAgainInTheSameWorktreeAndTold(t *testing.T) {
	f := newFixture(t, agentPrelude+`
		if first; then touch half; git branch -m renamed-$title; echo 'Out of memory.' >&2; exit 3; fi
		[ $title = hopeless ] && exit 4
		printf %s "$prompt" >$HOME/prompt; finish`, `"tickets": {`+lands+`, "attempts": 2, "prompt": "Do {{ticket_title}}!"}, "hooks": {`+logsCalls+`}`)
	f.ticket("crashes")
	hopeless := f.ticket("hopeless")
	var started []string
	note := func(agent tickets.Spawned) { started = append(started, agent.Ticket) }
	worked, _, err := f.work(tickets.WorkOptions{Agents: 2, Started: note})
	Check(t, err)
	Equal(t, worked.Unfinished, []string{hopeless})
	Equal(t, len(started), 4)
	Equal(t, f.Git(f.project.Root(), "show", "--format=", "--name-only"), "crashes\nhalf")
	Contains(t, f.Read(f.Home, "prompt"), "Do crashes!", "exited with code 3: Out of memory.")
	Contains(t, f.get(hopeless).Reason, "no attempts are left of 2", "code 4")

	Must(f.Work(t.Context(), nil))
	Equal(t, len(f.get(hopeless).Sessions), 2)
	Equal(t, strings.Count(f.Read(f.Home, "calls"), "attempts hopeless"), 1)
	Equal(t, Must(f.Retry(t.Context(), hopeless)).Stage, tickets.StageReady)
}

func TestAHangIsAStallAndALongHookIsNot(t *testing.T) {
	f := newFixture(t, agentPrelude+`[ $title = hangs ] && exec sleep 600; call pickupTicket {}; exit`,
		`"tickets": {"stall": "2s"}, "hooks": {"on_pickup": [{"run": "sleep 3"}]}`)
	hangs := f.ticket("hangs")
	waits := f.ticket("waits")
	Must(f.Work(t.Context(), &tickets.WorkOptions{Agents: 2}))
	Contains(t, f.get(hangs).Reason, "no activity for 2s")
	Contains(t, f.get(waits).Reason, "exited with code 0")
}

func TestALimitStopsATicketAndKeepsItsWork(t *testing.T) {
	t.Parallel()
	const spends = `hook SessionStart; hook UserPromptSubmit; hook "" '"cost":{"total_cost_usd":6}';`
	for limit, script := range map[string]string{`"timeout": "1s"`: "", `"budget_usd": 5`: spends} {
		t.Run(limit, func(t *testing.T) {
			f := newFixture(t, agentPrelude+"touch half;"+script+"exec sleep 600", `"tickets": {"attempts": 3, `+limit+`}`)
			id := f.ticket("a")
			worked := Must(f.Work(t.Context(), nil))
			Equal(t, worked.Tickets[0].Need, tickets.NeedLimit)
			Equal(t, worked.Usage.Cost() == 6, script == spends)
			Equal(t, exists(f.get(id).Sessions[0].Path+"/half")(), true)

			Must(f.Retry(t.Context(), id))
			Must(f.Work(t.Context(), nil))
			Equal(t, len(f.get(id).Sessions), 2)
		})
	}
}

func TestAnAgentThatQuitsEarlyIsNudged(t *testing.T) {
	f := newFixture(t, agentPrelude+`hook SessionStart; hook UserPromptSubmit; hook Stop
		case $title$prompt in heeds*"You ended your turn"*) finish; esac`, `"tickets": {`+lands+`}`)
	f.ticket("heeds")
	ignores := f.ticket("ignores")
	Equal(t, Must(f.Work(t.Context(), &tickets.WorkOptions{Agents: 2})).Unfinished, []string{ignores})
	Equal(t, strings.Count(f.history(ignores), "nudged"), 2)
}

func TestWorkStopsEarlyWhereEveryAgentFailsAlike(t *testing.T) {
	t.Parallel()
	for script, wantStarted := range map[string]int{
		`echo "Not logged in" >&2; exit 1`: 3,
		`hook StopFailure '"error":"authentication_failed","last_assistant_message":"Not logged in"'; exec sleep 600`: 1,
	} {
		t.Run(fmt.Sprint(wantStarted), func(t *testing.T) {
			f := newFixture(t, agentPrelude+script, `"tickets": {"attempts": 1}`)
			for range 6 {
				f.ticket("a")
			}
			_, err := f.Work(t.Context(), nil)
			Is(t, err, tickets.ErrAgentsFail)
			Contains(t, err.Error(), "Not logged in")
			Equal(t, len(Must(f.Sessions().List(t.Context()))), wantStarted)
			Equal(t, Must(f.Board().List(t.Context(), &tickets.Filter{Stage: tickets.StageReady})).Total, 6)
		})
	}
}

func TestAQuestionFreesItsSlotAndACommentAnswersIt(t *testing.T) {
	f := newFixture(t, agentPrelude+`case $title$prompt in
		asks*"Half even."*) finish ;;
		asks*) call askQuestion '{"question":"Half up?"}'; exec sleep 600 ;;
		*) finish ;; esac`, `"tickets": {`+lands+`}, "hooks": {`+logsCalls+`}`)
	asks := f.ticket("asks")
	watching, stop := context.WithCancel(t.Context())
	ended := make(chan tickets.Worked)
	go func() {
		worked, _ := f.Work(watching, &tickets.WorkOptions{Watch: true})
		ended <- worked
	}()
	Eventually(t, "it has asked", func() bool { return f.get(asks).Reason == "Half up?" })
	later := f.ticket("later")
	Eventually(t, "the later ticket is done", func() bool { return f.status(later) == tickets.Done })
	Equal(t, Must(f.Overview(t.Context())).Cards[0].Need, tickets.NeedQuestion)

	Equal(t, Must(f.Comment(t.Context(), asks, "Half even.")).Stage, tickets.StageReady)
	Eventually(t, "on_done has run", func() bool { return strings.Contains(f.Read(f.Home, "calls"), "done asks") })
	stop()
	Equal(t, (<-ended).Done, []string{asks, later})
	Equal(t, f.Read(f.Home, "calls"), "question asks\ndone later\ndone asks\n")
}

func TestADialogCallsAPersonOnceAndTheirStopHolds(t *testing.T) {
	f := newFixture(t, agentPrelude+`hook PermissionRequest '"tool_name":"Bash"'; exec sleep 600`, `"tickets": {"attempts": 3}, "hooks": {`+logsCalls+`}`)
	manager := sessions.New(f.project, &sessions.Options{TmuxSocket: f.TmuxSocket()})
	foreman := tickets.NewForeman(f.project, &tickets.Options{Sessions: manager})
	id := f.ticket("a")
	go func() {
		Eventually(t, "a person is called", exists(f.Home+"/calls"))
		Check(t, manager.Stop(t.Context(), f.get(id).Sessions[0].ID))
	}()
	Must(foreman.Work(t.Context(), nil))
	Equal(t, f.Read(f.Home, "calls"), "dialog a\nstopped a\n")
}

func TestTheNextAgentNeverJoinsAPersonAndStartsFromTodaysBase(t *testing.T) {
	f := newFixture(t, "", "")
	id, dir := f.begin("a")
	leave := Must(f.project.Lease(t.Context(), Must(f.project.Find(t.Context(), dir)), os.Getpid(), "Ada"))
	worked, told, err := f.work(tickets.WorkOptions{})
	Check(t, err)
	Equal(t, worked.Unfinished, []string{id})
	Contains(t, told, "someone else works in", "Ada")
	_, err = f.Spawn(t.Context(), id, nil)
	Is(t, err, worktree.ErrInUse)

	Check(t, leave())
	Must(f.project.Remove(t.Context(), dir, nil))
	f.Commit(f.project.Root(), "newer", "")
	spawned := Must(f.Spawn(t.Context(), id, nil))
	Equal(t, exists(spawned.Path+"/newer")(), true)
}

func TestARunKeepsItsRulesWhenTheSettingsFileChanges(t *testing.T) {
	f := newFixture(t, agentPrelude+`until [ -e "$HOME/go" ]; do sleep 0.02; done; finish`, `"tickets": {`+lands+`, "review": true}, "hooks": {`+logsCalls+`}`)
	first := f.ticket("first")
	f.ticket("second")
	_, err := f.Work(t.Context(), &tickets.WorkOptions{Progress: func(tickets.Ticket, string) {
		file := f.project.ConfigFile()
		f.Write(file, strings.Replace(f.Read(file), `"review": true`, `"review": false`, 1))
		f.Write(f.Home+"/go", "")
	}})
	Is(t, err, tickets.ErrSettingsChanged)
	Contains(t, f.history(first), "not those that this agent was started under")
	Contains(t, f.Read(f.Home, "calls"), "run second")
	Equal(t, f.landed(f.project.Root()), "")
}

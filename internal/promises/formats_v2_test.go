package promises

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/internal/keeper"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/warning"
)

// The tests of server/fleet open this fixture's fleet.json and parcels, since no other
// package links Temporal.
var version2 = fixture{file: "testdata/v2.txtar", gitsPart: `
for name in app warm failing plain; do git clone -q origin $name; done
printf '/.mcp.json\n/.claude/\n/.coppice.json\n' >>app/.git/info/exclude
git -C app worktree add -q -b asker ../app.worktrees/asker
git -C app worktree add -q -b ticket/q366wmls-far ../app.worktrees/ticket-q366wmls-far
git -C plain branch gone
git -C plain worktree add -q -b mounted ../disk/mounted
mkdir -p table/.bare/objects table/.bare/refs table/.bare/reftable
cd warm
printf '/deps/\n/.env\n/.coppice.json\n/.worktreeinclude\n' >>.git/info/exclude
git worktree add -q -b heated ../warm.worktrees/heated
ln -s heated ../warm.worktrees/.coppice-warm-5xxdmjb4xf
for dir in .git/coppice/pool/warm/lr6mh43wqf/git .git/coppice/pool/template/v35qrbfmn2/git; do
	mkdir -p $dir; GIT_INDEX_FILE=$dir/index git read-tree HEAD
done`}

// The subtests share one machine, since to unpack it costs more than most of them do.
func TestVersion2Opens(t *testing.T) {
	t.Parallel()
	s := unpack(t, version2)
	run := func(name string, check func(stored)) {
		t.Run(name, func(t *testing.T) {
			world := *s.World
			world.T = t
			own := s
			own.World = &world
			check(own)
		})
	}
	run("worktrees", stored.checkWorktrees)
	run("pool", stored.checkPool)
	run("tickets", stored.checkTickets)
	run("sessions", stored.checkSessions)
	run("launches", stored.checkLaunches)
	run("gateway", stored.checkGateway)
	run("saved settings", stored.checkSavedSettings)
	run("resume", stored.checkResume) // It ends the agent, so it comes last.
}

func (s stored) checkWorktrees() {
	s.shows("coppice -C ../plain list --json", `"mount":"`+s.Path("disk")+`"`)
	s.shows("coppice -C ../plain trash --json", `"branch":"gone"`, `"unsaved":true`)
	Equal(s.T, state.Names(s.Path("plain/.git/coppice/jobs"), ""), nil) // The detached create was undone.

	// Neither git nor a folder's name tells this layout's main checkout.
	Equal(s.T, Must(layout.Find(s.Path("table", "trunk"))).Main(), s.Path("table", "trunk"))

	s.shows("coppice remove ticket/q366wmls-far --json || true", `"code":"in_use"`, "session yxz7oihx6t") // by its lease
}

func (s stored) checkPool() {
	s.shows("cd ../failing; coppice trust --yes; coppice pool --json", `"state":"failed"`, "The registry is down", "pool/failure.log")

	const slotsPlace = ".coppice-warm-etikgtq3r4"
	s.shows("cd ../warm; coppice trust --yes; coppice create first --json; cat ../warm.worktrees/first/deps/where",
		`"pooled":true`, `"warm":true`, "matches no tracked or included file", slotsPlace)
	// The slot has gone, so this one is a copy of the template, with a path of its own.
	s.shows("cd ../warm; coppice create second --json", `"warm":true`)
	mentioned, _, _ := strings.Cut(s.Read(s.Path("warm.worktrees/second/deps/where")), "\n")
	Equal(s.T, layout.Real(mentioned), s.Path("warm.worktrees/second"))

	// Only warm.json names the link to heated. Once git has forgotten first, only its place's note names that one.
	s.Sh(s.Path("warm"), "coppice remove heated")
	Lacks(s.T, s.Sh(s.Dir, "ls -A warm.worktrees"), ".coppice-warm-5xxdmjb4xf")
	s.Sh(s.Path("warm"), "git worktree remove --force ../warm.worktrees/first; coppice pool fill 0")
	Lacks(s.T, s.Sh(s.Dir, "ls -A warm.worktrees"), slotsPlace)
}

func (s stored) checkTickets() {
	s.shows("spawner ticket show sncicg7g --json", `"stage":"review"`, `"priority":2`, `"commit":"9fb151f6`, `"message":"Write review"`,
		`"step":"comment"`, "Looks fine so far.", `"cost_usd":0.25`, `"machine":"elsewhere-`)
	s.shows("spawner ticket list --json", `"stage":"blocked"`, `"url":"https://example.com/issues/7"`,
		`"stage":"stuck"`, `"need":"question"`, `"reason":"Which database?"`, `"need":"attempts"`, `"failed":2`,
		`"landed":"0d2adebe`, `"id":"bwq6e43kz7"`, `"snapshot":"907df14f`)
	s.shows("spawner board --once --json", `"machine":"elsewhere:worker"`, "Bash: make test", "Reading the code.") // the sighting

	s.shows(`echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pickupTicket","arguments":{}}}' |
		coppice coppice-helper tickets --ticket q366wmls --handover .git/worktrees/ticket-q366wmls-far/coppice/worktree/handover.json`,
		`"command":"echo handed over"`)
}

func (s stored) checkSessions() {
	s.shows("spawner ps --json", `"name":"ada"`, `"team":"red"`, `"activity":"waiting"`, `"text":"make deploy"`, `"cost_usd":0.5`,
		"extra was left out", `"name":"guest"`, `"adopted":true`, `"result":"All done"`, `"code":3`)
	// No command prints these.
	records := agents.In(filepath.Join(s.app, ".git", "coppice"))
	details := Must(records.Get("itd4umwshu")).WarningDetails
	Equal(s.T, len(details), 1)
	Equal(s.T, details[0].Code, warning.ServerNotApproved)
	Equal(s.T, details[0].Subject, "extra")
	Equal(s.T, Must(records.Get("yhjcgpsliu")).Foreground, true)
	Equal(s.T, Must(records.Get("yxz7oihx6t")).Handle.Address, "cloud://box-7")
	queue := Must(journal.In(filepath.Join(s.app, ".git", "coppice")).Queue("itd4umwshu"))
	Equal(s.T, queue, []journal.Message{{ID: "kpmtir", Text: "Then update the docs."}})

	s.shows("spawner events --bookmark host | sed -n 1p", `"activity":"working"`) // The first was dealt with.
	s.shows("spawner events ada", `"text":"make clean"`, `"time":"2026-12-29T`)

	// ps notes the question that it shows, unless it finds that one noted already.
	shown := filepath.Join(s.app, ".git/coppice/sessions/itd4umwshu.d/shown.json")
	s.shows("spawner ps", "make deploy")
	Equal(s.T, s.Sh(s.Dir, "grep -rl '\"question\": \"' "+filepath.Dir(shown)), shown)
	Equal(s.T, s.Read(shown), s.unpacked[shown])
}

// checkLaunches reads what only a running agent's own processes do.
func (s stored) checkLaunches() {
	launch := agents.LaunchDir(filepath.Join(s.app, ".git/worktrees/asker/coppice/worktree/launches/fglobqu5ik"))
	Equal(s.T, launch.AgentID(), "itd4umwshu")
	plan := Must(keeper.ReadPlan(launch))
	Equal(s.T, plan.Session, "itd4umwshu")
	Equal(s.T, plan.Asks, true)
	Contains(s.T, strings.Join(plan.Argv, " "), "--model=opus")

	inside := s.Env.With("COPPICE_POLICY=" + launch.File("policy.json"))
	Equal(s.T, inside.With("COPPICE_ROLE=reader").LaunchGaveRole(), true)
	Equal(s.T, inside.With("COPPICE_ROLE=mayor").LaunchGaveRole(), false)
}

// agreeableServer has nothing to list, and refuses nothing.
const agreeableServer = `#!/bin/sh
while read -r line; do
	result='{}'
	case $line in *'"initialize"'*)
		result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"resources":{"subscribe":true}},"serverInfo":{"name":"notes","version":"2"}}'
	esac
	case $line in *'"id":'*)
		id=${line#*'"id":'}
		echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},\"result\":$result}"
	esac
done
`

func (s stored) checkGateway() {
	const mark = "fglobqu5ik"
	s.Write(s.Path("bin", "notes"), agreeableServer)
	dir := filepath.Join(s.Env.CacheDir(), "coppice", "gateway")
	catalogues := filepath.Join(dir, "catalogue", "*.json")
	catalogue := s.Read(Must(filepath.Glob(catalogues))[0])

	// The gateway stores all that it holds of an agent's subscriptions, whenever one is added.
	s.shows("coppice gateway start --json", s.address, `"agents":1`)
	Contains(s.T, s.askGateway(mark, "notes", `"method":"resources/subscribe","params":{"uri":"notes://tomorrow"}`), `"result"`)
	subscriptions := filepath.Join(dir, "subscriptions", mark+".json")
	Contains(s.T, s.Read(subscriptions), "notes://today", "notes://tomorrow")

	// A catalogue's name depends on the project's path, so the first list finds that.
	Lacks(s.T, s.askGateway(mark, "notes", `"method":"tools/list"`), "look_up")
	s.Sh(s.app, "coppice gateway stop")
	Check(s.T, os.Remove(subscriptions)) // They would start the server, which would renew the catalogue.
	for _, file := range Must(filepath.Glob(catalogues)) {
		s.Write(file, catalogue)
	}
	s.Sh(s.app, "coppice gateway start")
	Contains(s.T, s.askGateway(mark, "notes", `"method":"tools/list"`), "look_up")
	Contains(s.T, s.askGateway(mark, "notes", `"method":"prompts/list"`), "not here")
}

// The model is in saved.json. The verbosity is in a copy that only its watch.json explains.
func (s stored) checkSavedSettings() {
	copied := filepath.Join(s.app, ".git/coppice/clients/copies/msiavu6wmt/config.toml")
	s.Write(copied, "model_verbosity = \"low\"\n"+s.Read(copied))
	s.Write(s.Path("bin", "codex"), "#!/bin/sh\ncat \"$CODEX_HOME/config.toml\"\n")
	s.shows("coppice run main --client codex --role plain", `model = "large"`, `model_verbosity = "low"`)
}

// A resume reads the agent's options.
func (s stored) checkResume() {
	s.endAgent()
	s.Write(s.Path("bin", "claude"), "#!/bin/sh\necho \"$EDITOR $*\" >>\"$HOME/started\"\n")
	s.Sh(s.app, "spawner resume ada; spawner wait ada --for exited --timeout 1m")
	Contains(s.T, s.Read(s.Home, "started"), "nano ", "--model=opus", "Be brief.", "acceptEdits", "Ship it")
}

func TestDoctorNamesEachDamagedFileOfVersion2(t *testing.T) {
	t.Parallel()
	s := unpack(t, version2)
	var damaged []string
	for path, text := range s.unpacked {
		isOwn := strings.HasPrefix(text, `{"version"`) && strings.Contains(path, "/coppice/")
		// An old git cannot open table, and plain has only kinds that damagedTogether covers.
		isLeftOut := layout.Within(path, s.Path("table")) || layout.Within(path, s.Path("plain"))
		if isOwn && !isLeftOut {
			Check(t, state.WriteFile(path, []byte(text[:len(text)/2])))
			damaged = append(damaged, fmt.Sprint(path, " is damaged"))
		}
	}
	s.shows("for project in app warm failing; do coppice -C ../$project doctor; done", damaged...)
}

//go:build e2e

package e2e

import (
	"flag"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
)

// standIn is an agent that leaves a file uncommitted, and approves once it may. Each
// start adds the machine's name to that file, and its process to a list.
const standIn = `#!/bin/sh
call() { printf '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s","arguments":%s}}\n' "$1" "$2" | "$FLEET" coppice-helper tickets; }
title=${PWD##*-}
for prompt; do :; done
echo "$MACHINE" >>"$title.txt"
echo "$SOME_TOKEN" >.env
echo "working on $title with $SOME_TOKEN and $TEMPORAL_GRPC_META_PROOF."
echo $$ >"$LAB/$title.$MACHINE"
case $title in
naps*) sleep "$NAP" ;;
asks) case $prompt in *"Half even."*) ;; *) call askQuestion '{"question":"Half up?"}'; exit ;; esac ;;
fails) exit 7 ;;
*) until [ -e "$LAB/$title.go" ]; do sleep 0.1; done ;;
esac
call approve "{\"commit_message\":\"$title\"}" >/dev/null
`

// machines is a world whose repository is a fleet's home, with a remote and a Temporal server.
type machines struct {
	*world
	program, address string
	temporal         *daemon
}

func newMachines(t testing.TB, settings string) *machines {
	m := &machines{world: newWorld(t), program: Build(t, Module+"/examples/fleet")}
	m.Commit(m.root, ".coppice.json", settings)
	m.Git(m.Dir, "clone", "-q", "--bare", "app", "origin.git")
	m.Git(m.root, "remote", "add", "origin", m.Path("origin.git"))
	m.cli("trust", "--yes")
	m.Write(m.Path("stand-in/claude"), standIn)
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	m.address = listener.Addr().String()
	Check(t, listener.Close())
	m.Env = m.Env.With("TEMPORAL_ADDRESS="+m.address, "TEMPORAL_GRPC_META_PROOF=temporals-own", "SOME_TOKEN=made-up-secret", "FLEET="+m.program, "LAB="+m.Dir)
	m.startTemporal()
	return m
}

// daemon is a process that the test has started, with its output in a file.
type daemon struct {
	*exec.Cmd
	log   string
	ended chan struct{}
}

func (m *machines) start(name, dir string, env environ.Env, program string, args ...string) *daemon {
	d := &daemon{Cmd: exec.Command(program, args...), log: m.Path(name + ".log"), ended: make(chan struct{})}
	log := Must(os.OpenFile(d.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	defer log.Close()
	d.Dir = dir
	d.Env = env
	d.Stdout = log
	d.Stderr = log
	Check(m.T, d.Start())
	go func() {
		_ = d.Wait() // Most are killed.
		close(d.ended)
	}()
	m.T.Cleanup(func() {
		d.signal(syscall.SIGCONT)
		d.end(syscall.SIGTERM)
		if m.T.Failed() && name != "temporal" {
			m.T.Logf("%s:\n%s", name, m.Read(d.log))
		}
	})
	return d
}

func (d *daemon) signal(signal syscall.Signal) { _ = d.Process.Signal(signal) } // It may have ended.

func (d *daemon) end(signal syscall.Signal) {
	d.signal(signal)
	<-d.ended
}

func (m *machines) startTemporal() {
	_, port, _ := net.SplitHostPort(m.address)
	m.temporal = m.start("temporal", m.Dir, m.Env, tool(m.T, "temporal/bin/temporal"),
		"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port, "--db-filename", m.Path("temporal.db"))
	Eventually(m.T, "Temporal answers", func() bool { return m.Command(m.root, m.program, "status").Run() == nil })
}

func (m *machines) temporalCLI(args ...string) string {
	return m.Run(m.Dir, tool(m.T, "temporal/bin/temporal"), args...)
}

func (m *machines) startHome(flags ...string) *daemon {
	return m.start("home", m.root, m.Env, m.program, append([]string{"home"}, flags...)...)
}

// startWorker gives a worker a clone and a home directory of its own. The one called
// real runs the real Claude Code.
func (m *machines) startWorker(name string, agents int) *daemon {
	clone, home := m.Path(name, "clone"), m.Path(name, "home")
	env := m.Env.With("HOME="+home, "XDG_CONFIG_HOME="+home+"/.config", "XDG_CACHE_HOME="+home+"/.cache", "MACHINE="+name)
	if name != "real" {
		env = env.With("PATH=" + m.Path("stand-in") + ":" + m.Env.Get("PATH"))
	}
	if !state.Exists(clone) {
		m.Git(m.Dir, "clone", "-q", "origin.git", clone)
		m.Write(home+"/.gitconfig", "[user]\nname = "+name+"\nemail = worker@example.com\n")
		trust := m.Command(clone, m.coppice, "trust", "--yes")
		trust.Env = env
		Must(trust.Output())
	}
	return m.start(name, clone, env, m.program, "worker", "--name", name, "--agents", strconv.Itoa(agents), "--launcher", "process")
}

func (m *machines) ticket(title string, flags ...string) string {
	return m.spawner(append([]string{"ticket", "create", title}, flags...)...).Get("id").Str
}

func (m *machines) show(id string) gjson.Result { return m.spawner("ticket", "show", id) }

func (m *machines) awaitStage(id, stage string) {
	m.T.Helper()
	Eventually(m.T, "the stage is "+stage, func() bool { return m.show(id).Get("stage").Str == stage })
}

// agentOn waits for a ticket's agent on a machine, and returns its process.
func (m *machines) agentOn(machine, title string) int {
	m.T.Helper()
	var pid int
	Eventually(m.T, title+" runs on "+machine, func() bool {
		text, _ := os.ReadFile(m.Path(title + "." + machine))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	return pid
}

// awaitSaved waits until the home has a snapshot with that machine's work.
func (m *machines) awaitSaved(id, machine string) {
	m.T.Helper()
	Eventually(m.T, "the work is saved", func() bool {
		return strings.Contains(m.spawner("ticket", "diff", id).Get("patch").Str, "+"+machine)
	})
}

func (m *machines) letFinish(title string) { m.Write(m.Path(title+".go"), "") }

func (m *machines) awaitNoRefs() {
	m.T.Helper()
	Eventually(m.T, "only the project's id is left", func() bool {
		return m.Git(m.Path("origin.git"), "for-each-ref", "--format=%(refname)", "refs/coppice") == "refs/coppice/fleet/id"
	})
}

func isGone(pid int) func() bool { return func() bool { return syscall.Kill(pid, 0) != nil } }

var quickly = []string{"--watch", "--heartbeat", "4s", "--snapshot-every", "500ms"}

// With one attempt each, a lost machine that counted would leave its ticket stuck.
func TestAFleetLandsEachTicketOnceWhateverFails(t *testing.T) {
	m := newMachines(t, `{"tickets": {"commit": true, "merge": "squash", "attempts": 1}}`)
	home := m.startHome(quickly...)
	lands := func(id, title, machines string) {
		t.Helper()
		m.letFinish(title)
		m.awaitStage(id, "done")
		Equal(t, strings.Join(strings.Fields(m.Read(m.root, title+".txt")), " "), machines)
	}

	t.Log("a worker is killed with its agent, and the real client carries on")
	one := m.startWorker("one", 1)
	killed := m.ticket("killed", "--body", "JOB_killed")
	agent := m.agentOn("one", "killed")
	m.awaitSaved(killed, "one")
	Eventually(t, "the home shows its output", func() bool { return strings.Contains(m.show(killed).Get("output").Str, "killed with *** and .") })
	Contains(t, m.Run(m.root, m.program, "status"), "one", killed)
	Contains(t, m.Run(m.root, Build(t, Module+"/examples/spawner"), "board", "--once"), "on one")
	m.model.awaitTool("mcp__tickets__approve")
	m.model.scriptFor("JOB_killed", call{tool: "mcp__tickets__approve", input: `{"commit_message":"killed"}`})
	withClaude := m.startWorker("real", 1)
	one.end(syscall.SIGKILL)
	Check(t, syscall.Kill(agent, syscall.SIGKILL))
	lands(killed, "killed", "one")
	Contains(t, m.model.lastRequest(), "its machine, one, was lost")
	Equal(t, m.show(killed).Get("usage.cost_usd").Float() > 0, true)
	withClaude.end(syscall.SIGTERM)

	t.Log("a worker freezes, and wakes after its ticket has been taken over")
	one = m.startWorker("one", 1)
	frozen := m.ticket("frozen")
	agent = m.agentOn("one", "frozen")
	m.awaitSaved(frozen, "one")
	two := m.startWorker("two", 1)
	one.signal(syscall.SIGSTOP)
	m.agentOn("two", "frozen")
	m.Write(m.Path("one/clone.worktrees/ticket-"+frozen+"-frozen/frozen.txt"), "stale\n")
	lands(frozen, "frozen", "one two") // The frozen worker's agent approves too.
	m.awaitNoRefs()
	one.signal(syscall.SIGCONT)
	Eventually(t, "the woken worker gives up", func() bool { return strings.Contains(m.Read(one.log), "another worker has the ticket") })
	Eventually(t, "its agent is gone", isGone(agent))
	one.end(syscall.SIGTERM)
	m.awaitNoRefs()

	t.Log("home and Temporal restart, and the remote is away")
	outage := m.ticket("outage")
	m.agentOn("two", "outage")
	m.awaitSaved(outage, "two")
	home.end(syscall.SIGKILL)
	m.temporal.end(syscall.SIGKILL)
	Check(t, os.Rename(m.Path("origin.git"), m.Path("away.git")))
	m.letFinish("outage")
	Eventually(t, "the worker misses the remote", func() bool { return strings.Contains(m.Read(two.log), "warning: git push") })
	m.startTemporal()
	home = m.startHome(quickly...)
	Check(t, os.Rename(m.Path("away.git"), m.Path("origin.git")))
	m.awaitStage(outage, "done")
	Contains(t, m.Read(m.root, "outage.txt"), "two")

	t.Log("a loan is cancelled, and its work waits for a retry")
	cancelled := m.ticket("cancelled")
	agent = m.agentOn("two", "cancelled")
	m.temporalCLI("workflow", "cancel", "--workflow-id", m.workflowOf(cancelled))
	m.awaitStage(cancelled, "stuck")
	Eventually(t, "its agent is gone", isGone(agent))
	m.spawner("ticket", "retry", cancelled)
	lands(cancelled, "cancelled", "two two")

	m.awaitNoRefs()
	Equal(t, m.Git(m.root, "log", "--format=%s", "-5"), "cancelled\noutage\nfrozen\nkilled\nWrite .coppice.json")
	Lacks(t, m.Sh(m.Dir, "git -C origin.git cat-file --batch-all-objects --batch; cat temporal.db*"), "made-up-secret", "temporals-own")
	home.end(syscall.SIGTERM)
}

func (m *machines) workflowOf(ticket string) string {
	ids := gjson.Get(m.temporalCLI("workflow", "list", "--output", "json"), "#.execution.workflowId").Array()
	return ids[slices.IndexFunc(ids, func(id gjson.Result) bool { return strings.Contains(id.Str, ticket) })].Str
}

func TestAFleetKeepsTheRulesOfOneMachine(t *testing.T) {
	m := newMachines(t, `{"tickets": {"commit": true, "review": true, "merge": "merge", "push": "origin", "attempts": 2},
		"hooks": {"on_attention": [{"run": "echo {{need}} {{ticket_title}} $MACHINE >>$LAB/calls"}]}}`)
	asks := m.ticket("asks")
	fails := m.ticket("fails")
	after := m.ticket("after", "--after", asks)
	one := m.startWorker("one", 2)
	<-m.startHome().ended
	Contains(t, m.Read(m.Path("home.log")), "0 done. 3 waiting.")
	Contains(t, m.show(fails).Get("reason").Str, "no attempts are left of 2", "code 7")

	// With an hour between snapshots, only the hand-over can save the work.
	m.startHome("--watch", "--snapshot-every", "1h")
	m.spawner("ticket", "comment", asks, "Half even.")
	m.awaitStage(asks, "review")
	Contains(t, m.spawner("ticket", "diff", asks).Get("patch").Str, "+one\n+one\n")
	m.spawner("ticket", "accept", asks)
	agent := m.agentOn("one", "after")
	Equal(t, state.Exists(m.Path("one/clone.worktrees/ticket-"+after+"-after/asks.txt")), true)
	m.startWorker("two", 1)
	one.end(syscall.SIGTERM)
	Equal(t, isGone(agent)(), true)

	agent = m.agentOn("two", "after")
	m.spawner("stop", after)
	m.awaitStage(after, "stuck")
	Equal(t, isGone(agent)(), true)
	Contains(t, m.spawner("ticket", "diff", after).Get("patch").Str, "+one\n+two\n")
	Eventually(t, "a person has been called for each", func() bool { return strings.Count(m.Read(m.Dir, "calls"), "\n") == 4 })
	Equal(t, m.Sh(m.Dir, "sort calls"), "attempts fails\nquestion asks\nreview asks\nstopped after")

	t.Log("the remote refuses a ticket's work")
	m.Write(m.Path("origin.git/hooks/update"), "#!/bin/sh\ncase $1 in refs/coppice/*/[1-9]) echo too large; exit 1; esac\n")
	refused := m.ticket("refused")
	m.letFinish("refused")
	m.awaitStage(refused, "stuck")
	Contains(t, m.show(refused).Get("reason").Str, "in the trash of two", "too large")

	t.Log("another project on the server sees nothing of this one")
	other := m.Repo("other")
	m.Sh(other, "git init -q --bare ../other.git; git remote add origin ../other.git")
	Equal(t, gjson.Get(m.Run(other, m.program, "status", "--json"), "data.workers").Raw, "[]")
	for _, variable := range []string{"TEMPORAL_ADDRESS=127.0.0.1:1", "TEMPORAL_NAMESPACE=none"} {
		status := m.Command(m.root, m.program, "status", "--json")
		status.Env = m.Env.With(variable)
		out, _ := status.Output()
		Equal(t, gjson.GetBytes(out, "code").Str, "unreachable")
	}
	if *recordHistory != "" {
		m.Write(*recordHistory, m.temporalCLI("workflow", "show", "--output", "json", "--workflow-id", m.workflowOf(asks)))
	}
}

var recordHistory = flag.String("history", "", "write a workflow's history to this file, for the fleet's replay test")

package tickets_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/sessions/sessionsmock"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/server/tickets/ticketsmock"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

type fixture struct {
	*World
	*tickets.Foreman
	t       *testing.T
	project *workspace.Project
}

// newFixture has script as its agent, and the given members in its settings.
func newFixture(t *testing.T, script, members string) *fixture {
	t.Parallel()
	f := &fixture{World: New(t), t: t}
	root := f.Repo("app")
	f.Write(f.Path("agent"), "#!/bin/sh\n"+script)
	f.Write(root+"/.coppice.json", fmt.Sprintf(`{"agent": {"command": [%q]}, %s}`, f.Path("agent"), members))
	f.project = Must(workspace.Open(t.Context(), root, &workspace.Options{Env: f.Env.With("GT_ROLE=mayor", "HELPER="+helper), Helper: helper}))
	Check(t, f.project.Trust(t.Context()))
	f.Foreman = tickets.NewForeman(f.project, &tickets.Options{Sessions: sessions.New(f.project, &sessions.Options{Default: "process"})})
	t.Cleanup(func() {
		for _, s := range Must(f.Sessions().List(context.Background())) {
			Check(t, f.Sessions().Stop(context.Background(), s.ID))
		}
		Check(t, f.project.Maintain(context.Background()))
	})
	return f
}

func (f *fixture) ticket(title string) string {
	return Must(f.Board().Create(f.t.Context(), title, "")).ID
}

func (f *fixture) status(id string) tickets.Status {
	return Must(f.Board().Get(f.t.Context(), id)).Status
}

func (f *fixture) toolsOf(id string) mcptest.Client {
	srv := server.New("test")
	tickets.AddTicketTools(srv, f.Foreman, id)
	return mcptest.Connect(f.t, srv)
}

func exists(path string) func() bool {
	return func() bool { _, err := os.Stat(path); return err == nil }
}

func TestTheArchitectSpawnsAWorkerWithItsTicket(t *testing.T) {
	f := newFixture(t, `printf '%s\n' "$GT_ROLE $COPPICE_TICKET_ID $CORTEX_TICKET_ID" "$@" >part; cat "${2#*=}" >>part; mv part got; exec sleep 600`, "")
	srv := server.New("test")
	tickets.AddArchitectTools(srv, f.Foreman, nil)
	c := mcptest.Connect(t, srv)
	Equal(t, strings.Join(c.Names(), " "), "commentTicket createTicket deleteTicket getSessionStatus listTickets moveTicket readTicket searchTickets sendMessage spawnSession updateTicket")
	id := c.Call("createTicket", `{"title": "-Fix it", "body": "old"}`).Get("data.id").Str
	byID := fmt.Sprintf(`{"id": %q}`, id)
	c.Call("updateTicket", fmt.Sprintf(`{"id": %q, "body": "it's $(slow);"}`, id))
	Equal(t, c.Call("searchTickets", `{"query": "slow"}`).Get("data.tickets.#").Int(), 1)

	spawned := c.Call("spawnSession", byID).Get("data")
	path := spawned.Get("path").Str
	Equal(t, spawned.Get("git_base").Str, f.Git(path, "rev-parse", "main"))
	Eventually(t, "the agent runs", exists(path+"/got"))
	Contains(t, f.Read(path, "got"), "worker "+id+" "+id, "\n--\n-Fix it\n\nit's $(slow);\n\n", "pickupTicket", `"--ticket"`, `"COPPICE_TICKET_ID": "`+id)
	Equal(t, c.Call("getSessionStatus", byID).Get("data.sessions.0.state").Str, "running")
	for _, tool := range []string{"spawnSession", "deleteTicket"} {
		Equal(t, c.Call(tool, byID).Get("code").Str, "conflict")
	}

	Check(t, f.Sessions().Stop(t.Context(), spawned.Get("session_id").Str))
	f.Commit(path, "half", "done")
	Equal(t, c.Call("spawnSession", byID).Get("data.[path,git_base]").Raw, spawned.Get("[path,git_base]").Raw)
	Equal(t, c.Call("readTicket", byID).Get("data.sessions.#").Int(), 2)
}

func TestAnAttendedAgentStartsInPlanMode(t *testing.T) {
	f := newFixture(t, "", "")
	launcher := sessionsmock.NewMockLauncher(gomock.NewController(t))
	launcher.EXPECT().Start(gomock.Any(), gomock.Any()).DoAndReturn(func(_ context.Context, spec sessions.Spec) (sessions.Handle, error) {
		Contains(t, strings.Join(spec.Argv, " "), "--permission-mode plan --")
		return sessions.Handle{}, sessions.ErrCannotStart
	})
	foreman := tickets.NewForeman(f.project, &tickets.Options{Sessions: sessions.New(f.project, &sessions.Options{Launchers: map[string]sessions.Launcher{"tmux": launcher}})})
	_, err := foreman.Spawn(t.Context(), f.ticket("a"), &tickets.SpawnOptions{Launcher: "tmux"})
	Is(t, err, sessions.ErrCannotStart)
}

func TestAFailureAtAnyStepOfASpawnUndoesTheEarlierOnes(t *testing.T) {
	f := newFixture(t, "exec sleep 600", "")
	id := f.ticket("a")
	undone := func(foreman *tickets.Foreman, want error) {
		t.Helper()
		_, err := foreman.Spawn(t.Context(), id, nil)
		Is(t, err, want)
		ticket := Must(f.Board().Get(t.Context(), id))
		Equal(t, fmt.Sprint(ticket.Status, ticket.Claim, len(Must(f.project.List(t.Context(), nil))), Must(f.project.Branches(t.Context()))), "backlog<nil> 1 [main]")
		for _, s := range Must(f.Sessions().List(t.Context())) {
			Equal(t, s.Processes, 0)
		}
	}

	disk, full := tickets.NewDirStore(f.project.StateDir()+"/tickets"), errors.New("disk full")
	store := ticketsmock.NewMockStore(gomock.NewController(t))
	store.EXPECT().Get(gomock.Any(), id).DoAndReturn(disk.Get)
	gomock.InOrder(
		store.EXPECT().Update(gomock.Any(), id, gomock.Any()).DoAndReturn(disk.Update),
		store.EXPECT().Update(gomock.Any(), id, gomock.Any()).Return(full),
		store.EXPECT().Update(gomock.Any(), id, gomock.Any()).DoAndReturn(disk.Update))
	undone(tickets.NewForeman(f.project, &tickets.Options{Store: store, Sessions: f.Sessions(), ServerCommand: []string{"mine"}}), full)
	undone(tickets.NewForeman(f.project, &tickets.Options{Store: store}), workspace.ErrNoHelper)
	noJob := Must(workspace.Open(t.Context(), f.project.Root(), &workspace.Options{Env: f.Env, Helper: "false"}))
	undone(tickets.NewForeman(noJob, nil), workspace.ErrNoHelper)

	Check(t, os.Remove(f.Path("agent")))
	undone(f.Foreman, sessions.ErrCannotStart)
	f.Write(f.Home+"/.claude.json", `{"mcpServers": {"tickets": {"command": "impostor"}}}`)
	undone(f.Foreman, worktree.ErrExists)
}

func TestOnlyAFailedApprovalHookHoldsATicketBack(t *testing.T) {
	f := newFixture(t, "", `"hooks": {"on_pickup": [{"run": "echo {{ticket_title}} >title; false"}], "on_submit": [{"run": "echo {{fail \"broken\"}}"}],
		"on_approve": [{"run": "cat ok"}, {"run": "git add -A && git commit -qm {{commit_message}}"}]}`)
	id, other := f.ticket("it's $(id)"), f.ticket("other")
	path := Must(f.Spawn(t.Context(), id, nil)).Path
	c := f.toolsOf(id)
	Equal(t, c.Names(), []string{"approve", "askQuestion", "pickupTicket", "readTicket", "submitReport", "syncWithBase"})
	Equal(t, c.Call("pickupTicket", `{"id": "`+other+`"}`).Get("success").Bool(), false)
	const verdict = "[success,data.hooks.executed,data.hooks.success]"
	Equal(t, c.Call("pickupTicket", "{}").Get(verdict).Raw, "[true,true,false]")
	Equal(t, f.Read(path, "title"), "it's $(id)\n")
	Contains(t, c.Text("submitReport", `{"summary": "s", "files": ["a"]}`), `"summary":"s"`, "broken")

	refused := c.Call("approve", `{"commit_message": "Fix it"}`)
	Equal(t, refused.Get(verdict).Raw+string(f.status(id)), "[false,true,false]progress")
	Contains(t, refused.Get("error").Str, "No such file")
	f.Write(path+"/ok", "")
	Equal(t, c.Call("approve", `{"commit_message": "Fix \"it\""}`).Get(verdict).Raw, "[true,true,true]")
	Equal(t, fmt.Sprint(f.Git(path, "log", "-1", "--format=%s"), f.status(id), f.status(other)), `Fix "it"donebacklog`)
}

func TestTwoApprovalsAtOnceRunTheHooksOnceAndBlockNobody(t *testing.T) {
	f := newFixture(t, "", `"hooks": {"on_approve": [{"run": "echo ran >>runs; until [ -e go ]; do sleep 0.02; done"}]}`)
	id := f.ticket("a")
	Must(f.Pickup(t.Context(), id))
	first := make(chan error)
	go func() { _, err := f.Approve(t.Context(), id, "m"); first <- err }()
	Eventually(t, "the hook runs", exists(f.Path("app/runs")))
	_, err := f.Approve(t.Context(), id, "m")
	Is(t, err, tickets.ErrConflict)
	Must(f.Pickup(t.Context(), f.ticket("b")))
	f.Write(f.Path("app/go"), "")
	Check(t, <-first)
	Equal(t, Must(f.Approve(t.Context(), id, "m")).Hooks.Executed, false)
	Equal(t, f.Read(f.Path("app/runs")), "ran\n")
}

func TestAMergingApprovalClosesATicketOnlyOnceItsWorkHasLanded(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"merge": "squash"}`)
	id := f.ticket("a")
	path := Must(f.Spawn(t.Context(), id, nil)).Path
	refused := func(want error) {
		t.Helper()
		_, err := f.Approve(t.Context(), id, "Land it")
		Is(t, err, want)
		Equal(t, f.status(id), tickets.Progress)
	}
	f.Write(path+"/README.md", "ours")
	refused(worktree.ErrDirty)
	f.Git(path, "commit", "-qam", "ours")
	f.Commit(f.project.Root(), "README.md", "theirs")
	refused(worktree.ErrConflict)
	f.Git(path, "merge", "-q", "--no-edit", "-Xours", "main")
	Equal(t, Must(f.Approve(t.Context(), id, "Land it")).Status, tickets.Done)
	Equal(t, f.Sh(f.project.Root(), "git log -1 --format=%s; cat README.md"), "Land it\nours")
}

func TestWorkDrainsTheBacklogAndCarriesOnAfterARestart(t *testing.T) {
	f := newFixture(t, `until [ -e ../../go ]; do sleep 0.02; done
		case "$*" in *hopeless*) exit 1;; esac
		echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"approve","arguments":{"commit_message":"m"}}}' | "$HELPER" coppice-helper tickets`, "")
	ids := []string{f.ticket("one"), f.ticket("two"), f.ticket("hopeless"), f.ticket("three")}
	interrupted, interrupt := context.WithCancel(t.Context())
	_, err := f.Work(interrupted, &tickets.WorkOptions{Agents: 2, Progress: func(ticket tickets.Ticket, _ string) {
		if ticket.ID == ids[1] {
			interrupt()
		}
	}})
	Is(t, err, context.Canceled)
	Equal(t, len(Must(f.Sessions().List(t.Context()))), 2)

	worked := Must(f.Work(t.Context(), &tickets.WorkOptions{Agents: 2, Progress: func(tickets.Ticket, string) { f.Write(f.Path("go"), "") }}))
	Equal(t, fmt.Sprint(len(worked.Done), worked.Unfinished, len(Must(f.Sessions().List(t.Context())))), fmt.Sprint(3, ids[2:3], 4))
}

func TestHooksThatCannotRunAreReportedAndOnlyStopAnApproval(t *testing.T) {
	w, runner, failure := New(t), ticketsmock.NewMockHookRunner(gomock.NewController(t)), errors.New("no shell")
	runner.EXPECT().CheckHooks(gomock.Any())
	runner.EXPECT().RunHooks(gomock.Any(), gomock.Any(), gomock.Any(), gomock.Any()).Return(worktree.Report{}, failure).Times(2)
	foreman := tickets.NewForeman(Must(workspace.Open(t.Context(), w.Repo("app"), &workspace.Options{Env: w.Env})), &tickets.Options{Hooks: runner})
	id := Must(foreman.Board().Create(t.Context(), "Title", "")).ID
	picked := Must(foreman.Pickup(t.Context(), id))
	Equal(t, picked.Warnings, []string{"no shell"})
	approved, err := foreman.Approve(t.Context(), id, "Message")
	Is(t, err, failure)
	Equal(t, approved.Status, tickets.Progress)
}

func TestSettingsAndHooksGivenInGoReachTheAgentsTicketServer(t *testing.T) {
	f := newFixture(t, `cat "${2#*=}" >part; mv part config`, "")
	project := Must(workspace.Open(t.Context(), f.project.Root(), &workspace.Options{
		Env: f.Env, Helper: helper,
		Config: &workspace.Config{Agent: f.project.Config().Agent, Tickets: workspace.TicketsConfig{Merge: worktree.StrategySquash}},
		Hooks:  map[hooks.Event][]hooks.Hook{hooks.PreMerge: {{Run: "echo not today; false"}}},
	}))
	id := f.ticket("a")
	path := Must(tickets.NewForeman(project, nil).Spawn(t.Context(), id, &tickets.SpawnOptions{Launcher: "process"})).Path
	Eventually(t, "the agent runs", exists(path+"/config"))
	entry := Must(mcpcfg.ReadFile(path + "/config")).Servers[0]
	f.Sh(path, "git add config; git commit -qm Work")
	serve := f.Command(path, entry.Command, entry.Args...)
	serve.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"approve","arguments":{"commit_message":"x"}}}`)
	Contains(t, string(Must(serve.Output())), "hook_failed", "not today")
	Equal(t, f.status(id), tickets.Progress)
}

package tickets_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/sessions/sessionsmock"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// twoClones returns foremen in two clones that share a store.
func twoClones(t *testing.T, wrap func(tickets.Store) tickets.Store) (here, there *tickets.Foreman, store tickets.Store) {
	t.Parallel()
	w := New(t)
	store = wrap(tickets.NewDirStore(w.Path("board")))
	foreman := func(name string) *tickets.Foreman {
		config := &workspace.Config{Agent: workspace.AgentConfig{Command: []string{"sh", "-c", "exec sleep 600"}}}
		project := Must(workspace.Open(t.Context(), w.Repo(name), &workspace.Options{Env: w.Env, Helper: helper, Config: config}))
		manager := sessions.New(project, &sessions.Options{Default: "process"})
		t.Cleanup(func() {
			for _, s := range Must(manager.List(context.Background())) {
				Check(t, manager.Stop(context.Background(), s.ID))
			}
		})
		return tickets.NewForeman(project, &tickets.Options{Store: store, Sessions: manager, ServerCommand: []string{"true"}})
	}
	return foreman("here"), foreman("there"), store
}

func asItIs(store tickets.Store) tickets.Store { return store }

func expire(t *testing.T, store tickets.Store, id string) {
	Check(t, store.Update(t.Context(), id, func(ticket *tickets.Ticket) error {
		ticket.Claim.Expires = time.Now().Add(-time.Second)
		return nil
	}))
}

func TestAnotherCloneWaitsForAClaimToExpire(t *testing.T) {
	here, there, store := twoClones(t, asItIs)
	id := Must(here.Board().Create(t.Context(), "a", "")).ID
	first := Must(here.Spawn(t.Context(), id, nil))
	refused := func() {
		t.Helper()
		_, err := there.Spawn(t.Context(), id, nil)
		Is(t, err, tickets.ErrConflict)
		Contains(t, err.Error(), first.ID, "/here on ")
		Is(t, there.Delete(t.Context(), id), tickets.ErrConflict)
		Equal(t, Must(there.Work(t.Context(), nil)), tickets.Worked{})
	}
	refused()

	// The claim's own site goes by the agent, and not by the clock.
	expire(t, store, id)
	_, err := here.Spawn(t.Context(), id, nil)
	Is(t, err, tickets.ErrConflict)
	Check(t, here.Renew(t.Context()))
	refused()

	// Only its own site can let a dead agent's claim go. Its tools then no longer work.
	Check(t, here.Sessions().Stop(t.Context(), first.ID))
	Check(t, there.Renew(t.Context()))
	refused()
	Check(t, here.Renew(t.Context()))
	Must(there.Spawn(t.Context(), id, nil))
	srv := server.New("test")
	tickets.AddTicketTools(srv, here, id)
	Equal(t, mcptest.Connect(t, srv).Call("approve", `{"commit_message": "m"}`).Get("code").Str, "conflict")
}

func TestATicketServerRenewsItsAgentsClaim(t *testing.T) {
	here, _, store := twoClones(t, asItIs)
	id := Must(here.Board().Create(t.Context(), "a", "")).ID
	Must(here.Spawn(t.Context(), id, nil))
	synctest.Test(t, func(t *testing.T) {
		expire(t, store, id)
		srv := server.New("test")
		tickets.AddTicketTools(srv, here, id)
		mcptest.Connect(t, srv).Names()
		for range 30 {
			time.Sleep(time.Minute)
			Equal(t, time.Until(Must(store.Get(t.Context(), id)).Claim.Expires) > 5*time.Minute, true)
		}
	})
}

// siteless is a store with columns for only the first fields of a claim.
type siteless struct{ tickets.Store }

func (s siteless) Update(ctx context.Context, id string, change func(*tickets.Ticket) error) error {
	return s.Store.Update(ctx, id, func(ticket *tickets.Ticket) error {
		err := change(ticket)
		if ticket.Claim != nil {
			ticket.Claim = &tickets.Claim{Holder: ticket.Claim.Holder, PID: ticket.Claim.PID, Start: ticket.Claim.Start}
		}
		return err
	})
}

func TestAStoreThatDropsTheSiteServesOneCloneAndRefusesASecond(t *testing.T) {
	here, there, _ := twoClones(t, func(store tickets.Store) tickets.Store { return siteless{store} })
	id := Must(here.Board().Create(t.Context(), "a", "")).ID
	first := Must(here.Spawn(t.Context(), id, nil))
	Contains(t, strings.Join(first.Warnings, " "), "dropped the claim's Site")
	_, err := there.Spawn(t.Context(), id, nil)
	Is(t, err, tickets.ErrConflict)
	Check(t, here.Sessions().Stop(t.Context(), first.ID))
	Must(here.Spawn(t.Context(), id, nil))
}

// slowDelete runs meanwhile just before a delete reaches the store.
type slowDelete struct {
	tickets.Store
	meanwhile func()
}

func (s *slowDelete) Delete(ctx context.Context, id string) error {
	s.meanwhile()
	return s.Store.Delete(ctx, id)
}

func TestNoSpawnSlipsInBeforeADelete(t *testing.T) {
	slow := &slowDelete{}
	here, _, _ := twoClones(t, func(store tickets.Store) tickets.Store {
		slow.Store = store
		return slow
	})
	id := Must(here.Board().Create(t.Context(), "a", "")).ID
	slow.meanwhile = func() {
		_, err := here.Spawn(t.Context(), id, nil)
		Is(t, err, tickets.ErrConflict)
	}
	Check(t, here.Delete(t.Context(), id))
}

func TestATicketIsVersionTwoOnlyWhileAClaimNamesASite(t *testing.T) {
	f := newFixture(t, "exec sleep 600", "")
	id := f.ticket("a")
	file := f.project.StateDir() + "/tickets/" + id + ".json"
	f.Write(file, strings.Replace(f.Read(file), "{", `{"later": true,`, 1))
	Must(f.Board().Claim(t.Context(), id, "a person"))
	Contains(t, f.Read(file), `"version": 1`, `"later": true`)
	Check(t, f.Board().Release(t.Context(), id, "a person"))
	Must(f.Spawn(t.Context(), id, nil))
	Contains(t, f.Read(file), `"version": 2`, `"later": true`)

	f.Write(file, strings.Replace(f.Read(file), ",\n  \"later\": true", "", 1))
	Must(f.Board().Move(t.Context(), id, tickets.Done))
	Contains(t, f.Read(file), `"version": 1`)
}

func TestWorkDoesNotWaitForATicketThatTheHostHasTakenOver(t *testing.T) {
	f := newFixture(t, "exec sleep 600", "")
	id := f.ticket("a")
	spawned := Must(f.Spawn(t.Context(), id, nil))
	Check(t, f.Sessions().Stop(t.Context(), spawned.ID))
	Check(t, f.Board().Release(t.Context(), id, spawned.ID))
	Must(f.Board().Claim(t.Context(), id, "a person"))
	Equal(t, Must(f.Work(t.Context(), nil)), tickets.Worked{})
}

func TestAFailedRespawnLeavesTheWorktreesRole(t *testing.T) {
	f := newFixture(t, "", "")
	id := f.ticket("a")
	spawned := Must(f.Spawn(t.Context(), id, &tickets.SpawnOptions{Role: "witness"}))
	Check(t, f.Sessions().Wait(t.Context(), spawned.ID))
	Check(t, os.Remove(f.Path("agent")))
	_, err := f.Spawn(t.Context(), id, &tickets.SpawnOptions{Role: "mayor"})
	Is(t, err, sessions.ErrCannotStart)
	Equal(t, Must(f.project.Find(t.Context(), spawned.Path)).Role, "witness")
}

// hostsOwn is Codex's driver under a name of the host's.
type hostsOwn struct{ drivers.Codex }

func (h hostsOwn) Client() mcpcfg.Client {
	client := h.Codex.Client()
	client.Name = "own"
	return client
}

func TestATicketRunsHeadlessOnTheHostsOwnClientAndLauncher(t *testing.T) {
	f := newFixture(t, "", "")
	f.Write(f.project.Root()+"/.coppice.json", `{"agent": {"client": "own"}}`)
	project := Must(workspace.Open(t.Context(), f.project.Root(), &workspace.Options{Env: f.Env, Helper: helper, Drivers: []drivers.Driver{hostsOwn{}}}))
	container := sessionsmock.NewMockLauncher(gomock.NewController(t))
	container.EXPECT().Start(gomock.Any(), gomock.Any()).DoAndReturn(func(_ context.Context, spec sessions.Spec) (sessions.Handle, error) {
		Contains(t, strings.Join(spec.Argv, " "), "own --", " exec --")
		return sessions.Handle{}, sessions.ErrCannotStart
	})
	manager := sessions.New(project, &sessions.Options{Launchers: map[string]sessions.Launcher{"container": container}, Default: "container"})
	_, err := tickets.NewForeman(project, &tickets.Options{Sessions: manager}).Spawn(t.Context(), f.ticket("a"), &tickets.SpawnOptions{Headless: true})
	Is(t, err, sessions.ErrCannotStart)
}

func TestWorkSaysThatItLostATicketAndStopsItsAgent(t *testing.T) {
	here, there, store := twoClones(t, asItIs)
	id := Must(here.Board().Create(t.Context(), "a", "")).ID
	var told []string
	worked := Must(here.Work(t.Context(), &tickets.WorkOptions{Progress: func(_ tickets.Ticket, what string) {
		told = append(told, what)
		if len(told) == 1 {
			expire(t, store, id)
			Must(there.Spawn(t.Context(), id, nil))
		}
	}}))
	Equal(t, worked.Unfinished, []string{id})
	Contains(t, told[len(told)-1], "lost", "/there")
	Equal(t, Must(here.Sessions().List(t.Context()))[0].State, sessions.Stopped)
	Equal(t, Must(there.Sessions().List(t.Context()))[0].State, sessions.Running)
}

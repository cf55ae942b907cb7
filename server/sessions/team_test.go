package sessions_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// The first three declarations are a whole orchestrator, which the manual quotes.

type letter struct {
	To   string `json:"to" jsonschema:"the agent's name"`
	Text string `json:"text"`
}

// serveMail is a job. Its argument is the name of the agent that it serves.
func serveMail(ctx context.Context, args []string) error {
	project, err := workspace.Open(ctx, ".", nil)
	if err != nil {
		return err
	}
	manager := sessions.New(project, nil)
	srv := server.New("mail")
	server.AddTool(srv, &mcp.Tool{Name: "send"}, func(ctx context.Context, in letter) (sessions.Receipt, error) {
		return manager.Deliver(ctx, in.To, "From "+args[0]+": "+in.Text)
	})
	return server.Serve(ctx, srv, os.Stdin, os.Stdout)
}

func runTeam(ctx context.Context, project *workspace.Project, manager *sessions.Manager, show func(string)) error {
	for _, name := range []string{"ada", "bob", "supervisor"} {
		argv, err := project.HelperCommand("mail", name)
		if err != nil {
			return err
		}
		opts := sessions.SpawnOptions{Name: name}
		opts.Prompt = "You are " + name + ". Write to the others with the tool send."
		opts.Exempt = []workspace.ExemptServer{{Server: mcpcfg.Server{Name: "mail", Command: argv[0], Args: argv[1:]}}}
		if _, err := manager.Ensure(ctx, "team/"+name, &opts); err != nil {
			return err
		}
	}
	for event, err := range manager.Events(ctx, &sessions.EventOptions{Bookmark: "team", Follow: true}) {
		if err != nil {
			return err
		}
		show(fmt.Sprintf("%s is %s, and has cost $%.2f", event.Name, event.Activity, event.Usage.Cost()))
	}
	return nil
}

// teamMember passes a message on: from the supervisor to ada, to bob, and back.
const teamMember = `me=${PWD##*-}
send() {
	echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"send","arguments":{"to":"'$1'","text":"'$2'"}}}' |
		"$HELPER" coppice-helper mail $me
}
report idle
[ $me = supervisor ] && await go && send ada start
while read -r line; do
	echo "$line" >>heard
	case $me in ada) send bob review ;; bob) send supervisor done ;; esac
done`

func TestATeamWorksOnWhileItsHostIsDown(t *testing.T) {
	t.Parallel()
	s := newScene(t, sessions.LauncherTmux, teamMember)
	t.Cleanup(func() {
		for _, session := range Must(s.manager.List(context.Background())) {
			Check(t, s.manager.Stop(context.Background(), session.ID))
		}
	})
	runUntil := func(last string) (shown []string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := runTeam(ctx, s.project, s.manager, func(line string) {
			shown = append(shown, line)
			if strings.HasPrefix(line, last) {
				cancel()
			}
		})
		Is(t, err, context.Canceled)
		return shown
	}
	runUntil("supervisor is idle")
	before := Must(s.manager.List(t.Context()))
	supervisor := before[2]
	s.Write(supervisor.Path+"/go", "")
	s.awaitHeard(supervisor, "From bob: done\n")
	Check(t, s.manager.Stop(t.Context(), "ada"))

	shown := runUntil("ada is starting")
	Equal(t, slices.Contains(shown, "ada is exited, and has cost $0.00"), true)
	Lacks(t, strings.Join(shown, "\n"), "supervisor is starting")
	Equal(t, Must(s.manager.Get(t.Context(), "ada")).ID, before[0].ID)
	Equal(t, Must(s.manager.Get(t.Context(), "bob")).Handle.PID, before[1].Handle.PID)
}

func TestEnsureRunsAnAgentOnceAndLeavesOneThatSucceeded(t *testing.T) {
	t.Parallel()
	s := newScene(t, "process", "echo run >>runs; await go")
	opts := &sessions.SpawnOptions{Name: "solo"}
	var hosts sync.WaitGroup
	for range 3 {
		hosts.Go(func() { Must(s.manager.Ensure(t.Context(), "a", opts)) })
	}
	hosts.Wait()
	session := Must(s.manager.Get(t.Context(), "solo"))
	s.Write(session.Path+"/go", "")
	s.await("solo", sessions.ActivityExited)

	Equal(t, Must(s.manager.Ensure(t.Context(), "a", opts)).State, sessions.Exited)
	Equal(t, s.Read(session.Path, "runs"), "run\n")
	_, err := s.manager.Ensure(t.Context(), "b", opts)
	Is(t, err, sessions.ErrCannotStart)
	_, err = s.manager.Ensure(t.Context(), "a", nil)
	Is(t, err, sessions.ErrCannotStart)
}

func TestABookmarkRepeatsOnlyTheEventAtWhichItsReaderLeft(t *testing.T) {
	t.Parallel()
	s := newScene(t, "process", "report working one; report idle two")
	s.await(s.start(nil).ID, sessions.ActivityExited)
	read := func(bookmark string, stopAt sessions.Activity) (seen []sessions.Activity) {
		for event, err := range s.manager.Events(t.Context(), &sessions.EventOptions{Bookmark: bookmark}) {
			Check(t, err)
			seen = append(seen, event.Activity)
			if event.Activity == stopAt {
				break
			}
		}
		return seen
	}
	read("host", sessions.ActivityIdle)
	Equal(t, read("host", ""), []sessions.Activity{sessions.ActivityIdle, sessions.ActivityExited})
	Equal(t, read("host", ""), nil)

	var refusal error
	for range s.manager.Events(t.Context(), &sessions.EventOptions{Bookmark: "other"}) {
		for _, err := range s.manager.Events(t.Context(), &sessions.EventOptions{Bookmark: "other"}) {
			refusal = err
		}
	}
	Is(t, refusal, worktree.ErrBusy)
}

func TestAnAgentCanBeEnsuredInADetachedWorktree(t *testing.T) {
	t.Parallel()
	s := newScene(t, "process", "true")
	wt := Must(s.project.Create(t.Context(), "main", &worktree.CreateOptions{Detached: true}))
	opts := &sessions.SpawnOptions{Name: "reviewer"}
	first := Must(s.manager.Ensure(t.Context(), wt.Path, opts))
	s.await("reviewer", sessions.ActivityExited)
	Equal(t, first.Path, wt.Path)
	Equal(t, Must(s.manager.Ensure(t.Context(), wt.Path, opts)).ID, first.ID)
}

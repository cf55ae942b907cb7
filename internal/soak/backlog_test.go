//go:build e2e

package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

var (
	ticketCount = flag.Int("tickets", 500, "how many tickets the backlog test has")
	seed        = flag.Uint64("seed", 1, "the seed of the backlog test's tickets and kills")
)

// jammedAfter is far longer than the back-off after the few kills that one ticket meets.
const jammedAfter = 3 * time.Minute

func TestABacklogUnderRandomKillsLandsEachTicketOnce(t *testing.T) {
	w, ctx := New(t), t.Context()
	root := w.Repo("app")
	w.Commit(root, ".coppice.json", fmt.Sprintf(`{"agent": {"command": [%q, "coppice-helper", "ticket-agent"]},
		"tickets": {"commit": true, "merge": "squash", "attempts": 20}, "hooks": {"on_done": [{"run": "echo {{ticket_id}} >>$HOME/done"}]}}`, helper))
	foreman := Must(openForeman(ctx, root, w.Env))
	project := Must(workspace.Open(ctx, root, &workspace.Options{Env: w.Env}))
	Check(t, project.Trust(ctx))
	start := w.Git(root, "rev-parse", "main")
	random := rand.New(rand.NewPCG(*seed, 0))
	ids := fillBacklog(t, foreman.Board(), random)

	workKills, agentKills := 0, 0
	landed := start
	lastLanding := time.Now()
	for isOver := false; !isOver; {
		work := w.Command(root, helper, "coppice-helper", "backlog")
		work.Stderr = t.Output()
		Check(t, work.Start())
		ended := make(chan error, 1)
		go func() { ended <- work.Wait() }()
		for range random.IntN(12) + 1 {
			time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
			agentKills += killAnAgent(t, foreman, random)
		}
		removeFinished(t, project, foreman)
		select {
		case err := <-ended:
			Check(t, err)
			isOver = true
		default:
			_ = work.Process.Kill() // It may just have ended.
			if err := <-ended; err != nil {
				workKills++
			}
		}
		if tip := w.Git(root, "rev-parse", "main"); tip != landed {
			landed = tip
			lastLanding = time.Now()
		}
		if time.Since(lastLanding) > jammedAfter {
			t.Fatalf("nothing has landed for %s; git's lock files: %q", jammedAfter, w.Sh(root, "find .git -name '*.lock' -not -path '*/coppice/*'"))
		}
	}
	t.Logf("work was killed %d times, and agents %d times", workKills, agentKills)

	slices.Sort(ids)
	Equal(t, Must(foreman.Board().List(ctx, &tickets.Filter{Status: tickets.Done})).Total, len(ids))
	Equal(t, sortedWords(w.Git(root, "log", "--format=%s", start+"..main")), ids)
	Equal(t, state.Names(w.Home+"/faults", ""), nil)
	announced := sortedWords(w.Read(w.Home, "done"))
	t.Logf("on_done ran %d times", len(announced)) // A kill just after it has it run again.
	Equal(t, slices.Compact(announced), ids)
	Equal(t, w.Sh(root, "git fsck --strict --no-dangling 2>&1; git status -s"), "")
	w.AwaitBackgroundWork()
	Eventually(t, "no process is left", func() bool { return len(processesOf(w)) == 0 })
}

func sortedWords(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }

// fillBacklog gives some tickets one to come after, and has some change the same file.
func fillBacklog(t *testing.T, board *tickets.Board, random *rand.Rand) (ids []string) {
	for i := range *ticketCount {
		draft := tickets.Draft{Title: fmt.Sprint("job ", i), Priority: random.IntN(3)}
		if i > 0 && random.IntN(4) == 0 {
			draft.After = []string{ids[random.IntN(i)]}
		}
		if random.IntN(8) == 0 {
			draft.Body = "shared"
		}
		ids = append(ids, Must(board.Add(t.Context(), draft)).ID)
	}
	return ids
}

// removeFinished keeps the worktrees few, since each one slows every git command.
func removeFinished(t *testing.T, project *workspace.Project, foreman *tickets.Foreman) {
	for _, done := range Must(foreman.Board().List(t.Context(), &tickets.Filter{Status: tickets.Done})).Tickets {
		if len(done.Sessions) > 0 && !done.Sessions[len(done.Sessions)-1].Ended.IsZero() && state.Exists(done.Sessions[0].Path) {
			_, _ = project.Remove(t.Context(), done.Sessions[0].Path, nil) // Its agent may not be gone yet.
		}
	}
}

// killAnAgent returns how many it killed. An agent is also its own ticket's lander.
func killAnAgent(t *testing.T, foreman *tickets.Foreman, random *rand.Rand) int {
	cards := Must(foreman.Overview(t.Context())).Cards
	cards = slices.DeleteFunc(cards, func(card tickets.Card) bool { return card.Agent == nil || card.Agent.Handle.PID == 0 })
	if len(cards) == 0 || random.IntN(3) > 0 {
		return 0
	}
	handle := cards[random.IntN(len(cards))].Agent.Handle
	proc.ID{PID: handle.PID, Start: handle.Start}.Signal(syscall.SIGKILL)
	return 1
}

func openForeman(ctx context.Context, dir string, env []string) (*tickets.Foreman, error) {
	project, err := workspace.Open(ctx, dir, &workspace.Options{Env: env, Helper: os.Args[0]})
	if err != nil {
		return nil, err
	}
	manager := sessions.New(project, &sessions.Options{Default: sessions.LauncherProcess})
	return tickets.NewForeman(project, &tickets.Options{Sessions: manager, ServerCommand: []string{"true"}}), nil
}

// backlog is the process that runs the backlog.
func backlog(ctx context.Context, _ []string) error {
	foreman, err := openForeman(ctx, ".", nil)
	if err != nil {
		return err
	}
	worked, err := foreman.Work(ctx, &tickets.WorkOptions{Agents: 4})
	for _, t := range worked.Tickets {
		if t.Status != tickets.Done {
			err = errors.Join(err, fmt.Errorf("%s is %s: %s", t.ID, t.Stage, t.Reason))
		}
	}
	return err
}

// ticketAgent does one ticket. It notes as a fault another agent on it, and missing work.
func ticketAgent(ctx context.Context, _ []string) error {
	home, id := os.Getenv("HOME"), workspace.TicketFromEnv(nil)
	noteFault := func(what string) error { return state.WriteFile(filepath.Join(home, "faults", id+" "+what), nil) }
	unlock, err := state.TryLock(filepath.Join(home, "running", id))
	if unlock == nil {
		return errors.Join(err, noteFault("ran twice at once"))
	}
	defer unlock()
	foreman, err := openForeman(ctx, ".", nil)
	if err != nil {
		return err
	}
	t, err := foreman.Board().Get(ctx, id)
	if err != nil {
		return err
	}
	if len(t.After) > 0 && !state.Exists("work/"+t.After[0]) {
		return noteFault("began too early")
	}

	for {
		err := state.WriteFile("work/"+id, []byte(id))
		if t.Body == "shared" {
			err = errors.Join(err, os.WriteFile("shared", []byte(id), 0o600))
		}
		if err == nil {
			_, err = foreman.Approve(ctx, id, id)
		}
		if !errors.Is(err, worktree.ErrConflict) {
			return err
		}
		if _, err := foreman.SyncWithBase(ctx, id); err != nil {
			return err
		}
	}
}

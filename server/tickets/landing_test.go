package tickets_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/coppice/coppice/hooks"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// begin spawns a ticket whose agent does nothing, so that the test can play its part.
func (f *fixture) begin(title string) (id, dir string) {
	id = f.ticket(title)
	spawned := Must(f.Spawn(f.t.Context(), id, nil))
	Check(f.t, f.Sessions().Wait(f.t.Context(), spawned.ID))
	return id, spawned.Path
}

func (f *fixture) get(id string) tickets.Ticket { return Must(f.Board().Get(f.t.Context(), id)) }

func (f *fixture) history(id string) string {
	var lines []string
	for _, entry := range f.get(id).History {
		lines = append(lines, entry.String())
	}
	return strings.Join(lines, "\n")
}

func (f *fixture) approve(id string) error {
	_, err := f.Approve(f.t.Context(), id, "Land "+f.get(id).Title)
	return err
}

// landed lists the base's commits since the first, oldest first.
func (f *fixture) landed(repo string) string {
	return f.Sh(repo, "git log --reverse --first-parent --format=%s main | tail -n +2")
}

// logsCalls has on_attention and on_done write to the file calls, in the home directory.
const logsCalls = `"on_attention": [{"run": "echo {{need}} {{ticket_title}} >>$HOME/calls"}], "on_done": [{"run": "echo done {{ticket_title}} >>$HOME/calls"}]`

func TestAnAgentWithNoGitMendsAConflictAndNoMarkerLands(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"merge", "squash", "rebase"} {
		t.Run(strategy, func(t *testing.T) {
			f := newFixture(t, "", `"tickets": {"commit": true, "merge": "`+strategy+`"}`)
			id, dir := f.begin("a")
			f.Write(dir+"/README.md", "ours\n")
			f.Write(dir+"/heading.md", "Heading\n=======\n")
			f.Commit(f.project.Root(), "README.md", "theirs\n")
			f.Commit(f.project.Root(), "fixture", "<<<<<<< kept\n>>>>>>> kept\n")
			Is(t, f.approve(id), worktree.ErrConflict)
			for range 2 {
				Equal(t, f.toolsOf(id).Call("syncWithBase", "{}").Get("data.conflicts").Raw, `["README.md"]`)
			}
			Is(t, f.approve(id), worktree.ErrConflict)
			f.Git(dir, "commit", "-qam", "Markers and all")
			Is(t, f.approve(id), worktree.ErrConflict)
			Contains(t, f.history(id), "conflicts with main in README.md", "conflict markers are left in README.md")

			f.Write(dir+"/README.md", "both\n")
			Check(t, f.approve(id))
			Equal(t, f.Read(f.project.Root(), "README.md"), "both\n")
		})
	}
}

func TestOnlyACommitThatWasCheckedLands(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"merge": "merge"}, "hooks": {"on_approve": [
		{"run": "git commit -q --allow-empty -m 'By a hook'; touch $HOME/checked; until [ -e $HOME/go ]; do sleep 0.02; done"}]}`)
	id, dir := f.begin("a")
	approved := make(chan error)
	go func() { approved <- f.approve(id) }()
	Eventually(t, "the hook runs", exists(f.Home+"/checked"))
	f.Commit(dir, "unchecked", "")
	f.Write(f.Home+"/go", "")
	Is(t, <-approved, worktree.ErrMoved)
	Equal(t, f.landed(f.project.Root()), "")
	Check(t, f.approve(id))
	Equal(t, f.landed(f.project.Root()), "By a hook\nWrite unchecked\nBy a hook")
}

func TestTwoTicketsThatAreGreenApartCannotBreakTheBase(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "merge": "squash"},
		"hooks": {"pre_merge": [{"run": "if [ -e a -a -e b ]; then echo they clash; exit 1; fi"}]}`)
	a, dirA := f.begin("a")
	b, dirB := f.begin("b")
	f.Write(dirA+"/a", "")
	f.Write(dirB+"/b", "")
	Check(t, f.approve(a))
	Is(t, f.approve(b), hooks.ErrVetoed)
	Equal(t, f.get(b).Stage, tickets.StageWorking)
	Contains(t, f.history(b), "it cannot land", "they clash")
	Equal(t, f.landed(f.project.Root()), "Land a")
}

func TestAReviewLandsExactlyWhatWasShown(t *testing.T) {
	f := newFixture(t, `printf %s "$*" >$HOME/prompt`, `"tickets": {"commit": true, "review": true, "merge": "squash"}, "hooks": {`+logsCalls+`}`)
	ctx := t.Context()
	id, dir := f.begin("a")
	f.Write(dir+"/answer", "first\n")
	Check(t, f.approve(id))
	stale := f.get(id).Approved.Commit
	Equal(t, Must(f.Reject(ctx, id, "Say second.")).Stage, tickets.StageWorking)
	Check(t, f.Sessions().Wait(ctx, Must(f.Spawn(ctx, id, nil)).ID))
	Contains(t, f.Read(f.Home, "prompt"), "rejected", "Say second.")

	f.Write(dir+"/answer", "second\n")
	Check(t, f.approve(id))
	f.Commit(dir, "answer", "sneaked in\n")
	Check(t, f.approve(id))
	Contains(t, Must(f.Diff(ctx, id)), "+second")
	_, err := f.Spawn(ctx, id, nil)
	Is(t, err, tickets.ErrInvalid)
	_, err = f.Accept(ctx, id, &tickets.AcceptOptions{Commit: stale})
	Is(t, err, tickets.ErrConflict)
	inside := Must(workspace.Open(ctx, dir, &workspace.Options{Env: f.Env.With("COPPICE_SESSION=x")}))
	_, err = tickets.NewForeman(inside, nil).Accept(ctx, id, nil)
	Is(t, err, workspace.ErrInsideAgent)

	Equal(t, Must(f.Accept(ctx, id, nil)).Stage, tickets.StageDone)
	Equal(t, f.Read(f.project.Root(), "answer"), "second\n")
	Equal(t, f.Read(f.Home, "calls"), "review a\nreview a\ndone a\n")
}

func TestALandedTicketIsReopenedAndLandsAgain(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "merge": "squash"}`)
	id, dir := f.begin("a")
	f.Commit(f.project.Root(), "other", "")
	for _, text := range []string{"first", "second"} {
		f.Write(dir+"/README.md", text)
		Check(t, f.approve(id))
		Equal(t, f.Read(f.project.Root(), "README.md"), text)
		Must(f.Board().Move(t.Context(), id, tickets.Backlog))
		Check(t, f.Sessions().Wait(t.Context(), Must(f.Spawn(t.Context(), id, nil)).ID))
	}
}

func TestTheQueueKeepsItsOrderWhenALanderDies(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "merge": "squash"},
		"hooks": {"pre_merge": [{"run": "[ -e $HOME/began ] || { touch $HOME/began; sleep 60; }"}]}`)
	first, dirA := f.begin("first")
	second, dirB := f.begin("second")
	f.Write(dirA+"/a", "")
	f.Write(dirB+"/b", "")
	dying, die := context.WithCancel(t.Context())
	go func() {
		Eventually(t, "the landing has begun", exists(f.Home+"/began"))
		die()
	}()
	_, err := f.Approve(dying, first, "Land first")
	Is(t, err, context.Canceled)
	Equal(t, f.get(first).Stage, tickets.StageLanding)

	Check(t, f.approve(second))
	Equal(t, f.landed(f.project.Root()), "Land first\nLand second")
	Equal(t, f.status(first), tickets.Done)
}

func TestUnsavedWorkInTheMainCheckoutHoldsALandingForAPerson(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "merge": "squash"}, "hooks": {`+logsCalls+`}`)
	id, dir := f.begin("a")
	f.Write(dir+"/README.md", "agent's")
	f.Write(f.project.Root()+"/README.md", "person's")
	Is(t, f.approve(id), worktree.ErrDirty)
	Equal(t, Must(f.Work(t.Context(), nil)).Unfinished, []string{id})
	f.Git(f.project.Root(), "checkout", "README.md")
	Equal(t, Must(f.Retry(t.Context(), id)).Stage, tickets.StageDone)
	Equal(t, f.Read(f.Home, "calls"), "landing a\ndone a\n")
}

func (f *fixture) addRemote() string {
	f.Git(f.Dir, "clone", "-q", "--bare", "app", "origin.git")
	f.Git(f.project.Root(), "remote", "add", "origin", f.Path("origin.git"))
	f.Git(f.Dir, "clone", "-q", "origin.git", "rival")
	return f.Path("origin.git")
}

func TestWorkLandsOnARemoteThatMoves(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "merge": "squash", "push": "origin"},
		"hooks": {"pre_merge": [{"run": "git -C {{repo_root}}/../rival push -q || true"}]}`)
	origin := f.addRemote()
	f.Commit(f.Path("rival"), "early", "")
	f.Git(f.Path("rival"), "push", "-q")
	id, dir := f.begin("a")
	Equal(t, exists(dir+"/early")(), true)
	f.Commit(f.Path("rival"), "late", "")
	f.Write(dir+"/a", "")
	Check(t, f.approve(id))
	for _, repo := range []string{origin, f.project.Root()} {
		Equal(t, f.landed(repo), "Write early\nWrite late\nLand a")
	}
}

func TestWithNoMergeTheBranchIsPushedAndWhatComesAfterWaitsForIt(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "push": "origin"},
		"hooks": {"on_done": [{"run": "git ls-remote origin {{branch}} | grep -c {{commit}} >$HOME/pushed"}]}`)
	origin := f.addRemote()
	id, dir := f.begin("a")
	f.Write(dir+"/a", "")
	Check(t, f.approve(id))
	Equal(t, f.Read(f.Home, "pushed")+f.landed(origin), "1\n")

	later := Must(f.Board().Add(t.Context(), tickets.Draft{Title: "later", After: []string{id}})).ID
	Contains(t, Must(f.Work(t.Context(), nil)).Tickets[0].Reason, "origin/main lacks the work of ticket "+id)
	Equal(t, f.get(later).Stage, tickets.StageBlocked)
	f.Sh(f.Path("rival"), "git fetch -q; git merge -q --squash origin/ticket/"+id+"-a; git commit -qm Squashed; git push -q")
	Equal(t, exists(Must(f.Spawn(t.Context(), later, nil)).Path+"/a")(), true)
}

func TestDoneHidesNoUncommittedWork(t *testing.T) {
	f := newFixture(t, "", "")
	id, dir := f.begin("a")
	f.Write(dir+"/draft.txt", "unsaved\n")
	Contains(t, Must(f.Approve(t.Context(), id, "m")).Warnings[0], "uncommitted", "draft.txt")
	Contains(t, f.get(id).Approved.Unsaved, "draft.txt")
	Contains(t, Must(f.Diff(t.Context(), id)), "+unsaved")

	later := Must(f.Board().Add(t.Context(), tickets.Draft{Title: "later", After: []string{id}})).ID
	_, err := f.Spawn(t.Context(), later, nil)
	Is(t, err, tickets.ErrBlocked)
	Check(t, os.Remove(dir+"/draft.txt"))
	Must(f.Spawn(t.Context(), later, nil))
}

func TestATicketWithNoWorktreeLandsNothing(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "merge": "merge"}`)
	f.Git(f.project.Root(), "switch", "-qc", "experiment")
	f.Commit(f.project.Root(), "mine", "")
	id := f.ticket("a")
	Must(f.Pickup(t.Context(), id))
	Check(t, f.approve(id))
	Contains(t, f.history(id), "nothing was committed or landed")
	Equal(t, f.landed(f.project.Root())+f.Git(f.project.Root(), "status", "-s"), "?? .coppice.json")
}

func TestACorrectionLandsThoughTheBranchWentOnAfterItsApproval(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "review": true, "merge": "squash"}`)
	id, dir := f.begin("a")
	f.Write(dir+"/oops", "a mistake")
	Check(t, f.approve(id))
	f.Commit(dir, "later", "")
	f.Commit(f.project.Root(), "other", "")
	Contains(t, Must(f.Accept(t.Context(), id, nil)).Approved.Unsaved, "commits since its approval")

	Must(f.Board().Move(t.Context(), id, tickets.Backlog))
	Check(t, f.Sessions().Wait(t.Context(), Must(f.Spawn(t.Context(), id, nil)).ID))
	Check(t, os.Remove(dir+"/oops"))
	Check(t, f.approve(id))
	Contains(t, Must(f.Diff(t.Context(), id)), "-a mistake")
	Must(f.Accept(t.Context(), id, nil))
	Equal(t, f.Sh(f.project.Root(), "ls"), "README.md\nlater\nother")
}

func TestNothingIsCommittedOnTheBaseItself(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "merge": "squash"}`)
	id, dir := f.begin("a")
	f.Git(f.project.Root(), "switch", "-qc", "mine")
	f.Git(dir, "switch", "-q", "main")
	f.Write(dir+"/unchecked", "")
	Is(t, f.approve(id), tickets.ErrInvalid)
	Equal(t, f.landed(f.project.Root()), "")
}

func TestAConflictWithNoMarkersIsExplained(t *testing.T) {
	f := newFixture(t, "", `"tickets": {"commit": true, "merge": "squash"}`)
	id, dir := f.begin("a")
	f.Write(dir+"/README.md", "changed")
	f.Write(dir+"/image", "\x00ours")
	f.Commit(f.project.Root(), "image", "\x00theirs")
	f.Sh(f.project.Root(), "git rm -q README.md; git commit -qm Delete")
	Contains(t, strings.Join(Must(f.SyncWithBase(t.Context(), id)).Notes, "\n"), "README.md was changed here and deleted", "image was changed on both sides")
}

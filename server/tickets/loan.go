package tickets

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/door"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace"
)

// Loan is a ticket's stay in another clone, from when it is ready until its work is
// approved or it is stuck. That clone works on a copy, under the same rules. Review
// and landing stay with the ticket's home.
type Loan struct {
	// ID differs for each loan.
	ID string `json:"id"`
	// Base is the commit that the work starts from, and Settings are the home's.
	Base     string                  `json:"base"`
	Settings workspace.TicketsConfig `json:"settings"`
	// Recalled means that a person has asked for its agent to be stopped.
	Recalled bool `json:"recalled,omitempty"`
	// Borrower is set in the copy. It names the machine that has it.
	Borrower string `json:"borrower,omitempty"`
}

// crew carries lent tickets to other clones, and their copies back. It uses [lending]
// on both sides. The fleet package has the one that works through Temporal.
type crew interface {
	// Room returns how many more tickets it wants now.
	Room() int
	// Follow is called over and over for each ticket that is lent, and must return at
	// once. The crew sees the loan through, until [lending.TakeBack] or the end of ctx.
	Follow(ctx context.Context, t Ticket)
}

// lending has the calls that a [crew] makes. They are no part of the API: the fleet
// gets at them through the foreman's door.
type lending struct{ f *Foreman }

type lendingDoor = door.Door[lending]

// Lend is [Foreman.Work] with the agents in the crew's clones.
func (l lending) Lend(ctx context.Context, c crew, opts *WorkOptions) (Worked, error) {
	return l.f.work(ctx, c, opts)
}

func (t *Ticket) isLent() bool     { return t.Loan != nil && t.Loan.Borrower == "" }
func (t *Ticket) isBorrowed() bool { return t.Loan != nil && t.Loan.Borrower != "" }

func (t *Ticket) ranElsewhere() bool {
	return t.isLent() || t.Loan == nil && len(t.Sessions) > 0 && t.lastSession().Machine != ""
}

// IsRecalled reports whether a lent ticket's home wants it back, since a person has
// stopped it or moved it.
func (lending) IsRecalled(t Ticket) bool {
	return t.Loan != nil && (t.Loan.Recalled || t.Status != Progress)
}

func (r *run) followLoan(ctx context.Context, t Ticket) next {
	r.track(t.ID).involved = true
	r.beginOwedHooks(ctx, t)
	r.crew.Follow(ctx, t)
	return waits
}

// beginLoan reports whether the ticket is now lent.
func (r *run) beginLoan(ctx context.Context, seen Ticket) bool {
	t, err := r.lend(ctx, seen)
	if err != nil {
		r.startFailed(ctx, seen, err)
		return false
	}
	r.track(t.ID).why = ""
	r.followLoan(ctx, t)
	return true
}

func (f *Foreman) lend(ctx context.Context, seen Ticket) (Ticket, error) {
	from, err := f.planStart(ctx, seen)
	if err == nil && from.base.Commit == "" {
		from.base, err = f.readBase(ctx)
	}
	if err != nil {
		return seen, err
	}
	snapshot, err := f.snapshotToLend(ctx, seen)
	if err != nil {
		return seen, err
	}
	t, err := f.board.update(ctx, seen.ID, func(t *Ticket) error {
		if !t.Updated.Equal(seen.Updated) {
			return errOvertaken
		}
		if t.Stage == StageStuck {
			t.startAfresh()
		}
		t.Loan = &Loan{ID: state.NewID(), Base: from.base.Commit, Settings: f.config()}
		// It names no process, so it stands while the home is down.
		t.Claim = &Claim{Holder: "loan " + t.Loan.ID}
		t.Snapshot = snapshot
		t.Approved = nil
		t.warn(warning.Strings(from.warnings)...)
		return t.begin()
	})
	if err != nil || snapshot == "" {
		return t, err
	}
	// A person might go on in it, and nothing would take that along.
	if err := f.discardWorktree(ctx, seen); err != nil {
		t = f.noteWarnings(ctx, t, []string{"its worktree here is out of date from now on: " + err.Error()})
	}
	return t, nil
}

// snapshotToLend returns the ticket's work so far, or "" if this clone has none.
func (f *Foreman) snapshotToLend(ctx context.Context, t Ticket) (string, error) {
	if t.Snapshot != "" {
		return t.Snapshot, nil
	}
	wt, err := f.ownWorktree(ctx, t)
	if err == nil {
		if err := checkUnused(wt); err != nil {
			return "", err
		}
		return f.project.Snapshot(ctx, wt.Path)
	}
	run, runErr := f.git(f.project.Root())
	if !errors.Is(err, worktree.ErrNotFound) || runErr != nil {
		return "", cmp.Or(runErr, err)
	}
	tip, _ := run.Line(ctx, "rev-parse", "-q", "--verify", "refs/heads/"+t.branch()) // Most tickets have no branch yet.
	if tip == "" {
		return "", nil
	}
	return run.Line(ctx, "commit-tree", "-m", "Snapshot", "-p", tip, tip+"^{tree}")
}

// TakeNews brings into a lent ticket what has happened to its copy. The copy's commits
// must be in this clone. One of another loan is [ErrConflict].
func (l lending) TakeNews(ctx context.Context, copied Ticket) (Ticket, error) {
	return l.f.board.update(ctx, copied.ID, func(t *Ticket) error { return t.takeNews(copied) })
}

func (t *Ticket) takeNews(copied Ticket) error {
	if !t.isLent() || copied.Loan == nil || copied.Loan.ID != t.Loan.ID {
		return errOvertaken
	}
	t.Sessions = copied.Sessions
	t.takeUsage(sessions.Session{})
	t.Report = copied.Report
	t.Snapshot = cmp.Or(copied.Snapshot, t.Snapshot)

	var news []Entry
	for _, entry := range slices.Backward(copied.History) {
		if entry.isPersons() {
			continue // People speak only at home.
		}
		if entry.Ref == "" || t.hasNoted(entry.Ref) {
			break
		}
		news = append(news, entry)
	}
	for _, entry := range slices.Backward(news) {
		entry.Text = abridge(entry.Text)
		entry.Pending = entry.Step == StepAttention
		t.add(entry)
	}
	return nil
}

// TakeBack ends a loan with its last copy. Work that is approved there goes on to review
// or to the landing queue, as this project's settings say, and whatever the copy says. An
// unfinished ticket is lent again, unless stopped says why it should wait for a person.
func (l lending) TakeBack(ctx context.Context, copied Ticket, stopped string) (Ticket, error) {
	isApproved := copied.Approved != nil && copied.Stage == StageReview
	if isApproved && copied.Approved.Commit != "" {
		// The landing goes by the commit, so a branch that is checked out here does no harm.
		_ = l.f.setBranch(ctx, copied, copied.Approved.Commit)
	}
	return l.f.board.update(ctx, copied.ID, func(t *Ticket) error {
		if err := t.takeNews(copied); err != nil {
			return err
		}
		t.closeLostTurn(copied.Updated)
		wasRecalled := t.Loan.Recalled
		t.Loan = nil
		t.Claim = nil
		if t.Status != Progress {
			return nil // A person has moved it, and that stands.
		}
		t.Tally.Failed = copied.Tally.Failed
		switch {
		case wasRecalled:
			t.getStuck(NeedStopped, strings.TrimSuffix("a person stopped its agent; "+stopped, "; "))
		case isApproved:
			work := copied.Approved
			t.Approved = &Approved{Branch: t.branch(), Commit: work.Commit, Fork: work.Fork, Message: work.Message, Unsaved: work.Unsaved, Site: l.f.board.site()}
			if work.Unsaved != "" {
				t.Approved.Unsaved += "; that is kept here as the commit " + t.Snapshot
			}
			l.f.takeApproved(t)
		case copied.Stage == StageStuck: // The call for a person is among the news.
			t.Stage = StageStuck
			t.Need = copied.Need
			t.Reason = abridge(copied.Reason)
		case stopped != "":
			t.getStuck(NeedStopped, stopped)
		default:
			t.move(Backlog)
		}
		return nil
	})
}

// closeLostTurn ends, at no cost to the ticket's attempts, the turn of an agent on a
// machine that was last heard of at that time.
func (t *Ticket) closeLostTurn(lastHeard time.Time) {
	if t.hasOpenTurn() {
		t.Sessions[len(t.Sessions)-1].Ended = lastHeard
	}
}

// Sighting is what the agent of a lent ticket was last seen doing.
type Sighting struct {
	Machine string `json:"machine,omitempty"`
	// Agent is nil between two agents.
	Agent *SightedAgent `json:"agent,omitempty"`
	// Usage is the whole ticket's.
	Usage sessions.Usage `json:"usage,omitzero"`
	// Output is the end of the agent's log.
	Output string `json:"output,omitempty"`
	// Problem says what the loan waits for, such as a machine or the remote.
	Problem string `json:"problem,omitempty"`
}

// SightedAgent is the little of a session that travels.
type SightedAgent struct {
	ID       string            `json:"id"`
	Activity sessions.Activity `json:"activity"`
	Detail   string            `json:"detail,omitempty"`
	Since    time.Time         `json:"since"`
}

var sightingFormat = state.Format[Sighting]{Version: 1}

// A sighting is not on its ticket, as it changes every few seconds.
func (f *Foreman) sightingPath(id string) string {
	return filepath.Join(f.project.StateDir(), "sightings", filepath.Base(id)+".json")
}

// NoteSighting stores what a lent ticket's [Card] shows.
func (l lending) NoteSighting(id string, sighting Sighting) error {
	return sightingFormat.Write(l.f.sightingPath(id), sighting)
}

// lastSighting has no escape codes, whoever sent it.
func (f *Foreman) lastSighting(id string) Sighting {
	sighting, _ := sightingFormat.Read(f.sightingPath(id)) // The next one replaces it.
	sighting.Machine = sessions.PlainText(sighting.Machine)
	sighting.Output = sessions.PlainText(sighting.Output)
	return sighting
}

func (f *Foreman) cardOfLoan(card Card) Card {
	sighting := f.lastSighting(card.ID)
	card.Machine = sighting.Machine
	card.Output = sighting.Output
	card.Reason = abridge(sighting.Problem)
	if sighting.Usage != (sessions.Usage{}) {
		card.Usage = sighting.Usage
	}
	agent := sighting.Agent
	if agent == nil {
		return card
	}
	card.Agent = &sessions.Session{ID: agent.ID, Ticket: card.ID, Branch: card.branch(), State: sessions.Running}
	card.Agent.Activity = agent.Activity
	card.Agent.Detail = abridge(agent.Detail)
	card.Agent.Since = agent.Since
	card.Agent.Usage = sighting.Usage
	if agent.Activity == sessions.ActivityWaiting {
		card.Need = NeedDialog
		card.Reason = card.Agent.Detail
	}
	return card
}

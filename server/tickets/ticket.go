// Package tickets takes work from a ticket, through a running agent, to the base
// branch, and calls a person only to decide.
//
//	foreman := tickets.NewForeman(project, nil)
//	ticket, err := foreman.Board().Create(ctx, "Fix the login page", body)
//	worked, err := foreman.Work(ctx, &tickets.WorkOptions{Agents: 3})
//
// A [Board] holds the rules, over any [Store]. A [Foreman] adds worktrees,
// sessions and hooks. [AddArchitectTools] and [AddTicketTools] serve both to
// models: the first to the one that plans, the second to the one that works.
package tickets

import (
	"context"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
)

// Reasons for which a request is refused. Match them with errors.Is.
var (
	ErrNotFound = fault.New("not_found", "no such ticket", "List the tickets to see what there is.")
	ErrInvalid  = fault.New("invalid", "invalid request", "Correct the request and try again.")
	// ErrConflict is a ticket that someone else holds, or an id that is taken.
	ErrConflict = fault.New("conflict", "someone else has the ticket", "Pick another ticket, or stop the session that has this one.")
	// ErrBlocked is a ticket that comes after work which the base does not hold yet.
	ErrBlocked = fault.New("blocked", "the ticket comes after unfinished work", "Land that work first, or change what the ticket comes after.")
	// ErrAgentsFail ends a run in which every agent fails alike.
	ErrAgentsFail = fault.New("agents_fail", "every agent fails alike", "Mend that, such as by logging in, and run again.")
	// ErrDamaged is a stored ticket that cannot be read.
	ErrDamaged = state.ErrDamaged
)

// Status is a ticket's column on the board.
type Status string

// The statuses.
const (
	Backlog  Status = "backlog"
	Progress Status = "progress"
	Done     Status = "done"
)

func (s Status) validate() error {
	if s != Backlog && s != Progress && s != Done {
		return fault.Errorf(ErrInvalid, "the status %q is not backlog, progress or done", s)
	}
	return nil
}

// Ticket is one piece of work.
type Ticket struct {
	ID string `json:"id"`
	// Slug comes from the first title, and never changes.
	Slug   string `json:"slug"`
	Title  string `json:"title"`
	Body   string `json:"body"`
	Status Status `json:"status"`
	// Stage is finer than Status. A [Board] fills it in, and a [Store] holds only
	// those stages that do not follow from the rest.
	Stage Stage `json:"stage,omitempty"`
	// Reason says why it is stuck or blocked, and Need what it wants of a person.
	Reason string `json:"reason,omitempty"`
	Need   Need   `json:"need,omitempty"`
	// After names the tickets whose work the base must hold before this one starts.
	After []string `json:"after,omitempty"`
	// Priority orders the tickets that are ready: the highest goes first, and then the oldest.
	Priority int `json:"priority,omitempty"`
	// URL is where it was imported from.
	URL string `json:"url,omitempty"`

	Created  time.Time `json:"created"`
	Updated  time.Time `json:"updated"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`

	Report *Report `json:"report,omitempty"`
	// Sessions are the agents that worked on it, oldest first.
	Sessions []SessionRef `json:"sessions,omitempty"`
	// Claim is held by the session that works on it, and Approval for as long
	// as an approval's hooks run.
	Claim    *Claim `json:"claim,omitempty"`
	Approval *Claim `json:"approval,omitempty"`

	// Approved is the work that has passed its checks.
	Approved *Approved `json:"approved,omitempty"`
	// History says what has happened, oldest first. It keeps the last 100 entries.
	History []Entry `json:"history,omitempty"`
	// Usage is the sum of its sessions'.
	Usage sessions.Usage `json:"usage,omitzero"`
	Tally Tally          `json:"tally,omitzero"`

	// Loan is set while another clone works on it.
	Loan *Loan `json:"loan,omitempty"`
	// Snapshot is the commit with its work, where that was last done in another clone.
	// See [worktree.Repo.Snapshot].
	Snapshot string `json:"snapshot,omitempty"`
}

// Approved is one commit on its way to the base.
type Approved struct {
	Branch string `json:"branch,omitempty"`
	// Commit is what was checked, and Fork where it parted from the base.
	Commit  string `json:"commit,omitempty"`
	Fork    string `json:"fork,omitempty"`
	Message string `json:"message"`
	// Unsaved says what the worktree held besides, which is not part of the work.
	Unsaved string `json:"unsaved,omitempty"`
	// Site is the clone that has the commit.
	Site Site `json:"site,omitzero"`
	// Accepted means that a person has reviewed it.
	Accepted bool `json:"accepted,omitempty"`
	// Queued is its place in the landing queue, and Tries counts the landings begun.
	Queued time.Time `json:"queued,omitzero"`
	Tries  int       `json:"tries,omitempty"`
	// Landed is the base's commit once it held the work.
	Landed string `json:"landed,omitempty"`
}

// Tally is what counts against a ticket's limits, since a person last gave it a fresh start.
type Tally struct {
	// Failed counts the attempts that came to nothing.
	Failed int `json:"failed,omitempty"`
	// From is the index of the first session whose time and cost count.
	From int `json:"from,omitempty"`
	// NotBefore is when the next attempt, or the next try to land, may begin.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// Report is what an agent says of its work.
type Report struct {
	Summary      string   `json:"summary" jsonschema:"what was done"`
	Files        []string `json:"files,omitempty" jsonschema:"the files that changed"`
	Decisions    []string `json:"decisions,omitempty" jsonschema:"choices that a reviewer should know of"`
	ScopeChanges string   `json:"scope_changes,omitempty" jsonschema:"how the work differs from the ticket"`
}

// SessionRef is one agent's turn at a ticket.
type SessionRef struct {
	ID     string `json:"session_id"`
	Branch string `json:"branch"`
	Path   string `json:"path"`
	// GitBase is the commit at which the ticket's work began.
	GitBase string    `json:"git_base"`
	Started time.Time `json:"started"`
	// Machine is set for a session that ran in another clone, on a [Loan].
	Machine string `json:"machine,omitempty"`
	// Rules is a digest of the settings under which a run started it. It can approve under no others.
	Rules string `json:"rules,omitempty"`
	// Ended is set once its end has been dealt with.
	Ended time.Time `json:"ended,omitzero"`
	// Unattended agents are nudged, and held to the limits on time.
	Unattended bool           `json:"unattended,omitempty"`
	Usage      sessions.Usage `json:"usage,omitzero"`
}

// Claim is one holder's exclusive right to a ticket.
type Claim struct {
	Holder string `json:"holder"`
	// PID and Start name the process that made the claim, for as long as the
	// claim should end with that process.
	PID   int    `json:"pid,omitempty"`
	Start string `json:"start,omitempty"`
	// Site is where the holder runs. Only a [Foreman] there can see that it has
	// died. A host's own claim has no site.
	Site Site `json:"site,omitzero"`
	// Expires is when other sites may take the ticket, unless the claim's own site
	// has renewed it by then.
	Expires time.Time `json:"expires,omitzero"`
}

// Site is one clone on one machine.
type Site struct {
	// Machine is the host name and a short digest of the machine's id.
	Machine string `json:"machine"`
	// Clone is the repository's path there.
	Clone string `json:"clone"`
}

// ConflictError is a ticket that another holder has. It matches [ErrConflict].
type ConflictError struct{ ID, Holder string }

func conflict(id, holder string) error { return &ConflictError{ID: id, Holder: holder} }

func (e *ConflictError) Error() string { return "ticket " + e.ID + " is held by " + e.Holder }
func (e *ConflictError) Unwrap() error { return ErrConflict }

//go:generate go tool mockgen -typed -package=ticketsmock -destination=ticketsmock/mocks.go . Store,HookRunner

// Store keeps tickets, with every field, and knows no rules.
// An unknown id is [ErrNotFound]. The
// ticketstest package checks an implementation.
type Store interface {
	// Create refuses an id that exists with [ErrConflict].
	Create(context.Context, Ticket) error
	Get(ctx context.Context, id string) (Ticket, error)
	// List returns the tickets in any order. If some cannot be read, it returns
	// the rest with an error that matches [ErrDamaged].
	List(context.Context) ([]Ticket, error)
	// Update applies change atomically, also against other processes, as a
	// transaction would. If change fails, nothing is stored and its error is
	// returned.
	Update(ctx context.Context, id string, change func(*Ticket) error) error
	Delete(ctx context.Context, id string) error
}

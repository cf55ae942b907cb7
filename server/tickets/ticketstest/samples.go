package ticketstest

import (
	"time"

	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

const sampleID = "a1"

// day is a time in whole seconds, which any database can hold.
func day(n int) time.Time { return time.Date(2030, 1, n, 3, 4, 5, 0, time.UTC) }

func site(name string) tickets.Site { return tickets.Site{Machine: name, Clone: "/src/" + name} }

// sample has every field set, each to a value of its own.
func sample() tickets.Ticket {
	return tickets.Ticket{
		ID:       sampleID,
		Slug:     "fix",
		Title:    `it's "登录" <b>`,
		Body:     "one\r\ntwo\n",
		Status:   tickets.Progress,
		Created:  day(1),
		Updated:  day(2),
		Started:  day(3),
		Finished: day(4),
		Report:   &tickets.Report{Summary: "s", Files: []string{"f"}, Decisions: []string{"d"}, ScopeChanges: "c"},
		Sessions: []tickets.SessionRef{{ID: "s1", Branch: "b", Path: "/p", GitBase: "abc", Started: day(5), Machine: "m", Rules: "r", Ended: day(11), Unattended: true, Usage: usage(2)}},
		Claim:    &tickets.Claim{Holder: "s1", PID: 6, Start: "2", Site: site("one"), Expires: day(6)},
		Approval: &tickets.Claim{Holder: "x", PID: 7, Start: "1", Site: site("two"), Expires: day(7)},

		Stage:    tickets.StageStuck,
		Reason:   "Half up?",
		Need:     tickets.NeedQuestion,
		After:    []string{"b2", "c3"},
		Priority: 2,
		URL:      "https://example.com/issues/1",
		Approved: approved("abc"),
		History:  []tickets.Entry{entry("first")},
		Usage:    usage(1),
		Tally:    tickets.Tally{Failed: 1, From: 2, NotBefore: day(8)},
		Loan:     loan("first"),
		Snapshot: "123",
	}
}

func approved(commit string) *tickets.Approved {
	return &tickets.Approved{
		Branch: "b", Commit: commit, Fork: "f", Message: "m", Unsaved: "u", Site: site("five"),
		Accepted: true, Queued: day(9), Tries: 3, Landed: "l",
	}
}

func loan(id string) *tickets.Loan {
	return &tickets.Loan{ID: id, Base: "b", Settings: workspace.TicketsConfig{Commit: true, Attempts: 3}, Recalled: true, Borrower: "m"}
}

func entry(text string) tickets.Entry {
	return tickets.Entry{Time: day(10), Step: tickets.StepAttention, Text: text, Need: tickets.NeedDialog, Ref: "r", Pending: true}
}

func usage(tokens int64) sessions.Usage {
	return sessions.Usage{InputTokens: tokens, OutputTokens: tokens + 1, CostUSD: new(float64(tokens) / 4), Missing: "some"}
}

// reworked is sample with every field changed that a board ever changes. The
// sessions are in the order of neither their ids nor their times.
func reworked() tickets.Ticket {
	ticket := sample()
	ticket.Title = "Another title"
	ticket.Body = "three"
	ticket.Status = tickets.Done
	ticket.Updated = day(12)
	ticket.Started = day(13)
	ticket.Finished = day(14)
	ticket.Report = &tickets.Report{Summary: "t", Files: []string{"z", "a"}, Decisions: []string{"e"}, ScopeChanges: "none"}
	ticket.Sessions = append(ticket.Sessions, tickets.SessionRef{ID: "s0", Branch: "c", Path: "/q", GitBase: "def", Started: day(4)})
	ticket.Claim = &tickets.Claim{Holder: "s0", PID: 8, Start: "3", Site: site("three"), Expires: day(16)}
	ticket.Approval = &tickets.Claim{Holder: "y", PID: 9, Start: "4", Site: site("four"), Expires: day(17)}
	ticket.Stage = tickets.StageReview
	ticket.Reason = "Look."
	ticket.Need = tickets.NeedReview
	ticket.After = []string{"d4"}
	ticket.Priority = -1
	ticket.Approved = approved("def")
	ticket.History = []tickets.Entry{entry("second"), entry("third")}
	ticket.Usage = usage(3)
	ticket.Tally = tickets.Tally{Failed: 4, From: 5, NotBefore: day(18)}
	ticket.Loan = loan("second")
	ticket.Snapshot = "456"
	return ticket
}

// bare is a ticket as a board first creates it, with no optional field set.
func bare(id string) tickets.Ticket {
	return tickets.Ticket{ID: id, Slug: "fix", Title: "Fix it", Status: tickets.Backlog, Created: day(1), Updated: day(1)}
}

// bystander is a ticket that no check changes. Its id starts with sample's.
func bystander() tickets.Ticket {
	ticket := reworked()
	ticket.ID = sampleID + "0"
	ticket.Sessions[0].ID = "s2"
	ticket.Sessions[1].ID = "s3"
	return ticket
}

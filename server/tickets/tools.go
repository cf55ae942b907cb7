package tickets

import (
	"cmp"
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
)

// The tools' inputs and outputs.
type (
	idInput struct {
		ID string `json:"id"`
	}
	pageInput struct {
		Limit  int    `json:"limit,omitempty" jsonschema:"the most tickets to return; default: 100"`
		Cursor string `json:"cursor,omitempty" jsonschema:"the next of the page before"`
	}
	listInput struct {
		Status Status `json:"status,omitempty" jsonschema:"backlog, progress or done; default: all"`
		Stage  Stage  `json:"stage,omitempty" jsonschema:"blocked, ready, working, review, landing, done or stuck; default: all"`
		pageInput
	}
	searchInput struct {
		Query string `json:"query" jsonschema:"words that must all be in the title or body"`
		pageInput
	}
	createInput struct {
		Title    string   `json:"title"`
		Body     string   `json:"body,omitempty" jsonschema:"all that an agent with no other context needs"`
		After    []string `json:"after,omitempty" jsonschema:"ids of the tickets whose work it needs"`
		Priority int      `json:"priority,omitempty" jsonschema:"the highest starts first; default: 0"`
	}
	updateInput struct {
		ID       string    `json:"id"`
		Title    *string   `json:"title,omitempty"`
		Body     *string   `json:"body,omitempty"`
		After    *[]string `json:"after,omitempty" jsonschema:"ids of all the tickets whose work it needs"`
		Priority *int      `json:"priority,omitempty" jsonschema:"the highest starts first"`
	}
	commentInput struct {
		ID   string `json:"id"`
		Text string `json:"text"`
	}
	questionInput struct {
		Question string `json:"question" jsonschema:"all that a person needs in order to decide"`
	}
	moveInput struct {
		ID     string `json:"id"`
		Status Status `json:"status" jsonschema:"backlog, progress or done"`
	}
	spawnInput struct {
		ID   string `json:"id" jsonschema:"the ticket's id"`
		Role string `json:"role,omitempty" jsonschema:"default: worker"`
	}
	messageInput struct {
		ID   string `json:"id" jsonschema:"a session's id or name, or a ticket's id"`
		Text string `json:"text"`
	}
	approveInput struct {
		CommitMessage string `json:"commit_message"`
	}
	sessionList struct {
		Sessions []sessions.Session `json:"sessions"`
	}
)

func tool(name string, hints *mcp.ToolAnnotations, description string) *mcp.Tool {
	return &mcp.Tool{Name: name, Annotations: hints, Description: description}
}

// What a tool returns must fit a model's context.
const (
	usualPage   = 100
	longestPage = 60_000
	// entriesForModel is how much of a history it is given.
	entriesForModel = 15
)

// page leaves the tickets' long parts to readTicket.
func (b *Board) page(ctx context.Context, filter Filter, in pageInput) (Listing, error) {
	filter.Limit = cmp.Or(in.Limit, usualPage)
	filter.Cursor = in.Cursor
	listing, err := b.List(ctx, &filter)
	size := 0
	for i, t := range listing.Tickets {
		listing.Tickets[i] = t.brief()
		size += len(jsonc.Marshal(listing.Tickets[i]))
		if size > longestPage && i > 0 {
			listing.cut(i)
			break
		}
	}
	return listing, err
}

func forModel(t Ticket, err error) (Ticket, error) {
	t.History = t.History[max(len(t.History)-entriesForModel, 0):]
	return t, err
}

func (f *Foreman) readForModel(ctx context.Context, id string) (Ticket, error) {
	card, err := f.Card(ctx, id)
	return forModel(card.Ticket, err)
}

// AddArchitectTools adds the tools of the agent that plans the work. Its agents
// start as opts says, which may be nil, and it can choose only their role.
func AddArchitectTools(srv *mcp.Server, f *Foreman, opts *SpawnOptions) {
	server.AddTool(srv, tool("listTickets", server.ReadOnly(), "List the tickets, oldest first, without their bodies. If the result has a next, there is another page."),
		func(ctx context.Context, in listInput) (Listing, error) {
			return f.board.page(ctx, Filter{Status: in.Status, Stage: in.Stage}, in.pageInput)
		})
	server.AddTool(srv, tool("searchTickets", server.ReadOnly(), "Find tickets by their words. Search before you create one."),
		func(ctx context.Context, in searchInput) (Listing, error) {
			return f.board.page(ctx, Filter{Query: in.Query}, in.pageInput)
		})
	server.AddTool(srv, tool("readTicket", server.ReadOnly(), "Read a ticket with its body, report, sessions and history."),
		func(ctx context.Context, in idInput) (Ticket, error) { return f.readForModel(ctx, in.ID) })
	server.AddTool(srv, tool("createTicket", server.Additive(), "Put a ticket in the backlog."),
		func(ctx context.Context, in createInput) (Ticket, error) { return f.board.Add(ctx, Draft(in)) })
	server.AddTool(srv, tool("updateTicket", server.Destructive(), "Replace a ticket's title, body, priority, or the tickets that it comes after."),
		func(ctx context.Context, in updateInput) (Ticket, error) {
			return forModel(f.board.Update(ctx, in.ID, Edit{Title: in.Title, Body: in.Body, After: in.After, Priority: in.Priority}))
		})
	server.AddTool(srv, tool("commentTicket", server.Additive(), "Tell a ticket's agents something. This answers a question, and makes a stuck ticket ready."),
		func(ctx context.Context, in commentInput) (Ticket, error) {
			return forModel(f.Comment(ctx, in.ID, in.Text))
		})
	server.AddTool(srv, tool("deleteTicket", server.Destructive(), "Delete a ticket that no agent is working on. Its worktree stays."),
		func(ctx context.Context, in idInput) (idInput, error) { return in, f.Delete(ctx, in.ID) })
	server.AddTool(srv, tool("moveTicket", server.Additive(), "Set a ticket's status. This runs no hooks and merges nothing."),
		func(ctx context.Context, in moveInput) (Ticket, error) {
			return forModel(f.board.Move(ctx, in.ID, in.Status))
		})
	server.AddTool(srv, tool("spawnSession", server.Additive(), "Start an agent on a ticket, in a worktree of its own. It returns once the agent runs."),
		func(ctx context.Context, in spawnInput) (Spawned, error) {
			o := *cmp.Or(opts, &SpawnOptions{})
			o.Role = cmp.Or(in.Role, o.Role)
			return f.Spawn(ctx, in.ID, &o)
		})
	server.AddTool(srv, tool("getSessionStatus", server.ReadOnly(), "See what agents are doing, with their last words and cost. The id is a ticket's or a session's."),
		func(ctx context.Context, in idInput) (sessionList, error) {
			s, err := f.sessions.Get(ctx, in.ID)
			if !errors.Is(err, sessions.ErrNotFound) {
				return sessionList{Sessions: []sessions.Session{s}}, err
			}
			all, err := f.SessionsOf(ctx, in.ID)
			return sessionList{Sessions: append([]sessions.Session{}, all...)}, err
		})
	server.AddTool(srv, tool("sendMessage", server.Additive(), "Give a running agent a message. It is queued until the agent can take it, and never answers a dialog."),
		func(ctx context.Context, in messageInput) (sessions.Receipt, error) {
			if _, err := f.board.Get(ctx, in.ID); err == nil {
				return f.Deliver(ctx, in.ID, in.Text)
			}
			return f.sessions.Deliver(ctx, in.ID, in.Text)
		})
}

// AddTicketTools adds the tools of the agent that works on one ticket. They
// take no id, so they cannot touch another. While the agent is connected, the
// server also renews its claim.
func AddTicketTools(srv *mcp.Server, f *Foreman, id string) {
	srv.AddReceivingMiddleware(f.renewWhileConnected(id))
	whileOurs := func(ctx context.Context, step func() (Outcome, error)) (Outcome, error) {
		if err := f.checkNotTakenOver(ctx, id); err != nil {
			return Outcome{}, err
		}
		out, err := step()
		out.History = nil // The agent knows what it has done, and its context is short.
		return out, err
	}
	server.AddTool(srv, tool("readTicket", server.ReadOnly(), "Read your ticket."),
		func(ctx context.Context, _ struct{}) (Ticket, error) { return f.readForModel(ctx, id) })
	server.AddTool(srv, tool("pickupTicket", server.Additive(), "Call this before you start on your ticket."),
		func(ctx context.Context, _ struct{}) (Outcome, error) {
			return whileOurs(ctx, func() (Outcome, error) { return f.Pickup(ctx, id) })
		})
	server.AddTool(srv, tool("submitReport", server.Additive(), "Report what you did, once the work is done."),
		func(ctx context.Context, in Report) (Outcome, error) {
			return whileOurs(ctx, func() (Outcome, error) { return f.Submit(ctx, id, in) })
		})
	server.AddTool(srv, tool("approve", server.Destructive(), "Run the project's checks and hand in your work. If a check fails, mend what it reports and call this again. Once it succeeds, you are finished."),
		func(ctx context.Context, in approveInput) (Outcome, error) {
			return whileOurs(ctx, func() (Outcome, error) { return f.Approve(ctx, id, in.CommitMessage) })
		})
	server.AddTool(srv, tool("syncWithBase", server.Additive(), "Bring what has landed on the base branch into your worktree. Edit any conflicts that it names, and then approve."),
		func(ctx context.Context, _ struct{}) (worktree.Updated, error) {
			if err := f.checkNotTakenOver(ctx, id); err != nil {
				return worktree.Updated{}, err
			}
			return f.SyncWithBase(ctx, id)
		})
	server.AddTool(srv, tool("askQuestion", server.Additive(), "Ask a person something that you cannot decide, and then end your turn. You are started again with the answer."),
		func(ctx context.Context, in questionInput) (Ticket, error) {
			if err := f.checkNotTakenOver(ctx, id); err != nil {
				return Ticket{}, err
			}
			return forModel(f.AskQuestion(ctx, id, in.Question))
		})
}

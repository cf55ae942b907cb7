package tickets

import (
	"cmp"
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
)

// The tools' inputs and outputs.
type (
	idInput struct {
		ID string `json:"id"`
	}
	listInput struct {
		Status Status `json:"status,omitempty" jsonschema:"backlog, progress or done; default: all"`
	}
	searchInput struct {
		Query string `json:"query" jsonschema:"words that must all be in the title or body"`
	}
	createInput struct {
		Title string `json:"title"`
		Body  string `json:"body,omitempty" jsonschema:"all that an agent with no other context needs"`
	}
	updateInput struct {
		ID    string  `json:"id"`
		Title *string `json:"title,omitempty"`
		Body  *string `json:"body,omitempty"`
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

// AddArchitectTools adds the tools of the agent that plans the work. Its agents
// start as opts says, which may be nil, and it can choose only their role.
func AddArchitectTools(srv *mcp.Server, f *Foreman, opts *SpawnOptions) {
	// Bodies are left to readTicket, to spare the model's context.
	list := func(ctx context.Context, filter Filter) (Listing, error) {
		listing, err := f.board.List(ctx, &filter)
		for i := range listing.Tickets {
			listing.Tickets[i].Body = ""
			listing.Tickets[i].Report = nil
		}
		return listing, err
	}
	server.AddTool(srv, tool("listTickets", server.ReadOnly(), "List the tickets, without their bodies."),
		func(ctx context.Context, in listInput) (Listing, error) { return list(ctx, Filter{Status: in.Status}) })
	server.AddTool(srv, tool("searchTickets", server.ReadOnly(), "Find tickets by their words. Search before you create one."),
		func(ctx context.Context, in searchInput) (Listing, error) { return list(ctx, Filter{Query: in.Query}) })
	server.AddTool(srv, tool("readTicket", server.ReadOnly(), "Read a ticket with its body, report and sessions."),
		func(ctx context.Context, in idInput) (Ticket, error) { return f.board.Get(ctx, in.ID) })
	server.AddTool(srv, tool("createTicket", server.Additive(), "Put a ticket in the backlog."),
		func(ctx context.Context, in createInput) (Ticket, error) {
			return f.board.Create(ctx, in.Title, in.Body)
		})
	server.AddTool(srv, tool("updateTicket", server.Destructive(), "Replace a ticket's title or body."),
		func(ctx context.Context, in updateInput) (Ticket, error) {
			return f.board.Update(ctx, in.ID, Edit{Title: in.Title, Body: in.Body})
		})
	server.AddTool(srv, tool("deleteTicket", server.Destructive(), "Delete a ticket that no agent is working on. Its worktree stays."),
		func(ctx context.Context, in idInput) (idInput, error) { return in, f.Delete(ctx, in.ID) })
	server.AddTool(srv, tool("moveTicket", server.Additive(), "Set a ticket's status. This runs no hooks and merges nothing."),
		func(ctx context.Context, in moveInput) (Ticket, error) { return f.board.Move(ctx, in.ID, in.Status) })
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
			t, err := f.board.Get(ctx, in.ID)
			if err == nil && len(t.Sessions) > 0 {
				in.ID = t.lastSession().ID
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
		return step()
	}
	server.AddTool(srv, tool("readTicket", server.ReadOnly(), "Read your ticket."),
		func(ctx context.Context, _ struct{}) (Ticket, error) { return f.board.Get(ctx, id) })
	server.AddTool(srv, tool("pickupTicket", server.Additive(), "Call this before you start on your ticket."),
		func(ctx context.Context, _ struct{}) (Outcome, error) {
			return whileOurs(ctx, func() (Outcome, error) { return f.Pickup(ctx, id) })
		})
	server.AddTool(srv, tool("submitReport", server.Additive(), "Report what you did, once the work is done."),
		func(ctx context.Context, in Report) (Outcome, error) {
			return whileOurs(ctx, func() (Outcome, error) { return f.Submit(ctx, id, in) })
		})
	server.AddTool(srv, tool("approve", server.Destructive(), "Run the project's checks and close your ticket. If a check fails, mend what it reports and call this again."),
		func(ctx context.Context, in approveInput) (Outcome, error) {
			return whileOurs(ctx, func() (Outcome, error) { return f.Approve(ctx, id, in.CommitMessage) })
		})
}

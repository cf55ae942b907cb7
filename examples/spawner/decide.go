package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/tickets"
)

// decision is what a person does to one ticket. The rest are the arguments after its id.
type decision func(ctx context.Context, foreman *tickets.Foreman, id string, rest []string) (tickets.Ticket, error)

// decide builds a command that says where the ticket then is.
func (a *app) decide(use, short string, args cobra.PositionalArgs, do decision) *cobra.Command {
	return a.command(use, short, args, func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
		began := time.Now()
		ticket, err := do(ctx, foreman, args[0], args[1:])
		if err != nil {
			return err
		}
		var lines []string
		for _, entry := range ticket.History {
			if entry.Time.After(began) && (entry.Step == tickets.StepLanded || entry.Step == tickets.StepWarning) {
				lines = append(lines, entry.Text)
			}
		}
		return showText(a, ticket, append(lines, "The stage of "+ticket.ID+" is now "+string(ticket.Stage)+".")...)
	})
}

func (a *app) ticketComment() *cobra.Command {
	return a.decide("comment ID TEXT", "Tell a ticket's agents something; this answers a question", cobra.ExactArgs(2),
		func(ctx context.Context, foreman *tickets.Foreman, id string, rest []string) (tickets.Ticket, error) {
			return foreman.Comment(ctx, id, rest[0])
		})
}

func (a *app) ticketAccept() *cobra.Command {
	var opts tickets.AcceptOptions
	cmd := a.decide("accept ID", "Land the work that waits for review", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, id string, _ []string) (tickets.Ticket, error) {
			return foreman.Accept(ctx, id, &opts)
		})
	cmd.Flags().StringVar(&opts.Commit, "commit", "", "refuse unless this `commit` is the one in review")
	return cmd
}

func (a *app) ticketReject() *cobra.Command {
	var comment string
	cmd := a.decide("reject ID", "Send the work that waits for review back to its agent", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, id string, _ []string) (tickets.Ticket, error) {
			return foreman.Reject(ctx, id, comment)
		})
	cmd.Flags().StringVar(&comment, "comment", "", "what the agent should change")
	cmd.MarkFlagsOneRequired("comment")
	return cmd
}

func (a *app) ticketRetry() *cobra.Command {
	return a.decide("retry ID", "Give a stuck ticket a fresh start, with its work so far", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, id string, _ []string) (tickets.Ticket, error) {
			return foreman.Retry(ctx, id)
		})
}

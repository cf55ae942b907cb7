package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/tickets"
)

// maxTitleShown is how many characters of a title fit in a list.
const maxTitleShown = 80

func (a *app) ticket() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ticket",
		Short: "Keep the board",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.ticketCreate(), a.ticketList(), a.ticketMove(), a.ticketDelete(), a.ticketShow())
	return cmd
}

func (a *app) ticketCreate() *cobra.Command {
	var body, bodyFile string
	cmd := a.command("create TITLE", "Put a ticket in the backlog, and print its id", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			if bodyFile != "" {
				text, err := os.ReadFile(bodyFile)
				if err != nil {
					return err
				}
				body = string(text)
			}
			ticket, err := foreman.Board().Create(ctx, args[0], body)
			if err != nil {
				return err
			}
			return show(a, ticket, ticket.ID)
		})
	cmd.Flags().StringVar(&body, "body", "", "what the agent should do")
	cmd.Flags().StringVar(&bodyFile, "body-file", "", "read the body from this `file`")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
	return cmd
}

func (a *app) ticketList() *cobra.Command {
	var filter tickets.Filter
	cmd := a.command("list [WORDS...]", "List the tickets, or those with these words", cobra.ArbitraryArgs,
		func(ctx context.Context, foreman *tickets.Foreman, words []string) error {
			filter.Query = strings.Join(words, " ")
			listing, err := foreman.Board().List(ctx, &filter)
			if err != nil {
				return err
			}
			lines := []string{"ID\tSTATUS\tTITLE"}
			for _, ticket := range listing.Tickets {
				lines = append(lines, fmt.Sprintf("%s\t%s\t%s", ticket.ID, ticket.Status, shortTitle(ticket.Title)))
			}
			a.warn(listing.Warnings...)
			return show(a, listing, lines...)
		})
	cmd.Flags().StringVar((*string)(&filter.Status), "status", "", "only backlog, progress or done")
	return cmd
}

// shortTitle makes a title fit in one cell of a table.
func shortTitle(title string) string {
	oneLine := strings.Join(strings.Fields(title), " ")
	return fmt.Sprintf("%.*s", maxTitleShown, oneLine)
}

func (a *app) ticketMove() *cobra.Command {
	return a.command("move ID backlog|progress|done", "Set a ticket's status, and run no hook", cobra.ExactArgs(2),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			id := args[0]
			status := args[1]
			ticket, err := foreman.Board().Move(ctx, id, tickets.Status(status))
			if err != nil {
				return err
			}
			return show(a, ticket, "Moved "+ticket.ID+" to "+status+".")
		})
}

func (a *app) ticketDelete() *cobra.Command {
	return a.command("delete ID", "Delete a ticket, and keep its worktree", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			id := args[0]
			if err := foreman.Delete(ctx, id); err != nil {
				return err
			}
			return show(a, map[string]string{"id": id}, "Deleted "+id+".")
		})
}

func (a *app) ticketShow() *cobra.Command {
	return a.command("show ID", "Show a ticket", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			ticket, err := foreman.Board().Get(ctx, args[0])
			if err != nil {
				return err
			}
			heading := fmt.Sprintf("%s (%s, %s)", ticket.Title, ticket.ID, ticket.Status)
			lines := []string{heading, ticket.Body}
			for _, session := range ticket.Sessions {
				lines = append(lines, "Session "+session.ID+" in "+session.Path)
			}
			if ticket.Report != nil {
				lines = append(lines, "Report: "+ticket.Report.Summary)
			}
			return showText(a, ticket, lines...)
		})
}

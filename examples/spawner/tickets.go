package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/sessions"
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
	cmd.AddCommand(a.ticketCreate(), a.ticketImport(), a.ticketEdit(), a.ticketMove(), a.ticketDelete())
	cmd.AddCommand(a.ticketList(), a.ticketShow(), a.ticketDiff())
	cmd.AddCommand(a.ticketComment(), a.ticketAccept(), a.ticketReject(), a.ticketRetry())
	return cmd
}

// draftFlags are those that create and edit share.
type draftFlags struct {
	tickets.Draft
	bodyFile string
}

func (d *draftFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&d.Body, "body", "", "what the agent should do")
	flags.StringVar(&d.bodyFile, "body-file", "", "read the body from this `file`, or from - for stdin")
	flags.StringSliceVar(&d.After, "after", nil, "the `ids` of tickets whose work it needs")
	flags.IntVar(&d.Priority, "priority", 0, "the highest starts first")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
}

func (d *draftFlags) readBody() error {
	if d.bodyFile == "" {
		return nil
	}
	file, err := openInput(d.bodyFile)
	if err != nil {
		return err
	}
	defer file.Close()
	d.Body, err = tickets.ReadBody(file)
	return err
}

func openInput(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	return os.Open(name)
}

func (a *app) ticketCreate() *cobra.Command {
	var draft draftFlags
	cmd := a.command("create TITLE", "Put a ticket in the backlog, and print its id", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			if err := draft.readBody(); err != nil {
				return err
			}
			draft.Title = args[0]
			ticket, err := foreman.Board().Add(ctx, draft.Draft)
			if err != nil {
				return err
			}
			return show(a, ticket, ticket.ID)
		})
	draft.addTo(cmd)
	return cmd
}

func (a *app) ticketEdit() *cobra.Command {
	var draft draftFlags
	var cmd *cobra.Command
	cmd = a.command("edit ID", "Change a ticket; --after '' takes away all that it comes after", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			if err := draft.readBody(); err != nil {
				return err
			}
			var edit tickets.Edit
			isGiven := cmd.Flags().Changed
			if isGiven("title") {
				edit.Title = &draft.Title
			}
			if isGiven("body") || isGiven("body-file") {
				edit.Body = &draft.Body
			}
			if isGiven("after") {
				edit.After = &draft.After
			}
			if isGiven("priority") {
				edit.Priority = &draft.Priority
			}
			ticket, err := foreman.Board().Update(ctx, args[0], edit)
			if err != nil {
				return err
			}
			return show(a, ticket, "Edited "+ticket.ID+".")
		})
	draft.addTo(cmd)
	cmd.Flags().StringVar(&draft.Title, "title", "", "the new title")
	cmd.MarkFlagsOneRequired("title", "body", "body-file", "after", "priority")
	return cmd
}

func (a *app) ticketImport() *cobra.Command {
	return a.command("import FILE", "Add the issues from `gh issue list --json number,title,body,url`; - is stdin", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			file, err := openInput(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			imported, err := foreman.Board().Import(ctx, file)
			if err != nil {
				return err
			}
			var lines []string
			for _, ticket := range imported.Added {
				lines = append(lines, ticket.ID+"\t"+oneLine(ticket.Title))
			}
			lines = append(lines, fmt.Sprintf("%d added, and %d there already.", len(imported.Added), len(imported.Existing)))
			return show(a, imported, lines...)
		})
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
			lines := []string{"ID\tSTATUS\tTITLE\tSTAGE"}
			for _, ticket := range listing.Tickets {
				lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s", ticket.ID, ticket.Status, oneLine(ticket.Title), ticket.Stage))
			}
			a.warn(listing.Warnings...)
			return show(a, listing, lines...)
		})
	cmd.Flags().StringVar((*string)(&filter.Status), "status", "", "only backlog, progress or done")
	cmd.Flags().StringVar((*string)(&filter.Stage), "stage", "", "only blocked, ready, working, review, landing, done or stuck")
	return cmd
}

// oneLine makes text fit in one cell of a table.
func oneLine(text string) string {
	words := strings.Fields(sessions.PlainText(text))
	return fmt.Sprintf("%.*s", maxTitleShown, strings.Join(words, " "))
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

package main

import (
	"context"
	"fmt"
	"io"
	"os"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/tickets"
)

// printedWidth is the width of the table that --once prints.
const printedWidth = 160

func (a *app) board() *cobra.Command {
	var once bool
	cmd := &cobra.Command{
		Use:   "board",
		Short: "Watch the tickets, and decide what needs you; ? lists the keys",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.commandStarted = true
			hasScreen := isTerminal(a.stdout) && isTerminal(os.Stdin) && os.Getenv("TERM") != "dumb"
			if once || a.json || !hasScreen {
				return a.printBoard(cmd.Context())
			}
			return a.runBoard(cmd.Context())
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "print the board as text, as it does without a terminal")
	return cmd
}

func (a *app) printBoard(ctx context.Context) error {
	foreman, err := a.openForeman(ctx)
	if err != nil {
		return err
	}
	overview, err := foreman.Overview(ctx)
	if err != nil {
		return err
	}
	for _, warning := range overview.Warnings {
		a.warn(flatten(warning))
	}
	if a.json {
		return show(a, overview)
	}
	table := newTable(overview.Cards, printedWidth)
	lines := []string{totalsOf(overview).text(), table.heading().text()}
	for i := range overview.Cards {
		lines = append(lines, table.row(&overview.Cards[i]).text())
	}
	return showText(a, overview, lines...)
}

func (a *app) runBoard(ctx context.Context) error {
	// The hooks of a landing would write over the screen. The output of one that
	// fails is in its error, and in the ticket's history.
	quiet := *a
	quiet.stderr = io.Discard
	foreman, err := quiet.openForeman(ctx)
	if err != nil {
		return err
	}

	colours := colorprofile.ANSI
	if os.Getenv("NO_COLOR") != "" {
		colours = colorprofile.ASCII
	}
	boardCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	board := &boardModel{ctx: boardCtx, foreman: foreman}
	program := tea.NewProgram(board, tea.WithOutput(a.stdout), tea.WithColorProfile(colours), tea.WithoutSignalHandler())
	// A signal ends the board as q does, so that the terminal is put back as it was.
	context.AfterFunc(ctx, program.Quit)
	_, err = program.Run()

	// What is under way gets to undo its partial work before the process ends.
	cancel()
	for _, job := range board.jobs {
		<-job.finished
		fmt.Fprintln(a.stderr, job.lastWords())
	}
	for _, problem := range board.problems {
		fmt.Fprintln(a.stderr, problem)
	}
	return err
}

// needsPerson reports whether a ticket waits for a decision.
func needsPerson(card *tickets.Card) bool { return card.Need != "" }

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/coppice/coppice/server/tickets"
)

func (a *app) ticketShow() *cobra.Command {
	return a.command("show ID", "Show a ticket, with its report and its history", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			card, err := foreman.Card(ctx, args[0])
			if err != nil {
				return err
			}
			lines := append(describeTicket(card), "", "History:")
			return showText(a, card, append(lines, describeHistory(card.History)...)...)
		})
}

// describeTicket gives all but a ticket's history.
func describeTicket(card tickets.Card) []string {
	lines := []string{fmt.Sprintf("%s (%s, %s)", card.Title, card.ID, card.Status), card.Body}
	add := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				lines = append(lines, label+": "+value)
			}
		}
	}
	add("Stage", string(card.Stage))
	add("Needs", string(card.Need))
	add("Reason", card.Reason)
	add("After", strings.Join(card.After, ", "))
	if card.Priority != 0 {
		add("Priority", fmt.Sprint(card.Priority))
	}
	add("From", card.URL)
	add("Machine", card.Machine)
	add("Usage", card.Usage.Describe())
	for _, session := range card.Sessions {
		lines = append(lines, "Session "+session.ID+" in "+session.Path)
	}
	if card.Agent != nil {
		add("Its agent is", headline(card.Agent.Progress))
	}
	add("Latest output", indent(strings.TrimSpace(card.Output)))
	if approved := card.Approved; approved != nil {
		add("Approved commit", approved.Commit)
		add("Landed as", approved.Landed)
		add("Left out", approved.Unsaved)
	}
	if report := card.Report; report != nil {
		add("Report", report.Summary)
		add("Files", strings.Join(report.Files, ", "))
		add("Decision", report.Decisions...)
		add("Scope changes", report.ScopeChanges)
	}
	return lines
}

func describeHistory(history []tickets.Entry) (lines []string) {
	for _, entry := range history {
		lines = append(lines, entry.Time.Local().Format("Jan 02 15:04:05")+"  "+indent(entry.String()))
	}
	return lines
}

// indent sets off the later lines of a text.
func indent(text string) string { return strings.ReplaceAll(text, "\n", "\n    ") }

func (a *app) ticketDiff() *cobra.Command {
	type diff struct {
		Patch string `json:"patch"`
	}
	return a.command("diff ID", "Show a ticket's work; in review, exactly what accept lands", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			patch, err := foreman.Diff(ctx, args[0])
			if err != nil {
				return err
			}
			if a.json {
				return show(a, diff{Patch: patch})
			}
			if isTerminal(a.stdout) {
				patch = showControls(patch)
			}
			_, err = fmt.Fprint(a.stdout, patch)
			return err
		})
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// showControls makes control characters visible. Left as they are they could hide a
// line from a reviewer, and so could leaving out the escape codes that they begin.
func showControls(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

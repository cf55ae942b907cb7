package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

// The pane shows the end of a log: at most this many lines, and this many bytes.
const (
	logLinesShown = 2000
	logBytesShown = mebibyte / 2
)

// read fills in the lines. It runs beside the board, and may take its time.
func (c *paneContent) read(ctx context.Context, foreman *tickets.Foreman, card *tickets.Card) error {
	switch c.subject.tab {
	case logTab:
		return c.readLog(ctx, foreman, card)
	case diffTab:
		return c.readDiff(ctx, foreman, card.ID)
	case historyTab:
		c.writeHistory(card)
	case ticketTab:
		c.writeTicket(card)
	}
	return nil
}

func (c *paneContent) write(style style, text string) {
	c.lines = append(c.lines, wrapWords(style, text, c.width)...)
}

// writeTicket begins with what the person has to decide.
func (c *paneContent) writeTicket(card *tickets.Card) {
	c.write(bold, flatten(card.Title))
	rest := *card
	if question := questionOf(card); question != nil {
		c.writeQuestion(question)
	} else if needsPerson(card) {
		c.write(yellow, "Needs you ("+string(card.Need)+"): "+card.Reason)
	}
	if card.Need == tickets.NeedServer {
		c.write(yellow, "Decide that with `coppice grant`.")
	}
	if needsPerson(card) {
		rest.Need = ""
		rest.Reason = ""
	}
	// A reviewer wants the report before the details, and describeTicket ends with it.
	if card.Report != nil {
		summary := *card.Report
		c.write(plain, "Report: "+summary.Summary)
		summary.Summary = ""
		rest.Report = &summary
	}
	if card.Body != "" {
		c.write(plain, "\n"+card.Body)
	}
	const titleAndBody = 2
	c.write(plain, "\n"+strings.Join(describeTicket(rest)[titleAndBody:], "\n"))
}

func (c *paneContent) writeQuestion(question *sessions.Question) {
	heading := "Needs you (" + string(question.Kind) + "): " + question.Tool
	c.write(yellow, heading)
	var text strings.Builder
	if len(question.Items) == 0 {
		text.WriteString(cmp.Or(question.Text, question.Input))
	}
	for _, item := range question.Items {
		fmt.Fprintln(&text, item.Text)
		for i, choice := range item.Choices {
			fmt.Fprintf(&text, "  %d. %s\n", i+1, choice)
		}
	}
	c.lines = append(c.lines, wrapExactly(text.String(), c.width, func(string) style { return yellow })...)
}

var stepStyles = map[tickets.Step]style{
	tickets.StepAttention: yellow,
	tickets.StepWarning:   yellow,
	tickets.StepRefused:   red,
	tickets.StepEnded:     red,
	tickets.StepLanded:    green,
	tickets.StepDone:      green,
}

func (c *paneContent) writeHistory(card *tickets.Card) {
	const margin = "    "
	for i, text := range describeHistory(card.History) {
		style := stepStyles[card.History[i].Step]
		for n, part := range wrapWords(style, text, c.width-len(margin)) {
			if n > 0 {
				part = styled(style, margin+strings.TrimPrefix(part.text(), margin))
			}
			c.lines = append(c.lines, part)
		}
	}
}

func (c *paneContent) readLog(ctx context.Context, foreman *tickets.Foreman, card *tickets.Card) error {
	if len(card.Sessions) == 0 && card.Machine == "" {
		c.write(faint, "No agent has worked on this ticket yet.")
		return nil
	}
	var log lastBytes
	if err := foreman.Logs(ctx, card.ID, &log, &sessions.LogOptions{Tail: logLinesShown}); err != nil {
		return err
	}
	text := sessions.PlainText(string(log.kept))
	if log.wasCut || strings.Count(text, "\n") >= logLinesShown {
		c.write(faint, "For what came before, run `spawner logs "+card.ID+"`.")
	}
	if strings.TrimSpace(text) == "" {
		c.write(faint, "The log is empty.")
	}
	c.lines = append(c.lines, wrapExactly(text, c.width, logStyle)...)
	return nil
}

// lastBytes is a writer that keeps only the end of what it is given.
type lastBytes struct {
	kept   []byte
	wasCut bool
}

func (l *lastBytes) Write(data []byte) (int, error) {
	l.kept = append(l.kept, data...)
	if extra := len(l.kept) - logBytesShown; extra > 0 {
		l.kept = l.kept[extra:]
		l.wasCut = true
	}
	return len(data), nil
}

func logStyle(text string) style {
	switch {
	case strings.HasPrefix(text, "> "):
		return bold
	case strings.HasPrefix(text, "* "):
		return cyan
	case strings.HasPrefix(text, "! "):
		return red
	}
	return plain
}

// readDiff reads the ticket before and after its diff, to know which commit that shows.
func (c *paneContent) readDiff(ctx context.Context, foreman *tickets.Foreman, id string) error {
	before, err := foreman.Board().Get(ctx, id)
	if err != nil {
		return err
	}
	patch, err := foreman.Diff(ctx, id)
	if err != nil {
		return err
	}
	after, err := foreman.Board().Get(ctx, id)
	if err != nil {
		return err
	}

	switch {
	case before.Approved == nil && after.Approved == nil: // The patch is of the worktree.
	case !isSameWork(before.Approved, after.Approved):
		return server.Refusal("conflict", "the work changed while it was read", "It is being read again.")
	case after.Status == tickets.Done && after.Approved.Unsaved != "":
		c.write(yellow, "Not committed: "+after.Approved.Unsaved)
	default:
		c.approved = after.Approved
		c.write(yellow, "Approved as "+commitName(c.approved)+": "+c.approved.Message)
	}
	if patch == "" {
		c.write(faint, "There are no changes.")
	}
	c.lines = append(c.lines, wrapExactly(patch, c.width, diffStyler())...)
	return nil
}

func commitName(approved *tickets.Approved) string {
	if approved.Commit == "" {
		return "no commit" // The ticket has no worktree of its own.
	}
	return fmt.Sprintf("commit %.10s", approved.Commit)
}

// diffStyler returns the styles of a patch's lines, which it must be given in order.
func diffStyler() func(string) style {
	inHunk := false
	return func(text string) style {
		switch {
		case strings.HasPrefix(text, "diff "):
			inHunk = false
			return bold
		case strings.HasPrefix(text, "@@"):
			inHunk = true
			return cyan
		case !inHunk:
			return faint
		case strings.HasPrefix(text, "+"):
			return green
		case strings.HasPrefix(text, "-"):
			return red
		}
		return plain
	}
}

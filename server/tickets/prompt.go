package tickets

import (
	"strings"

	"github.com/coppice/coppice/internal/prompt"
)

const instructions = `This is your ticket, and this directory is your own git worktree. Use the tools of the "` + ServerName + `" MCP server: ` +
	`pickupTicket before you start, submitReport when the work is done, and then approve, with a commit message. ` +
	`If approve fails, mend what it reports and call it again. For a conflict, call syncWithBase and edit the files that it names. ` +
	`If you cannot go on without a person's decision, call askQuestion: nobody reads your other words.`

const nudge = `You ended your turn, but your ticket is not finished, and nobody is here to read your words. ` +
	`If the work is done, call the approve tool. If it is not, carry on. If only a person can decide, call askQuestion.`

const (
	rejectedPreface = "A reviewer has rejected your work. Do as they say, and approve again: "
	commentPreface  = "A comment on your ticket: "
)

// firstPrompt is for an agent that knows nothing of the ticket.
func (f *Foreman) firstPrompt(t Ticket) (string, error) {
	task, err := prompt.Render(f.config().Prompt, prompt.Ticket{ID: t.ID, Slug: t.Slug, Title: t.Title, Body: t.Body, URL: t.URL})
	if prompt.IsCommand(task) && !prompt.IsCommand(f.config().Prompt) {
		task = "Ticket: " + task // Only the project's own template may name a command.
	}
	parts := []string{task}
	before, _ := t.splitHistory()
	for _, entry := range before {
		if entry.isPersons() || entry.Need == NeedQuestion {
			parts = append(parts, entry.forAgent())
		}
	}
	return strings.Join(append(parts, instructions), "\n\n"), err
}

// followUp tells a later agent what has happened since the last one started. notes
// are about the worktree.
func followUp(t Ticket, notes []string) string {
	parts := []string{"Work on this ticket has begun already, and this worktree holds what was done. Since it last began:"}
	_, since := t.splitHistory()
	for _, entry := range since {
		if text := entry.forAgent(); text != "" {
			parts = append(parts, "- "+text)
		}
	}
	for _, note := range notes {
		parts = append(parts, "- "+note)
	}
	return strings.Join(append(parts, "Look at what is there, finish the ticket, and call approve."), "\n\n")
}

// forAgent returns "" for an entry that an agent need not know of.
func (e Entry) forAgent() string {
	switch {
	case e.Step == StepComment:
		return "A person commented: " + e.Text
	case e.Step == StepRejected:
		return rejectedPreface + e.Text
	case e.Need == NeedQuestion:
		return "The agent asked: " + e.Text
	case e.Step == StepNudged:
		return nudge
	case e.Step == StepEdited:
		return "The ticket was " + e.Text + ". Call readTicket to see it."
	case e.Step == StepEnded, e.Step == StepRefused, e.Step == StepLanded, e.Step == StepMoved, e.Need == NeedLimit:
		return e.Text
	}
	return ""
}

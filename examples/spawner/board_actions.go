package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

// nameOf says in a prompt which ticket it is about.
func nameOf(card *tickets.Card) string {
	const titleWidth = 28
	return card.ID + " (" + ansi.Truncate(flatten(card.Title), titleWidth, "…") + ")"
}

// change runs a job that changes a ticket, and says where that then is.
func (b *boardModel) change(j *job, work func(context.Context) (tickets.Ticket, error)) tea.Cmd {
	return b.start(j, func(ctx context.Context) (string, error) {
		ticket, err := work(ctx)
		outcome := "The stage of " + j.ticket + " is now " + string(ticket.Stage) + "."
		for _, entry := range ticket.History {
			if entry.Time.After(j.began) && (entry.Step == tickets.StepLanded || entry.Step == tickets.StepWarning) {
				outcome += "\n" + entry.Text
			}
		}
		return outcome, err
	})
}

// accept lands the commit whose diff is on the screen, and no other.
func (b *boardModel) accept(card *tickets.Card) tea.Cmd {
	shown := b.pane.content.approved
	if b.pane.height == 0 {
		b.say("There is no room for the diff. Press enter, or make the window taller.")
		return nil
	}
	if !isSameWork(shown, card.Approved) {
		b.pane.tab = diffTab
		b.say("Read the diff, and press a again to accept it.")
		return nil
	}
	if b.pane.workChanged {
		b.pane.workChanged = false
		b.say("The work has changed since you opened the diff. Read it, and press a again.")
		return nil
	}
	label := "Accept " + nameOf(card) + ", with " + commitName(shown) + "?"
	return b.confirm(label, "accept", func() tea.Cmd {
		return b.change(&job{ticket: card.ID, doing: "Landing", lands: true}, func(ctx context.Context) (tickets.Ticket, error) {
			return b.foreman.Accept(ctx, card.ID, &tickets.AcceptOptions{Commit: shown.Commit})
		})
	})
}

func (b *boardModel) reject(card *tickets.Card) tea.Cmd {
	if questionOf(card) != nil {
		return b.deny(card)
	}
	return b.ask("Reject "+nameOf(card)+". What should change?", func(comment string) tea.Cmd {
		return b.change(&job{ticket: card.ID, doing: "Rejecting"}, func(ctx context.Context) (tickets.Ticket, error) {
			return b.foreman.Reject(ctx, card.ID, comment)
		})
	})
}

func (b *boardModel) retry(card *tickets.Card) tea.Cmd {
	return b.confirm("Retry "+nameOf(card)+"?", "retry", func() tea.Cmd {
		retrying := &job{ticket: card.ID, doing: "Retrying", lands: card.Need == tickets.NeedLanding}
		return b.change(retrying, func(ctx context.Context) (tickets.Ticket, error) {
			return b.foreman.Retry(ctx, card.ID)
		})
	})
}

// questionOf returns the dialog that a ticket waits at, or nil.
func questionOf(card *tickets.Card) *sessions.Question {
	if card.Need != tickets.NeedDialog || card.Agent == nil {
		return nil
	}
	return card.Agent.Question
}

// showQuestion turns the pane to what is being answered.
func (b *boardModel) showQuestion() {
	b.pane.tab = ticketTab
	b.pane.top = 0
	b.pane.content.nextRead = time.Time{}
	b.pane.mayBeStale = true
}

func (b *boardModel) answer(card *tickets.Card) tea.Cmd {
	question := questionOf(card)
	if question == nil {
		return b.comment(card)
	}
	b.showQuestion()
	switch {
	case question.Kind == sessions.AskDialog:
		b.say("This dialog takes an answer only in its window. Press t to go there.")
	case len(question.Items) > 0:
		return b.choose(card, nil)
	default:
		b.prompt = &prompt{
			label: "Answer " + nameOf(card) + ": " + flatten(showControls(card.Reason)),
			options: []option{
				{key: "y", name: "allow", do: func() tea.Cmd { return b.reply(card, sessions.Answer{Allow: true}) }},
				{key: "n", name: "deny", do: func() tea.Cmd { return b.deny(card) }},
			},
		}
	}
	return nil
}

func (b *boardModel) comment(card *tickets.Card) tea.Cmd {
	label := "Comment on " + nameOf(card)
	if card.Need == tickets.NeedQuestion {
		label = "Answer " + nameOf(card)
		b.showQuestion()
	}
	return b.ask(label, func(text string) tea.Cmd {
		return b.change(&job{ticket: card.ID, doing: "Commenting on"}, func(ctx context.Context) (tickets.Ticket, error) {
			return b.foreman.Comment(ctx, card.ID, text)
		})
	})
}

// choose asks for each item of a question in turn, and then sends all the choices.
func (b *boardModel) choose(card *tickets.Card, chosen []string) tea.Cmd {
	items := questionOf(card).Items
	if len(chosen) == len(items) {
		return b.reply(card, sessions.Answer{Choices: chosen})
	}
	item := items[len(chosen)]
	how := "a choice's number or text"
	if item.Multiple {
		how = "choices, with commas between"
	}
	return b.ask(fmt.Sprintf("%s asks: %s (%s)", card.ID, flatten(item.Text), how), func(choice string) tea.Cmd {
		return b.choose(card, append(slices.Clone(chosen), choice))
	})
}

func (b *boardModel) deny(card *tickets.Card) tea.Cmd {
	b.showQuestion()
	cmd := b.ask("Deny "+nameOf(card)+". Why? (optional)", func(reason string) tea.Cmd {
		return b.reply(card, sessions.Answer{Message: reason})
	})
	b.prompt.mayBeEmpty = true
	return cmd
}

// reply names the question that was shown, so that it never lands on a later one.
func (b *boardModel) reply(card *tickets.Card, answer sessions.Answer) tea.Cmd {
	answer.Question = questionOf(card).ID
	return b.start(&job{ticket: card.ID, doing: "Answering"}, func(ctx context.Context) (string, error) {
		return "Answered " + card.ID + ".", b.foreman.Sessions().Answer(ctx, card.Agent.ID, answer)
	})
}

func (b *boardModel) message(card *tickets.Card) tea.Cmd {
	return b.ask("Message to "+nameOf(card), func(text string) tea.Cmd {
		return b.start(&job{ticket: card.ID, doing: "Sending to"}, func(ctx context.Context) (string, error) {
			receipt, err := b.foreman.Deliver(ctx, card.ID, text)
			if receipt.Delivery == sessions.Queued {
				return "Queued. The agent of " + card.ID + " gets it as soon as it can take it.", err
			}
			return "Sent to " + card.ID + ".", err
		})
	})
}

func (b *boardModel) stop(card *tickets.Card) tea.Cmd {
	return b.confirm("Stop the agent of "+nameOf(card)+"? Its work stays.", "stop", func() tea.Cmd {
		return b.start(&job{ticket: card.ID, doing: "Stopping"}, func(ctx context.Context) (string, error) {
			return "Stopped the agent of " + card.ID + ".", b.foreman.Stop(ctx, card.ID)
		})
	})
}

// attachReady has the command that shows a ticket's agent.
type attachReady struct {
	ticket string
	argv   []string
}

func (b *boardModel) attach(card *tickets.Card) tea.Cmd {
	return func() tea.Msg {
		argv, err := b.foreman.Sessions().AttachCommand(b.ctx, card.Agent.ID)
		if err != nil {
			return problemOf(card.ID, err)
		}
		return attachReady{ticket: card.ID, argv: argv}
	}
}

// run hands the terminal to tmux. The board comes back when the person detaches.
func (a attachReady) run() tea.Cmd {
	var complaint strings.Builder
	command := exec.Command(a.argv[0], a.argv[1:]...)
	command.Stderr = &complaint
	return tea.ExecProcess(command, func(err error) tea.Msg {
		if err == nil {
			return nil
		}
		message := fmt.Sprintf("cannot attach (%v): %s", err, complaint.String())
		return problemOf(a.ticket, server.Refusal("tmux", message, "Try `spawner attach "+a.ticket+"` in another terminal."))
	})
}

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
)

// job is a decision that is being carried out beside the board, which stays live.
type job struct {
	ticket string
	// doing is a verb for the screen, such as "Landing".
	doing string
	// lands marks a job that may take minutes, and that quitting cuts short.
	lands bool
	// draftLabel names the draft that the job sends.
	draftLabel string
	began      time.Time

	// outcome and err may be read once finished is closed.
	finished chan struct{}
	outcome  string
	err      error
}

// start runs a job. The work returns a sentence that says what came of it.
func (b *boardModel) start(j *job, work func(context.Context) (string, error)) tea.Cmd {
	ctx := b.ctx
	if !j.lands {
		ctx = context.WithoutCancel(ctx) // It is short, and the person takes it as done.
	}
	// The person has moved on from what went wrong with this ticket before.
	b.problems = slices.DeleteFunc(b.problems, func(p problem) bool { return p.about == j.ticket })
	j.began = time.Now()
	j.finished = make(chan struct{})
	b.jobs = append(b.jobs, j)
	go func() {
		defer close(j.finished)
		j.outcome, j.err = work(ctx)
	}()
	return func() tea.Msg {
		<-j.finished
		return j
	}
}

func (b *boardModel) finishJob(j *job) tea.Cmd {
	if b.quitWhenDone && len(b.jobs) == 1 {
		return tea.Quit // The job stays listed, so that its outcome is printed.
	}
	b.jobs = slices.DeleteFunc(b.jobs, func(other *job) bool { return other == j })
	if j.err != nil {
		b.problems = append(b.problems, problemOf(j.ticket, j.err))
	} else {
		b.say(j.outcome)
		delete(b.drafts, j.draftLabel)
	}
	return b.readOverview()
}

// lastWords say what became of a job that outlasted the board.
func (j *job) lastWords() string {
	switch {
	case j.err == nil:
		return flatten(j.outcome)
	case j.lands && errors.Is(j.err, context.Canceled):
		return "The landing of " + j.ticket + " was cut short. Accepted work stays in the queue, and `spawner work` lands it."
	}
	return problemOf(j.ticket, j.err).String()
}

func (b *boardModel) quit() tea.Cmd {
	landing := slices.IndexFunc(b.jobs, func(j *job) bool { return j.lands })
	if landing < 0 {
		return tea.Quit
	}
	wait := func() tea.Cmd {
		b.quitWhenDone = true
		if len(b.jobs) == 0 {
			return tea.Quit
		}
		return nil
	}
	b.prompt = &prompt{
		label: b.jobs[landing].ticket + " is landing. If you quit now it stays in the queue, for `spawner work`.",
		options: []option{
			{key: "w", name: "wait, then quit", do: wait},
			{key: "y", name: "quit now", do: func() tea.Cmd { return tea.Quit }},
		},
	}
	return nil
}

// mostProblemLines is how much of an error's text the pane shows.
const mostProblemLines = 100

// problem is an error, with what to do about it.
type problem struct{ about, text, suggestion string }

func problemOf(about string, err error) problem {
	failure := server.Failure(err)
	return problem{about: about, text: about + ": " + failure.Error, suggestion: failure.Suggestion}
}

func (p problem) String() string { return sessions.PlainText(p.text + "\n" + p.suggestion) }

// lines cuts a long error short, but never its suggestion.
func (p problem) lines(width, most int) []line {
	lines := clip(wrapWords(alarming, p.text, width), most)
	return append(lines, wrapWords(plain, p.suggestion, width)...)
}

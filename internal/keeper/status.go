package keeper

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/internal/tty"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

const (
	// startPatience is how long a client may give no sign and still count as starting.
	startPatience = 5 * time.Second
	longestDetail = 200
	// storePatience keeps a stuck holder of the journal's lock from holding up the client.
	storePatience = 2 * time.Second
)

// progress is what a keeper knows of its client.
type progress struct {
	began, lookedAt time.Time
	// seen is the watch's last word, and reported the agent's own, if it gave one.
	seen     drivers.Status
	reported *drivers.Status
	// silent means that nothing has shown the program to be a client that we know.
	silent bool
	// earlierUsage is that of the agent's earlier runs.
	earlierUsage drivers.Usage
	// questions numbers the watch's questions, by the watch's own ids.
	questions map[string]int

	// status is the last that was stored. events are still to be.
	status journal.Status
	events []journal.Event

	screen     string
	capturedAt time.Time
}

// QuestionID returns the public id of a run's nth question, counted from 1.
func QuestionID(mark string, n int) string { return fmt.Sprintf("%.6s-%d", mark, n) }

func (k *keeper) observe() {
	k.seen = k.watch.Look()
	k.silent = k.seen.Activity == drivers.ActivityStarting && k.seen.Conversation == ""
}

// current returns the status as it should now be stored.
func (k *keeper) current() journal.Status {
	status := journal.Status{Status: k.seen, Mark: k.record.Mark, Client: k.client.id, Queued: len(k.queue)}
	switch {
	case k.silent && k.reported != nil:
		status.Status = *k.reported
	case k.silent && time.Since(k.began) > startPatience:
		status.Activity = drivers.ActivityUnknown
		status.Detail = cmp.Or(status.Detail, "the program gives no signal")
	}
	status.Detail = tty.Line(status.Detail, longestDetail)
	status.Conversation = cmp.Or(status.Conversation, k.plan.Resumed)
	status.Question = k.publicQuestion(status.Status)
	status.Usage = status.Usage.Plus(k.earlierUsage)
	if k.silent && status.Usage == (drivers.Usage{}) && status.Activity != drivers.ActivityStarting {
		status.Usage.Missing = "the program reports no usage"
	}
	return status
}

// publicQuestion gives a waiting agent's question an id that no other has.
func (k *keeper) publicQuestion(status drivers.Status) *drivers.Question {
	if status.Activity != drivers.ActivityWaiting {
		return nil
	}
	question := *cmp.Or(status.Question, &drivers.Question{Kind: drivers.AskDialog, Text: status.Detail})
	if k.questions == nil {
		k.questions = map[string]int{}
	}
	if k.questions[question.ID] == 0 {
		k.questions[question.ID] = len(k.questions) + 1
	}
	question.ID = QuestionID(k.record.Mark, k.questions[question.ID])
	return &question
}

// final returns the status of a client that has ended.
func (k *keeper) final(ended syscall.WaitStatus) journal.Status {
	status := k.current()
	said, complained := k.output.lastLines()
	if k.silent {
		status.Result = cmp.Or(status.Result, said)
		complained = cmp.Or(complained, said)
	}
	if k.silent && status.Usage == (drivers.Usage{}) {
		status.Usage.Missing = "the program reports no usage"
	}

	var exit journal.Exit
	var how, why string
	if ended.Signaled() {
		exit.Signal = unix.SignalName(ended.Signal())
		how = "killed by the signal " + exit.Signal
	} else {
		exit.Code = new(ended.ExitStatus())
		how = fmt.Sprintf("exited with code %d", ended.ExitStatus())
	}
	switch {
	case k.overBudget:
		how = "stopped at its budget"
	case k.wasStopped:
		how = "stopped"
	case status.Activity == drivers.ActivityFailed:
		why = status.Detail
	case ended.ExitStatus() > 0 && k.terminal != nil:
		why = said
		k.output.logLastScreen()
	case ended.ExitStatus() > 0:
		why = complained
	}
	if why != "" {
		how += ": " + why
	}
	return status.Ended(&exit, tty.Line(how, longestDetail))
}

// publish stores a status that differs from the last. If that fails, as on a full
// disk, the next look tries again.
func (k *keeper) publish(status journal.Status) {
	last := k.status
	status.Since = last.Since
	status.Updated = last.Updated
	if len(k.events) == 0 && reflect.DeepEqual(status, last) {
		return
	}
	status.Updated = time.Now().UTC()
	asksAnew := !reflect.DeepEqual(status.Question, last.Question)
	if status.Activity != last.Activity || asksAnew {
		status.Since = status.Updated
	}

	var events []journal.Event
	for _, pending := range k.events {
		event := journal.NewEvent(k.record, pending.Kind, status)
		event.Message = pending.Message
		event.Problem = pending.Problem
		events = append(events, event)
	}
	if status.Activity != last.Activity || status.Detail != last.Detail || asksAnew {
		events = append(events, journal.NewEvent(k.record, journal.ActivityChanged, status))
	} else if !reflect.DeepEqual(status.Usage, last.Usage) {
		events = append(events, journal.NewEvent(k.record, journal.UsageChanged, status))
	}

	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	if k.journal.Store(ctx, k.record.ID, status, events...) == nil {
		k.status = status
		k.events = nil
	}
}

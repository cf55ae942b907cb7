package keeper

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

const (
	// LongestMessage leaves room for a marker within Linux's limit on an argument.
	LongestMessage = 100_000
	longestQueue   = 1000
	// receiptPatience is how long a sender waits to learn that its message was heard.
	receiptPatience = 2 * time.Second

	// A program of the project's own that gives no signal, and is not seen to read,
	// counts as a plain script after this long. A client would have taken its
	// terminal by the first time, and drawn on it by the second.
	linePatience = 10 * time.Second
	keyPatience  = 30 * time.Second
)

// mailbox holds the messages that the client has yet to hear.
type mailbox struct {
	queue []journal.Message
	// batch is how many of them were last offered together.
	batch      int
	handedOver bool
	// senders still wait for word of their messages, by id.
	senders map[string]*call
	// owed are the responses that are ready for them.
	owed []func()
}

func (k *keeper) loadQueue() (err error) {
	k.senders = map[string]*call{}
	k.queue, err = k.journal.Queue(k.record.ID)
	if errors.Is(err, state.ErrDamaged) {
		k.events = append(k.events, journal.Event{Kind: journal.MessageDropped, Problem: err.Error()})
		return nil
	}
	return err
}

// marker starts each message. It is how a receipt is matched, and it keeps a
// client from reading the text as a command.
func marker(message journal.Message) string { return "[message " + message.ID + "] " }

// send queues a message, and answers the caller once there is something to tell.
func (k *keeper) send(c *call) {
	if len(k.queue) >= longestQueue {
		c.fail(fault.Errorf(ErrUndeliverable, "the agent has %d messages that it has not taken", longestQueue))
		return
	}
	const idLength = 6
	message := journal.Message{ID: state.NewID()[:idLength], Text: c.request.Text}
	queue := append(k.queue, message)
	if err := k.journal.SetQueue(k.record.ID, queue); err != nil {
		c.fail(fault.Errorf(ErrUndeliverable, "the message cannot be stored: %w", err))
		return
	}
	k.queue = queue
	k.senders[message.ID] = c
	k.look()

	patience := time.Duration(0)
	if k.silent && k.terminal == nil && k.plan.CustomCommand {
		patience = startPatience + time.Second // By then it is known whether it can take any.
	} else if k.handedOver && k.batch == len(k.queue) && k.status.Activity != drivers.ActivityWorking {
		patience = receiptPatience
	}
	time.AfterFunc(patience, func() {
		k.do(func() {
			if k.senders[message.ID] != nil {
				delete(k.senders, message.ID)
				c.respond(Response{Message: message.ID})
			}
		})
	})
}

// deliver hands over what can go now.
func (k *keeper) deliver() {
	if k.handedOver || len(k.queue) == 0 {
		return
	}
	if k.silent {
		k.deliverToScript()
		return
	}
	// The watch may hear or lose the message before it returns.
	k.handedOver = true
	taken, err := k.watch.Deliver(k.nextBatch())
	if err != nil {
		k.conclude(k.batch, err)
	} else if !taken {
		k.handedOver = false
	}
}

// nextBatch joins the waiting messages, so that they need not take a turn each.
func (k *keeper) nextBatch() string {
	var texts []string
	size := 0
	for _, message := range k.queue {
		text := marker(message) + message.Text
		size += len(text)
		if len(texts) > 0 && size > LongestMessage {
			break
		}
		texts = append(texts, text)
	}
	k.batch = len(texts)
	// The space keeps a last "\" from continuing the line, and a last "@name" from
	// opening a menu.
	return strings.Join(texts, "\n\n") + " "
}

// heard takes a prompt that the client has accepted as the receipt for the
// messages whose markers it holds.
func (k *keeper) heard(prompt string) {
	count := 0
	for count < len(k.queue) && strings.Contains(prompt, strings.TrimSpace(marker(k.queue[count]))) {
		count++
	}
	if count > 0 {
		k.conclude(count, nil)
	}
}

// conclude takes the first messages off the queue, as delivered or as dropped.
func (k *keeper) conclude(count int, problem error) {
	concluded := k.queue[:count]
	k.queue = slices.Clone(k.queue[count:])
	k.batch = 0
	k.handedOver = false
	_ = k.journal.SetQueue(k.record.ID, k.queue) // At worst a resume delivers them again.
	for _, message := range concluded {
		k.tell(message, problem)
	}
}

// tell gives a message's fate to the journal, and to its sender if that still waits.
func (k *keeper) tell(message journal.Message, problem error) {
	event := journal.Event{Kind: journal.MessageDelivered, Message: message.ID}
	response := Response{Message: message.ID, Delivered: true}
	if problem != nil {
		event.Kind = journal.MessageDropped
		event.Problem = problem.Error()
		response = failure(problem)
	}
	k.events = append(k.events, event)
	if sender := k.senders[message.ID]; sender != nil {
		k.owed = append(k.owed, func() { sender.respond(response) })
		delete(k.senders, message.ID)
	}
}

// respondToSenders comes after the status is stored, so that a sender who goes on
// to wait for idle does not find the idle from before its message.
func (k *keeper) respondToSenders() {
	for _, respond := range k.owed {
		respond()
	}
	k.owed = nil
}

// failWaitingSenders tells those who can still be told that the agent has ended.
// Other messages stay queued, for a resume.
func (k *keeper) failWaitingSenders() {
	if len(k.senders) == 0 {
		return
	}
	k.queue = slices.DeleteFunc(k.queue, func(message journal.Message) bool {
		if k.senders[message.ID] == nil {
			return false
		}
		k.tell(message, fault.Errorf(ErrEnded, "the agent ended before it took the message"))
		return true
	})
	_ = k.journal.SetQueue(k.record.ID, k.queue) // At worst a resume delivers them.
}

// deliverToScript types the text as it is, for a program that is no client of ours.
func (k *keeper) deliverToScript() {
	ready, err := k.scriptIsReady()
	if err != nil {
		k.conclude(len(k.queue), err)
	}
	if !ready {
		return
	}
	text := k.queue[0].Text
	isTooLong := func(line string) bool { return len(line) > longestLine }
	if k.terminal.readsLines() && slices.ContainsFunc(strings.Split(text, "\n"), isTooLong) {
		k.conclude(1, fault.Errorf(ErrUndeliverable, "the program's terminal would cut a line of more than %d bytes short", longestLine))
		return
	}
	typed, err := k.terminal.enter(text)
	if err != nil {
		k.conclude(1, fault.Errorf(ErrUndeliverable, "the program has stopped reading its terminal, and got only part of the message"))
	} else if typed {
		k.conclude(1, nil)
	}
}

// scriptIsReady tells a plain script from a client that is slow to start, which
// would lose the text or take it for the answer to a dialog.
func (k *keeper) scriptIsReady() (bool, error) {
	age := time.Since(k.began)
	_, isBlind := k.watch.(blind)
	mayBeScript := k.plan.CustomCommand || isBlind
	if k.terminal == nil {
		if isBlind || mayBeScript && age > startPatience {
			return false, ErrNoTerminal
		}
		return false, nil
	}

	state := k.terminal.state()
	saysItIsIdle := k.reported != nil && k.reported.Activity == drivers.ActivityIdle
	switch {
	case state.typed.HasDraft(), k.reported != nil && k.reported.Activity == drivers.ActivityWaiting:
		return false, nil
	case saysItIsIdle:
		return true, nil
	case mayBeScript && state.shown.FullScreen && k.reported == nil && age > keyPatience:
		return false, fault.Errorf(ErrUndeliverable, "the program gives no signal, so the text might answer a dialog")
	case state.shown.FullScreen:
		return false, nil
	case k.terminal.hasBlockedReader():
		return true, nil
	}
	return mayBeScript && (age > keyPatience || age > linePatience && k.terminal.readsLines()), nil
}

// continueWithMessages starts a headless client again, for messages that it did
// not get to hear. It reports whether it did.
func (k *keeper) continueWithMessages(ended syscall.WaitStatus) bool {
	continuer, canContinue := k.watch.(drivers.Continuer)
	endedWell := ended.Exited() && ended.ExitStatus() == 0 || k.interrupted
	if !canContinue || !k.plan.Headless || !endedWell || k.stopping || len(k.queue) == 0 {
		return false
	}
	k.interrupted = false
	prompt := k.nextBatch()
	argv := continuer.Continue(prompt)
	if argv == nil || k.start(argv) != nil {
		return false
	}
	k.heard(prompt)
	k.look()
	return true
}

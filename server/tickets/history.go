package tickets

import (
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
)

// Step is the kind of an [Entry].
type Step string

// The steps.
const (
	StepCreated  Step = "created"
	StepEdited   Step = "edited"
	StepMoved    Step = "moved"
	StepStarted  Step = "started"
	StepPickedUp Step = "picked_up"
	StepReported Step = "reported"
	StepSynced   Step = "synced"
	StepNudged   Step = "nudged"
	// StepEnded is an agent that ended, or was stopped, with its work unfinished.
	StepEnded Step = "ended"
	// StepRefused is an approval or a landing that failed, such as by a check or a conflict.
	StepRefused  Step = "refused"
	StepApproved Step = "approved"
	// StepAttention is a call for a person.
	StepAttention Step = "attention"
	StepComment   Step = "comment"
	StepAccepted  Step = "accepted"
	StepRejected  Step = "rejected"
	StepRetried   Step = "retried"
	StepLanded    Step = "landed"
	StepDone      Step = "done"
	StepWarning   Step = "warning"
)

// Entry is one step in a ticket's history.
type Entry struct {
	Time time.Time `json:"time"`
	Step Step      `json:"step"`
	// Text says what happened and why. It has no escape codes.
	Text string `json:"text"`
	// Need is set for a call for a person. Ref tells one dialog, request or entry
	// of another clone from the next.
	Need Need   `json:"need,omitempty"`
	Ref  string `json:"ref,omitempty"`
	// Pending means that its on_attention or on_done hooks have yet to run.
	Pending bool `json:"pending,omitempty"`
}

// String describes an entry for a person.
func (e Entry) String() string {
	switch e.Step {
	case StepAttention:
		return "needs a person (" + string(e.Need) + "): " + e.Text
	case StepComment, StepRejected:
		return string(e.Step) + ": " + e.Text
	}
	return e.Text
}

// The limits on a history, in entries and in bytes.
const (
	longestHistory = 100
	longestEntry   = 4000
	longestComment = 20_000
)

// abridge keeps both ends of a long text, since a check's output often ends with its point.
func abridge(text string) string {
	if len(text) > longestEntry {
		text = text[:longestEntry/4] + "\n[…]\n" + text[len(text)-3*longestEntry/4:]
	}
	return strings.TrimSpace(sessions.PlainText(strings.ToValidUTF8(text, "")))
}

func (t *Ticket) note(step Step, text string) { t.add(Entry{Step: step, Text: abridge(text)}) }

// noteWords keeps a person's words whole.
func (t *Ticket) noteWords(step Step, text string) {
	t.add(Entry{Step: step, Text: strings.TrimSpace(sessions.PlainText(text))})
}

// callPerson notes a need, unless it has been noted under this ref before.
func (t *Ticket) callPerson(need Need, ref, reason string) {
	if ref == "" || !t.hasNoted(ref) {
		t.add(Entry{Step: StepAttention, Text: abridge(reason), Need: need, Ref: ref, Pending: true})
	}
}

func (t *Ticket) hasNoted(ref string) bool {
	return slices.ContainsFunc(t.History, func(entry Entry) bool { return entry.Ref == ref })
}

// add gives each entry a later time than the last, so that a reader can go by that.
func (t *Ticket) add(entry Entry) {
	entry.Time = time.Now().UTC()
	entry.Ref = t.refFor(entry)
	if last := t.lastEntry().Time; !entry.Time.After(last) {
		entry.Time = last.Add(time.Microsecond)
	}
	t.History = append(t.History, entry)
	for len(t.History) > longestHistory {
		// A person's words are part of the ticket, so they go last.
		older := t.History[:longestHistory/2]
		oldest := max(slices.IndexFunc(older, func(entry Entry) bool { return !entry.isPersons() && !entry.Pending }), 0)
		t.History = slices.Delete(t.History, oldest, oldest+1)
	}
}

// noteStart goes straight after the last entry that the agent was told of, since it
// may have added some of its own by now.
func (t *Ticket) noteStart(session SessionRef, told time.Time) {
	text := "started as session " + session.ID
	if session.Machine != "" {
		text += " on " + session.Machine
	}
	i := slices.IndexFunc(t.History, func(entry Entry) bool { return entry.Time.After(told) })
	if i < 0 {
		t.note(StepStarted, text)
		return
	}
	entry := Entry{Time: t.History[i].Time.Add(-time.Nanosecond), Step: StepStarted, Text: text}
	entry.Ref = t.refFor(entry)
	t.History = slices.Insert(t.History, i, entry)
}

// refFor names each entry of a borrowed ticket, so that its home takes it once.
func (t *Ticket) refFor(entry Entry) string {
	if entry.Ref == "" && t.isBorrowed() {
		return state.NewID()
	}
	return entry.Ref
}

func (e Entry) isPersons() bool { return e.Step == StepComment || e.Step == StepRejected }

func (t *Ticket) lastEntry() Entry {
	if len(t.History) == 0 {
		return Entry{}
	}
	return t.History[len(t.History)-1]
}

// splitHistory returns what came up to the last agent's start, and what came after.
func (t *Ticket) splitHistory() (before, since []Entry) {
	for i, entry := range slices.Backward(t.History) {
		if entry.Step == StepStarted {
			return t.History[:i+1], t.History[i+1:]
		}
	}
	if len(t.Sessions) == 0 {
		return t.History, nil
	}
	return nil, t.History
}

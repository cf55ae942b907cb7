package sessions

import (
	"time"

	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// These types are shared with the drivers, which is where they are described.
type (
	// Activity is what an agent is doing.
	Activity = drivers.Activity
	// Failure is the kind of error that ended a turn.
	Failure = drivers.Failure
	// Usage is the tokens and the cost that an agent's client reports.
	Usage = drivers.Usage
	// Question is a dialog that an agent waits at.
	Question = drivers.Question
	// Item is one thing that a [Question] asks, with its choices.
	Item = drivers.Item
	// QuestionKind says what sort of answer a [Question] takes.
	QuestionKind = drivers.QuestionKind
	// Answer is the reply to a [Question].
	Answer = drivers.Answer
	// Status is an agent's activity, with its question, result and usage.
	Status = drivers.Status
)

// The activities. They are finer than a session's [State].
const (
	ActivityStarting = drivers.ActivityStarting
	ActivityWorking  = drivers.ActivityWorking
	ActivityWaiting  = drivers.ActivityWaiting
	ActivityIdle     = drivers.ActivityIdle
	ActivityFailed   = drivers.ActivityFailed
	ActivityExited   = drivers.ActivityExited
	ActivityUnknown  = drivers.ActivityUnknown
)

// The kinds of [Question].
const (
	AskPermission = drivers.AskPermission
	AskChoice     = drivers.AskChoice
	AskPlan       = drivers.AskPlan
	AskDialog     = drivers.AskDialog
)

// The kinds of failure. Every agent on one account meets the first two alike.
const (
	FailureLogin     = drivers.FailureLogin
	FailureCredit    = drivers.FailureCredit
	FailureRateLimit = drivers.FailureRateLimit
	FailureOther     = drivers.FailureOther
)

var activities = []Activity{
	ActivityStarting, ActivityWorking, ActivityWaiting, ActivityIdle, ActivityFailed, ActivityExited, ActivityUnknown,
}

// Exit is how an agent's process ended. One of its fields is set.
type Exit struct {
	Code *int `json:"code,omitempty"`
	// Signal is a name, such as SIGKILL.
	Signal string `json:"signal,omitempty"`
}

// Progress is what an agent is doing, and what has come of it so far.
type Progress struct {
	Status
	// Since is when the activity began.
	Since time.Time `json:"since"`
	// Exit is set once the agent has ended, unless nobody saw how, as in a reboot.
	Exit *Exit `json:"exit,omitempty"`
	// Queued counts the messages that the agent has yet to hear.
	Queued int `json:"queued,omitempty"`
}

// Succeeded reports whether the agent has exited with code 0, and its last turn
// did not fail. Clients exit with 0 after some failures.
func (p Progress) Succeeded() bool {
	return p.Exit != nil && p.Exit.Code != nil && *p.Exit.Code == 0 && p.Failure == ""
}

func progressOf(status journal.Status) Progress {
	return Progress{Status: status.Status, Since: status.Since, Exit: (*Exit)(status.Exit), Queued: status.Queued}
}

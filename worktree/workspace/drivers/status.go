package drivers

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Activity is what an agent is doing.
type Activity string

// The activities.
const (
	ActivityStarting Activity = "starting"
	ActivityWorking  Activity = "working"
	// ActivityWaiting is an agent at a dialog. It does nothing until that is answered.
	ActivityWaiting Activity = "waiting"
	// ActivityIdle is an agent that has ended its turn.
	ActivityIdle Activity = "idle"
	// ActivityFailed is an agent whose turn ended in an error. It still runs.
	ActivityFailed Activity = "failed"
	ActivityExited Activity = "exited"
	// ActivityUnknown is an agent whose client gives no signal.
	ActivityUnknown Activity = "unknown"
)

// Failure is the kind of error that ended a turn.
type Failure string

// The kinds of failure. Every agent on one account meets the first two alike.
const (
	FailureLogin     Failure = "login"
	FailureCredit    Failure = "credit"
	FailureRateLimit Failure = "rate_limit"
	FailureOther     Failure = "other"
)

// Status is what is known of an agent.
type Status struct {
	Activity Activity `json:"activity"`
	// Detail is one line: what it waits for, which tool it runs, or why it failed.
	Detail string `json:"detail,omitempty"`
	// Question is set while it is waiting.
	Question *Question `json:"question,omitempty"`
	// Failure is set if its last turn ended in an error, also once it has exited.
	Failure Failure `json:"failure,omitempty"`
	// ToolDeadline is when the client will give up on the tool that runs. It is
	// zero if none runs.
	ToolDeadline time.Time `json:"tool_deadline,omitzero"`
	// Result is its last words.
	Result string `json:"result,omitempty"`
	// Conversation is the client's id for the conversation.
	Conversation string `json:"conversation,omitempty"`
	Usage        Usage  `json:"usage"`
}

// Usage is what an agent has consumed, as its client counts it.
type Usage struct {
	// InputTokens includes those that were read from or written to a cache.
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
	// CostUSD is nil where the client has reported no cost.
	CostUSD *float64 `json:"cost_usd,omitempty"`
	// Missing says what the figures leave out. It is empty if they are whole.
	Missing string `json:"missing,omitempty"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(other Usage) Usage {
	sum := Usage{
		InputTokens:  u.InputTokens + other.InputTokens,
		OutputTokens: u.OutputTokens + other.OutputTokens,
		Missing:      cmp.Or(u.Missing, other.Missing),
	}
	if u.CostUSD != nil || other.CostUSD != nil {
		sum.CostUSD = new(u.Cost() + other.Cost())
	}
	return sum
}

// Cost is CostUSD, or zero if there is none.
func (u Usage) Cost() float64 {
	if u.CostUSD == nil {
		return 0
	}
	return *u.CostUSD
}

// Describe puts the figures in words. It is "" if there are none.
func (u Usage) Describe() string {
	if u.InputTokens == 0 && u.CostUSD == nil {
		return ""
	}
	var parts []string
	if u.CostUSD != nil {
		parts = append(parts, fmt.Sprintf("$%.2f", u.Cost()))
	}
	if u.InputTokens > 0 || u.OutputTokens > 0 {
		parts = append(parts, fmt.Sprintf("%d tokens in and %d out", u.InputTokens, u.OutputTokens))
	}
	text := strings.Join(parts, ", ")
	if u.Missing != "" {
		text += " (missing: " + u.Missing + ")"
	}
	return text
}

// QuestionKind says what sort of answer a [Question] takes.
type QuestionKind string

// The kinds of question.
const (
	// AskPermission is a tool call to allow or deny.
	AskPermission QuestionKind = "permission"
	// AskChoice takes one choice for each of its items, or a denial.
	AskChoice QuestionKind = "choice"
	// AskPlan is a plan to accept or to send back.
	AskPlan QuestionKind = "plan"
	// AskDialog is one of the client's own dialogs. Only a person at the window can
	// answer it.
	AskDialog QuestionKind = "dialog"
)

// Question is a dialog that an agent waits at.
type Question struct {
	// ID differs for each dialog, so that an answer cannot land on a later one.
	ID   string       `json:"id"`
	Kind QuestionKind `json:"kind"`
	// Tool is the client's name for the tool, and Input its arguments as JSON.
	Tool  string `json:"tool,omitempty"`
	Input string `json:"input,omitempty"`
	// Text is what a person would read, such as the command, the file or the plan.
	Text  string `json:"text,omitempty"`
	Items []Item `json:"items,omitempty"`
}

// Item is one of the things that an [AskChoice] question asks.
type Item struct {
	Text    string   `json:"text"`
	Choices []string `json:"choices"`
	// Multiple allows several choices, joined by ", ".
	Multiple bool `json:"multiple,omitempty"`
}

// Answer is the reply to a [Question]. With neither Allow nor Choices, it denies.
type Answer struct {
	// Question is the ID of the question that this answers.
	Question string `json:"question"`
	// Allow lets a tool run once, or accepts a plan.
	Allow bool `json:"allow,omitempty"`
	// Message tells the agent why it was denied.
	Message string `json:"message,omitempty"`
	// Choices has one entry for each item: a choice's text, or its number from 1.
	Choices []string `json:"choices,omitempty"`
}

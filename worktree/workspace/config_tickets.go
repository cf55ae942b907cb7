package workspace

import (
	"errors"
	"fmt"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/prompt"
	"github.com/coppice/coppice/worktree"
)

// TicketsConfig is how tickets are worked on, and how they end. The limits are each
// for one ticket, and zero means none.
type TicketsConfig struct {
	// Commit has an approval commit what the agent left uncommitted.
	Commit bool `json:"commit,omitempty"`
	// Review has an approval wait for a person to accept it.
	Review bool `json:"review,omitempty"`
	// Merge, if set, makes an approval land the ticket's branch.
	Merge worktree.Strategy `json:"merge,omitempty"`
	// Push names a remote. Work lands on its base or, with no Merge, the ticket's
	// branch is pushed there.
	Push string `json:"push,omitempty"`

	// Attempts is how many agents may fail at a ticket before it waits for a person.
	// Zero means one in each run of the backlog.
	Attempts int `json:"attempts,omitempty"`
	// Stall is how long an unattended agent may show no activity.
	Stall hooks.Duration `json:"stall,omitempty"`
	// Timeout is how long its unattended agents may run, added up.
	Timeout hooks.Duration `json:"timeout,omitempty"`
	// BudgetUSD is what its agents may cost, as their clients report that.
	BudgetUSD float64 `json:"budget_usd,omitempty"`

	// Prompt is a template for an agent's first message, with ticket_id, ticket_slug,
	// ticket_title, ticket_body and ticket_url. Empty means the title and the body.
	Prompt string `json:"prompt,omitempty"`
}

func (c TicketsConfig) problems() (problems []error) {
	if err := c.Merge.Validate(); err != nil {
		problems = append(problems, fmt.Errorf("tickets.merge: %w", err))
	}
	if c.Attempts < 0 || c.Stall < 0 || c.Timeout < 0 || c.BudgetUSD < 0 {
		problems = append(problems, errors.New("tickets: attempts, stall, timeout and budget_usd cannot be negative"))
	}
	if _, err := prompt.Render(c.Prompt, prompt.Ticket{}); err != nil {
		problems = append(problems, fmt.Errorf("tickets.prompt: %w", err))
	}
	return problems
}

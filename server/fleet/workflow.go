package fleet

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/server/tickets"
)

// These names, the three payloads and the workflow's steps are stored in Temporal.
// testdata has a history that every later version must replay.
const (
	workflowName = "coppice.Loan"
	activityName = "coppice.Work"
)

// loanJob is the input of the workflow, and of its activity.
type loanJob struct {
	Board  string `json:"board"`
	Ticket string `json:"ticket"`
	Loan   string `json:"loan"`
	// Heartbeat is how long a worker may be silent before another takes over.
	Heartbeat     time.Duration `json:"heartbeat"`
	SnapshotEvery time.Duration `json:"snapshot_every"`
}

var plainID = lazy.Regexp(`^[\w-]{1,100}$`)

// isValid keeps what anyone with Temporal's port can send from becoming git's syntax.
func (j loanJob) isValid() bool {
	return plainID().MatchString(j.Board) && plainID().MatchString(j.Ticket) && plainID().MatchString(j.Loan) && j.Heartbeat > 0 && j.SnapshotEvery > 0
}

// beatPause is the time between two heartbeats.
func (j loanJob) beatPause() time.Duration {
	const beatsPerTimeout, longest = 4, 5 * time.Second
	return min(j.Heartbeat/beatsPerTimeout, longest)
}

// result names the attempt whose checkpoint is the loan's last.
type result struct {
	Attempt  int              `json:"attempt"`
	Sighting tickets.Sighting `json:"sighting"`
	// Unsaved, if set, says why the remote lacks the attempt's last work, and where that is.
	Unsaved string `json:"unsaved,omitempty"`
}

// beat is a heartbeat's details.
type beat struct {
	Ticket   string           `json:"ticket"`
	Attempt  int              `json:"attempt"`
	Sighting tickets.Sighting `json:"sighting"`
	// Parcel is the commit of the attempt's last checkpoint.
	Parcel string `json:"parcel,omitempty"`
}

// longestLoan only has to be longer than any ticket, since the heartbeat finds dead workers.
const longestLoan = 90 * 24 * time.Hour

// loanWorkflow has one worker after another run a lent ticket, until one finishes. The
// number of attempts has no limit, since a frozen worker uses some up. An agent that
// fails is a result, and counts on the ticket.
func loanWorkflow(ctx workflow.Context, job loanJob) (done result, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: longestLoan,
		HeartbeatTimeout:    job.Heartbeat,
		// A worker saves the work of a loan that is cancelled.
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: time.Second, BackoffCoefficient: 1},
	})
	err = workflow.ExecuteActivity(ctx, activityName, job).Get(ctx, &done)
	return done, err
}

// RegisterWorkflow adds the fleet's workflow to a host's own Temporal worker, which must
// poll [Fleet.TaskQueue].
func RegisterWorkflow(registry worker.WorkflowRegistry) {
	registry.RegisterWorkflowWithOptions(loanWorkflow, workflow.RegisterOptions{Name: workflowName})
}

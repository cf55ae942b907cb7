package fleet

import (
	"context"
	"errors"
	"math"
	"path"
	"reflect"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/coppice/coppice/internal/door"
	"github.com/coppice/coppice/server/tickets"
)

const (
	// pickupPoll is how often a loan is looked at until a worker has it. After
	// pickupHurry it is slowPoll, which is also the pause after a failure.
	pickupPoll  = 150 * time.Millisecond
	pickupHurry = time.Minute
	slowPoll    = time.Second
	// callPatience bounds one call to Temporal, which would try again for a minute.
	callPatience = 10 * time.Second
	// workerPatience is how long a ticket waits for a worker before that is said.
	workerPatience = 10 * time.Second
)

// follower sees one loan through. Each of its steps can be repeated, so a home that
// has crashed starts over with the first.
type follower struct {
	*home
	job loanJob
	// ticket is the home's, as it was last read.
	ticket tickets.Ticket
	began  time.Time

	// sentComments counts the comments in the parcel that was last sent.
	sentComments int
	// last is the latest heartbeat, and parcel the last of its parcels that was taken.
	last   beat
	parcel string
	shown  *tickets.Sighting
	// ended gets a value when the workflow may have ended.
	ended     chan struct{}
	isAwaited bool
	said      string
}

func (f *follower) workflowID() string {
	return strings.Join([]string{f.TaskQueue(), f.job.Ticket, f.job.Loan}, "/")
}

func (f *follower) follow(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.began = time.Now()
	f.ended = make(chan struct{}, 1)
	for {
		isBack, err := f.step(ctx)
		if isBack || ctx.Err() != nil {
			return
		}
		wait := f.job.beatPause()
		switch {
		case err != nil:
			f.show(f.last.Sighting, "the fleet waits: "+err.Error())
			wait = slowPoll
		case f.last.Attempt == 0 && time.Since(f.began) < pickupHurry:
			wait = pickupPoll
		case f.last.Attempt == 0:
			wait = slowPoll
		}
		select {
		case <-ctx.Done():
		case <-f.ended:
		case <-time.After(wait):
		}
	}
}

// step reports whether the loan is over.
func (f *follower) step(ctx context.Context) (isBack bool, err error) {
	t, err := f.foreman.Board().Get(ctx, f.job.Ticket)
	isGone := errors.Is(err, tickets.ErrNotFound) || err == nil && (t.Loan == nil || t.Loan.ID != f.job.Loan)
	if err != nil && !isGone {
		return false, err
	}
	call, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	described, err := f.describe(call, f.workflowID())
	_, isUnknown := errors.AsType[*serviceerror.NotFound](err)
	if err != nil && !isUnknown {
		return false, err
	}
	status := described.GetWorkflowExecutionInfo().GetStatus()
	isRunning := status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING
	if isRunning && (isGone || door.Open(f.foreman).IsRecalled(t)) {
		err = f.temporal.CancelWorkflow(call, f.workflowID(), "")
	} else {
		err = nil
	}
	if isGone || err != nil {
		return err == nil, err
	}

	f.ticket = t
	switch {
	case isUnknown:
		return f.start(ctx)
	case isRunning:
		f.awaitEnd(ctx)
		return false, f.takeNews(ctx, described)
	}
	err = f.takeBack(ctx, status)
	return err == nil, err
}

// start starts the workflow. Temporal also forgets one some days after its end, and a
// server can lose its data. A loan that has begun is therefore taken back, with its work.
func (f *follower) start(ctx context.Context) (isBack bool, err error) {
	if !f.job.isValid() {
		_, err := door.Open(f.foreman).TakeBack(ctx, f.ticket, "its id is not fit for a git ref")
		return err == nil, err
	}
	refs, err := f.remote.list(ctx, path.Join(f.job.Board, f.job.Ticket, f.job.Loan, "*"))
	if err != nil {
		return false, err
	}
	if len(refs) > 1 || door.Open(f.foreman).IsRecalled(f.ticket) {
		err := f.takeBack(ctx, enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED)
		return err == nil, err
	}
	if err := f.send(ctx); err != nil {
		return false, err
	}
	call, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	_, err = f.temporal.ExecuteWorkflow(call, client.StartWorkflowOptions{
		ID:                    f.workflowID(),
		TaskQueue:             f.TaskQueue(),
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}, workflowName, f.job)
	f.show(tickets.Sighting{}, "")
	return false, err
}

func (f *follower) send(ctx context.Context) error {
	_, err := f.remote.send(ctx, f.job, asLent, f.ticket)
	if err == nil {
		f.sentComments = countComments(f.ticket)
	}
	return err
}

func countComments(t tickets.Ticket) (count int) {
	for _, entry := range t.History {
		if entry.Step == tickets.StepComment {
			count++
		}
	}
	return count
}

// awaitEnd has the follower woken when the workflow ends, so that no landing waits for a poll.
func (f *follower) awaitEnd(ctx context.Context) {
	if f.isAwaited {
		return
	}
	f.isAwaited = true
	f.following.Go(func() {
		_ = f.temporal.GetWorkflow(ctx, f.workflowID(), "").Get(ctx, nil) // The next step finds out how.
		f.ended <- struct{}{}
	})
}

func (f *Fleet) describe(ctx context.Context, workflowID string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	described, err := f.temporal.DescribeWorkflow(ctx, workflowID, "")
	if err != nil {
		return nil, err
	}
	return described.RawResponse, nil
}

// lastBeat returns the zero value for a loan that no worker has had.
func lastBeat(described *workflowservice.DescribeWorkflowExecutionResponse) (last beat, isStarted bool) {
	for _, pending := range described.GetPendingActivities() {
		_ = converter.GetDefaultDataConverter().FromPayloads(pending.GetHeartbeatDetails(), &last) // It only feeds the display.
		isStarted = pending.GetState() != enums.PENDING_ACTIVITY_STATE_SCHEDULED
	}
	return last, isStarted
}

func (f *follower) takeNews(ctx context.Context, described *workflowservice.DescribeWorkflowExecutionResponse) error {
	last, isStarted := lastBeat(described)
	if isStarted && last.Attempt != f.last.Attempt {
		f.Progress(f.ticket, "taken by "+last.Sighting.Machine)
	}
	if isStarted {
		f.last = last
		f.setState(f.job, hasWorker)
	}
	if countComments(f.ticket) != f.sentComments {
		if err := f.send(ctx); err != nil {
			return err
		}
	}
	if last.Parcel != "" && last.Parcel != f.parcel {
		copied, err := f.remote.receive(ctx, f.job, max(last.Attempt, 1))
		if err == nil {
			_, err = door.Open(f.foreman).TakeNews(ctx, copied)
		}
		if err != nil && !errors.Is(err, errNoParcel) {
			return err
		}
		f.parcel = last.Parcel
	}

	switch {
	case isStarted:
		f.show(last.Sighting, last.Sighting.Problem)
	case time.Since(f.began) > workerPatience:
		f.show(tickets.Sighting{Usage: last.Sighting.Usage, Output: last.Sighting.Output}, "it waits for a free worker")
	}
	return nil
}

// show stores a sighting that is new, and says each problem once.
func (f *follower) show(sighting tickets.Sighting, problem string) {
	sighting.Problem = problem
	if !reflect.DeepEqual(f.shown, &sighting) && door.Open(f.foreman).NoteSighting(f.job.Ticket, sighting) == nil {
		f.shown = &sighting
	}
	if problem != "" && problem != f.said {
		f.Progress(f.ticket, problem)
	}
	f.said = problem
}

// takeBack goes by the remote. Temporal only says which attempt's word counts.
func (f *follower) takeBack(ctx context.Context, status enums.WorkflowExecutionStatus) error {
	done := result{Attempt: math.MaxInt}
	var stopped string
	switch status {
	case enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		call, cancel := context.WithTimeout(ctx, callPatience)
		defer cancel()
		if err := f.temporal.GetWorkflow(call, f.workflowID(), "").Get(call, &done); err != nil {
			return err
		}
		f.show(done.Sighting, "")
		stopped = done.Unsaved
	case enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED:
	default:
		stopped = "its workflow has ended in Temporal: " + strings.ToLower(status.String())
	}

	copied, err := f.remote.receiveLatest(ctx, f.job, done.Attempt)
	if errors.Is(err, errNoParcel) {
		copied = f.ticket // It keeps the last news that came.
	} else if err != nil {
		return err
	}
	_, err = door.Open(f.foreman).TakeBack(ctx, copied, stopped)
	return err
}
